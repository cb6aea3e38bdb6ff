// The bar at the top: the run's progress, and the buttons that act on the whole run.

import { fill, h } from "./dom.js";
import { count, duration } from "./format.js";
import { sendAction } from "./api.js";

/** @type {import("./model.js").Kind[]} */
const RESULTS = ["passed", "skipped", "failed"];
/** @type {Record<number, [label: string, colour: string]>} By pytest's exit code. */
const EXIT_LABELS = { 0: ["Passed", "passed"], 1: ["Failed", "failed"], 2: ["Stopped", "skipped"], 5: ["No tests", "skipped"] };
const STAGE_LABELS = { collecting: "Collecting", running: "Running", stopping: "Stopping" };

/**
 * @param {import("./model.js").Summary} summary
 * @param {boolean} hasError Whether something outside the tests went wrong.
 */
function describeStage({ stage, exit_code }, hasError) {
  if (stage !== "finished") return [STAGE_LABELS[stage], "running"];
  return (!hasError && EXIT_LABELS[exit_code ?? 0]) || ["Error", "failed"];
}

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

  /** @param {string | null} connectionError */
  draw(connectionError) {
    const { summary, root, ids, done } = this.#model;
    const message = connectionError ?? summary?.notice;
    this.#banner.hidden = !message;
    this.#banner.classList.toggle("failed", !!connectionError);
    this.#banner.textContent = message ?? "";
    if (!summary) return;
    const hasError = summary.problems.length > 0 && summary.exit_code !== 1;
    const [label, colour] = describeStage(summary, hasError);
    // A rerun of some tests must not suggest that the whole suite has passed.
    const isPartialPass = label === "Passed" && summary.planned < ids.length;
    this.#stage.textContent = isPartialPass ? "Rerun passed" : label;
    this.#stage.className = `badge ${colour}`;
    this.#project.textContent = summary.project;
    document.title = `${root.counts.failed ? `${count(root.counts.failed)} failed` : label} · ${summary.project}`;
    const left = Math.max(1, Math.round(summary.status.seconds_left));
    const facts = [
      summary.stage !== "collecting" && !hasError && `${count(done)} of ${count(summary.planned)} in ${duration(summary.status.now)}`,
      summary.stage === "running" && done > 0 && `about ${left < 60 ? `${left} s` : duration(left)} left`,
      summary.is_watching && "watching files",
    ];
    fill(this.#facts, facts.filter(Boolean).join(" · "));
    RESULTS.forEach((kind, at) => (this.#progressBars[at].style.width = `${(100 * root.counts[kind]) / (ids.length || 1)}%`));
    this.#stop.disabled = !!connectionError || summary.stage === "finished" || summary.stage === "stopping";
    this.#rerunAll.disabled = !!connectionError;
    this.#rerunFailed.disabled = !!connectionError || !root.counts.failed;
    this.#rerunAll.hidden = this.#rerunFailed.hidden = !summary.allows_reruns;
  }
}
