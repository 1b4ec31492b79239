// A vessel's straightened scan and its cross-sections, with the outline of its labels. See strips.py.

const LESION = "#e0003c", LESION_ON_SCAN = "#ff3363";
const STRIP_HEIGHT = { least: 40, most: 190 };
/** Half of `_COVERAGE_LEVELS`: where the labels end. */
const OUTLINE_LEVEL = 7.5;

/** Size a canvas for the screen, and return its context in CSS pixels. */
function sharpContext(canvas, width, height) {
  const density = Math.max(2, Math.ceil(devicePixelRatio));
  Object.assign(canvas, { width: density * width, height: density * height });
  const context = canvas.getContext("2d");
  context.scale(density, density);
  return Object.assign(context, { lineCap: "round", lineJoin: "round", imageSmoothingQuality: "high" });
}

/** Trace where some rows of samples cross the outline, by marching squares. A sample's middle is at (0.5, 0.5). */
function contour(values, width, firstRow, rowCount) {
  const path = new Path2D(), corners = [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]];
  for (let row = 0; row < rowCount - 1; row++) {
    for (let column = 0; column < width - 1; column++) {
      const levels = corners.map(([x, y]) => values[(firstRow + row + y) * width + column + x] - OUTLINE_LEVEL);
      for (let side = 0, found = 0; side < 4; side++) {
        if (levels[side] * levels[side + 1] > 0) continue;
        const share = levels[side] / (levels[side] - levels[side + 1]);
        const [x, y] = mix(corners[side], 1 - share, corners[side + 1], share);
        path[found++ % 2 ? "lineTo" : "moveTo"](column + x + 0.5, row + y + 0.5);
      }
    }
  }
  return path;
}

class Strip {
  static async of(packed) {
    const strip = Object.assign(new Strip(), packed, { picture: new Image() });
    [strip.lumen] = await Promise.all([inflate(packed.lumen), Object.assign(strip.picture, { src: packed.scan }).decode()]);
    strip.width = strip.picture.width;
    strip.outline = contour(strip.lumen, strip.width, 0, strip.steps);
    return strip;
  }

  /** Draw the scan from one distance to another, to scale and in line with the chart. */
  drawAlong(canvas, [from, to], { lesion, vessel }, colour) {
    const full = canvas.clientWidth, width = full - MARGINS.left - MARGINS.right, scale = width / (to - from);
    const height = Math.round(Math.min(Math.max(2 * this.reach * scale, STRIP_HEIGHT.least), STRIP_HEIGHT.most));
    canvas.style.height = `${height}px`;
    const context = sharpContext(canvas, full, height), x = (distance) => MARGINS.left + scale * (distance - from);
    const step = (this.to - this.from) / (this.steps - 1), across = (2 * this.reach * scale) / this.width;
    const placing = new DOMMatrix([0, across, step * scale, 0, x(this.from - step / 2), height / 2 - this.reach * scale]);
    clipTo(context, MARGINS.left, 0, width, height);
    this.#paint(context, placing, 0, this.steps);
    if (!colour) return;
    strokePlaced(context, this.outline, placing, colour, 1);
    for (const one of vessel.lesions) {
      context.save();
      const half = scale * Math.max(one.diameter, one.reference_diameter), left = x(one.start), length = x(one.stop) - left;
      if (one === lesion) {
        context.fillStyle = LESION_ON_SCAN;
        for (const top of [0, height - 3]) context.fillRect(left, top, Math.max(length, 3), 3);
      }
      clipTo(context, left, height / 2 - half, length, 2 * half);
      strokePlaced(context, this.outline, placing, LESION_ON_SCAN, one === lesion ? 2.2 : 1.2);
      if (one === lesion && one.reference_diameter) {
        const walls = [-0.5, 0.5].map((side) => `M0 ${height / 2 + side * scale * one.reference_diameter}h${full}`);
        strokeDashed(context, new Path2D(walls.join("")));
      }
      context.restore();
    }
  }

  /** Draw the cross-section with this place among `sections`. A `reference` diameter gets a dashed circle. */
  drawAcross(canvas, index, { colour, reference, unit }) {
    const side = canvas.clientWidth, context = sharpContext(canvas, side, side);
    // As in the strip, the samples of a row run down.
    const placing = new DOMMatrix([0, side / this.width, side / this.width, 0, 0, 0]);
    const firstRow = this.steps + index * this.width;
    this.#paint(context, placing, firstRow, this.width);
    if (colour) strokePlaced(context, contour(this.lumen, this.width, firstRow, this.width), placing, colour, 1.6);
    if (colour && reference) {
      const circle = new Path2D();
      circle.arc(side / 2, side / 2, (side * reference) / (4 * this.reach), 0, 2 * Math.PI);
      strokeDashed(context, circle);
    }
    const length = scaleLength(2 * this.reach), pixels = (side * length) / (2 * this.reach);
    Object.assign(context, { fillStyle: "#fff", font: "11px system-ui, sans-serif", textAlign: "right", shadowColor: "#000", shadowBlur: 6 });
    context.fillRect(side - 6 - pixels, side - 7, pixels, 2);
    context.fillText(`${length} ${unit}`, side - 6, side - 11);
  }

  #paint(context, { a, b, c, d, e, f }, firstRow, rowCount) {
    context.save();
    context.transform(a, b, c, d, e, f);
    context.drawImage(this.picture, 0, firstRow, this.width, rowCount, 0, 0, this.width, rowCount);
    context.restore();
  }
}

function clipTo(context, left, top, width, height) {
  context.clip(new Path2D(`M${left} ${top}h${width}v${height}h${-width}Z`));
}

function strokePlaced(context, path, placing, strokeStyle, lineWidth) {
  const placed = new Path2D();
  placed.addPath(path, placing);
  Object.assign(context, { strokeStyle, lineWidth }).stroke(placed);
}

/** White dashes on a dark line show on any grey. */
function strokeDashed(context, path) {
  context.save();
  Object.assign(context, { strokeStyle: "#0006", lineWidth: 1.2 }).stroke(path);
  context.setLineDash([3, 5]);
  Object.assign(context, { strokeStyle: "#fff" }).stroke(path);
  context.restore();
}
