// The run as a whole: errors outside the tests, the timeline, the running tests and the failures.

import { DeadlineBar } from "./deadline-bar.js";
import { fill, h, panel } from "./dom.js";
import { Timeline } from "./timeline.js";
import { statusIcon } from "./status-icon.js";

const MAX_FAILURES = 12;

/** The main view while no test is selected. */
export class Overview {
  #model;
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
   * @param {(key: string) => void} onSelect
   */
  constructor(model, onSelect) {
    this.#model = model;
    this.#onSelect = onSelect;
    this.#timeline = new Timeline((test) => onSelect(model.ids[test]));
    this.#timelinePanel = panel("Timeline", this.#timeline.element);
    this.element = h("div", { className: "vertical" }, this.#problems, this.#timelinePanel, this.#runningPanel, this.#failuresPanel);
  }

  draw() {
    const { summary, ids, lanes, root, epoch } = this.#model;
    if (!summary) return;
    const problems = JSON.stringify(summary.problems);
    if (problems !== this.#drawn.problems) {
      fill(this.#problems, summary.problems.map(([title, text]) => panel(title, h("pre", { className: "error" }, text))));
    }
    this.#timelinePanel.hidden = !lanes.length;
    this.#timeline.show({ ids, lanes, length: summary.status.now });
    this.#runningPanel.hidden = summary.stage === "finished" || !lanes.length;
    this.#drawWorkers(summary);
    this.#failuresPanel.hidden = !root.counts.failed;
    const failures = `${epoch} ${root.counts.failed}`;
    if (failures !== this.#drawn.failures) this.#drawFailures();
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

  #drawFailures() {
    const { ids, kinds, root } = this.#model;
    const rows = [];
    for (let at = kinds.indexOf("failed"); at >= 0 && rows.length < MAX_FAILURES; at = kinds.indexOf("failed", at + 1)) {
      const id = ids[at];
      rows.push(h("div", {}, statusIcon("failed"), h("button", { className: "link", onclick: () => this.#onSelect(id) }, id.slice(0, 300))));
    }
    const more = root.counts.failed - rows.length;
    fill(this.#failures, rows, more > 0 && h("p", { className: "muted" }, `and ${more} more, in the tree`));
  }
}
