// The run as a whole: errors outside the tests, the timeline, the running tests and the failures.

import { DeadlineBar } from "./deadline-bar.js";
import { fill, h, panel } from "./dom.js";
import { withoutEscapeCodes } from "./text.js";
import { Timeline } from "./timeline.js";

const MAX_FAILURES = 12;

/** The main view while no test is selected. */
export class Overview {
  #model;
  #details;
  #onSelect;
  #timeline;
  #problems = h("div", { className: "vertical" });
  #workerList = h("div", { className: "workers" });
  #runningPanel = panel("Running now", this.#workerList);
  #failures = h("div", { className: "failures" });
  #failuresPanel = panel("Failures", this.#failures);
  #timelinePanel;
  /** @type {{name: HTMLElement, test: HTMLButtonElement, deadline: DeadlineBar}[]} */
  #workers = [];
  /** What each part was last drawn from, so that an unchanged part is not drawn again. */
  #drawn = { problems: "", failures: "" };

  /**
   * @param {import("./model.js").Model} model
   * @param {import("./details-cache.js").DetailsCache} details
   * @param {(key: string) => void} onSelect
   */
  constructor(model, details, onSelect) {
    this.#details = details;
    this.#model = model;
    this.#onSelect = onSelect;
    this.#timeline = new Timeline((test) => onSelect(model.ids[test]));
    this.#timelinePanel = panel("Timeline", this.#timeline.element);
    this.element = h("div", { className: "vertical" }, this.#problems, this.#timelinePanel, this.#runningPanel, this.#failuresPanel);
  }

  draw() {
    const { summary, ids, lanes, epoch, kinds } = this.#model;
    if (!summary) return;
    const problems = JSON.stringify(summary.problems);
    if (problems !== this.#drawn.problems) {
      fill(this.#problems, summary.problems.map(({ title, text }) => panel(title, h("pre", { className: "error-text" }, withoutEscapeCodes(text)))));
    }
    this.#timelinePanel.hidden = !lanes.length;
    this.#timeline.show({ ids, lanes, length: summary.status.now });
    this.#runningPanel.hidden = summary.stage === "finished" || !lanes.length;
    this.#drawWorkers(summary);
    const failed = this.#model.failures(MAX_FAILURES + 1);
    this.#failuresPanel.hidden = !failed.length;
    const failures = `${epoch} ${failed.map((test) => `${test} ${kinds[test]} ${this.#model.kindOf(test)} ${this.#model.seconds[test]}`)}`;
    if (failures !== this.#drawn.failures) this.#drawFailures(failed);
    this.#drawn = { problems, failures };
  }

  /** @param {import("./model.js").Summary} summary */
  #drawWorkers({ status }) {
    const { ids, lanes } = this.#model;
    if (this.#workers.length !== lanes.length) {
      this.#workers = lanes.map(() => ({
        name: h("span", { className: "muted" }),
        test: h("button", { className: "link" }),
        deadline: new DeadlineBar(),
      }));
      fill(this.#workerList, this.#workers.flatMap(({ name, test, deadline }) => [name, test, deadline.element]));
    }
    this.#workers.forEach(({ name, test, deadline }, slot) => {
      const active = status.running.find((each) => each.slot === slot);
      name.textContent = lanes[slot].name;
      test.textContent = active ? ids[active.test].slice(0, 300) : "idle";
      test.disabled = !active;
      test.onclick = () => active && this.#onSelect(ids[active.test]);
      deadline.show(active, status.now);
    });
  }

  /** @param {number[]} failed */
  #drawFailures(failed) {
    const model = this.#model;
    const rows = failed.slice(0, MAX_FAILURES).map((test) => {
      const id = model.ids[test];
      const headline = h("span", { className: "muted" });
      this.#details.fetch(test).then((found) => {
        headline.textContent = withoutEscapeCodes(found?.reports.find(({ outcome }) => outcome === "failed")?.headline ?? "");
      });
      return h("div", {}, model.iconOf(test), h("button", { className: "link", onclick: () => this.#onSelect(id) }, id.slice(0, 300)), headline);
    });
    fill(this.#failures, rows, failed.length > rows.length && h("p", { className: "muted" }, "and more, in the tree"));
  }
}
