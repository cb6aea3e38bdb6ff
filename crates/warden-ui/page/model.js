// The suite and its latest run, as the host has told of them so far.

import { attemptBlock } from "./timeline.js";

/**
 * @typedef {"passed" | "failed" | "skipped" | "waiting"} Kind
 * @typedef {Record<Kind, number>} Counts
 *
 * @typedef {object} Group A file or a class.
 * @property {string} key The start of its tests' ids.
 * @property {string} name
 * @property {Group | null} parent
 * @property {(Group | number)[]} children
 * @property {Counts} counts
 * @property {number} first One of its tests.
 *
 * @typedef {{slot: number, worker: number, test: number, start: number, phase: string,
 *   deadline: [left: number, limit: number] | null, is_held: boolean}} Active
 * @typedef {{project: string, is_watching: boolean, allows_reruns: boolean, exit_code: number | null,
 *   stage: "collecting" | "running" | "stopping" | "finished", notice: string | null,
 *   status: {now: number, seconds_left: number, running: Active[]},
 *   problems: [title: string, text: string][], planned: number, slots: number, details_version: number}} Head
 * @typedef {{version: number, epoch: number, has_more: boolean, head: Head,
 *   suite: {ids: string[], letters: string} | null,
 *   attempts: import("./timeline.js").AttemptRow[]}} Update
 */

/** @type {Record<string, Kind>} */
const KINDS = { p: "passed", f: "failed", s: "skipped", passed: "passed", failed: "failed", skipped: "skipped" };

/** @type {(key: string, name: string, parent: Group | null, first: number) => Group} */
const newGroup = (key, name, parent, first) => {
  const counts = { passed: 0, failed: 0, skipped: 0, waiting: 0 };
  return { key, name, parent, children: [], counts, first };
};

/**
 * Where the name of the test begins. Its parameters may hold colons too.
 * @param {string} id
 */
export function nameStart(id) {
  const bracket = id.indexOf("[", id.indexOf("::"));
  const colons = id.lastIndexOf("::", bracket < 0 ? id.length : bracket);
  return colons < 0 ? 0 : colons + 2;
}

export class Model {
  version = 0;
  epoch = 0;
  /** How many attempts have come. */
  cursor = 0;
  /** How many tests of this run have a result. */
  done = 0;
  /** @type {Head | null} */
  head = null;
  /** @type {string[]} */
  ids = [];
  /** @type {Kind[]} */
  kinds = [];
  seconds = new Float32Array();
  /** @type {Group[]} */
  parents = [];
  root = newGroup("", "", null, 0);
  /** @type {Map<string, Group>} */
  groups = new Map();
  /** @type {import("./timeline.js").Lane[]} */
  lanes = [];
  /** @type {Map<number, Active>} */
  running = new Map();

  /** @param {Update} update */
  apply({ version, epoch, has_more, head, suite, attempts }) {
    if (suite) this.#begin(suite.ids, suite.letters);
    while (this.lanes.length < head.slots) this.lanes.push({ name: "", attempts: [], idle: [] });
    for (const attempt of attempts) {
      const [test, lane, start, end, outcome, worker] = attempt;
      const kind = KINDS[outcome] ?? "waiting";
      this.done += Number(kind !== "waiting") - Number(this.kinds[test] !== "waiting");
      this.#count(test, -1);
      this.kinds[test] = kind;
      this.#count(test, 1);
      this.seconds[test] = end - start;
      this.lanes[lane].attempts.push(attemptBlock(attempt));
      this.lanes[lane].name = worker;
    }
    this.running = new Map(head.status.running.map((active) => [active.test, active]));
    for (const lane of this.lanes) lane.running = null;
    for (const { test, slot, start, worker } of head.status.running) {
      const row = attemptBlock([test, slot, start, head.status.now, "running", `gw${worker}`, null, null, null]);
      Object.assign(this.lanes[slot], { running: row, name: `gw${worker}` });
    }
    Object.assign(this, { version: has_more ? 0 : version, epoch, head, cursor: this.cursor + attempts.length });
  }

  /**
   * @param {string[]} ids
   * @param {string} letters
   */
  #begin(ids, letters) {
    Object.assign(this, { ids, cursor: 0, done: 0, root: newGroup("", "", null, 0), groups: new Map() });
    this.kinds = ids.map((_, test) => KINDS[letters[test]] ?? "waiting");
    this.seconds = new Float32Array(ids.length).fill(NaN);
    this.lanes = [];
    this.parents = ids.map((id, test) => {
      const parent = this.#group(id.slice(0, Math.max(0, nameStart(id) - 2)), test);
      parent.children.push(test);
      return parent;
    });
    ids.forEach((_, test) => this.#count(test, 1));
  }

  /**
   * @param {string} key
   * @param {number} test
   * @returns {Group}
   */
  #group(key, test) {
    const known = key ? this.groups.get(key) : this.root;
    if (known) return known;
    const colons = key.lastIndexOf("::");
    const parent = this.#group(key.slice(0, Math.max(0, colons)), test);
    const group = newGroup(key, colons < 0 ? key : key.slice(colons + 2), parent, test);
    parent.children.push(group);
    this.groups.set(key, group);
    return group;
  }

  /**
   * @param {number} test
   * @param {number} change
   */
  #count(test, change) {
    /** @type {Group | null} */
    let group = this.parents[test];
    for (; group; group = group.parent) group.counts[this.kinds[test]] += change;
  }

  /** @param {Group | number} item */
  kindOf(item) {
    if (typeof item === "number") return this.running.has(item) ? "running" : this.kinds[item];
    const { failed, waiting, passed } = item.counts;
    const isRunning = waiting > 0 && [...this.running.keys()].some((test) => this.ids[test].startsWith(`${item.key}::`));
    return failed ? "failed" : isRunning ? "running" : waiting ? "waiting" : passed ? "passed" : "skipped";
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
