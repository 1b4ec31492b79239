// A parallel projection, so that one scale bar holds at every depth.

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const mix = (a, p, b, q) => a.map((value, axis) => p * value + q * b[axis]);
const times = (matrix, vector) => matrix.map((row) => dot(row, vector));

// The screen's right and up, in RAS.
const SIDES = {
  front: [[-1, 0, 0], [0, 0, 1]],
  side: [[0, -1, 0], [0, 0, 1]],
  top: [[1, 0, 0], [0, 1, 0]],
};

/** While a finding is chosen, what lies nearer than this share of the span is cut away. */
const CUT = 0.25;
/** How far beside a finding, as a share of the span, other voxels still get in its way. */
const LINE_OF_SIGHT = 0.03;
const DIRECTIONS = 400;

class Camera {
  centre = [0, 0, 0];
  /** The world distance that the shorter side of a pane shows. */
  span = 1;
  /** Whether to cut away what lies well in front of the centre. */
  cutting = false;

  lookFrom(side) {
    const [right, up] = SIDES[side];
    this.axes = [right, up, cross(right, up)];
  }

  /** Show all of a box of indices, and return the span. A slab is seen face on; anything else from the front. */
  frame(box, matrix) {
    const corner = (bits) => times(matrix, [0, 1, 2].map((axis) => box[(bits >> axis) & 1][axis]));
    const corners = Array.from({ length: 8 }, (_, bits) => corner(bits));
    this.centre = mix(corners[0], 0.5, corners[7], 0.5);
    const extent = (axis) => Math.max(...corners.map((corner) => dot(axis, mix(corner, 2, this.centre, -2))));
    const face = (side) => extent(SIDES[side][0]) * extent(SIDES[side][1]) * (side === "front" ? 2 : 1);
    this.lookFrom(Object.keys(SIDES).sort((a, b) => face(b) - face(a))[0]);
    return (this.span = 1.06 * Math.max(extent(this.axes[0]), extent(this.axes[1])));
  }

  /** Zoom about the place that lies `across` and `down` from the middle, to a span from `least` to `most`. */
  zoom(factor, across, down, least, most) {
    this.shift(-across, -down);
    this.span = Math.min(Math.max(this.span / factor, least), most);
    this.shift(across, down);
  }

  /**
   * Look at the centre through as little as possible, upright and without turning needlessly. That is across
   * its vessel or bridge, and past the others. `offsets` lead from the centre to the voxels around it.
   */
  findClearView(offsets) {
    const width = LINE_OF_SIGHT * this.span;
    const cost = (near) =>
      offsets.reduce((sum, offset) => {
        const depth = dot(offset, near), asideSquared = dot(offset, offset) - depth ** 2;
        return sum + (depth > 0 ? 1 : 0.5) / (1 + asideSquared / width ** 2) ** 2;
      }, 1) * (1 - 0.03 * dot(near, this.axes[2]));
    const spiral = Array.from({ length: DIRECTIONS }, (_, index) => {
      const height = (2 * index + 1) / DIRECTIONS - 1, radius = Math.sqrt(1 - height ** 2);
      return [radius * Math.cos(2.4 * index), radius * Math.sin(2.4 * index), height];
    });
    const [{ near }] = spiral.map((near) => ({ near, cost: cost(near) })).sort((a, b) => a.cost - b.cost);
    const level = Math.hypot(near[0], near[1]), right = [-near[1] / level, near[0] / level, 0];
    this.axes = [right, cross(near, right), near];
  }

  /** Turn the scene about the screen's vertical axis, and then its horizontal one, by radians. */
  turn(across, down) {
    let [right, up, near] = this.axes;
    const rotated = (a, b, angle) => [
      mix(a, Math.cos(angle), b, Math.sin(angle)),
      mix(b, Math.cos(angle), a, -Math.sin(angle)),
    ];
    [right, near] = rotated(right, near, across);
    [near, up] = rotated(near, up, down);
    this.axes = [right, up, near];
  }

  /** Move the scene by shares of the span. */
  shift(across, down) {
    this.centre = mix(this.centre, 1, mix(this.axes[0], -across, this.axes[1], down), this.span);
  }

  /** Return rows (x, y, z, constant) that take a point to its column, its row and its nearness, in pixels. */
  onto(width, height) {
    const scale = Math.min(width, height) / this.span;
    return [[scale, width / 2], [-scale, height / 2], [scale, 0]].map(([factor, middle], axis) => [
      ...this.axes[axis].map((value) => factor * value),
      middle - factor * dot(this.axes[axis], this.centre),
    ]);
  }
}

const project = (rows, point) => rows.map((row) => dot(row, point) + row[3]);
