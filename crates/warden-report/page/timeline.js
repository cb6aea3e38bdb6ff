// The timeline: a lane for each worker, and below them the curves of active and queued tests. Each
// pixel column is painted only once, so the canvas stays fast with any number of attempts.

import { fill, h, swatch } from "./dom.js";
import { count, duration, shortened, size, words } from "./format.js";

/**
 * @typedef {[test: number, lane: number, start: number, end: number, outcome: string,
 *   worker: string, cpu: number | null, peak: number | null, reason: string | null,
 *   loss?: string | null]} AttemptRow
 * @typedef {[lane: number, start: number, end: number, cause: string]} IdleRow
 * @typedef {[at: number, active: number, queued: number]} PointRow
 *
 * @typedef {object} Block An attempt or an idle span.
 * @property {number} start
 * @property {number} end
 * @property {string} kind An outcome, a kind of loss or an idle cause.
 * @property {AttemptRow} [attempt]
 *
 * @typedef {object} Lane
 * @property {string} name
 * @property {Block[]} attempts In order of time.
 * @property {Block[]} idle In order of time.
 * @property {Block | null} [running]
 *
 * @typedef {object} Run
 * @property {string[]} ids
 * @property {Lane[]} lanes
 * @property {number} length Seconds.
 * @property {PointRow[]} [points]
 * @property {number} [target]
 */

// Sizes in pixels. The gutter, on the left, holds the labels.
const GUTTER = 56;
const AXIS_HEIGHT = 22;
const CURVE_HEIGHT = 64;
const CURVE_GAP = 14;
const FAILURES = ["failed", "timeout", "session_timeout", "crash", "memory", "killed"];
const OUTCOMES = ["passed", ...FAILURES, "skipped", "rerun", "running"];

/** @param {AttemptRow} attempt */
export function attemptBlock(attempt) {
  const outcome = attempt[9] ?? attempt[4];
  const kind = OUTCOMES.includes(outcome) ? outcome : "unknown";
  return { start: attempt[2], end: attempt[3], kind, attempt };
}

/**
 * Binary search: the number of leading items for which `isBefore` is true.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} isBefore
 */
function bisect(items, isBefore) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isBefore(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A canvas that draws a `Run`, with zoom and a tooltip. */
export class Timeline {
  #canvas = h("canvas", { tabIndex: 0, role: "img", ariaLabel: "Timeline. Plus and minus zoom, and the arrows move." });
  #context = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
  #tooltip = h("div", { className: "tip", hidden: true });
  #legend = h("div", { className: "legend" });
  #reset = h("button", { hidden: true, onclick: () => this.#zoom(null) }, "Show all");
  /** @type {Run} */
  #run = { ids: [], lanes: [], length: 0 };
  /** @type {[number, number] | null} The zoomed range in seconds, or null for the whole run. */
  #range = null;
  /** @type {[number, number] | null} Where a drag started and where it is now, in pixels. */
  #drag = null;
  /** @type {Map<string, string>} */
  #colours = new Map();
  /** @type {Set<string>} The kinds of block on the canvas, which the legend lists. */
  #drawnKinds = new Set();

  /** @param {(test: number) => void} [onSelect] */
  constructor(onSelect) {
    const hint = h("span", { className: "muted" }, "Drag to zoom");
    const footer = h("div", { className: "timeline-footer" }, this.#legend, hint, this.#reset);
    this.element = h("div", { className: "timeline" }, this.#canvas, this.#tooltip, footer);
    new ResizeObserver(() => this.#draw()).observe(this.element);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => {
      this.#colours.clear();
      this.#draw();
    };
    const canvas = this.#canvas;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#drag = [event.offsetX, event.offsetX];
    };
    canvas.onpointermove = (event) => {
      if (!this.#drag) return this.#showTooltip(event);
      this.#drag[1] = event.offsetX;
      this.#draw();
    };
    canvas.onpointerup = (event) => {
      const [left, right] = (this.#drag ?? [0, 0]).sort((a, b) => a - b);
      this.#drag = null;
      const clicked = this.#blockAt(event)?.attempt;
      if (right - left > 4) this.#zoom([this.#xToTime(left), this.#xToTime(right)]);
      else if (clicked) onSelect?.(clicked[0]);
    };
    canvas.onpointercancel = () => (this.#drag = null);
    canvas.onpointerleave = () => (this.#tooltip.hidden = true);
    canvas.ondblclick = () => this.#zoom(null);
    canvas.onkeydown = (event) => this.#handleKey(event);
  }

  /** @param {Run} run */
  show(run) {
    if (run.lanes !== this.#run.lanes) this.#range = null;
    this.#run = run;
    this.#draw();
  }

  get #view() {
    return this.#range ?? [0, this.#run.length || 1];
  }

  get #width() {
    return this.element.clientWidth - GUTTER;
  }

  get #laneHeight() {
    return Math.max(4, Math.min(26, Math.floor(420 / this.#run.lanes.length)));
  }

  /** @param {number} time */
  #timeToX(time) {
    const [from, to] = this.#view;
    return GUTTER + Math.max(0, Math.min(1, (time - from) / (to - from))) * this.#width;
  }

  /** @param {number} x */
  #xToTime(x) {
    const [from, to] = this.#view;
    return from + ((x - GUTTER) / this.#width) * (to - from);
  }

  /** @param {[number, number] | null} range */
  #zoom(range) {
    const span = range ? Math.max(range[1] - range[0], 1e-4) : Infinity;
    const from = Math.max(0, Math.min(range?.[0] ?? 0, this.#run.length - span));
    this.#range = span < this.#run.length ? [from, from + span] : null;
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    /** @type {Record<string, number[]>} How far a key moves each edge, in quarters of the view. */
    const moves = { "+": [1, -1], "=": [1, -1], "-": [-2, 2], ArrowLeft: [-1, -1], ArrowRight: [1, 1] };
    const [from, to] = this.#view;
    const move = moves[event.key];
    if (!move || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.#zoom([from + (move[0] * (to - from)) / 4, to + (move[1] * (to - from)) / 4]);
  }

  /** @param {string} name */
  #setColour(name) {
    const colour = this.#colours.get(name) || getComputedStyle(this.element).getPropertyValue(`--${name}`);
    this.#colours.set(name, colour);
    this.#context.fillStyle = this.#context.strokeStyle = colour;
  }

  #draw() {
    const { lanes, points } = this.#run;
    const canvas = this.#canvas;
    const context = this.#context;
    const laneHeight = this.#laneHeight;
    const bottom = AXIS_HEIGHT + lanes.length * laneHeight;
    const height = bottom + (points ? 2 * (CURVE_HEIGHT + CURVE_GAP) : 0) + 2;
    canvas.style.height = `${height}px`;
    if (this.#width <= 0) return;
    canvas.width = this.element.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    this.#drawAxis(height);
    this.#drawnKinds.clear();
    lanes.forEach((lane, index) => {
      const top = AXIS_HEIGHT + index * laneHeight;
      this.#setColour("muted");
      if (index % Math.ceil(12 / laneHeight) === 0) context.fillText(lane.name, 0, top + laneHeight / 2, GUTTER - 6);
      const gap = laneHeight > 10 ? 2 : 0.5;
      this.#drawBlocks(lane.idle, top + laneHeight * 0.3, laneHeight * 0.4, 0.5);
      this.#drawBlocks(lane.attempts, top + gap, laneHeight - 2 * gap, 0);
      if (lane.running) this.#drawBlocks([lane.running], top + gap, laneHeight - 2 * gap, 0);
    });
    if (points) {
      this.#drawCurve(points, 1, "active", bottom + CURVE_GAP, this.#run.target);
      this.#drawCurve(points, 2, "queued", bottom + 2 * CURVE_GAP + CURVE_HEIGHT);
    }
    if (this.#drag) {
      this.#setColour("selection");
      context.fillRect(this.#drag[0], AXIS_HEIGHT, this.#drag[1] - this.#drag[0], height);
    }
    this.#reset.hidden = !this.#range;
    const rank = (/** @type {string} */ kind) => OUTCOMES.indexOf(kind) + 1 || OUTCOMES.length + 1;
    const kinds = [...this.#drawnKinds].sort((a, b) => rank(a) - rank(b) || a.localeCompare(b));
    fill(this.#legend, kinds.map((kind) => h("span", {}, swatch(kind), words(kind))));
  }

  /** @param {number} height */
  #drawAxis(height) {
    const [from, to] = this.#view;
    const minStep = ((to - from) * 80) / this.#width;
    const power = 10 ** Math.floor(Math.log10(minStep));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((s) => s >= minStep) ?? minStep;
    const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
    for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
      const x = Math.round(this.#timeToX(tick * step));
      this.#setColour("line");
      this.#context.fillRect(x, AXIS_HEIGHT - 4, 1, height);
      this.#setColour("muted");
      const label = `${(tick * step).toFixed(digits)} s`;
      const width = this.#context.measureText(label).width;
      this.#context.fillText(label, Math.min(x - width / 2, GUTTER + this.#width - width), 8);
    }
  }

  /**
   * @param {Block[]} blocks
   * @param {number} top
   * @param {number} height
   * @param {number} minWidth Narrower blocks are left out.
   */
  #drawBlocks(blocks, top, height, minWidth) {
    const [from, to] = this.#view;
    const context = this.#context;
    const width = this.#width;
    const scale = width / (to - from);
    let paintedUpTo = 0;
    for (let at = bisect(blocks, (block) => block.end < from); blocks[at]?.start <= to; at++) {
      const { start, end, kind, attempt } = blocks[at];
      const left = GUTTER + Math.max(0, start - from) * scale;
      const right = GUTTER + Math.min(width, (end - from) * scale);
      // A failure is always drawn, however short it is, and no later block covers it.
      const isFailure = FAILURES.includes(kind);
      if (right - left < minWidth || (right <= paintedUpTo && !isFailure)) continue;
      const x = Math.max(Math.floor(left), isFailure ? 0 : paintedUpTo);
      paintedUpTo = Math.max(Math.round(right), x + (isFailure ? 2 : 1));
      this.#setColour(kind);
      this.#drawnKinds.add(kind);
      context.fillRect(x, top, paintedUpTo - x - (paintedUpTo - x > 3 ? 1 : 0), height);
      if (attempt && height > 14 && right - left > 64) this.#drawName(attempt[0], x, top + height / 2, right - left);
    }
  }

  /**
   * @param {number} test
   * @param {number} x
   * @param {number} y
   * @param {number} maxWidth
   */
  #drawName(test, x, y, maxWidth) {
    const id = this.#run.ids[test];
    let name = id.slice(id.indexOf("::") + 1).replace(/^:/, "").slice(0, maxWidth / 5);
    while (this.#context.measureText(name).width > maxWidth - 12) name = `${name.slice(0, -2)}…`;
    this.#setColour("on-block");
    this.#context.fillText(name, x + 5, y);
  }

  /**
   * @param {PointRow[]} points
   * @param {1 | 2} column
   * @param {string} name
   * @param {number} top
   * @param {number} [target]
   */
  #drawCurve(points, column, name, top, target) {
    const context = this.#context;
    const peak = points.reduce((peak, point) => Math.max(peak, point[column]), target ?? 1);
    const y = (/** @type {number} */ value) => top + CURVE_HEIGHT * (1 - value / peak);
    // Each pixel column shows the mean. Drawing every dip between short tests would give a solid area.
    let at = Math.max(0, bisect(points, (point) => point[0] <= this.#view[0]) - 1);
    const curve = new Path2D();
    for (let x = GUTTER; x < GUTTER + this.#width && points.length; x++) {
      const [from, to] = [this.#xToTime(x), this.#xToTime(x + 1)];
      let area = 0;
      for (; ; at++) {
        const next = points[at + 1]?.[0] ?? Infinity;
        area += points[at][column] * (Math.min(next, to) - Math.max(points[at][0], from));
        if (next >= to) break;
      }
      curve.lineTo(x, y(area / (to - from)));
      curve.lineTo(x + 1, y(area / (to - from)));
    }
    this.#setColour(name);
    context.stroke(curve);
    curve.lineTo(GUTTER + this.#width, y(0));
    curve.lineTo(GUTTER, y(0));
    context.globalAlpha = 0.16;
    context.fill(curve);
    context.globalAlpha = 1;
    this.#setColour("muted");
    context.fillText(count(peak), 0, top + 4);
    context.fillText(name, 0, top + CURVE_HEIGHT / 2);
    for (let x = GUTTER; target && x < GUTTER + this.#width; x += 8) context.fillRect(x, y(target), 4, 1);
  }

  /** @param {PointerEvent} event */
  #blockAt({ offsetX, offsetY }) {
    const lane = this.#run.lanes[Math.floor((offsetY - AXIS_HEIGHT) / this.#laneHeight)];
    const [from, to] = [this.#xToTime(offsetX - 1), this.#xToTime(offsetX + 1)];
    const near = (/** @type {Block[]} */ blocks) =>
      blocks.slice(bisect(blocks, (b) => b.end < from), bisect(blocks, (b) => b.start <= to));
    const found = lane && offsetX >= GUTTER ? [lane.attempts, lane.running ? [lane.running] : [], lane.idle].flatMap(near) : [];
    return found.find((block) => FAILURES.includes(block.kind)) ?? found.at(0);
  }

  /** @param {PointerEvent} event */
  #showTooltip(event) {
    const block = this.#blockAt(event);
    const tip = this.#tooltip;
    tip.hidden = !block;
    if (!block) return;
    const [test, , , , outcome, worker, cpu, peak, reason, loss] = block.attempt ?? [];
    const result = loss ? reason || words(loss) : outcome;
    const facts = [result, duration(block.end - block.start), worker, cpu && `${duration(cpu)} CPU`, peak && size(peak), !loss && reason];
    const title = test === undefined ? `Idle: ${words(block.kind)}` : shortened(this.#run.ids[test], 300);
    fill(tip, h("b", {}, title), h("div", { className: "muted" }, facts.filter(Boolean).join(" · ")));
    tip.style.left = `${Math.max(0, Math.min(event.offsetX + 12, this.element.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${event.offsetY + 16}px`;
  }
}
