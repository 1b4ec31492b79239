// A case's tree in the explorer, with the chosen vessel outlined and its places marked.

/** The side of the small whole tree that shows where a close view is, in pixels. */
const LOCATOR = 96;
/** A view counts as close if it shows less than this share of the tree. */
const CLOSE = 0.7;
const RING = new Path2D("M-6 0A6 6 0 0 0 6 0A6 6 0 0 0-6 0Z");
/** A close view is this many of the lesion's diameters wide, which shows the forks beside it. */
const DIAMETERS_IN_SIGHT = 14;
/** A vessel's view is this many times as wide as the vessel, and shows at least so many voxels. */
const AROUND_VESSEL = { times: 2.5, voxels: 80 };
/** So many lesions in sight get a ring, the worst first. One with a caveat gets it only on the chosen vessel. */
const RINGS = 30;

class Tree extends View {
  /** The point of the curve that the pointer is on. */
  cursor = null;
  #rings = [];

  /** `choose` gets a lesion or a vessel that was clicked, and `settled` whether the picture is final. */
  constructor(root, choose, settled) {
    super();
    const canvas = root.querySelector("canvas"), pointed = root.querySelector("output"), { camera } = this;
    Object.assign(this, { canvas, settled, context: canvas.getContext("2d", { willReadFrequently: true }) });
    this.follow(canvas, pointed, {
      hover: (event) => {
        const row = this.#rowAt(event);
        canvas.style.cursor = row ? "pointer" : "";
        pointed.value = row ? [...(row.kind ? [lesionName(row)] : []), vesselName(row)].join(" in ") : "";
      },
      click: (event) => this.#rowAt(event) && choose(this.#rowAt(event)),
    });
    canvas.addEventListener("keydown", (event) => this.steerByKey(event));
    const on = (name, act) => root.querySelector(`[name=${name}]`).addEventListener("click", () => (act(), this.redraw()));
    on("whole", () => this.showWhole());
    on("closer", () => this.zoom(ZOOM_STEP));
    on("farther", () => this.zoom(1 / ZOOM_STEP));
    for (const side in SIDES) on(side, () => camera.lookFrom(side));
  }

  /** Show what is chosen in a case's `scene`. The camera goes to it, unless the reader has it in sight. */
  show(scene, chosen, { stay }) {
    const { camera } = this, { vessel, lesion, branch } = chosen;
    Object.assign(this, { scene, chosen, points: scene.curves.get(vessel?.vessel) ?? [], cursor: null });
    if (scene.layer) this.#select();
    if (!stay) this.showWhole();
    if (lesion) {
      camera.centre = placeOf(lesion);
      const width = Math.max(lesion.diameter, lesion.reference_diameter, 4 * scene.voxel);
      camera.span = Math.min(Math.max(DIAMETERS_IN_SIGHT * width, 2.5 * lesion.length), this.wholeSpan);
      if (!scene.flat) camera.findClearView(this.#around(camera.centre, camera.span));
    } else if (vessel && !stay) this.#approach(branch);
    this.redraw();
  }

  /** Go near a vessel, or a branch of it, that is small beside the tree. */
  #approach(branch) {
    const { camera, points, scene } = this, own = branch ? pointsWithin(points, branch) : [];
    const places = (own.length ? own : points).map(({ place }) => place);
    const [low, high] = [Math.min, Math.max].map((pick) => places.reduce((a, b) => a.map((value, axis) => pick(value, b[axis]))));
    const span = Math.max(AROUND_VESSEL.times * Math.hypot(...mix(high, 1, low, -1)), AROUND_VESSEL.voxels * scene.voxel);
    if (span < CLOSE * this.wholeSpan) Object.assign(camera, { span, centre: mix(low, 0.5, high, 0.5) });
  }

  #around(centre, reach) {
    const { runs, matrix, curves } = this.scene;
    if (runs) return voxelsAround(runs, matrix, centre, reach / 2);
    const offsets = [...curves.values()].flat().map(({ place }) => mix(place, 1, centre, -1));
    return offsets.filter((offset) => Math.hypot(...offset) < reach / 2);
  }

  /** Select the voxels of the chosen vessel or branch, and give those of a lesion their own colour. */
  #select() {
    const { scene: { runs, matrix, classes, voxel, layer }, chosen: { vessel, lesion, branch }, points } = this;
    const label = classes.findIndex(({ key }) => key === vessel?.class) + 1;
    // A ball is a little wider than its section, so that a row of them has no waists.
    const ball = (place, width) => ({ place, radius: 0.6 * width + voxel });
    const along = (some) => some.map((one) => ball(one.place, Math.max(one.greatest, one.inscribed)));
    const sac = lesion?.sac_diameter ? [ball(placeOf(lesion), lesion.sac_diameter)] : [];
    let balls = [...along(branch ? pointsWithin(points, branch) : points), ...sac];
    if (!branch && vessel?.case.vesselCounts.get(vessel.class) === 1) balls = [ball([0, 0, 0], Infinity)];
    const selected = voxelsInBalls(runs, matrix, label, balls), labels = new Int32Array(selected.length);
    for (let at = 0, first = 0; at < runs.length; at += RUN) {
      labels.fill(runs[at + 4], first, (first += runs[at + 3] - runs[at + 2]));
    }
    if (lesion) {
      const isIn = voxelsInBalls(runs, matrix, label, sac.length ? sac : along(pointsWithin(points, lesion)));
      for (let at = 0; at < labels.length; at++) if (isIn[at]) labels[at] = classes.length + 1;
    }
    layer.relabel(labels, vessel ? selected : null);
  }

  draw(still) {
    const density = still ? 2 : 1;
    const { canvas, context, camera, scene, chosen } = this, width = canvas.clientWidth, height = canvas.clientHeight;
    if (!width) return;
    Object.assign(canvas, { width: density * width, height: density * height });
    const colours = ["#000000", ...scene.classes.map(({ colour }) => colour), LESION].map(channelsOf);
    scene.layer?.paint(context, camera, colours, scene.bitmap ? 0.55 : 1);
    context.scale(density, density);
    Object.assign(context, { lineCap: "round", lineJoin: "round" });
    const rows = (this.rows = camera.onto(width, height));
    if (!scene.layer) drawTubes(context, rows, scene, chosen);
    if (chosen.lesion?.kind === "occlusion") this.#drawGap(chosen.lesion);
    this.#drawRings(width, height);
    if (chosen.vessel && !chosen.lesion) this.#drawExtremes(width);
    if (this.cursor) drawMark(context, RING, ...project(rows, this.cursor.place).slice(0, 2), false);
    if (camera.span < CLOSE * this.wholeSpan) this.#drawLocator(width);
    drawScale(context, camera, width, height, scene.unit);
    drawAxes(context, camera, height, scene.axes);
  }

  #drawGap({ start, stop }) {
    const ends = [start, stop].map((end) => nearestOf(this.points, ({ distance }) => Math.abs(distance - end)));
    const { context } = this;
    context.save();
    context.setLineDash([2, 7]);
    Object.assign(context, { strokeStyle: LESION, lineWidth: 4 });
    context.stroke(new Path2D(`M${ends.map(({ place }) => project(this.rows, place).slice(0, 2)).join(" ")}`));
    context.restore();
  }

  #drawRings(width, height) {
    const { context, rows, chosen, camera } = this;
    this.#rings = chosen.case.lesions
      .filter(({ caveat, vessel }) => !caveat || vessel === chosen.vessel?.vessel)
      .map((lesion) => ({ lesion, place: project(rows, placeOf(lesion)) }))
      .filter(({ place: [x, y] }) => x > 0 && x < width && y > 0 && y < height)
      .filter(({ lesion }, rank) => rank < RINGS || lesion === chosen.lesion);
    for (const { lesion, place: [x, y] } of this.#rings) {
      const size = Math.max(lesion.length, lesion.diameter, lesion.reference_diameter) * (Math.min(width, height) / camera.span);
      const ring = new Path2D(), isChosen = lesion === chosen.lesion;
      ring.arc(x, y, isChosen ? Math.min(Math.max(16, 0.5 * size + 10), 0.4 * height) : 7, 0, 2 * Math.PI);
      outlined(context, ring, isChosen ? 2 : 1.5, lesion.caveat ? "#b97f0d" : LESION);
    }
  }

  #drawExtremes(width) {
    const { context, chosen: { vessel } } = this;
    const marks = ["narrowest", "widest"].filter((end) => vessel[`${end}_at`] !== null).map((end) => {
      const { place } = nearestOf(this.points, ({ distance }) => Math.abs(distance - vessel[`${end}_at`]));
      return { words: `${end} ${sized(vessel[`${end}_diameter`])}`, at: project(this.rows, place) };
    });
    // The upper one's words go above it and the lower one's below, so that they never meet.
    marks.sort((a, b) => a.at[1] - b.at[1]).forEach(({ words, at: [x, y] }, index) => {
      context.font = LABEL_FONT;
      const side = index ? 1 : -1, half = context.measureText(words).width / 2 + 2;
      outlined(context, new Path2D(`M${x} ${y}v${16 * side}`), 1.2);
      outlined(context, new Path2D(`M${x} ${y}h0.1`), 5);
      write(context, words, Math.min(Math.max(x, half), width - half), y + 25 * side);
    });
  }

  /** Draw the whole tree from the front in a corner, with a ring where the camera looks. */
  #drawLocator(width) {
    const { context, scene, camera } = this, far = new Camera();
    far.frame(scene.box, scene.matrix);
    const rows = far.onto(LOCATOR, LOCATOR), ring = new Path2D();
    context.save();
    context.translate(width - LOCATOR - 6, 6);
    Object.assign(context, { fillStyle: "#ffffffe6" }).fillRect(0, 0, LOCATOR, LOCATOR);
    clipTo(context, 0, 0, LOCATOR, LOCATOR);
    context.drawImage((scene.locator ??= locatorOf(rows, scene)), 0, 0, LOCATOR, LOCATOR);
    ring.arc(...project(rows, camera.centre).slice(0, 2), 6, 0, 2 * Math.PI);
    outlined(context, ring, 1.5, LESION);
    context.restore();
  }

  /** Return the lesion whose ring is under the pointer, or else the vessel. */
  #rowAt({ offsetX, offsetY }) {
    const { scene, canvas, chosen, rows } = this, away = ([x, y]) => Math.hypot(x - offsetX, y - offsetY);
    if (!rows) return null;
    const ring = nearestOf(this.#rings, ({ place }) => away(place));
    if (ring && away(ring.place) < 10) return ring.lesion;
    const label = scene.layer?.labelAt(offsetX / canvas.clientWidth, offsetY / canvas.clientHeight);
    if (label === 0) return null;
    const key = scene.classes[label - 1]?.key, scale = Math.hypot(...rows[0].slice(0, 3));
    const candidates = chosen.case.vessels.filter((one) => !key || one.class === key).flatMap((vessel) =>
      (scene.curves.get(vessel.vessel) ?? []).map((one) => ({ vessel, gap: away(project(rows, one.place)) - (scale * one.inscribed) / 2 })),
    );
    const nearest = nearestOf(candidates, ({ gap }) => gap);
    return nearest && (label || nearest.gap < 4) ? nearest.vessel : null;
  }
}

const pointsWithin = (points, { start, stop }) => points.filter(({ distance }) => distance >= start && distance <= stop);
const placeOf = ({ x, y, z }) => [x, y, z];

/** Flag each voxel of a label that lies in any of some balls. */
function voxelsInBalls(runs, matrix, label, balls) {
  let count = 0;
  for (let at = 0; at < runs.length; at += RUN) count += runs[at + 3] - runs[at + 2];
  const flags = new Uint8Array(count), step = matrix.map((row) => row[2]), stepSquared = dot(step, step);
  for (let at = 0, first = 0; at < runs.length; first += runs[at + 3] - runs[at + 2], at += RUN) {
    if (runs[at + 4] !== label) continue;
    const start = times(matrix, [runs[at], runs[at + 1], runs[at + 2]]), length = runs[at + 3] - runs[at + 2];
    for (const { place, radius } of balls) {
      const x = start[0] - place[0], y = start[1] - place[1], z = start[2] - place[2];
      const middle = -(x * step[0] + y * step[1] + z * step[2]) / stepSquared;
      const halfSquared = middle ** 2 + (radius ** 2 - x * x - y * y - z * z) / stepSquared;
      if (halfSquared < 0) continue;
      const from = Math.max(0, Math.ceil(middle - Math.sqrt(halfSquared))), to = Math.min(length, Math.floor(middle + Math.sqrt(halfSquared)) + 1);
      if (from < to) flags.fill(1, first + from, first + to);
    }
  }
  return flags;
}

/** Draw a tree from its centrelines, the farthest first. A chosen vessel lies on top. */
function drawTubes(context, rows, { curves, colours }, { vessel, lesion } = {}) {
  const scale = Math.hypot(...rows[0].slice(0, 3)), pieces = [];
  for (const [number, points] of curves) {
    const places = points.map(({ place }) => project(rows, place)), isChosen = number === vessel?.vessel;
    for (let at = 1; at < points.length; at++) {
      const [one, other] = [points[at - 1], points[at]], middle = (one.distance + other.distance) / 2;
      const isIn = isChosen && lesion && middle > lesion.start && middle < lesion.stop;
      if (isIn && lesion.kind === "occlusion") continue;
      const size = Math.min(one.diameter || one.inscribed, other.diameter || other.inscribed);
      const colour = isIn ? LESION : colours.get(number);
      pieces.push({ from: places[at - 1], to: places[at], width: Math.max(0.7, scale * size), colour, isChosen });
    }
  }
  const stroke = ({ from, to, width }, strokeStyle, extra = 0) => {
    Object.assign(context, { strokeStyle, lineWidth: width + extra }).beginPath();
    context.moveTo(from[0], from[1]);
    context.lineTo(to[0], to[1]);
    context.stroke();
  };
  pieces.sort((a, b) => a.from[2] - b.from[2]);
  for (const piece of pieces.filter(({ isChosen }) => !isChosen)) stroke(piece, vessel ? paled(piece.colour) : piece.colour);
  const chosen = pieces.filter(({ isChosen }) => isChosen);
  for (const piece of chosen) stroke(piece, INK, 2);
  for (const piece of chosen) stroke(piece, piece.colour);
}

const paled = (colour) => `rgb(${mix(channelsOf(colour), UNSELECTED, BACKDROP, 1 - UNSELECTED)})`;

function locatorOf(rows, scene) {
  const canvas = document.createElement("canvas");
  drawTubes(sharpContext(canvas, LOCATOR, LOCATOR), rows, scene);
  return canvas;
}
