// A lane for each worker, with the active and queued curves below. One canvas draws any number of
// attempts, because it paints each pixel column once.

import { fill, h, swatch } from "./dom.js";
import { count, duration, size, words } from "./format.js";

/**
 * @typedef {[test: number, lane: number, start: number, end: number, outcome: string,
 *   worker: string, cpu: number | null, peak: number | null, reason: string | null]} AttemptRow
 * @typedef {[lane: number, start: number, end: number, cause: string]} IdleRow
 * @typedef {[at: number, active: number, queued: number]} PointRow
 *
 * @typedef {object} Block An attempt or an idle span.
 * @property {number} start
 * @property {number} end
 * @property {string} kind An outcome or an idle cause.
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

const GUTTER = 56;
const AXIS = 22;
const CURVE = 64;
const CURVE_GAP = 14;
const OUTCOMES = ["passed", "failed", "skipped", "rerun", "running"];

/** @param {AttemptRow} attempt */
export function attemptBlock(attempt) {
  const kind = OUTCOMES.includes(attempt[4]) ? attempt[4] : "unknown";
  return { start: attempt[2], end: attempt[3], kind, attempt };
}

/**
 * How many items at the front are before some point.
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

export class Timeline {
  #canvas = h("canvas", { tabIndex: 0, role: "img", ariaLabel: "Timeline. Plus and minus zoom, and the arrows move." });
  #pen = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
  #tip = h("div", { className: "tip", hidden: true });
  #legend = h("div", { className: "legend" });
  #reset = h("button", { hidden: true, onclick: () => this.#zoom(null) }, "Show all");
  /** @type {Run} */
  #run = { ids: [], lanes: [], length: 0 };
  /** @type {[number, number] | null} */
  #range = null;
  /** @type {[number, number] | null} */
  #drag = null;
  /** @type {Map<string, string>} */
  #colours = new Map();
  /** @type {Set<string>} */
  #drawn = new Set();

  /** @param {(test: number) => void} [onPick] */
  constructor(onPick) {
    const hint = h("span", { className: "muted" }, "Drag to zoom");
    const foot = h("div", { className: "timeline-foot" }, this.#legend, hint, this.#reset);
    this.element = h("div", { className: "timeline" }, this.#canvas, this.#tip, foot);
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
      if (!this.#drag) return this.#explain(event);
      this.#drag[1] = event.offsetX;
      this.#draw();
    };
    canvas.onpointerup = (event) => {
      const [left, right] = (this.#drag ?? [0, 0]).sort((a, b) => a - b);
      this.#drag = null;
      const picked = this.#blockAt(event)?.attempt;
      if (right - left > 4) this.#zoom([this.#time(left), this.#time(right)]);
      else if (picked) onPick?.(picked[0]);
    };
    canvas.onpointercancel = () => (this.#drag = null);
    canvas.onpointerleave = () => (this.#tip.hidden = true);
    canvas.ondblclick = () => this.#zoom(null);
    canvas.onkeydown = (event) => this.#press(event);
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
  #x(time) {
    const [from, to] = this.#view;
    return GUTTER + Math.max(0, Math.min(1, (time - from) / (to - from))) * this.#width;
  }

  /** @param {number} x */
  #time(x) {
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
  #press(event) {
    /** @type {Record<string, number[]>} */
    const moves = { "+": [1, -1], "=": [1, -1], "-": [-2, 2], ArrowLeft: [-1, -1], ArrowRight: [1, 1] };
    const [[from, to], move] = [this.#view, moves[event.key]];
    if (!move || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.#zoom([from + (move[0] * (to - from)) / 4, to + (move[1] * (to - from)) / 4]);
  }

  /** @param {string} name */
  #use(name) {
    const colour = this.#colours.get(name) || getComputedStyle(this.element).getPropertyValue(`--${name}`);
    this.#colours.set(name, colour);
    this.#pen.fillStyle = this.#pen.strokeStyle = colour;
  }

  #draw() {
    const { lanes, points } = this.#run;
    const [canvas, pen, laneHeight] = [this.#canvas, this.#pen, this.#laneHeight];
    const bottom = AXIS + lanes.length * laneHeight;
    const height = bottom + (points ? 2 * (CURVE + CURVE_GAP) : 0) + 2;
    canvas.style.height = `${height}px`;
    if (this.#width <= 0) return;
    canvas.width = this.element.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.#drawAxis(height);
    this.#drawn.clear();
    lanes.forEach((lane, index) => {
      const top = AXIS + index * laneHeight;
      this.#use("muted");
      if (index % Math.ceil(12 / laneHeight) === 0) pen.fillText(lane.name, 0, top + laneHeight / 2, GUTTER - 6);
      const gap = laneHeight > 10 ? 2 : 0.5;
      this.#drawBlocks(lane.idle, top + laneHeight * 0.3, laneHeight * 0.4, 0.5);
      this.#drawBlocks(lane.attempts, top + gap, laneHeight - 2 * gap, 0);
      if (lane.running) this.#drawBlocks([lane.running], top + gap, laneHeight - 2 * gap, 0);
    });
    if (points) {
      this.#drawCurve(points, 1, "active", bottom + CURVE_GAP, this.#run.target);
      this.#drawCurve(points, 2, "queued", bottom + 2 * CURVE_GAP + CURVE);
    }
    if (this.#drag) {
      this.#use("selection");
      pen.fillRect(this.#drag[0], AXIS, this.#drag[1] - this.#drag[0], height);
    }
    this.#reset.hidden = !this.#range;
    const rank = (/** @type {string} */ kind) => (OUTCOMES.indexOf(kind) + 1 || 9) + kind;
    const kinds = [...this.#drawn].sort((a, b) => rank(a).localeCompare(rank(b)));
    fill(this.#legend, kinds.map((kind) => h("span", {}, swatch(kind), words(kind))));
  }

  /** @param {number} height */
  #drawAxis(height) {
    const [from, to] = this.#view;
    const least = ((to - from) * 80) / this.#width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((s) => s >= least) ?? least;
    const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
    for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
      const x = Math.round(this.#x(tick * step));
      this.#use("line");
      this.#pen.fillRect(x, AXIS - 4, 1, height);
      this.#use("muted");
      const label = `${(tick * step).toFixed(digits)} s`;
      const width = this.#pen.measureText(label).width;
      this.#pen.fillText(label, Math.min(x - width / 2, GUTTER + this.#width - width), 8);
    }
  }

  /**
   * @param {Block[]} blocks
   * @param {number} top
   * @param {number} height
   * @param {number} thinnest A block of fewer pixels is left out.
   */
  #drawBlocks(blocks, top, height, thinnest) {
    const [[from, to], pen, width] = [this.#view, this.#pen, this.#width];
    const scale = width / (to - from);
    let painted = 0;
    for (let at = bisect(blocks, (block) => block.end < from); blocks[at]?.start <= to; at++) {
      const { start, end, kind, attempt } = blocks[at];
      const left = GUTTER + Math.max(0, start - from) * scale;
      const right = GUTTER + Math.min(width, (end - from) * scale);
      // A failure is drawn however short, and nothing is drawn over it.
      const fails = kind === "failed";
      if (right - left < thinnest || (right <= painted && !fails)) continue;
      const x = Math.max(Math.floor(left), fails ? 0 : painted);
      painted = Math.max(Math.round(right), x + (fails ? 2 : 1));
      this.#use(kind);
      this.#drawn.add(kind);
      pen.fillRect(x, top, painted - x - (painted - x > 3 ? 1 : 0), height);
      if (attempt && height > 14 && right - left > 64) this.#drawName(attempt[0], x, top + height / 2, right - left);
    }
  }

  /**
   * @param {number} test
   * @param {number} x
   * @param {number} y
   * @param {number} room
   */
  #drawName(test, x, y, room) {
    const id = this.#run.ids[test];
    let name = id.slice(id.indexOf("::") + 1).replace(/^:/, "").slice(0, room / 5);
    while (this.#pen.measureText(name).width > room - 12) name = `${name.slice(0, -2)}…`;
    this.#use("on-block");
    this.#pen.fillText(name, x + 5, y);
  }

  /**
   * @param {PointRow[]} points
   * @param {1 | 2} column
   * @param {string} name
   * @param {number} top
   * @param {number} [target]
   */
  #drawCurve(points, column, name, top, target) {
    const pen = this.#pen;
    const most = points.reduce((most, point) => Math.max(most, point[column]), target ?? 1);
    const y = (/** @type {number} */ value) => top + CURVE * (1 - value / most);
    // Each pixel column shows its mean: the gaps between short tests would otherwise fill it.
    let at = Math.max(0, bisect(points, (point) => point[0] <= this.#view[0]) - 1);
    const curve = new Path2D();
    for (let x = GUTTER; x < GUTTER + this.#width && points.length; x++) {
      const [from, to] = [this.#time(x), this.#time(x + 1)];
      let area = 0;
      for (; ; at++) {
        const next = points[at + 1]?.[0] ?? Infinity;
        area += points[at][column] * (Math.min(next, to) - Math.max(points[at][0], from));
        if (next >= to) break;
      }
      curve.lineTo(x, y(area / (to - from)));
      curve.lineTo(x + 1, y(area / (to - from)));
    }
    this.#use(name);
    pen.stroke(curve);
    curve.lineTo(GUTTER + this.#width, y(0));
    curve.lineTo(GUTTER, y(0));
    pen.globalAlpha = 0.16;
    pen.fill(curve);
    pen.globalAlpha = 1;
    this.#use("muted");
    pen.fillText(count(most), 0, top + 4);
    pen.fillText(name, 0, top + CURVE / 2);
    for (let x = GUTTER; target && x < GUTTER + this.#width; x += 8) pen.fillRect(x, y(target), 4, 1);
  }

  /** @param {PointerEvent} event */
  #blockAt({ offsetX, offsetY }) {
    const lane = this.#run.lanes[Math.floor((offsetY - AXIS) / this.#laneHeight)];
    const [from, to] = [this.#time(offsetX - 1), this.#time(offsetX + 1)];
    const near = (/** @type {Block[]} */ blocks) =>
      blocks.slice(bisect(blocks, (b) => b.end < from), bisect(blocks, (b) => b.start <= to));
    const found = lane && offsetX >= GUTTER ? [lane.attempts, lane.running ? [lane.running] : [], lane.idle].flatMap(near) : [];
    return found.find((block) => block.kind === "failed") ?? found.at(0);
  }

  /** @param {PointerEvent} event */
  #explain(event) {
    const [block, tip] = [this.#blockAt(event), this.#tip];
    tip.hidden = !block;
    if (!block) return;
    const [test, , , , outcome, worker, cpu, peak, reason] = block.attempt ?? [];
    const facts = [outcome, duration(block.end - block.start), worker, cpu && `${duration(cpu)} CPU`, peak && size(peak), reason];
    const title = test === undefined ? `Idle: ${words(block.kind)}` : this.#run.ids[test].slice(0, 300);
    fill(tip, h("b", {}, title), h("div", { className: "muted" }, facts.filter(Boolean).join(" · ")));
    tip.style.left = `${Math.max(0, Math.min(event.offsetX + 12, this.element.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${event.offsetY + 16}px`;
  }
}
