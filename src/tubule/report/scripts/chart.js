// The diameter along one vessel. It is drawn at the size that it has, so its words stay legible in any window.

const MARGINS = { left: 38, right: 10, top: 22, bottom: 38 };
/** The least pixels from one distance on the axis to the next. */
const TICK_ROOM = 60;

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

/** Return round numbers from `low` to `high`, about `count` of them. */
function ticks(low, high, count) {
  const least = (high - low) / count, power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((size) => size * power >= least), first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => +((first + index) * step).toPrecision(6));
}

/** Split points into the stretches in which a diameter is known. */
function stretchesWith(points, key) {
  const stretches = [[]];
  for (const point of points) point[key] ? stretches.at(-1).push(point) : stretches.push([]);
  return stretches.filter((stretch) => stretch.length);
}

const doubtOf = ({ caveat }) => (caveat ? "doubtful" : "");
const nearestOf = (items, distanceTo) => items.reduce((best, one) => (distanceTo(one) < distanceTo(best) ? one : best), items[0]);

class Chart {
  /** `point` gets the point under the pointer or null, and `choose` a lesion that was clicked. */
  constructor(root, point, choose) {
    Object.assign(this, { root, choose });
    const follow = (event) => {
      const distance = this.distanceAt?.(event.clientX - root.getBoundingClientRect().left);
      const nearest = event.type === "pointerleave" ? null : nearestOf(this.measured ?? [], (one) => Math.abs(one.distance - distance));
      this.#cursor(nearest);
      point(nearest ?? null);
    };
    for (const type of ["pointermove", "pointerdown", "pointerleave"]) root.addEventListener(type, follow);
  }

  /** Draw the `points` of the chosen vessel whose distances are from `from` to `to`. */
  draw(chosen, points, [from, to]) {
    const { root } = this, { vessel, branch } = chosen, { width, height } = root.getBoundingClientRect();
    const right = width - MARGINS.right, bottom = height - MARGINS.bottom;
    const isIn = (distance) => distance !== null && distance >= from && distance <= to;
    const shown = points.filter(({ distance }) => isIn(distance));
    const lesions = vessel.lesions.filter(({ start, stop }) => stop >= from && start <= to);
    const sizes = [...shown.flatMap((one) => [one.greatest, one.reference, one.whole]), ...lesions.map((one) => one.diameter)];
    const top = 1.18 * sizes.reduce((most, size) => Math.max(most, size), 0) || 1;
    const x = (distance) => MARGINS.left + ((right - MARGINS.left) * (Math.min(Math.max(distance, from), to) - from)) / (to - from);
    const y = (size) => bottom - ((bottom - MARGINS.top) * size) / top;
    Object.assign(this, { x, y, width, bottom, unit: vessel.case.unit, taken: [] });
    this.distanceAt = (pixel) => from + ((pixel - MARGINS.left) * (to - from)) / (right - MARGINS.left);
    this.measured = shown.filter((one) => one.diameter);

    root.replaceChildren();
    const [first, last] = [Math.max(from, points[0].distance), Math.min(to, points.at(-1).distance)];
    this.#axes(last > first ? ticks(first, last, (x(last) - x(first)) / TICK_ROOM + 1) : [], ticks(0, top, 5), right);
    if (branch && branch.start !== null) this.#span(branch, "stretch");
    for (const lesion of lesions) {
      const span = this.#span(lesion, `lesion ${doubtOf(lesion)} ${lesion === chosen.lesion ? "chosen" : ""}`);
      span.addEventListener("click", () => this.choose(lesion));
    }
    this.#curves(shown);
    // What comes first has the first claim on room for its words.
    for (const lesion of lesions.toSorted((a, b) => (b === chosen.lesion) - (a === chosen.lesion))) this.#lesion(lesion, isIn);
    for (const [end, side] of [["narrowest", 1], ["widest", -1]]) {
      const at = vessel[`${end}_at`], size = vessel[`${end}_diameter`];
      if (isIn(at)) this.#place(at, size, `${end} ${sized(size)}`, "extreme", side);
    }
    if (!this.measured.length) this.#add("text", { x: width / 2, y: height / 2.5 }, "No cross-section could be measured.");
    this.cursor = this.#add("g", {});
  }

  #add(...given) {
    return this.root.appendChild(shape(...given));
  }

  #axes(distances, sizes, right) {
    const { x, y, bottom, unit } = this;
    for (const size of sizes) {
      this.#add("line", { class: "grid", x1: MARGINS.left, x2: right, y1: y(size), y2: y(size) });
      this.#add("text", { x: MARGINS.left - 6, y: y(size) + 4, style: "text-anchor: end" }, size);
    }
    for (const distance of distances) {
      this.#add("line", { class: "grid", x1: x(distance), x2: x(distance), y1: bottom, y2: bottom + 4 });
      this.#add("text", { x: x(distance), y: bottom + 16 }, distance);
    }
    this.#add("text", { x: MARGINS.left - 6, y: 12, style: "text-anchor: end" }, unit);
    this.#add("text", { x: (MARGINS.left + right) / 2, y: bottom + 32 }, `distance from the vessel's start (${unit})`);
  }

  #span({ start, stop }, style) {
    const { x, bottom } = this, width = Math.max(x(stop) - x(start), 3);
    return this.#add("rect", { class: style, x: (x(start) + x(stop) - width) / 2, y: MARGINS.top, width, height: bottom - MARGINS.top });
  }

  #curves(points) {
    const corners = (stretch, key) => stretch.map((one) => `${this.x(one.distance).toFixed(1)},${this.y(one[key]).toFixed(1)}`);
    // The last "h0" gives a lone section its dot.
    const line = (key) => stretchesWith(points, key).map((stretch) => `M${corners(stretch, key).join(" ")}h0`).join("");
    const band = stretchesWith(points, "least").map((one) => `M${[...corners(one, "greatest"), ...corners(one, "least").reverse()].join(" ")}Z`);
    this.#add("path", { class: "band", d: band.join("") });
    for (const key of ["reference", "whole", "diameter"]) this.#add("path", { class: `line ${key}`, d: line(key) });
  }

  #lesion(lesion, isIn) {
    const words = `${lesionName({ ...lesion, shape: "" })}${lesion.caveat ? " (caveat)" : ""}`, style = `figure ${doubtOf(lesion)}`;
    this.#label(this.x(lesion.at), [MARGINS.top - 7], words, style);
    if (lesion.diameter && isIn(lesion.at)) this.#add("circle", { class: style, cx: this.x(lesion.at), cy: this.y(lesion.diameter), r: 6 });
  }

  /** Mark a place, with its words below it if `side` is 1, and else above. */
  #place(distance, size, words, style, side) {
    const cx = this.x(distance), cy = this.y(size);
    this.#add("circle", { class: style, cx, cy, r: 3.8 });
    const heights = [side, 2 * side, -2 * side, -side].map((step) => cy + 4 + 14 * step);
    this.#label(cx, heights.filter((one) => one > MARGINS.top + 8 && one < this.bottom), words, style);
  }

  /** Write words at the first of some heights where they cover no others. */
  #label(middle, heights, words, style) {
    const text = this.#add("text", { class: style }, words), half = text.getComputedTextLength() / 2 + 2;
    const x = Math.min(Math.max(middle, MARGINS.left + half), this.width - half);
    const isFree = (y) => this.taken.every((one) => Math.abs(one.x - x) > one.half + half || Math.abs(one.y - y) > 12);
    const y = heights.find(isFree);
    if (y === undefined) return text.remove();
    this.taken.push({ x, y, half });
    text.setAttribute("x", x);
    text.setAttribute("y", y);
  }

  #cursor(point) {
    this.cursor?.replaceChildren();
    if (!point) return;
    const x = this.x(point.distance), isLeft = x > this.width / 2;
    const range = point.least < point.greatest ? ` (${sized(point.least, 1)} to ${sized(point.greatest, 1)})` : "";
    const words = `${sized(point.diameter)} ${this.unit}${range}`;
    const style = `text-anchor: ${isLeft ? "end" : "start"}`;
    this.cursor.append(
      shape("line", { class: "cursor", x1: x, x2: x, y1: MARGINS.top, y2: this.bottom }),
      shape("circle", { class: "extreme", cx: x, cy: this.y(point.diameter), r: 3.8 }),
      shape("text", { class: "extreme", x: isLeft ? x - 6 : x + 6, y: this.bottom - 6, style }, words),
    );
  }
}
