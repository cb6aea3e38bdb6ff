// The tests as a tree. Only the rows in view exist as elements.

import { fill, h } from "./dom.js";
import { count, duration } from "./format.js";
import { nameStart } from "./model.js";

/** @typedef {import("./model.js").Group} Group */

const ROW = 26;
/** A suite of up to this many tests starts unfolded. */
const SMALL = 200;
/** @type {[import("./model.js").Kind, string][]} */
const FILTERS = [["failed", "failed"], ["passed", "passed"], ["skipped", "skipped"], ["waiting", "not run"]];

/** @param {string} kind */
export const mark = (kind) => h("i", { className: `mark ${kind}`, role: "img", ariaLabel: kind });

export class Tree {
  #model;
  #onPick;
  #search = h("input", { type: "search", placeholder: "Search tests  ( / )", ariaLabel: "Search tests" });
  #filters = FILTERS.map(() => h("button", { className: "chip", ariaPressed: "false" }));
  #window = h("div", { className: "rows" });
  #space = h("div", {}, this.#window);
  #list = h("div", { className: "tree", role: "tree", tabIndex: 0, ariaLabel: "Tests" }, this.#space);
  /** @type {(Group | number)[]} */
  #rows = [];
  /** @type {Map<string, boolean>} What the user has opened or closed. */
  #unfolded = new Map();
  /** @type {{ids: string[], text: string, found: Uint8Array} | null} */
  #matches = null;
  #picked = "";

  /**
   * @param {import("./model.js").Model} model
   * @param {(key: string) => void} onPick
   */
  constructor(model, onPick) {
    this.#model = model;
    this.#onPick = onPick;
    const narrow = () => {
      this.#unfolded.clear();
      this.#list.scrollTop = 0;
      this.draw();
    };
    this.#search.oninput = narrow;
    this.#search.onkeydown = (event) => {
      if (event.key !== "ArrowDown" && event.key !== "Enter") return;
      event.preventDefault();
      this.#list.focus();
      this.#move(this.#rows.findIndex((row) => typeof row === "number"));
    };
    for (const chip of this.#filters) {
      chip.onclick = () => {
        chip.ariaPressed = String(chip.ariaPressed !== "true");
        narrow();
      };
    }
    this.#list.onscroll = () => this.#paint();
    new ResizeObserver(() => this.#paint()).observe(this.#list);
    this.#list.onkeydown = (event) => this.#press(event);
    // Rows are replaced with each update, which a click must outlive.
    this.#window.onpointerup = ({ clientY, button }) => {
      const at = Math.floor((clientY - this.#space.getBoundingClientRect().top) / ROW);
      const row = this.#rows[at];
      if (button !== 0 || row === undefined) return;
      if (typeof row !== "number") this.#unfolded.set(row.key, !this.#isOpen(row));
      this.#move(at);
    };
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === this.#search) return;
      event.preventDefault();
      this.#search.select();
    });
    this.element = h("nav", {}, this.#search, h("div", { className: "chips" }, this.#filters), this.#list);
  }

  get #wanted() {
    return FILTERS.filter((_, at) => this.#filters[at].ariaPressed === "true").map(([kind]) => kind);
  }

  /** @param {Group} group */
  #isOpen(group) {
    const narrowed = !!this.#search.value || this.#filters.some((chip) => chip.ariaPressed === "true");
    return this.#unfolded.get(group.key) ?? (narrowed || this.#model.ids.length <= SMALL || group.counts.failed > 0);
  }

  /** @param {string} key */
  reveal(key) {
    this.#picked = key;
    const item = this.#model.find(key);
    let group = typeof item === "number" ? this.#model.parents[item] : item?.parent;
    for (; group; group = group.parent) if (!this.#isOpen(group)) this.#unfolded.set(group.key, true);
    this.draw();
    const [top, list] = [item === null ? -1 : this.#rows.indexOf(item) * ROW, this.#list];
    if (top >= 0) list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW - list.clientHeight));
  }

  draw() {
    const { root, kinds, ids } = this.#model;
    const [text, wanted] = [this.#search.value.trim().toLowerCase(), this.#wanted];
    if (text && (this.#matches?.ids !== ids || this.#matches.text !== text)) {
      const words = text.split(/\s+/);
      const found = Uint8Array.from(ids, (id) => Number(words.every((word) => id.toLowerCase().includes(word))));
      this.#matches = { ids, text, found };
    }
    const found = text ? this.#matches?.found : undefined;
    /** @type {(item: Group | number) => boolean} */
    const fits = (item) =>
      typeof item === "number"
        ? (!found || found[item] > 0) && (!wanted.length || wanted.includes(kinds[item]))
        : (!wanted.length || wanted.some((kind) => item.counts[kind])) && (!found || item.children.some(fits));
    /** @type {(group: Group) => void} */
    const add = (group) => {
      for (const child of group.children) {
        if (!fits(child)) continue;
        this.#rows.push(child);
        if (typeof child !== "number" && this.#isOpen(child)) add(child);
      }
    };
    this.#rows = [];
    add(root);
    FILTERS.forEach(([kind, word], at) => {
      const isPending = kind === "waiting" && this.#model.head?.stage === "running";
      const [chip, label] = [this.#filters[at], `${count(root.counts[kind])} ${isPending ? "to go" : word}`];
      if (chip.textContent !== label) fill(chip, h("i", { className: `mark ${kind}`, ariaHidden: "true" }), label);
    });
    this.#space.style.height = `${Math.max(2, this.#rows.length) * ROW}px`;
    this.#paint();
  }

  #paint() {
    const first = Math.floor(this.#list.scrollTop / ROW);
    const shown = this.#rows.slice(first, first + Math.ceil(this.#list.clientHeight / ROW) + 1);
    this.#window.style.transform = `translateY(${first * ROW}px)`;
    const empty = !this.#rows.length && h("p", { className: "muted empty" }, this.#model.ids.length ? "No test matches." : "No tests yet.");
    fill(this.#window, shown.map((item) => this.#row(item)), empty);
    this.#list.setAttribute("aria-activedescendant", "picked");
  }

  /** @param {Group | number} item */
  #row(item) {
    const model = this.#model;
    const key = model.keyOf(item);
    const isTest = typeof item === "number";
    const seconds = isTest ? model.seconds[item] : NaN;
    const total = isTest ? 0 : Object.values(item.counts).reduce((sum, each) => sum + each);
    const aside = isTest ? seconds >= 0 && duration(seconds) : item.counts.failed ? `${count(item.counts.failed)} of ${count(total)}` : count(total);
    const name = (isTest ? key.slice(nameStart(key)) : item.name).slice(0, 300);
    const row = h(
      "div",
      { className: "row", role: "treeitem", title: key.slice(0, 1000), ariaSelected: String(key === this.#picked) },
      mark(model.kindOf(item)),
      h("span", { className: "name" }, h("bdi", {}, name)),
      h("span", { className: "muted" }, aside),
    );
    let depth = 0;
    for (let group = isTest ? model.parents[item] : item.parent; group?.parent; group = group.parent) depth++;
    row.style.paddingLeft = `${isTest ? 24 + depth * 14 : 8 + depth * 14}px`;
    row.ariaLevel = String(depth + 1);
    if (!isTest) row.ariaExpanded = String(this.#isOpen(item));
    if (key === this.#picked) row.id = "picked";
    return row;
  }

  /** @param {number} at */
  #move(at) {
    const row = this.#rows[Math.max(0, Math.min(at, this.#rows.length - 1))];
    if (row !== undefined) this.#onPick(this.#model.keyOf(row));
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const at = this.#rows.findIndex((row) => this.#model.keyOf(row) === this.#picked);
    const [row, page] = [this.#rows[at], Math.floor(this.#list.clientHeight / ROW)];
    const group = typeof row === "object" ? row : null;
    const parent = typeof row === "number" ? this.#model.parents[row] : row?.parent;
    /** @type {(open: boolean) => number} */
    const fold = (open) => (group && this.#unfolded.set(group.key, open), at);
    /** @type {Record<string, () => number>} */
    const moves = {
      ArrowDown: () => at + 1,
      ArrowUp: () => at - 1,
      PageDown: () => at + page,
      PageUp: () => at - page,
      Home: () => 0,
      End: () => Infinity,
      ArrowRight: () => (group && this.#isOpen(group) ? at + 1 : fold(true)),
      ArrowLeft: () => (!(group && this.#isOpen(group)) && parent?.parent ? this.#rows.indexOf(parent) : fold(false)),
      Enter: () => fold(!group || !this.#isOpen(group)),
    };
    if (!Object.hasOwn(moves, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#move(moves[event.key]());
  }
}
