// Draws a volume's surface on the CPU. WebGL is often missing over remote desktops and in virtual machines.

const BACKDROP = [238, 241, 244];
const LIGHT = [-0.3, 0.4, 0.866];
const INSIDE = 0.45;
/** What is not selected keeps this share of its colour. */
const UNSELECTED = 0.55;
const RIM = [28, 37, 48];

class Solid {
  #width = 0;
  #height = 0;
  /** The view for which the pixels' faces are known. New colours then need no new projection. */
  #drawn = "";
  #hasHoles = false;
  #selected = null;

  constructor(runs, scene) {
    this.mesh = meshOf(runs, scene.shape, scene.matrix);
    this.screen = new Float32Array(this.mesh.points.length);
    this.light = new Float32Array(this.mesh.points.length);
  }

  /** Give each voxel a label, where 0 hides it. If some are flagged as `selected`, the others fade. */
  relabel(labelOfVoxel, selected = null) {
    const { labels, voxels } = this.mesh;
    [this.#hasHoles, this.#selected] = [false, selected];
    for (let face = 0; face < labels.length; face++) {
      const label = labelOfVoxel[voxels[face]];
      if (!label !== !labels[face]) this.#drawn = "";
      if (!label) this.#hasHoles = true;
      labels[face] = label;
    }
  }

  /** Return the label drawn at shares of the pane's width and height. */
  labelAt(x, y) {
    return this.mesh.labels[this.#faceAt(x, y)] ?? 0;
  }

  /** Return the number of the voxel there, or -1. */
  voxelAt(x, y) {
    return this.mesh.voxels[this.#faceAt(x, y)] ?? -1;
  }

  #faceAt(x, y) {
    return x >= 0 && x < 1 ? this.faces?.[Math.floor(y * this.#height) * this.#width + Math.floor(x * this.#width)] : -1;
  }

  paint(context, camera, colours, opacity) {
    const { width, height } = context.canvas;
    if (width !== this.#width || height !== this.#height) {
      [this.#width, this.#height] = [width, height];
      this.depths = new Float32Array(width * height);
      this.shades = new Float32Array(width * height);
      this.faces = new Int32Array(width * height);
      this.picture = context.createImageData(width, height);
    }
    const view = [width, height, camera.onto(width, height), camera.cutting].join();
    if (view !== this.#drawn) {
      this.#place(camera);
      this.#fill(camera.cutting ? CUT * Math.min(width, height) : Infinity);
      this.#drawn = view;
    }
    this.#colour(colours.flat(), opacity, camera.cutting ? 0.9 : 0.35);
    context.putImageData(this.picture, 0, 0);
  }

  #place(camera) {
    const { mesh: { points, normals }, screen, light } = this;
    camera.onto(this.#width, this.#height).forEach(([x, y, z, constant], axis) => {
      for (let at = 0; at < points.length; at += 3) {
        screen[at + axis] = x * points[at] + y * points[at + 1] + z * points[at + 2] + constant;
      }
    });
    const [x, y, z] = [0, 1, 2].map((axis) => dot(LIGHT, camera.axes.map((row) => row[axis])));
    for (let at = 0; at < points.length; at += 3) {
      light[at] = 0.38 + 0.64 * Math.max(0, x * normals[at] + y * normals[at + 1] + z * normals[at + 2]);
    }
  }

  #fill(nearest) {
    const { quads, labels } = this.mesh;
    this.depths.fill(-Infinity);
    this.faces.fill(-1);
    const showsInside = nearest < Infinity || this.#hasHoles;
    for (let at = 0; at < quads.length; at += 4) {
      if (!labels[at >> 2]) continue;
      this.#triangle(quads[at], quads[at + 1], quads[at + 2], at >> 2, nearest, showsInside);
      this.#triangle(quads[at], quads[at + 2], quads[at + 3], at >> 2, nearest, showsInside);
    }
  }

  #triangle(a, b, c, face, nearest, showsInside) {
    const { screen, light, depths, shades, faces } = this, width = this.#width;
    const ax = screen[a], ay = screen[a + 1];
    const bx = screen[b] - ax, by = screen[b + 1] - ay, cx = screen[c] - ax, cy = screen[c + 1] - ay;
    const area = bx * cy - by * cx;
    if (area === 0 || (area > 0 && !showsInside)) return;
    const left = Math.max(0, Math.ceil(ax + Math.min(0, bx, cx) - 0.5));
    const right = Math.min(width - 1, Math.floor(ax + Math.max(0, bx, cx) - 0.5));
    const top = Math.max(0, Math.ceil(ay + Math.min(0, by, cy) - 0.5));
    const bottom = Math.min(this.#height - 1, Math.floor(ay + Math.max(0, by, cy) - 0.5));
    const inverse = 1 / area;
    for (let row = top; row <= bottom; row++) {
      for (let column = left; column <= right; column++) {
        const x = column + 0.5 - ax, y = row + 0.5 - ay;
        const u = (x * cy - y * cx) * inverse, v = (bx * y - by * x) * inverse, w = 1 - u - v;
        if (u < -1e-5 || v < -1e-5 || w < -1e-5) continue;
        const pixel = row * width + column, depth = w * screen[a + 2] + u * screen[b + 2] + v * screen[c + 2];
        if (depth <= depths[pixel] || depth > nearest) continue;
        depths[pixel] = depth;
        faces[pixel] = face;
        shades[pixel] = area > 0 ? INSIDE : w * light[a] + u * light[b] + v * light[c];
      }
    }
  }

  /** What lies behind the centre fades, which gives the depth that a parallel projection lacks. */
  #colour(colours, opacity, haze) {
    const { depths, shades, faces, mesh: { labels, voxels }, picture: { data } } = this, selected = this.#selected;
    const isSelected = (pixel) => faces[pixel] >= 0 && selected[voxels[faces[pixel]]];
    const width = this.#width;
    const fading = haze / Math.min(this.#width, this.#height);
    data.set([...BACKDROP, 255]);
    const words = new Uint32Array(data.buffer);
    words.fill(words[0]);
    const rim = [];
    for (let pixel = 0; pixel < faces.length; pixel++) {
      if (faces[pixel] < 0) continue;
      let share = opacity * Math.max(0.3, Math.min(1, 1 + fading * depths[pixel]));
      if (selected && isSelected(pixel)) {
        share = 1;
        if (!(isSelected(pixel - 1) && isSelected(pixel + 1) && isSelected(pixel - width) && isSelected(pixel + width))) {
          rim.push(pixel);
        }
      } else if (selected) share *= UNSELECTED;
      for (let channel = 0; channel < 3; channel++) {
        const lit = shades[pixel] * colours[3 * labels[faces[pixel]] + channel];
        data[4 * pixel + channel] = share * lit + (1 - share) * BACKDROP[channel];
      }
    }
    // The rim lies outside the selection, which leaves a thin vessel its colour.
    const ink = new Uint32Array(Uint8Array.of(...RIM, 255).buffer)[0];
    const steps = [-2, -1, 1, 2].flatMap((step) => [step, step * width]);
    for (const pixel of rim) for (const step of steps) if (!isSelected(pixel + step)) words[pixel + step] = ink;
  }
}
