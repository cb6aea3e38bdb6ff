// Helpers that build DOM elements. Strings always become text nodes, so a test's name or output
// cannot inject markup.

/** @typedef {Node | string | number | null | undefined | false} Child */

/**
 * Creates an element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's children. `null`, `undefined`, `false` and "" are skipped.
 * @param {Element} element
 * @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  const present = children.flat().filter((child) => child || child === 0);
  element.replaceChildren(...present.map((c) => (c instanceof Node ? c : String(c))));
}

/**
 * A table whose first column is text, and whose other columns are right-aligned figures.
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = h("tr", {}, headings.map((heading) => h("th", {}, heading)));
  const body = rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell))));
  return h("div", { className: "table" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/**
 * @param {string} title
 * @param {...(Child | Child[])} children
 */
export function panel(title, ...children) {
  return h("section", { className: "panel" }, h("h2", {}, title), ...children);
}

/**
 * @param {number} share From 0 to 1.
 * @param {string} colour The name of a colour in the style sheet.
 */
export function bar(share, colour) {
  const filled = h("i");
  filled.style.width = `${Math.min(share, 1) * 100}%`;
  filled.style.background = `var(--${colour})`;
  return h("span", { className: "bar" }, filled);
}

/** @param {string} colour */
export function swatch(colour) {
  const square = h("i", { className: "swatch" });
  square.style.background = `var(--${colour})`;
  return square;
}
