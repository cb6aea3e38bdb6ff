// Fetches the details of tests, and keeps them so that they can still be read once pytest has gone.

import { get } from "./api.js";

/** The details of this many failures are fetched before anyone asks for them. */
const PREFETCHED_FAILURES = 100;

export class DetailsCache {
  #model;
  /** @type {Map<string, {state: string, details: import("./test-details.js").TestDetails}>} By test id. */
  #kept = new Map();

  /** @param {import("./model.js").Model} model */
  constructor(model) {
    this.#model = model;
  }

  /**
   * The test's details, or those last fetched if the host does not answer.
   * @param {number} test
   */
  async fetch(test) {
    const { epoch, ids } = this.#model;
    const state = this.#stateOf(test);
    const details = await get("test", { epoch, test }).catch(() => null);
    if (details) this.#kept.set(ids[test], { state, details });
    const kept = this.#kept.get(ids[test]);
    return kept?.state === state ? kept.details : null;
  }

  prefetchFailures() {
    const model = this.#model;
    for (const test of model.failures(PREFETCHED_FAILURES)) {
      if (this.#kept.get(model.ids[test])?.state !== this.#stateOf(test)) this.fetch(test);
    }
  }

  /**
   * Changes when the test may have a new result.
   * @param {number} test
   */
  #stateOf(test) {
    const { epoch, lastKinds, seconds } = this.#model;
    return `${epoch} ${lastKinds[test]} ${seconds[test]}`;
  }
}
