// The tests as a tree. Only the rows in view exist as elements.

import { fill, h } from "./dom.js";
import { count, duration } from "./format.js";
import { describeCount } from "./header.js";
import { nameStart } from "./model.js";
import { describeKind } from "./status-icon.js";

/** @typedef {import("./model.js").Group} Group */

/** In pixels. Must match `.row` in `ui.css`. */
const ROW_HEIGHT = 26;
/** A suite of up to this many tests starts unfolded. */
const SMALL_SUITE = 200;

/** The sidebar: a search box, filters by result, and the tree. */
export class Tree {
  #model;
  #onSelect;
  #search = h("input", { type: "search", placeholder: "Search tests  ( / )", ariaLabel: "Search tests" });
  #chipRow = h("div", { className: "chips" });
  /** @type {Map<string, HTMLButtonElement>} A chip for each count, by its category. */
  #chips = new Map();
  /** @type {Set<string>} The categories whose chips are pressed. */
  #filters = new Set();
  /** Holds the visible rows, and moves within a spacer that is as tall as all rows. */
  #viewport = h("div", { className: "rows" });
  #spacer = h("div", {}, this.#viewport);
  #list = h("div", { className: "tree", role: "tree", tabIndex: 0, ariaLabel: "Tests" }, this.#spacer);
  /** @type {(Group | number)[]} */
  #rows = [];
  /** @type {Map<string, boolean>} What the user has opened or closed. */
  #openGroups = new Map();
  /** @type {{ids: string[], text: string, found: Uint8Array} | null} */
  #matches = null;
  #selected = "";

  /**
   * @param {import("./model.js").Model} model
   * @param {(key: string) => void} onSelect
   */
  constructor(model, onSelect) {
    this.#model = model;
    this.#onSelect = onSelect;
    this.#search.oninput = () => this.#applyFilters();
    this.#search.onkeydown = (event) => {
      if (event.key === "Escape") {
        this.#search.value = "";
        this.#applyFilters();
        this.#list.focus();
      }
      if (event.key !== "ArrowDown" && event.key !== "Enter") return;
      event.preventDefault();
      this.#list.focus();
      this.#selectRow(this.#rows.findIndex((row) => typeof row === "number"));
    };
    this.#list.onscroll = () => this.#drawVisibleRows();
    new ResizeObserver(() => this.#drawVisibleRows()).observe(this.#list);
    this.#list.onkeydown = (event) => this.#handleKey(event);
    // The container handles clicks, because an update may replace a row between press and release.
    this.#viewport.onpointerup = ({ clientY, button }) => {
      const at = Math.floor((clientY - this.#spacer.getBoundingClientRect().top) / ROW_HEIGHT);
      const row = this.#rows[at];
      if (button !== 0 || row === undefined) return;
      if (typeof row !== "number") this.#openGroups.set(row.key, !this.#isOpen(row));
      this.#selectRow(at);
    };
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === this.#search) return;
      event.preventDefault();
      this.#search.select();
    });
    this.element = h("nav", {}, this.#search, this.#chipRow, this.#list);
  }

  #applyFilters() {
    this.#openGroups.clear();
    this.#list.scrollTop = 0;
    this.draw();
  }

  /** @param {string} category */
  #newChip(category) {
    const onclick = () => {
      if (!this.#filters.delete(category)) this.#filters.add(category);
      this.#applyFilters();
    };
    // A plugin's own category, such as `rerun`, is counted, but is no test's state.
    return h("button", { className: "chip", onclick, disabled: !(category in this.#model.root.counts) });
  }

  /** Shows the host's counts, which are those of pytest's last line. */
  #drawChips() {
    const { verdict, summary } = this.#model;
    if (!verdict) return;
    const labels = new Map(verdict.counts.map((counted) => [counted[0], describeCount(counted)]));
    if (verdict.out_of_date) labels.set("outdated", `${count(verdict.out_of_date)} out of date`);
    if (verdict.not_run) labels.set("waiting", `${count(verdict.not_run)} ${summary?.stage === "running" ? "to go" : "not run"}`);
    // A pressed chip stays at 0, so that it can be released.
    for (const kind of this.#filters) if (!labels.has(kind)) labels.set(kind, `0 ${describeKind(kind)}`);
    const chips = [...labels].map(([category, label]) => {
      const chip = this.#chips.get(category) ?? this.#newChip(category);
      this.#chips.set(category, chip);
      chip.ariaPressed = String(this.#filters.has(category));
      if (chip.textContent !== label) fill(chip, !chip.disabled && h("i", { className: `status-icon ${category}`, ariaHidden: "true" }), label);
      return chip;
    });
    // Replacing the same chips would lose a click that has begun.
    const shown = [...this.#chipRow.children];
    if (shown.length !== chips.length || chips.some((chip, at) => chip !== shown[at])) fill(this.#chipRow, chips);
  }

  /** @param {Group} group */
  #isOpen(group) {
    const isFiltered = !!this.#search.value || this.#filters.size > 0;
    return this.#openGroups.get(group.key) ?? (isFiltered || this.#model.ids.length <= SMALL_SUITE || group.counts.failed + group.counts.error > 0);
  }

  /**
   * Marks a test or group as selected, opens its parents, and scrolls to it.
   * @param {string} key
   */
  reveal(key) {
    this.#selected = key;
    const item = this.#model.find(key);
    let group = typeof item === "number" ? this.#model.parents[item] : item?.parent;
    for (; group; group = group.parent) if (!this.#isOpen(group)) this.#openGroups.set(group.key, true);
    this.draw();
    const list = this.#list;
    const top = item === null ? -1 : this.#rows.indexOf(item) * ROW_HEIGHT;
    if (top >= 0) list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  }

  draw() {
    const { root, kinds, ids } = this.#model;
    const text = this.#search.value.trim().toLowerCase();
    const shownKinds = /** @type {import("./model.js").Kind[]} */ ([...this.#filters]);
    if (text && (this.#matches?.ids !== ids || this.#matches.text !== text)) {
      const words = text.split(/\s+/);
      const found = Uint8Array.from(ids, (id) => Number(words.every((word) => id.toLowerCase().includes(word))));
      this.#matches = { ids, text, found };
    }
    const found = text ? this.#matches?.found : undefined;
    /** @type {(item: Group | number) => boolean} */
    const matchesFilters = (item) =>
      typeof item === "number"
        ? (!found || found[item] > 0) && (!shownKinds.length || shownKinds.includes(kinds[item]))
        : (!shownKinds.length || shownKinds.some((kind) => item.counts[kind])) && (!found || item.children.some(matchesFilters));
    /** @type {(group: Group) => void} */
    const add = (group) => {
      for (const child of group.children) {
        if (!matchesFilters(child)) continue;
        this.#rows.push(child);
        if (typeof child !== "number" && this.#isOpen(child)) add(child);
      }
    };
    this.#rows = [];
    add(root);
    this.#drawChips();
    this.#spacer.style.height = `${Math.max(2, this.#rows.length) * ROW_HEIGHT}px`;
    this.#drawVisibleRows();
  }

  #drawVisibleRows() {
    const first = Math.floor(this.#list.scrollTop / ROW_HEIGHT);
    const shown = this.#rows.slice(first, first + Math.ceil(this.#list.clientHeight / ROW_HEIGHT) + 1);
    this.#viewport.style.transform = `translateY(${first * ROW_HEIGHT}px)`;
    const empty = !this.#rows.length && h("p", { className: "muted empty" }, this.#model.ids.length ? "No test matches." : "No tests yet.");
    fill(this.#viewport, shown.map((item) => this.#row(item)), empty);
    this.#list.setAttribute("aria-activedescendant", "selected");
  }

  /** @param {Group | number} item */
  #row(item) {
    const model = this.#model;
    const key = model.keyOf(item);
    const isTest = typeof item === "number";
    const seconds = isTest ? model.seconds[item] : NaN;
    const total = isTest ? 0 : Object.values(item.counts).reduce((sum, each) => sum + each);
    const failed = isTest ? 0 : item.counts.failed + item.counts.error;
    const aside = isTest ? seconds >= 0 && duration(seconds) : failed ? `${count(failed)} failed` : count(total);
    const name = (isTest ? key.slice(nameStart(key)) : item.name).slice(0, 300);
    const row = h(
      "div",
      { className: "row", role: "treeitem", title: key.slice(0, 1000), ariaSelected: String(key === this.#selected) },
      model.iconOf(item),
      h("span", { className: "name" }, h("bdi", {}, name)),
      h("span", { className: "muted" }, aside),
    );
    let depth = 0;
    for (let group = isTest ? model.parents[item] : item.parent; group?.parent; group = group.parent) depth++;
    row.style.paddingLeft = `${isTest ? 24 + depth * 14 : 8 + depth * 14}px`;
    row.ariaLevel = String(depth + 1);
    if (!isTest) row.ariaExpanded = String(this.#isOpen(item));
    if (key === this.#selected) row.id = "selected";
    return row;
  }

  /** @param {number} at */
  #selectRow(at) {
    const row = this.#rows[Math.max(0, Math.min(at, this.#rows.length - 1))];
    if (row !== undefined) this.#onSelect(this.#model.keyOf(row));
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    const at = this.#rows.findIndex((row) => this.#model.keyOf(row) === this.#selected);
    const row = this.#rows[at];
    const page = Math.floor(this.#list.clientHeight / ROW_HEIGHT);
    const group = typeof row === "object" ? row : null;
    const parent = typeof row === "number" ? this.#model.parents[row] : row?.parent;
    /** @type {(open: boolean) => number} */
    const setOpen = (open) => {
      if (group) this.#openGroups.set(group.key, open);
      return at;
    };
    /** @type {Record<string, () => number>} Each key gives the row to select next. */
    const moves = {
      ArrowDown: () => at + 1,
      ArrowUp: () => at - 1,
      PageDown: () => at + page,
      PageUp: () => at - page,
      Home: () => 0,
      End: () => Infinity,
      ArrowRight: () => (group && this.#isOpen(group) ? at + 1 : setOpen(true)),
      ArrowLeft: () => (!(group && this.#isOpen(group)) && parent?.parent ? this.#rows.indexOf(parent) : setOpen(false)),
      Enter: () => setOpen(!group || !this.#isOpen(group)),
    };
    if (!Object.hasOwn(moves, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#selectRow(moves[event.key]());
  }
}
