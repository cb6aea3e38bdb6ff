// The small symbol that shows a test's result.

import { h } from "./dom.js";

/** @param {string} kind A result, or `running`. */
export const statusIcon = (kind) => h("i", { className: `status-icon ${kind}`, role: "img", ariaLabel: kind });
