// A look inside a running test: its output, its processes and, when asked for, its stacks.

import { fill, h, panel, table } from "./dom.js";
import { size } from "./format.js";

/**
 * @typedef {[pid: number, parent: number, command: string, cpu: number, bytes: number]} Gauge
 * @typedef {{at: number, processes: Gauge[], sections: [string, string][], stacks: string | null}} Seen
 */

export class Running {
  #stacks = h("pre");
  #stackPanel = panel("Stack", this.#stacks);
  #output = h("pre", { className: "output" });
  #processes = h("div");
  /** @type {Seen | null} */
  #last = null;
  element = h("div", { className: "stack" }, this.#stackPanel, panel("Output so far", this.#output), panel("Processes", this.#processes));

  /** @param {Seen | null} seen */
  show(seen) {
    const stacks = seen?.stacks ?? "";
    this.#stackPanel.hidden = !stacks;
    // Setting the same text again would lose the reader's selection.
    if (this.#stacks.textContent !== stacks) this.#stacks.textContent = stacks;
    const [output, text] = [this.#output, seen?.sections.map(([, text]) => text).join("") || "Nothing has been captured."];
    if (output.textContent !== text) {
      const follows = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
      output.textContent = text;
      if (follows) output.scrollTop = output.scrollHeight;
    }
    if (seen?.at === this.#last?.at) return;
    fill(this.#processes, seen && table(["Command", "Process", "CPU", "Memory"], this.#rows(seen)));
    this.#last = seen;
  }

  /** @param {Seen} seen */
  #rows({ processes, at }) {
    const [last, pids] = [this.#last, new Set(processes.map(([pid]) => pid))];
    /** @type {(gauge: Gauge, depth: number) => import("./dom.js").Child[][]} */
    const rows = ([pid, , command, cpu, bytes], depth) => {
      const before = last?.processes.find(([other]) => other === pid);
      const share = last && before ? `${Math.round((100 * (cpu - before[3])) / (at - last.at))}%` : "";
      const name = h("code", { title: command.slice(0, 2000) }, depth ? "└ " : "", pid === processes[0][0] ? "the worker" : command.slice(0, 160));
      name.style.marginLeft = `${Math.max(0, depth - 1) * 16}px`;
      const children = processes.filter(([other, parent]) => parent === pid && other !== pid);
      return [[name, pid, share, size(bytes)], ...children.flatMap((child) => rows(child, depth + 1))];
    };
    return processes.filter(([, parent]) => !pids.has(parent)).flatMap((gauge) => rows(gauge, 0));
  }
}
