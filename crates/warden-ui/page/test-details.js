// The details of the selected test, file or class.

import { fill, h, panel, table } from "./dom.js";
import { count, duration, size } from "./format.js";
import { nameStart } from "./model.js";
import { DeadlineBar } from "./deadline-bar.js";
import { Inspector } from "./inspector.js";
import { describeKind } from "./status-icon.js";
import { withoutEscapeCodes } from "./text.js";

/**
 * Frames and exceptions are as in a snapshot.
 * @typedef {{file: string, line: number, function: string, locals: Record<string, string> | null,
 *   source: {first_line: number, lines: string[]}}} Frame
 * @typedef {{type: string, message: string, relation: string | null, frames?: Frame[]}} RaisedException
 * @typedef {{phase: string, outcome: string, headline: string, text: string, sections: [string, string][],
 *   snapshot: {frames: Frame[], exceptions: RaisedException[]} | null}} Detail
 * @typedef {{start: number, end: number, worker: string, phases: ({seconds: number} | null)[],
 *   usage: {cpu_seconds: number, peak_bytes: number} | null}} Attempt
 * @typedef {{attempts: Attempt[], reports: Detail[], leaks: [number, string][],
 *   history: [outcome: string, seconds: number][], inspection: import("./inspector.js").Inspection | null}} TestDetails
 */

/** @type {Record<string, string>} */
const RELATIONS = { cause: "Caused by", context: "While handling", member: "In the group:" };
/** Milliseconds between inspections of a running test. */
const INSPECT_INTERVAL = 500;

/** @type {(frame: Frame, at: number) => HTMLElement} */
function frameView({ file, line, function: name, source, locals }, at) {
  const lines = source.lines.map((text, offset) => {
    const number = source.first_line + offset;
    return h("div", { className: number === line ? "here" : "" }, h("span", { className: "muted" }, number), text);
  });
  const values = Object.entries(locals ?? {}).flatMap(([key, value]) => [h("dt", {}, key), h("dd", {}, value)]);
  const place = `${file.split(/[\\/]/).slice(-2).join("/")}:${line}`;
  return h(
    "details",
    { className: "frame", open: at < 2 },
    h("summary", { title: file }, h("code", {}, name), h("span", { className: "muted" }, ` ${place}`)),
    lines.length > 0 && h("pre", { className: "source" }, lines),
    values.length > 0 && h("dl", {}, values),
  );
}

/** @param {Detail} detail */
function resultView({ phase, outcome, text, snapshot }) {
  const title = { failed: { call: "Failure", collect: "Cannot be collected" }[phase] ?? `Error in ${phase}`, skipped: "Skipped" }[outcome] ?? "Run again";
  if (!snapshot) return text && panel(title, h("pre", {}, withoutEscapeCodes(text)));
  const raised = snapshot.exceptions.flatMap(({ type, message, relation, frames }) => {
    const fullMessage = message.startsWith(`${type}:`) ? message : `${type}: ${message}`;
    // A timeout's own text repeats the stack that is shown below it.
    const brief = !relation && message.startsWith(`${type}:`) && snapshot.frames.length ? fullMessage.split("\n")[0] : fullMessage;
    const heading = h("pre", { className: "error-text" }, relation && `${RELATIONS[relation]} `, withoutEscapeCodes(brief));
    return [heading, ...(frames ?? snapshot.frames).map(frameView)];
  });
  const whole = h("details", { className: "frame" }, h("summary", {}, "As pytest prints it"), h("pre", {}, withoutEscapeCodes(text)));
  return panel(title, raised, whole);
}

/** @param {Attempt[]} attempts */
function attemptsView(attempts) {
  const rows = attempts.map(({ worker, start, end, phases, usage }) => [
    worker,
    ...phases.map((phase) => (phase ? duration(phase.seconds) : "–")),
    duration(end - start),
    usage ? duration(usage.cpu_seconds) : "–",
    usage?.peak_bytes ? size(usage.peak_bytes) : "–",
  ]);
  return rows.length > 0 && panel("Durations", table(["Worker", "Set-up", "Call", "Teardown", "Total", "CPU", "Peak memory"], rows));
}

/** @param {TestDetails["history"]} history */
function historyView(history) {
  const longest = Math.max(...history.map(([, seconds]) => seconds));
  const bars = history.map(([outcome, seconds]) => {
    const bar = h("i", { className: outcome.toLowerCase(), title: `${outcome}, ${duration(seconds)}` });
    bar.style.height = `${Math.max(10, (100 * seconds) / longest || 0)}%`;
    return bar;
  });
  const failures = history.filter(([outcome]) => outcome === "Failed").length;
  const words = `${failures} of the last ${history.length} failed. The longest took ${duration(longest)}.`;
  return bars.length > 0 && panel("History", h("div", { className: "history" }, bars), h("p", { className: "muted" }, words));
}

/** @param {TestDetails} page */
function pageView({ attempts, reports, leaks, history }) {
  const sections = reports.flatMap((detail) => detail.sections);
  return [
    ...reports.filter((detail) => detail.outcome !== "passed").map(resultView),
    ...sections.map(([name, text]) => panel(name, h("pre", { className: "output" }, withoutEscapeCodes(text)))),
    leaks.length > 0 && panel("Leaked processes", table(["Command", "Process"], leaks.map(([pid, command]) => [h("code", {}, command), pid]))),
    attemptsView(attempts),
    historyView(history),
  ];
}

/** The main view while a test or a group is selected. */
export class TestPane {
  #model;
  #details;
  #path = h("p", { className: "muted" });
  #title = h("h2");
  #deadline = new DeadlineBar();
  #body = h("div", { className: "vertical" });
  #explanation = h("pre");
  #explanationPanel = panel("Why it fails", this.#explanation);
  #inspector = new Inspector();
  #buttons;
  /** @type {import("./model.js").Group | number} */
  #item = 0;
  /** What is on display, so that unchanged content is neither fetched nor drawn again. */
  #shown = { title: "", version: "", page: "" };
  #fetchedAt = 0;

  /**
   * @param {import("./model.js").Model} model
   * @param {import("./details-cache.js").DetailsCache} details
   * @param {() => void} onBack
   */
  constructor(model, details, onBack) {
    this.#model = model;
    this.#details = details;
    /** @type {(text: string, verb: import("./api.js").Verb) => HTMLButtonElement} */
    const button = (text, verb) => h("button", { onclick: () => model.act(verb, this.#item) }, text);
    const rerunFile = () => model.act("rerun", model.find(model.keyOf(this.#item).split("::")[0]) ?? this.#item);
    // Every button keeps its place, so that none comes under the pointer as a test ends.
    this.#buttons = {
      rerun: button("Rerun", "rerun"),
      file: h("button", { onclick: rerunFile }, "Rerun file"),
      debug: button("Debug", "debug"),
      explain: button("Explain", "explain"),
      stacks: button("Show stack now", "stacks"),
      kill: button("Kill", "kill"),
    };
    this.#buttons.kill.className = "danger";
    const back = h("button", { className: "link back", onclick: onBack }, "← Overview");
    const actions = h("div", { className: "actions" }, Object.values(this.#buttons));
    const heading = h("div", { className: "heading" }, h("div", {}, this.#path, this.#title), actions);
    this.element = h("div", { className: "vertical" }, back, heading, this.#deadline.element, this.#explanationPanel, this.#body);
  }

  /** @param {import("./model.js").Group | number} item */
  draw(item) {
    const model = this.#model;
    const shown = this.#shown;
    const key = model.keyOf(item);
    const kind = model.kindOf(item);
    const isTest = typeof item === "number";
    const active = isTest ? model.running.get(item) : undefined;
    this.#item = item;
    const title = `${kind} ${key}`;
    if (title !== shown.title) {
      shown.title = title;
      this.#path.textContent = key.slice(0, Math.max(0, nameStart(key) - 2));
      fill(this.#title, model.iconOf(item), h("span", {}, key.slice(nameStart(key)).slice(0, 2000)));
      this.#inspector = new Inspector();
      fill(this.#body);
      shown.page = shown.version = "";
    }
    const { stacks, kill, rerun, file, debug, explain } = this.#buttons;
    this.#deadline.element.hidden = !active;
    stacks.disabled = kill.disabled = !active || !!model.connectionError;
    rerun.disabled = file.disabled = !model.canRerun;
    debug.disabled = !model.canRerun || !isTest;
    const found = model.summary?.explanation;
    const isIdle = model.canRerun && model.summary?.stage === "finished" && found?.text !== null;
    explain.disabled = !isIdle || !isTest || !["failed", "error"].includes(kind);
    const text = found?.test === key ? (found.text ?? "Running it alone, after other tests and beside them…") : "";
    this.#explanationPanel.hidden = !text;
    if (this.#explanation.textContent !== text) this.#explanation.textContent = text;
    this.#deadline.show(active, model.summary?.status.now ?? 0);
    if (!isTest) {
      const rows = Object.entries(item.counts).filter(([, total]) => total).map(([name, total]) => [describeKind(name), count(total)]);
      return fill(this.#body, panel("Tests", table(["Result", "Tests"], rows)));
    }
    const isDue = active && performance.now() > this.#fetchedAt + INSPECT_INTERVAL;
    const version = `${model.epoch} ${model.summary?.details_version} ${model.connectionError}`;
    if (version !== shown.version || isDue) this.#fetchDetails(item, !!active);
    shown.version = version;
  }

  /**
   * @param {number} test
   * @param {boolean} isRunning
   */
  async #fetchDetails(test, isRunning) {
    const shown = this.#shown;
    const title = shown.title;
    this.#fetchedAt = performance.now();
    const isOutdated = this.#model.kinds[test] === "outdated";
    const page = await this.#details.fetch(test);
    // The user may have selected another test while the request was under way.
    if (shown.title !== title) return;
    const note = (/** @type {string} */ text) => h("p", { className: "muted" }, text);
    if (!page) {
      if (this.#model.connectionError) fill(this.#body, note("pytest no longer answers. See its output in the terminal."));
    } else if (isRunning) {
      this.#inspector.show(page.inspection);
      if (!this.#inspector.element.isConnected) fill(this.#body, this.#inspector.element);
    } else if (shown.page !== JSON.stringify(page)) {
      shown.page = JSON.stringify(page);
      const none = this.#model.kinds[test] === "waiting" && note("This test has no result yet.");
      fill(this.#body, none, isOutdated && note("This result is out of date: a file has changed since."), pageView(page));
    }
  }
}
