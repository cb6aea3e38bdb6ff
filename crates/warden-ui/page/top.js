// The bar at the top: how the run stands, and what can be done with all of it.

import { fill, h } from "./dom.js";
import { count, duration } from "./format.js";
import { act } from "./link.js";

/** @type {import("./model.js").Kind[]} */
const RESULTS = ["passed", "skipped", "failed"];
/** @type {Record<number, [string, string]>} */
const ENDINGS = { 0: ["Passed", "passed"], 1: ["Failed", "failed"], 2: ["Stopped", "skipped"], 5: ["No tests", "skipped"] };
const STAGES = { collecting: "Collecting", running: "Running", stopping: "Stopping" };

export class Top {
  #model;
  #project = h("h1");
  #stage = h("span", { className: "pill", role: "status" });
  #facts = h("span", { className: "muted facts" });
  #parts = RESULTS.map((kind) => h("i", { className: kind }));
  #banner = h("div", { className: "banner", role: "alert", hidden: true });
  #stop;
  #all;
  #failed;

  /** @param {import("./model.js").Model} model */
  constructor(model) {
    this.#model = model;
    /** @type {(text: string, verb: import("./link.js").Verb) => HTMLButtonElement} */
    const button = (text, verb) => h("button", { onclick: () => act(verb, model.epoch) }, text);
    this.#stop = button("Stop", "stop");
    this.#failed = button("Rerun failed", "rerun_failed");
    this.#all = button("Rerun all", "rerun_all");
    const actions = h("div", { className: "actions" }, this.#stop, this.#failed, this.#all);
    const line = h("div", { className: "top-line" }, this.#project, this.#stage, this.#facts, actions);
    this.element = h("header", {}, line, h("div", { className: "progress" }, this.#parts), this.#banner);
  }

  /** @param {string | null} trouble What is wrong with the connection. */
  draw(trouble) {
    const { head, root, ids, done } = this.#model;
    const message = trouble ?? head?.notice;
    this.#banner.hidden = !message;
    this.#banner.classList.toggle("failed", !!trouble);
    this.#banner.textContent = message ?? "";
    if (!head) return;
    const broken = head.problems.length > 0 && head.exit_code !== 1;
    const [word, colour] =
      head.stage === "finished" ? (!broken && ENDINGS[head.exit_code ?? 0]) || ["Error", "failed"] : [STAGES[head.stage], "running"];
    // A part of the suite has passed, which must not read as all of it.
    const isPart = word === "Passed" && head.planned < ids.length;
    this.#stage.textContent = isPart ? "Rerun passed" : word;
    this.#stage.className = `pill ${colour}`;
    this.#project.textContent = head.project;
    document.title = `${root.counts.failed ? `${count(root.counts.failed)} failed` : word} · ${head.project}`;
    const left = Math.max(1, Math.round(head.status.seconds_left));
    const facts = [
      head.stage !== "collecting" && !broken && `${count(done)} of ${count(head.planned)} in ${duration(head.status.now)}`,
      head.stage === "running" && done > 0 && `about ${left < 60 ? `${left} s` : duration(left)} left`,
      head.is_watching && "watching files",
    ];
    fill(this.#facts, facts.filter(Boolean).join(" · "));
    RESULTS.forEach((kind, at) => (this.#parts[at].style.width = `${(100 * root.counts[kind]) / (ids.length || 1)}%`));
    this.#stop.disabled = !!trouble || head.stage === "finished" || head.stage === "stopping";
    this.#all.disabled = !!trouble;
    this.#failed.disabled = !!trouble || !root.counts.failed;
    this.#all.hidden = this.#failed.hidden = !head.allows_reruns;
  }
}
