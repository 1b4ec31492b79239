// One canvas of the viewer, with its mouse and touch handling. All panes share one camera.

const MARKS = 30; // More would hide the vessels. Shorter findings get theirs on zooming in.

class Pane {
  #marks = [];

  constructor(element, viewer) {
    Object.assign(this, { element, viewer, kind: element.dataset.pane });
    this.canvas = element.querySelector("canvas");
    this.pointed = element.querySelector("output");
    this.context = this.canvas.getContext("2d", { willReadFrequently: true });
    viewer.follow(this.canvas, this.pointed, {
      hover: (event) => this.#hover(event),
      click: (event) => this.#markAt(event) && viewer.choose(this.#markAt(event)),
    });
  }

  /** The name and colour of each label: the pane's own if it compares two maps, and else the classes. */
  get legend() {
    const own = Array.from(this.element.querySelectorAll("li"), (one) => ({ name: one.textContent, ...one.dataset }));
    return own.length ? own : this.viewer.scene.classes;
  }

  /** A still picture gets twice the pixels of a moving one, which smooths its edges. */
  draw(layer, still) {
    const { viewer, canvas, context } = this, { scene, camera, controls } = viewer;
    const width = canvas.clientWidth, height = canvas.clientHeight, density = still ? 2 : 1;
    if (!width || !height) return;
    Object.assign(canvas, { width: density * width, height: density * height });
    this.layer = layer;
    const colours = [[0, 0, 0], ...this.legend.map(({ colour }) => channelsOf(colour))];
    layer.paint(context, camera, colours, controls.opacity.value * (controls.skeleton.checked ? 0.3 : 1));
    context.scale(density, density);
    Object.assign(context, { lineCap: "round", lineJoin: "round" });
    const rows = camera.onto(width, height), reach = camera.cutting ? Math.min(width, height) / 2 : Infinity;
    if (controls.skeleton.checked) drawSkeleton(context, rows, scene, viewer.classes.hidden, reach);
    const { chosen, listed } = viewer.list, isMarked = !["truth", "before"].includes(this.kind);
    const findings = isMarked ? listed : listed.filter((one) => one === chosen);
    const inSight = ([x, y, depth]) => x > 0 && x < width && y > 0 && y < height && Math.abs(depth) <= reach;
    this.#marks = findings
      .map((finding) => ({ finding, place: project(rows, finding.position) }))
      .filter(({ place }) => inSight(place))
      .sort((a, b) => (a.finding.kind === "doubt" ? 0 : b.finding.length - a.finding.length)) // Doubts have their order.
      .filter(({ finding }, rank) => rank < MARKS || finding === chosen);
    const voxel = (scene.voxel * Math.min(width, height)) / camera.span;
    for (const { finding, place } of this.#marks) {
      drawMark(context, viewer.list.shapeOf(finding), place[0], place[1], finding === chosen, voxel);
    }
    drawScale(context, camera, width, height, scene.unit);
    drawAxes(context, camera, height, scene.axes);
  }

  #markAt({ offsetX, offsetY }) {
    const distance = ({ place }) => Math.hypot(place[0] - offsetX, place[1] - offsetY);
    return this.#marks.filter((mark) => distance(mark) < 9).sort((a, b) => distance(a) - distance(b))[0]?.finding;
  }

  #hover(event) {
    const { canvas } = this, finding = this.#markAt(event);
    const label = this.layer?.labelAt(event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight);
    canvas.style.cursor = finding ? "pointer" : "";
    this.pointed.value = finding ? this.viewer.list.describe(finding) : (label && this.legend[label - 1]?.name) || "";
  }
}
