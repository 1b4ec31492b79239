// The scan in planes through the chosen point, with the labels outlined. A 2D case is one such plane.

const ARRAYS = { uint8: Uint8Array, int16: Int16Array, uint16: Uint16Array, float32: Float32Array };
/** How much of its colour a class has inside its outline: over a scan, and without one. */
const [TINT, FILL] = [0.22, 0.75];
/** A pixel of the wheel's turn moves by this share of a slice, and one notch by at most a whole one. */
const SLICES_PER_PIXEL = 0.03;
/** A slice first shows this many voxels across. */
const SLICE_SPAN = 72;
const KEPT_COLOUR = 0.25;

/** The range of values from black to white. It stays from case to case once the reviewer has set it. */
class Windowing {
  #isChosen = false;

  constructor(changed) {
    this.changed = changed;
    for (const input of $$("#windowing input")) {
      input.addEventListener("change", () => this.#choose($("#level").valueAsNumber, $("#width").valueAsNumber));
    }
    $("#auto").addEventListener("click", () => ((this.#isChosen = false), this.suggest(this.suggested)));
  }

  suggest([low, high]) {
    this.suggested = [low, high];
    if (!this.#isChosen) this.#set((low + high) / 2, high - low);
  }

  drag(across, down) {
    this.#choose(this.level + down * this.width, this.width * Math.exp(1.5 * across));
  }

  #choose(level, width) {
    this.#isChosen = true;
    this.#set(Number.isFinite(level) ? level : this.level, width > 0 ? width : this.width);
  }

  #set(level, width) {
    Object.assign(this, { level, width });
    const digits = Math.min(Math.max(2 - Math.floor(Math.log10(width)), 0), 20);
    [$("#level").value, $("#width").value] = [level.toFixed(digits), width.toFixed(digits)];
    this.changed();
  }
}

class SliceView extends CaseView {
  /** The scan's values in the plane that is drawn. */
  #values = null;
  #index = null;
  #fetching = false;
  #scrolled = 0;

  open(current, plane) {
    this.element.hidden = !plane;
    this.plane = plane;
    this.#values = this.#index = this.flat = this.scene = null;
    if (!plane) return;
    this.others = [0, 1, 2].filter((axis) => axis !== plane.axis);
    const [rows, columns] = this.others.map((axis) => current.shape[axis]), box = [[0, -0.5, -0.5], [0, rows - 0.5, columns - 0.5]];
    this.scene = { shape: [1, rows, columns], box, matrix: plane.matrix, voxel: current.voxel, flat: true };
    this.reset();
  }

  reset() {
    const current = this.review.case, [, rows, columns] = this.scene.shape, { clientWidth, clientHeight } = this.canvas;
    this.showWhole();
    const [across, down] = times(this.plane.matrix, [0, rows, columns]).map(Math.abs), side = Math.min(clientWidth, clientHeight);
    if (current.flat) this.camera.span = 1.02 * side * Math.max(across / clientWidth, down / clientHeight);
    else this.camera.span = Math.min(this.wholeSpan, SLICE_SPAN * current.voxel);
    this.redraw();
  }

  #place(point) {
    return times(this.plane.matrix, [0, ...this.others.map((axis) => point[axis])]);
  }

  centreOn(point) {
    this.camera.centre = this.#place(point);
  }

  focus(point) {
    this.centreOn(point);
    this.camera.span = Math.min(this.camera.span, Math.max(160 * this.review.case.voxel, this.wholeSpan / 4));
    this.redraw();
  }

  /** Show the plane through the chosen point. Its labels wait for its scan, so that the two always match. */
  async follow() {
    if (!this.plane || this.#fetching) return;
    const current = this.review.case, wanted = () => this.review.point[this.plane.axis], index = wanted();
    if (current.scan && !(this.#values && index === this.#index)) {
      this.#fetching = true;
      const bytes = await busyWith(current.ask(`scan/${this.plane.axis}/${index}`)).catch(() => null);
      this.#fetching = false;
      if (current !== this.review.case) return this.review.case && this.follow();
      this.#values = bytes && new ARRAYS[current.scan.type](bytes);
      this.scene.bitmap = null;
    }
    if (index !== this.#index) [this.#index, this.flat] = [index, null];
    this.redraw();
    if (index !== wanted()) this.follow();
  }

  refresh() {
    this.isStale = true;
    this.redraw();
  }

  rewindow() {
    if (this.plane) this.scene.bitmap = null;
    this.redraw();
  }

  /** Return the runs within the plane, and the numbers that their voxels have in the case. */
  #cut({ runs }) {
    const { axis } = this.plane, index = this.#index, cut = [], numbers = [];
    for (let at = 0, first = 0; at < runs.length; first += runs[at + 3] - runs[at + 2], at += RUN) {
      const start = runs[at + 2], stop = runs[at + 3];
      if (axis === 2 && start <= index && index < stop) {
        cut.push(0, runs[at], runs[at + 1], runs[at + 1] + 1, 1);
        numbers.push(first + index - start);
      } else if (axis < 2 && runs[at + axis] === index) {
        cut.push(0, runs[at + 1 - axis], start, stop, 1);
        for (let k = 0; k < stop - start; k++) numbers.push(first + k);
      }
    }
    return [Int32Array.from(cut), numbers];
  }

  #windowed({ channels }) {
    const [, height, width] = this.scene.shape, values = this.#values, area = width * height;
    const { level, width: range } = this.review.windowing, low = level - range / 2, gain = 255 / range;
    const picture = new ImageData(width, height), { data } = picture;
    data.fill(255);
    for (let channel = 0; channel < 3; channel++) {
      const first = (channel % channels) * area;
      for (let pixel = 0; pixel < area; pixel++) data[4 * pixel + channel] = (values[first + pixel] - low) * gain;
    }
    // Under the labels a colour picture is paler, so that no class is lost in it.
    for (let at = 0; channels > 1 && !this.review.hidesLabels && at < data.length; at += 4) {
      const grey = (data[at] + data[at + 1] + data[at + 2]) / 3;
      for (let channel = at; channel < at + 3; channel++) data[channel] = grey + KEPT_COLOUR * (data[channel] - grey);
    }
    const canvas = make("canvas", { width, height });
    canvas.getContext("2d").putImageData(picture, 0, 0);
    return canvas;
  }

  paint(current) {
    if (!this.flat) {
      const [runs, numbers] = this.#cut(current);
      Object.assign(this, { numbers, flat: new Flat(runs, this.scene), isStale: true });
    }
    const { flat, numbers, review } = this;
    if (this.isStale) {
      const labels = review.hidesLabels ? new Int32Array(numbers.length) : picked(current.shown, numbers);
      flat.relabel(labels, current.selected && !review.hidesLabels ? picked(current.selected, numbers) : null);
    }
    this.isStale = false;
    if (this.#values) this.scene.bitmap ??= this.#windowed(current.scan);
    flat.paint(this.context, this.camera, current.colours, this.#values && !current.flat ? TINT : FILL, true);
  }

  annotate(current, width, height) {
    const { title, sides, axis } = this.plane, { review, context } = this;
    for (const point of current.flat ? review.marked : [review.point]) {
      this.drawCross(project(this.camera.onto(width, height), this.#place(point)));
    }
    this.element.querySelector("figcaption").textContent = current.flat ? "" : `${title} ${this.#index ?? review.point[axis]}`;
    Object.assign(context, { font: "11px system-ui, sans-serif", fillStyle: "#c9d1d9", textAlign: "center", textBaseline: "middle" });
    if (sides) context.fillText(sides[0], width - 9, height / 2), context.fillText(sides[1], width / 2, 10);
  }

  pointAt(x, y) {
    const pixel = this.#index !== null && this.flat?.fromPane && this.flat.pixelAt(x, y);
    return pixel ? pixel.toSpliced(this.plane.axis, 0, this.#index) : null;
  }

  vesselAt(x, y) {
    return this.flat?.fromPane && this.flat.labelAt(x, y) ? this.pointAt(x, y) : null;
  }

  drag(across, down, event) {
    if (event.buttons === 2 && this.#values) this.review.windowing.drag(across, down);
    else super.drag(across, down, event);
  }

  wheel(event, across, down) {
    if (this.review.case.flat || event.ctrlKey || event.metaKey) return super.wheel(event, across, down);
    this.#scrolled += event.deltaMode ? Math.sign(event.deltaY) : SLICES_PER_PIXEL * event.deltaY;
    if (Math.abs(this.#scrolled) < 1) return;
    this.step(-Math.sign(this.#scrolled));
    this.#scrolled = 0;
  }

  step(slices) {
    const { review, plane: { axis } } = this;
    review.moveTo(review.case.fromIndex(review.point.with(axis, review.point[axis] + slices)), this);
  }
}
