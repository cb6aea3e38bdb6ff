// The bar at the top: the state of the suite, and the buttons that act on the whole run.

import { fill, h } from "./dom.js";
import { count, duration } from "./format.js";
import { sendAction } from "./api.js";
import { RESULTS } from "./model.js";

const MAX_RESOURCES = 4;

/** @type {Record<import("./model.js").Verdict["state"], [label: string, colour: string]>} */
const STATE_LABELS = {
  passed: ["Passed", "passed"],
  failed: ["Failed", "failed"],
  error: ["Error", "failed"],
  no_tests: ["No tests", "skipped"],
  out_of_date: ["Out of date", "outdated"],
  incomplete: ["Incomplete", "skipped"],
};
const STAGE_LABELS = { collecting: "Collecting", running: "Running", stopping: "Stopping" };

/**
 * A count as pytest's last line words it.
 * @param {[category: string, total: number]} counted
 */
export const describeCount = ([category, total]) => `${count(total)} ${category === "error" && total > 1 ? "errors" : category}`;

/** The page's header. */
export class Header {
  #model;
  #project = h("h1");
  #stage = h("span", { className: "badge", role: "status" });
  #facts = h("span", { className: "muted facts" });
  #progressBars = RESULTS.map((kind) => h("i", { className: kind }));
  #banner = h("div", { className: "banner", role: "alert", hidden: true });
  #stop;
  #rerunAll;
  #rerunFailed;

  /** @param {import("./model.js").Model} model */
  constructor(model) {
    this.#model = model;
    /** @type {(text: string, verb: import("./api.js").Verb) => HTMLButtonElement} */
    const button = (text, verb) => h("button", { onclick: () => sendAction(verb, model.epoch) }, text);
    this.#stop = button("Stop", "stop");
    this.#rerunFailed = button("Rerun failed", "rerun_failed");
    this.#rerunAll = button("Rerun all", "rerun_all");
    const actions = h("div", { className: "actions" }, this.#stop, this.#rerunFailed, this.#rerunAll);
    const line = h("div", { className: "header-line" }, this.#project, this.#stage, this.#facts, actions);
    this.element = h("header", {}, line, h("div", { className: "progress" }, this.#progressBars), this.#banner);
  }

  draw() {
    const { summary, verdict, root, ids, connectionError, canRerun } = this.#model;
    const message = connectionError ?? summary?.notice;
    this.#banner.hidden = !message;
    this.#banner.classList.toggle("failed", !!connectionError);
    this.#banner.textContent = message ?? "";
    if (!summary || !verdict) return;
    const { stage, planned, done, status } = summary;
    // A worker that waits for a debugger from its start has not begun to collect.
    const isHeld = stage === "collecting" && !!summary.notice;
    const [label, colour] = stage === "finished" ? STATE_LABELS[verdict.state] : [isHeld ? "Debugging" : STAGE_LABELS[stage], "running"];
    this.#stage.textContent = label;
    this.#stage.className = `badge ${colour}`;
    this.#project.textContent = summary.project;
    const failures = verdict.counts.filter(([category]) => category === "failed" || category === "error");
    document.title = `${failures.map(describeCount).join(", ") || label} · ${summary.project}`;
    const left = Math.max(1, Math.round(status.seconds_left));
    // Beside the whole suite's state, the count of a partial run would read as the suite's.
    const progress = stage === "finished" ? "the last run took" : `${count(done)} of ${count(planned)} in`;
    const facts = [
      planned > 0 && `${progress} ${duration(status.now)}`,
      stage === "running" && done > 0 && `about ${left < 60 ? `${left} s` : duration(left)} left`,
      ...(stage === "running" ? status.resources.slice(0, MAX_RESOURCES) : []).map(
        ({ name, capacity, held, waiting }) => `${count(waiting)} waiting for ${name} (${count(held)} of ${count(capacity)} held)`,
      ),
      summary.has_queued_run && "a rerun is queued",
      summary.is_watching && canRerun && "watching files",
    ];
    fill(this.#facts, facts.filter(Boolean).join(" · "));
    RESULTS.forEach((kind, at) => (this.#progressBars[at].style.width = `${(100 * root.counts[kind]) / (ids.length || 1)}%`));
    this.#stop.disabled = !!connectionError || stage === "finished" || stage === "stopping";
    this.#rerunAll.disabled = !canRerun;
    this.#rerunFailed.disabled = !canRerun || !this.#model.failures(1).length;
  }
}
