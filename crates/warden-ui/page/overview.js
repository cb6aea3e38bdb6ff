// The run as a whole: what went wrong outside the tests, the timeline, and each worker now.

import { fill, h, panel } from "./dom.js";
import { duration } from "./format.js";
import { Timeline } from "./timeline.js";
import { mark } from "./tree.js";

const FAILURES = 12;
/** From this share of its time on, a test is near its deadline. */
const NEAR = 0.75;

/** How long a running test has taken, and how near its deadline is. */
export class Deadline {
  #filled = h("i");
  #text = h("span", { className: "muted" });
  element = h("span", { className: "deadline" }, h("span", { className: "track" }, this.#filled), this.#text);

  /**
   * @param {import("./model.js").Active | undefined} active
   * @param {number} now
   */
  show(active, now) {
    const [left, limit] = active?.deadline ?? [1, 1];
    const age = active && duration(Math.max(0, now - active.start));
    const rest = active?.is_held ? "held" : active?.deadline ? `${duration(left)} left` : active?.phase === "ending" ? "ending" : "no deadline";
    this.#text.textContent = active ? `${age} · ${rest}` : "";
    this.#filled.style.width = `${100 * (1 - left / limit)}%`;
    this.#filled.className = 1 - left / limit > NEAR ? "failed" : "running";
    this.element.classList.toggle("unbounded", !active?.deadline);
  }
}

export class Overview {
  #model;
  #onPick;
  #timeline;
  #problems = h("div", { className: "stack" });
  #list = h("div", { className: "workers" });
  #now = panel("Running now", this.#list);
  #failures = h("div", { className: "failures" });
  #failed = panel("Failures", this.#failures);
  #lanes;
  /** @type {{name: HTMLElement, test: HTMLButtonElement, deadline: Deadline}[]} */
  #workers = [];
  #drawn = { problems: "", failures: "" };

  /**
   * @param {import("./model.js").Model} model
   * @param {(key: string) => void} onPick
   */
  constructor(model, onPick) {
    this.#model = model;
    this.#onPick = onPick;
    this.#timeline = new Timeline((test) => onPick(model.ids[test]));
    this.#lanes = panel("Timeline", this.#timeline.element);
    this.element = h("div", { className: "stack" }, this.#problems, this.#lanes, this.#now, this.#failed);
  }

  draw() {
    const { head, ids, lanes, root, epoch } = this.#model;
    if (!head) return;
    if (this.#drawn.problems !== (this.#drawn.problems = JSON.stringify(head.problems))) {
      fill(this.#problems, head.problems.map(([title, text]) => panel(title, h("pre", { className: "error" }, text))));
    }
    this.#lanes.hidden = !lanes.length;
    this.#timeline.show({ ids, lanes, length: head.status.now });
    this.#now.hidden = head.stage === "finished" || !lanes.length;
    this.#drawWorkers(head);
    this.#failed.hidden = !root.counts.failed;
    if (this.#drawn.failures !== (this.#drawn.failures = `${epoch} ${root.counts.failed}`)) this.#drawFailures();
  }

  /** @param {import("./model.js").Head} head */
  #drawWorkers({ status }) {
    const { ids, lanes } = this.#model;
    if (this.#workers.length !== lanes.length) {
      this.#workers = lanes.map(() => ({
        name: h("span", { className: "muted" }),
        test: h("button", { className: "link" }),
        deadline: new Deadline(),
      }));
      fill(this.#list, this.#workers.flatMap(({ name, test, deadline }) => [name, test, deadline.element]));
    }
    this.#workers.forEach(({ name, test, deadline }, slot) => {
      const active = status.running.find((each) => each.slot === slot);
      name.textContent = lanes[slot].name;
      test.textContent = active ? ids[active.test].slice(0, 300) : "idle";
      test.disabled = !active;
      test.onclick = () => active && this.#onPick(ids[active.test]);
      deadline.show(active, status.now);
    });
  }

  #drawFailures() {
    const { ids, kinds, root } = this.#model;
    const rows = [];
    for (let at = kinds.indexOf("failed"); at >= 0 && rows.length < FAILURES; at = kinds.indexOf("failed", at + 1)) {
      const id = ids[at];
      rows.push(h("div", {}, mark("failed"), h("button", { className: "link", onclick: () => this.#onPick(id) }, id.slice(0, 300))));
    }
    const more = root.counts.failed - rows.length;
    fill(this.#failures, rows, more > 0 && h("p", { className: "muted" }, `and ${more} more, in the tree`));
  }
}
