// What is drawn over the labels, in CSS pixels: the skeleton, the findings, the scale and the axes.

const INK = "#1c2530";
const LABEL_FONT = "12px system-ui, sans-serif";
/** The width that every mark's shape leaves free in its middle. */
const MARK_OPENING = 4;

function outlined(context, path, width, colour = INK) {
  for (const [style, extra] of [["#fff", 2], [colour, 0]]) {
    Object.assign(context, { strokeStyle: style, lineWidth: width + extra });
    context.stroke(path);
  }
}

function write(context, text, x, y) {
  Object.assign(context, { font: LABEL_FONT, textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { fillStyle: INK, strokeStyle: "#fff", lineWidth: 3 });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

/** `nodes` has rows (i, j, k, label). Nothing is drawn that is more than `reach` pixels nearer or farther. */
function drawSkeleton(context, rows, scene, hidden, reach) {
  const { nodes, edges, matrix } = scene;
  const [across, down, near] = rows.map((row) => [
    ...[0, 1, 2].map((axis) => dot(row, matrix.map((line) => line[axis]))),
    row[3],
  ]);
  const along = (row, at) => row[0] * nodes[at] + row[1] * nodes[at + 1] + row[2] * nodes[at + 2] + row[3];
  const paths = scene.classes.map(() => new Path2D());
  for (let at = 0; at < edges.length; at += 2) {
    const from = 4 * edges[at], to = 4 * edges[at + 1], label = nodes[from + 3];
    if (!label || hidden.has(label) || Math.abs(along(near, from)) > reach) continue;
    paths[label - 1].moveTo(along(across, from), along(down, from));
    paths[label - 1].lineTo(along(across, to), along(down, to));
  }
  paths.forEach((path, index) => {
    for (const [strokeStyle, lineWidth] of [["#1c253080", 2.8], [scene.classes[index].colour, 1.8]]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
    }
  });
}

/** A mark grows with the `voxel`, given in pixels, so that it never hides a finding of that size. */
function drawMark(context, shape, x, y, chosen, voxel = 0) {
  const path = new Path2D(), scale = Math.max(chosen ? 5 : 1, voxel / MARK_OPENING);
  path.addPath(shape, new DOMMatrix().translate(x, y).scale(scale));
  outlined(context, path, chosen ? 2 : 1.2);
}

/** Return a round length for the scale bar of a picture that shows `span`. */
function scaleLength(span) {
  const most = span / 4, power = 10 ** Math.floor(Math.log10(most));
  return +(power * [5, 2, 1].find((step) => step * power <= most * 1.0001)).toPrecision(1);
}

function drawScale(context, camera, width, height, unit) {
  const length = scaleLength(camera.span);
  const pixels = (length * Math.min(width, height)) / camera.span;
  outlined(context, new Path2D(`M${width - 24} ${height - 12} h${-pixels}`), 2);
  write(context, `${length} ${unit}`, width - 24 - pixels / 2, height - 24);
}

function drawAxes(context, camera, height, letters) {
  Array.from(letters).forEach((letter, axis) => {
    const x = camera.axes[0][axis], y = -camera.axes[1][axis];
    if (Math.hypot(x, y) < 0.2) return;
    outlined(context, new Path2D(`M38 ${height - 38} l${20 * x} ${20 * y}`), 1.2);
    write(context, letter, 38 + 29 * x, height - 38 + 29 * y);
  });
}
