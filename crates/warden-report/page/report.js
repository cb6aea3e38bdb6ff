// The concurrency report's page.

import { bar, fill, h, panel, swatch, table } from "./dom.js";
import { count, duration, plural, shortened, size, words } from "./format.js";
import { Timeline, attemptBlock } from "./timeline.js";

/**
 * `report` and `warden` are as in the JSON report.
 * @type {{report: any, warden: any, lanes: string[], ids: string[],
 *   attempts: import("./timeline.js").AttemptRow[], idle: import("./timeline.js").IdleRow[],
 *   points: import("./timeline.js").PointRow[]}}
 */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
const { report, warden } = data;
const { session, summary, target } = report;
/** @type {Record<string, string>} */
const LOSS_WORDS = {
  timeout: "timed out",
  session_timeout: "hit the session timeout",
  crash: "crashed",
  memory: "hit the memory limit",
  killed: "killed",
};
const MAX_ROWS = 10;
const MAX_NAME_LENGTH = 120;

/** @param {string} name A node id or the name of a fixture. */
function nameCell(name) {
  return h("code", { title: shortened(name, 1000) }, shortened(name, MAX_NAME_LENGTH));
}

/** How many attempts ended in each kind of loss, such as "1 timed out". */
function losses() {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { 9: loss } of data.attempts) if (loss) counts.set(loss, (counts.get(loss) ?? 0) + 1);
  return [...counts].map(([loss, attempts]) => `${count(attempts)} ${LOSS_WORDS[loss]}`);
}

function heading() {
  const facts = [
    plural(session.collected_tests, "test"),
    plural(session.observed_test_attempts, "attempt"),
    ...losses(),
    `exit status ${report.exit_status}`,
    new Date(report.generated_at).toLocaleString(),
  ];
  return h("header", {}, h("h1", {}, "Where the time went"), h("p", { className: "muted" }, facts.join(" · ")));
}

function cards() {
  /** @type {(label: string, value: string | number, note: string) => HTMLElement} */
  const card = (label, value, note) =>
    h("div", { className: "card" }, h("span", {}, label), h("b", {}, value), h("span", {}, note));
  const lowerBound = () => `lower bound ${duration(warden.lower_bound_seconds)} for ${plural(warden.slots || 1, "worker")}`;
  return h(
    "div",
    { className: "cards" },
    warden
      ? card("Wall time", duration(warden.wall_seconds), lowerBound())
      : card("Duration", duration(session.duration_seconds), "first test to last"),
    card("Target", target.configured ?? "unknown", target.source),
    card("Average active", summary.average_active_tests.toFixed(2), `peak ${summary.peak_active_tests}`),
    card("Utilization", `${(summary.concurrency_utilization * 100).toFixed(1)}%`, "of the target"),
    card("Underfill", duration(summary.scheduler_underfill_seconds), "idle with tests queued"),
    card("Idle", summary.idle_slot_seconds.toFixed(2), "slot-seconds"),
  );
}

function advice() {
  /** @type {{text: string, saving_seconds: number}[]} */
  const pieces = warden?.advice ?? [];
  const items = pieces.map(({ text, saving_seconds }) =>
    h("li", {}, h("b", {}, `−${Math.round((100 * saving_seconds) / warden.wall_seconds)}%`), h("span", {}, text)),
  );
  return items.length > 0 && panel("Advice", h("ul", { className: "advice" }, items));
}

function workers() {
  /** @type {import("./timeline.js").Lane[]} */
  const lanes = data.lanes.map((name) => ({ name, attempts: [], idle: [] }));
  for (const attempt of data.attempts) lanes[attempt[1]].attempts.push(attemptBlock(attempt));
  for (const [lane, start, end, kind] of data.idle) lanes[lane].idle.push({ start, end, kind });
  const timeline = new Timeline();
  const { ids, points } = data;
  timeline.show({ ids, lanes, points, length: session.duration_seconds, target: target.configured ?? undefined });
  return panel("Workers", timeline.element);
}

/**
 * A panel with a bar for each part. `false` if there are no parts.
 * @param {string} title
 * @param {string[]} headings
 * @param {[label: string, seconds: number, colour: string, ...moreCells: string[]][]} parts
 */
function barChart(title, headings, parts) {
  const longest = Math.max(...parts.map(([, seconds]) => seconds));
  const rows = parts.map(([label, seconds, colour, ...moreCells]) => [
    h("span", { className: "label" }, swatch(colour), label),
    bar(seconds / longest, colour),
    duration(seconds),
    ...moreCells,
  ]);
  return rows.length > 0 && panel(title, table([headings[0], "", ...headings.slice(1)], rows));
}

function wallTime() {
  const { wall_seconds: wall, before_first_test_seconds: before, after_last_test_seconds: after } = warden;
  return barChart("Wall time", ["Part", "Time"], [
    ["before the first test", before, "collection"],
    ["tests", wall - before - after, "active"],
    ["after the last test", after, "drain"],
  ]);
}

function idleCauses() {
  const causes = Object.entries(warden.idle_seconds_by_cause).filter(([, seconds]) => seconds >= 5e-4);
  causes.sort((a, b) => b[1] - a[1]);
  return barChart("Why slots were idle", ["Cause", "Slot time"], causes.map(([cause, s]) => [words(cause), s, cause]));
}

function predictions() {
  /** @type {{workers: number, wall_seconds: number, lower_bound_seconds: number}[]} */
  const all = warden.predictions;
  return barChart("Predicted wall time, with history", ["Workers", "Time", "Lower bound"], all.map((row) => {
    const [label, colour] = row.workers === warden.slots ? [`${row.workers}, as now`, "active"] : [`${row.workers}`, "drain"];
    return [label, row.wall_seconds, colour, duration(row.lower_bound_seconds)];
  }));
}

function phases() {
  const totals = Object.entries(summary.phase_duration_seconds);
  // A phase that was cut short makes no report, so its time is known only as the remainder.
  const busy = summary.average_active_tests * session.duration_seconds;
  const rest = totals.reduce((left, [, seconds]) => left - seconds, busy);
  if (rest >= 5e-4) totals.push(["cut short, or between phases", rest]);
  return barChart("Phases", ["Phase", "Total"], totals.map(([name, seconds]) => [name, seconds, "active"]));
}

function slowestTests() {
  const slowest = [...data.attempts].sort((a, b) => b[3] - b[2] - (a[3] - a[2])).slice(0, MAX_ROWS);
  const rows = slowest.map((attempt) => {
    const [test, , start, end, outcome, worker, cpu, peak, , loss] = attempt;
    const used = warden ? [cpu !== null && duration(cpu), !!peak && size(peak)] : [];
    const result = h("span", { className: "label" }, swatch(attemptBlock(attempt).kind), loss ? words(loss) : outcome);
    return [nameCell(data.ids[test]), result, worker, duration(end - start), ...used];
  });
  const headings = ["Test", "Outcome", "Worker", "Time", ...(warden ? ["CPU", "Peak memory"] : [])];
  return rows.length > 0 && panel("Slowest tests", table(headings, rows));
}

function slowestFixtures() {
  const rows = warden.fixtures.slice(0, MAX_ROWS).map((/** @type {any} */ fixture) => [
    h("span", {}, nameCell(fixture.name), h("span", { className: "muted" }, ` ${fixture.defined_in}`)),
    count(fixture.set_ups),
    count(fixture.workers),
    duration(fixture.seconds),
    duration(fixture.repeated_seconds),
  ]);
  return rows.length > 0 && panel("Slowest fixtures", table(["Fixture", "Set-ups", "Workers", "Time", "Repeated"], rows));
}

function resources() {
  const rows = warden.resources.map((/** @type {any} */ resource) => [
    nameCell(resource.name),
    count(resource.capacity),
    duration(resource.idle_seconds),
    duration(resource.wall_seconds_with_double),
  ]);
  const headings = ["Resource", "Capacity", "Idle slot time", "Wall time with twice as much"];
  return rows.length > 0 && panel("Waiting for resources", table(headings, rows));
}

function underfill() {
  const longest = [...report.underfill_windows].sort((a, b) => b.duration_seconds - a.duration_seconds);
  const rows = longest.slice(0, MAX_ROWS).map((window) => [
    duration(window.started_at_seconds),
    duration(window.duration_seconds),
    window.average_active_tests.toFixed(1),
    count(window.maximum_queued_tests),
  ]);
  return rows.length > 0 && panel("Longest underfill windows", table(["From", "Length", "Average active", "Most queued"], rows));
}

const smallPanels = [...(warden ? [idleCauses(), wallTime(), predictions()] : []), phases()];
fill(
  /** @type {Element} */ (document.querySelector("main")),
  [heading(), cards(), advice(), data.attempts.length > 0 && workers()],
  h("div", { className: "columns" }, smallPanels),
  [warden && resources(), slowestTests(), warden && slowestFixtures(), underfill()],
);
