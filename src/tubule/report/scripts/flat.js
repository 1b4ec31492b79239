// Draws 2D labels over their image. It answers to the same calls as `Solid`.

/** Outlines need this many pixels of the canvas for one of the map. */
const LEAST_OUTLINED = 1.5;

/** A line of a dark class would be lost on a scan. */
const brightened = (colour) => colour.map((channel) => channel * Math.max(1, 210 / Math.max(...colour)));

class Flat {
  #overlay = null;
  #selected = null;

  constructor(runs, scene) {
    [, this.rows, this.columns] = scene.shape;
    Object.assign(this, { runs, scene });
    this.labels = new Int32Array(this.rows * this.columns);
    for (let at = 0; at < runs.length; at += RUN) {
      const first = runs[at + 1] * this.columns;
      this.labels.fill(runs[at + 4], first + runs[at + 2], first + runs[at + 3]);
    }
  }

  /** Give each voxel a label, where 0 hides it. If some are flagged as `selected`, the others fade. */
  relabel(labelOfVoxel, selected = null) {
    const { runs, labels } = this;
    this.#overlay = null;
    this.#selected = selected && new Uint8Array(labels.length);
    for (let at = 0, voxel = 0; at < runs.length; at += RUN) {
      const first = runs[at + 1] * this.columns;
      for (let pixel = first + runs[at + 2]; pixel < first + runs[at + 3]; pixel++, voxel++) {
        labels[pixel] = labelOfVoxel[voxel];
        if (selected) this.#selected[pixel] = selected[voxel];
      }
    }
  }

  /** Return the row and column at shares of the pane's width and height, or null outside the map. */
  pixelAt(x, y) {
    const point = this.fromPane.transformPoint({ x, y });
    const row = Math.floor(point.y), column = Math.floor(point.x);
    return row >= 0 && row < this.rows && column >= 0 && column < this.columns ? [row, column] : null;
  }

  labelAt(x, y) {
    const pixel = this.pixelAt(x, y);
    return pixel ? this.labels[pixel[0] * this.columns + pixel[1]] : 0;
  }

  voxelAt(x, y) {
    return this.labelAt(x, y) ? voxelNumber(this.runs, [0, ...this.pixelAt(x, y)]) : -1;
  }

  /** With `outlined`, each class has a line round it, and `opacity` is that of its inside. */
  paint(context, camera, colours, opacity, outlined = false) {
    const { width, height } = context.canvas, { matrix, bitmap } = this.scene;
    const corner = (j, k) => project(camera.onto(width, height), times(matrix, [0, j - 0.5, k - 0.5])).slice(0, 2);
    const origin = corner(0, 0), [across, down] = [corner(0, 1), corner(1, 0)].map((end) => end.map((value, axis) => value - origin[axis]));
    const toCanvas = new DOMMatrix([...across, ...down, ...origin]), scale = Math.hypot(...across);
    this.fromPane = toCanvas.inverse().scale(width, height);
    context.save();
    context.setTransform(toCanvas);
    if (bitmap) context.drawImage(bitmap, 0, 0, this.columns, this.rows);
    context.imageSmoothingEnabled = scale < 3;
    context.imageSmoothingQuality = "medium";
    const hasLines = outlined && scale >= LEAST_OUTLINED;
    context.globalAlpha = outlined && !hasLines ? 1 : opacity;
    context.drawImage((this.#overlay ??= this.#coloured(colours)), 0, 0);
    context.restore();
    if (hasLines) this.#outline(context, toCanvas, colours);
  }

  #coloured(colours) {
    const picture = new ImageData(this.columns, this.rows), { runs, labels } = this, selected = this.#selected;
    const wordsAt = (alpha) => new Uint32Array(Uint8Array.from(colours.flatMap((one, label) => [...one, label && alpha])).buffer);
    const full = wordsAt(255), faded = wordsAt(255 * UNSELECTED), pixels = new Uint32Array(picture.data.buffer);
    for (let at = 0; at < runs.length; at += RUN) {
      const first = runs[at + 1] * this.columns;
      for (let pixel = first + runs[at + 2]; pixel < first + runs[at + 3]; pixel++) {
        pixels[pixel] = (selected && !selected[pixel] ? faded : full)[labels[pixel]];
      }
    }
    const canvas = Object.assign(document.createElement("canvas"), { width: this.columns, height: this.rows });
    canvas.getContext("2d").putImageData(picture, 0, 0);
    return canvas;
  }

  /** Draw the edges of the pixels in sight where the class changes, and in white where the selection ends. */
  #outline(context, toCanvas, colours) {
    const { runs, labels, columns } = this, selected = this.#selected, paths = new Map();
    const [one, other] = [0, 1].map((share) => this.fromPane.transformPoint({ x: share, y: share }));
    const [left, right] = [Math.floor(Math.min(one.x, other.x)), Math.max(one.x, other.x)];
    const trace = (values, key, row, column) => {
      const pixel = row * columns + column, value = values[pixel];
      const edge = (x, y, toX, toY) => {
        const path = paths.get(key) ?? paths.set(key, new Path2D()).get(key);
        path.moveTo(column + x, row + y);
        path.lineTo(column + toX, row + toY);
      };
      if (values[pixel - columns] !== value) edge(0, 0, 1, 0);
      if (values[pixel + columns] !== value) edge(0, 1, 1, 1);
      if (column === 0 || values[pixel - 1] !== value) edge(0, 0, 0, 1);
      if (column === columns - 1 || values[pixel + 1] !== value) edge(1, 0, 1, 1);
    };
    for (let at = 0; at < runs.length; at += RUN) {
      const row = runs[at + 1];
      if (row + 1 < Math.min(one.y, other.y) || row > Math.max(one.y, other.y)) continue;
      for (let column = Math.max(left, runs[at + 2]); column < Math.min(right, runs[at + 3]); column++) {
        const label = labels[row * columns + column];
        if (label) trace(labels, label, row, column);
        if (selected?.[row * columns + column]) trace(selected, Infinity, row, column);
      }
    }
    const density = context.canvas.width / context.canvas.clientWidth;
    context.save();
    for (const [key, path] of [...paths].sort(([a], [b]) => a - b)) {
      const placed = new Path2D();
      placed.addPath(path, toCanvas);
      const strokeStyle = key === Infinity ? "#fff" : `rgb(${brightened(colours[key])})`;
      Object.assign(context, { strokeStyle, lineWidth: (key === Infinity ? 1.5 : 1.1) * density, lineCap: "square" });
      context.stroke(placed);
    }
    context.restore();
  }
}
