// What all views of a case share, and the view of its tree in 3D.

/** A click may miss a vessel by this many pixels. */
const NEAR_MISS = 7;
const LEAST_WIDTH_FOR_SCALE = 300;
/** After a removal, the surface is closed again once no other correction has come for this long. */
const MILLISECONDS_TO_CLOSE = 600;

/** A subclass supplies `paint` and `annotate`, and `pointAt` and `vesselAt`, which take shares of the canvas. */
class CaseView extends View {
  #finish = null;

  constructor(element, review) {
    super();
    Object.assign(this, { element, review, canvas: element.querySelector("canvas") });
    this.context = this.canvas.getContext("2d", { willReadFrequently: true });
    const pointed = element.querySelector("output"), ready = (handler) => (...given) => this.isDrawn && handler(...given);
    steer(this.canvas, {
      drag: ready((...given) => this.drag(...given)),
      wheel: ready((event, across, down) => (event.preventDefault(), this.wheel(event, across, down))),
      hover: ready((event) => {
        const point = this.#vesselNear(event), { shown, runs } = review.case;
        pointed.replaceChildren(point ? review.case.tag(shown[voxelNumber(runs, point)]) : "");
        this.canvas.classList.toggle("over", Boolean(point));
      }),
      leave: () => pointed.replaceChildren(),
      click: ready((event) => review.click(this.#vesselNear(event) ?? this.pointAt(...this.#shares(event)), event, this)),
    });
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  get isDrawn() {
    return Boolean(this.review.case) && this.drawnCase === this.review.case;
  }

  #shares({ offsetX, offsetY }, x = 0, y = 0) {
    return [(offsetX + x) / this.canvas.clientWidth, (offsetY + y) / this.canvas.clientHeight];
  }

  #vesselNear(event) {
    for (let radius = 0; radius <= NEAR_MISS; radius++) {
      const steps = 6 * radius || 1;
      for (let step = 0; step < steps; step++) {
        const angle = (2 * Math.PI * step) / steps;
        const point = this.vesselAt(...this.#shares(event, radius * Math.cos(angle), radius * Math.sin(angle)));
        if (point) return point;
      }
    }
    return null;
  }

  /** The page is busy until the view is drawn finely. */
  settled(isFinal) {
    if (!this.#finish) busyWith(new Promise((resolve) => (this.#finish = resolve)));
    if (!isFinal) return;
    this.#finish();
    this.#finish = null;
  }

  draw(still) {
    const { canvas, context, review } = this, width = canvas.clientWidth, height = canvas.clientHeight;
    if (!width || !height || !review.case || !this.scene) return;
    const density = still ? 2 : 1;
    Object.assign(canvas, { width: density * width, height: density * height });
    this.paint(review.case);
    this.drawnCase = review.case;
    context.scale(density, density);
    Object.assign(context, { lineCap: "round", lineJoin: "round" });
    this.annotate(review.case, width, height);
    if (width > LEAST_WIDTH_FOR_SCALE) drawScale(context, this.camera, width, height, review.case.unit);
  }

  /** Mark a place without covering it. */
  drawCross([x, y]) {
    const arms = [[1, 0], [-1, 0], [0, 1], [0, -1]].map(([a, b]) => `M${x + 7 * a} ${y + 7 * b} l${7 * a} ${7 * b}`);
    outlined(this.context, new Path2D(arms.join("")), this === this.review.mainView ? 1.4 : 0.6);
  }

  drag(across, down, { shiftKey, buttons }) {
    this.move(across, down, shiftKey || buttons > 1);
  }

  wheel(event, across, down) {
    this.zoom(zoomOfWheel(event), across, down);
  }
}

class TreeView extends CaseView {
  /** A surface of only the voxels in sight, with their numbers. Without it, removed voxels leave open ends. */
  #exact = null;
  #building = 0;

  open(current) {
    [this.scene, this.#exact] = [current.flat ? null : current, null];
    if (this.scene) this.reset();
  }

  reset() {
    this.showWhole();
    this.#cut(false);
  }

  #cut(cutting) {
    this.camera.cutting = cutting;
    $("#cut").hidden = !cutting;
    this.redraw();
  }

  /** Go close to a point, and look at it past the other vessels. */
  focus(point) {
    const { camera } = this, { runs, matrix, voxel } = this.review.case;
    camera.centre = times(matrix, point);
    camera.span = Math.min(this.wholeSpan, Math.max(120 * voxel, this.wholeSpan / 3));
    camera.findClearView(voxelsAround(runs, matrix, camera.centre, 1.2 * CUT * camera.span, 2000));
    this.#cut(true);
  }

  /** Take up the case's labels and selection. */
  refresh() {
    const current = this.review.case, { shown, selected } = current;
    clearTimeout(this.#building);
    if (current.flat) return;
    const kept = shown.includes(0) ? TreeView.#numbersInSight(shown) : null, numbers = this.#exact?.numbers;
    if (!kept || kept.length !== numbers?.length || !kept.every((number, at) => number === numbers[at])) this.#exact = null;
    if (this.#exact) this.#exact.solid.relabel(picked(shown, kept), selected && picked(selected, kept));
    else current.whole.relabel(shown, selected);
    if (kept && !this.#exact) this.#building = setTimeout(() => this.#build(current, kept), MILLISECONDS_TO_CLOSE);
    this.redraw();
  }

  static #numbersInSight(labels) {
    const numbers = new Int32Array(labels.length);
    let count = 0;
    for (let number = 0; number < labels.length; number++) if (labels[number]) numbers[count++] = number;
    return numbers.subarray(0, count);
  }

  #build(current, numbers) {
    if (current !== this.review.case) return;
    const { runs, shown } = current, kept = [];
    for (let at = 0, voxel = 0; at < runs.length; at += RUN) {
      for (let k = runs[at + 2]; k < runs[at + 3]; k++) {
        if (!shown[voxel++]) continue;
        if (k > runs[at + 2] && shown[voxel - 2]) kept[kept.length - 2]++;
        else kept.push(runs[at], runs[at + 1], k, k + 1, 1);
      }
    }
    this.#exact = { numbers, solid: new Solid(Int32Array.from(kept), current) };
    this.refresh();
  }

  paint(current) {
    this.painted = this.#exact ?? { solid: current.whole };
    this.painted.solid.paint(this.context, this.camera, current.colours, 1);
  }

  annotate({ matrix, axes }, width, height) {
    for (const point of this.review.marked) this.drawCross(project(this.camera.onto(width, height), times(matrix, point)));
    drawAxes(this.context, this.camera, height, axes);
  }

  vesselAt(x, y) {
    const { solid, numbers } = this.painted, voxel = solid.voxelAt(x, y);
    return voxel < 0 ? null : voxelIndex(this.review.case.runs, numbers ? numbers[voxel] : voxel);
  }

  pointAt() {
    return null;
  }
}

/** Return the values that have these numbers. */
function picked(values, numbers) {
  const chosen = new Int32Array(numbers.length);
  for (let at = 0; at < numbers.length; at++) chosen[at] = values[numbers[at]];
  return chosen;
}
