// A bar that shows how long a running test has taken, and how near its deadline is.

import { h } from "./dom.js";
import { duration } from "./format.js";

/** The bar turns red once a test has used this share of its time. */
const WARNING_SHARE = 0.75;

/** @param {import("./model.js").RunningTest} test */
function describeTimeLeft({ is_held, deadline, phase }) {
  if (is_held) return "held";
  if (deadline) return `${duration(deadline[0])} left`;
  return phase === "ending" ? "ending" : "no deadline";
}

export class DeadlineBar {
  #filled = h("i");
  #text = h("span", { className: "muted" });
  element = h("span", { className: "deadline" }, h("span", { className: "track" }, this.#filled), this.#text);

  /**
   * @param {import("./model.js").RunningTest | undefined} test
   * @param {number} now
   */
  show(test, now) {
    const [left, limit] = test?.deadline ?? [1, 1];
    const used = 1 - left / limit;
    this.#text.textContent = test ? `${duration(Math.max(0, now - test.start))} · ${describeTimeLeft(test)}` : "";
    this.#filled.style.width = `${100 * used}%`;
    this.#filled.className = used > WARNING_SHARE ? "failed" : "running";
    this.element.classList.toggle("no-deadline", !test?.deadline);
  }
}
