// A case as the server described it. A point is an index on three axes, of which a 2D case has only the last two.

class Case {
  /** Flags of the selected voxels, or null. */
  selected = null;
  /** Whether the labels before refining are shown. */
  comparing = false;
  #whole = null;

  /** An `earlier` copy of the case lends its surface. */
  constructor(id, { geometry, state, scan }, earlier) {
    Object.assign(this, geometry, { id, runs: Int32Array.from(geometry.runs), wantsScan: scan, count: 0 });
    for (let at = 0; at < this.runs.length; at += RUN) this.count += this.runs[at + 3] - this.runs[at + 2];
    this.unrefined &&= this.unpacked(this.unrefined);
    if (earlier?.key === this.key) this.#whole = earlier.#whole;
    this.take(state);
  }

  take(state) {
    Object.assign(this, state, { labels: this.unpacked(state.labels), selected: null, comparing: false });
    this.colours = [[0, 0, 0], ...this.classes.map(({ colour }) => channelsOf(colour))];
  }

  /** Return a value for each voxel. */
  unpacked({ starts, values }) {
    const all = new Int32Array(this.count);
    starts.forEach((start, at) => all.fill(values[at], start, starts[at + 1]));
    return all;
  }

  /** The surface of all voxels that can have a label. */
  get whole() {
    return (this.#whole ??= new Solid(this.runs, this));
  }

  get shown() {
    return this.comparing ? this.unrefined : this.labels;
  }

  labelAt(point) {
    return this.labels[voxelNumber(this.runs, point)] ?? 0;
  }

  nameOf(label) {
    return this.classes[label - 1]?.name ?? "no vessel";
  }

  /** Return a class's swatch and name. */
  tag(label) {
    const { colour = "transparent" } = this.classes[label - 1] ?? {};
    return make("span", { className: "tag" }, label > 0 && swatch(colour), this.nameOf(label));
  }

  fromIndex(index) {
    return [0, ...index].slice(-3).map((at, axis) => Math.min(Math.max(at, 0), this.shape[axis] - 1));
  }

  toIndex(point) {
    return point.slice(-this.ndim);
  }

  ask(what, posted) {
    return ask(`cases/${this.id}/${what}`, posted && { ...posted, revision: this.revision });
  }
}
