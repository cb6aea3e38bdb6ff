// Shows the output and the processes of a running test and, on request, its stack traces.

import { fill, h, panel, table } from "./dom.js";
import { size } from "./format.js";
import { withoutEscapeCodes } from "./text.js";

/**
 * @typedef {[pid: number, parent: number, command: string, cpu: number, bytes: number]} ProcessRow
 * @typedef {{at: number, processes: ProcessRow[], sections: [string, string][], stacks: string | null}} Inspection
 */

/** The body of a test's page while the test runs. */
export class Inspector {
  #stacks = h("pre");
  #stackPanel = panel("Stack", this.#stacks);
  #output = h("pre", { className: "output" });
  #processes = h("div");
  /** @type {Inspection | null} */
  #last = null;
  element = h("div", { className: "vertical" }, this.#stackPanel, panel("Output so far", this.#output), panel("Processes", this.#processes));

  /** @param {Inspection | null} inspection */
  show(inspection) {
    const stacks = inspection?.stacks ?? "";
    this.#stackPanel.hidden = !stacks;
    // Setting the same text again would lose the reader's selection.
    if (this.#stacks.textContent !== stacks) this.#stacks.textContent = stacks;
    const output = this.#output;
    const text = withoutEscapeCodes(inspection?.sections.map(([, text]) => text).join("") ?? "") || "Nothing has been captured.";
    if (output.textContent !== text) {
      const wasAtBottom = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
      output.textContent = text;
      if (wasAtBottom) output.scrollTop = output.scrollHeight;
    }
    if (inspection?.at === this.#last?.at) return;
    fill(this.#processes, inspection && table(["Command", "Process", "CPU", "Memory"], this.#rows(inspection)));
    this.#last = inspection;
  }

  /**
   * The process tree as table rows. CPU use is measured since the previous inspection.
   * @param {Inspection} inspection
   */
  #rows({ processes, at }) {
    const last = this.#last;
    const pids = new Set(processes.map(([pid]) => pid));
    /** @type {(process: ProcessRow, depth: number) => import("./dom.js").Child[][]} */
    const rows = ([pid, , command, cpu, bytes], depth) => {
      const before = last?.processes.find(([other]) => other === pid);
      const share = last && before ? `${Math.round((100 * (cpu - before[3])) / (at - last.at))}%` : "";
      const name = h("code", { title: command.slice(0, 2000) }, depth ? "└ " : "", pid === processes[0][0] ? "the worker" : command.slice(0, 160));
      name.style.marginLeft = `${Math.max(0, depth - 1) * 16}px`;
      const children = processes.filter(([other, parent]) => parent === pid && other !== pid);
      return [[name, pid, share, size(bytes)], ...children.flatMap((child) => rows(child, depth + 1))];
    };
    return processes.filter(([, parent]) => !pids.has(parent)).flatMap((process) => rows(process, 0));
  }
}
