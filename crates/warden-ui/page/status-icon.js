// The small symbol that shows a test's result.

import { h } from "./dom.js";

/** @param {string} kind */
export const describeKind = (kind) => ({ outdated: "out of date", waiting: "not run" })[kind] ?? kind;

/**
 * @param {import("./model.js").Kind | "running"} kind
 * @param {import("./model.js").Kind} [lastKind] For a result that is out of date: what it was.
 */
export function statusIcon(kind, lastKind = undefined) {
  const hasLast = kind === "outdated" && lastKind;
  const label = hasLast ? `${lastKind}, out of date` : describeKind(kind);
  return h("i", { className: `status-icon ${kind} ${hasLast ? `was-${lastKind}` : ""}`, role: "img", ariaLabel: label, title: label });
}
