// The page's copy of the host's model, built from the host's updates.

import { sendAction } from "./api.js";
import { statusIcon } from "./status-icon.js";
import { attemptBlock } from "./timeline.js";

/**
 * @typedef {"passed" | "failed" | "error" | "skipped" | "xfailed" | "xpassed" | "outdated" | "waiting"} Kind
 * @typedef {Record<Kind, number>} Counts
 *
 * @typedef {object} Group A file or a class.
 * @property {string} key The common prefix of its tests' ids.
 * @property {string} name
 * @property {Group | null} parent
 * @property {(Group | number)[]} children A number is a test's position in `Model.ids`.
 * @property {Counts} counts
 * @property {number} first The position of its first test.
 *
 * @typedef {{slot: number, worker: number, test: number, start: number, phase: string,
 *   deadline: [left: number, limit: number] | null, is_held: boolean}} RunningTest
 * @typedef {{project: string, is_watching: boolean, allows_reruns: boolean, has_queued_run: boolean,
 *   stage: "collecting" | "running" | "stopping" | "finished", notice: string | null,
 *   status: {now: number, seconds_left: number, running: RunningTest[],
 *     resources: {name: string, capacity: number, held: number, waiting: number}[]},
 *   problems: {title: string, text: string}[], planned: number, done: number, slots: number,
 *   details_version: number, explanation: {test: string, text: string | null} | null}} Summary
 * @typedef {{state: "passed" | "failed" | "error" | "no_tests" | "out_of_date" | "incomplete",
 *   counts: [category: string, total: number][], out_of_date: number, not_run: number}} Verdict
 * @typedef {{version: number, epoch: number, has_more: boolean, summary: Summary, verdict: Verdict,
 *   ids: string[] | null, states: string, attempts: import("./timeline.js").AttemptRow[]}} Update
 */

/** @type {Record<string, Kind>} By the host's letter, which is a capital if the result is out of date. */
const KINDS = { p: "passed", f: "failed", e: "error", s: "skipped", x: "xfailed", u: "xpassed", "-": "waiting" };
/** @type {Kind[]} */
export const RESULTS = ["passed", "xpassed", "xfailed", "skipped", "error", "failed"];
/** @type {Kind[]} A group shows the first of these that any of its tests has. */
const GROUP_KINDS = ["failed", "error", "outdated", "waiting", "passed", "xpassed", "xfailed", "skipped"];

/** @type {(key: string, name: string, parent: Group | null, first: number) => Group} */
const newGroup = (key, name, parent, first) => {
  const counts = { passed: 0, failed: 0, error: 0, skipped: 0, xfailed: 0, xpassed: 0, outdated: 0, waiting: 0 };
  return { key, name, parent, children: [], counts, first };
};

/**
 * The offset of the test's name in its id. A `::` inside the parameters is not a separator.
 * @param {string} id
 */
export function nameStart(id) {
  const bracket = id.indexOf("[", id.indexOf("::"));
  const colons = id.lastIndexOf("::", bracket < 0 ? id.length : bracket);
  return colons < 0 ? 0 : colons + 2;
}

/** The state that all views draw. */
export class Model {
  /** 0 makes the host answer the next request at once. */
  version = 0;
  /** Changes with each new plan. Positions of tests are valid only within one epoch. */
  epoch = 0;
  /** How many attempts of this epoch have been received. */
  cursor = 0;
  /** @type {string | null} */
  connectionError = null;
  /** @type {Verdict | null} */
  verdict = null;
  /** @type {Summary | null} */
  summary = null;
  /** @type {string[]} */
  ids = [];
  /** @type {Kind[]} */
  kinds = [];
  /** @type {Kind[]} Like `kinds`, but with the last result in the place of `outdated`. */
  lastKinds = [];
  #states = "";
  seconds = new Float32Array();
  /** @type {Group[]} */
  parents = [];
  root = newGroup("", "", null, 0);
  /** @type {Map<string, Group>} */
  groups = new Map();
  /** @type {import("./timeline.js").Lane[]} */
  lanes = [];
  /** @type {Map<number, RunningTest>} */
  running = new Map();

  /** @param {Update} update */
  apply({ version, epoch, has_more, summary, verdict, ids, states, attempts }) {
    if (ids) this.#reset(ids);
    this.#setStates(states);
    while (this.lanes.length < summary.slots) this.lanes.push({ name: "", attempts: [], idle: [] });
    for (const attempt of attempts) {
      const [test, lane, start, end, , worker] = attempt;
      this.seconds[test] = end - start;
      this.lanes[lane].attempts.push(attemptBlock(attempt));
      this.lanes[lane].name = worker;
    }
    this.running = new Map(summary.status.running.map((active) => [active.test, active]));
    for (const lane of this.lanes) lane.running = null;
    for (const { test, slot, start, worker } of summary.status.running) {
      const row = attemptBlock([test, slot, start, summary.status.now, "running", `gw${worker}`, null, null, null]);
      Object.assign(this.lanes[slot], { running: row, name: `gw${worker}` });
    }
    this.version = has_more ? 0 : version;
    this.epoch = epoch;
    this.summary = summary;
    this.verdict = verdict;
    this.cursor += attempts.length;
  }

  /** @param {string} states */
  #setStates(states) {
    if (states === this.#states) return;
    for (let test = 0; test < states.length; test++) {
      if (states[test] === this.#states[test]) continue;
      this.#adjustCounts(test, -1);
      this.lastKinds[test] = KINDS[states[test].toLowerCase()];
      this.kinds[test] = KINDS[states[test]] ?? "outdated";
      this.#adjustCounts(test, 1);
    }
    this.#states = states;
  }

  /** @param {string[]} ids */
  #reset(ids) {
    this.ids = ids;
    this.cursor = 0;
    this.#states = "";
    this.root = newGroup("", "", null, 0);
    this.groups = new Map();
    this.kinds = ids.map(() => "waiting");
    this.lastKinds = [...this.kinds];
    this.seconds = new Float32Array(ids.length).fill(NaN);
    this.lanes = [];
    this.parents = ids.map((id, test) => {
      const parent = this.#findOrAddGroup(id.slice(0, Math.max(0, nameStart(id) - 2)), test);
      parent.children.push(test);
      return parent;
    });
    ids.forEach((_, test) => this.#adjustCounts(test, 1));
  }

  /**
   * @param {string} key
   * @param {number} test
   * @returns {Group}
   */
  #findOrAddGroup(key, test) {
    const known = key ? this.groups.get(key) : this.root;
    if (known) return known;
    const colons = key.lastIndexOf("::");
    const parent = this.#findOrAddGroup(key.slice(0, Math.max(0, colons)), test);
    const group = newGroup(key, colons < 0 ? key : key.slice(colons + 2), parent, test);
    parent.children.push(group);
    this.groups.set(key, group);
    return group;
  }

  /**
   * Adds `change` to the count of the test's result in every group that contains the test.
   * @param {number} test
   * @param {number} change
   */
  #adjustCounts(test, change) {
    /** @type {Group | null} */
    let group = this.parents[test];
    for (; group; group = group.parent) group.counts[this.kinds[test]] += change;
  }

  /** @param {Group | number} item */
  kindOf(item) {
    if (typeof item === "number") return this.running.has(item) ? "running" : this.kinds[item];
    const isRunning = [...this.running.keys()].some((test) => this.ids[test].startsWith(`${item.key}::`));
    const kind = GROUP_KINDS.find((each) => item.counts[each]) ?? "waiting";
    return isRunning && kind !== "failed" && kind !== "error" ? "running" : kind;
  }

  /** @param {Group | number} item */
  iconOf(item) {
    return statusIcon(this.kindOf(item), typeof item === "number" ? this.lastKinds[item] : undefined);
  }

  /**
   * The first tests whose last result, however old, was a failure or an error.
   * @param {number} limit
   */
  failures(limit) {
    const found = [];
    for (const match of this.#states.matchAll(/[fe]/gi)) if (found.push(match.index) === limit) break;
    return found;
  }

  get canRerun() {
    return !this.connectionError && !!this.summary?.allows_reruns;
  }

  /**
   * Asks the host to do something with a test, class or file.
   * @param {import("./api.js").Verb} verb
   * @param {Group | number} item
   */
  act(verb, item) {
    if (typeof item === "number") sendAction(verb, this.epoch, item);
    else sendAction(verb, this.epoch, item.first, item.key);
  }

  /** @param {Group | number} item */
  keyOf(item) {
    return typeof item === "number" ? this.ids[item] : item.key;
  }

  /** @param {string} key */
  find(key) {
    const test = this.groups.get(key) ?? this.ids.indexOf(key);
    return test === -1 ? null : test;
  }
}
