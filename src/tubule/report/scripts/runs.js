// Label maps as flat tables of runs. Each run is (i, j, start, stop, label), in C order.

const RUN = 5;
const [AGREED, MISSED, EXTRA, MISNAMED] = [1, 2, 3, 4];

/** Return the bytes that are deflated in base64. */
async function inflate(text) {
  const letters = atob(text);
  const packed = new Uint8Array(letters.length);
  for (let at = 0; at < packed.length; at++) packed[at] = letters.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** Undo `packed_table` of packing.py. */
async function unpack(text, columns) {
  const bytes = await inflate(text);
  const table = new Int32Array(bytes.length / 4);
  const size = table.length;
  for (let column = 0, at = 0; column < columns; column++) {
    for (let to = column, value = 0; to < size; to += columns, at++) {
      const step =
        bytes[at] | (bytes[at + size] << 8) | (bytes[at + 2 * size] << 16) | (bytes[at + 3 * size] << 24);
      table[to] = value += (step >>> 1) ^ -(step & 1);
    }
  }
  return table;
}

async function unpackRuns(text) {
  const runs = await unpack(text, RUN);
  for (let at = 0; at < runs.length; at += RUN) runs[at + 3] += runs[at + 2];
  return runs;
}

function withoutLabels(runs, hidden) {
  return hidden.size ? runs.filter((_, at) => !hidden.has(runs[at - (at % RUN) + 4])) : runs;
}

/** Return the union of two maps, labelled by how they differ. A voxel stays unless all its classes are `hidden`. */
function compare(truth, prediction, [, rows, columns], hidden = new Set()) {
  const width = columns + 1;
  const edge = (runs, at, end) =>
    at < runs.length ? (runs[at] * rows + runs[at + 1]) * width + runs[at + end] : Infinity;
  const union = [];
  for (let a = 0, b = 0, here = 0; a < truth.length || b < prediction.length; ) {
    here = Math.max(here, Math.min(edge(truth, a, 2), edge(prediction, b, 2)));
    const own = edge(truth, a, 2) <= here ? truth[a + 4] : 0;
    const other = edge(prediction, b, 2) <= here ? prediction[b + 4] : 0;
    const next = Math.min(edge(truth, a, own ? 3 : 2), edge(prediction, b, other ? 3 : 2));
    const row = Math.floor(here / width);
    const label = !other ? MISSED : !own ? EXTRA : own === other ? AGREED : MISNAMED;
    if ((own && !hidden.has(own)) || (other && !hidden.has(other))) {
      union.push(Math.floor(row / rows), row % rows, here - row * width, next - row * width, label);
    }
    here = next;
    if (edge(truth, a, 3) === here) a += RUN;
    if (edge(prediction, b, 3) === here) b += RUN;
  }
  return Int32Array.from(union);
}

/** Return the voxels within `reach` of `centre`, as offsets from it; an even sample, if there are over `most`. */
function voxelsAround(runs, matrix, centre, reach, most = 5000) {
  const step = matrix.map((row) => row[2]), stepSquared = dot(step, step), chords = [];
  for (let at = 0; at < runs.length; at += RUN) {
    const start = matrix.map((row, axis) => row[0] * runs[at] + row[1] * runs[at + 1] - centre[axis]);
    const middle = -dot(start, step) / stepSquared;
    const half = Math.sqrt(middle ** 2 + (reach ** 2 - dot(start, start)) / stepSquared); // NaN if the row passes by.
    const first = Math.max(runs[at + 2], Math.ceil(middle - half));
    const count = Math.min(runs[at + 3], Math.floor(middle + half) + 1) - first;
    if (count > 0) chords.push({ start, first, count });
  }
  const stride = Math.max(1, chords.reduce((sum, { count }) => sum + count, 0) / most), offsets = [];
  let due = 0;
  for (const { start, first, count } of chords) {
    for (; due < count; due += stride) offsets.push(mix(start, 1, step, first + Math.floor(due)));
    due -= count;
  }
  return offsets;
}

/** Return the number, in C order, of the voxel at an index, or -1. */
function voxelNumber(runs, [i, j, k]) {
  for (let at = 0, first = 0; at < runs.length; first += runs[at + 3] - runs[at + 2], at += RUN) {
    if (runs[at] === i && runs[at + 1] === j && runs[at + 2] <= k && k < runs[at + 3]) return first + k - runs[at + 2];
  }
  return -1;
}

/** Return the index of the voxel with a number. */
function voxelIndex(runs, number) {
  let at = 0;
  for (; number >= runs[at + 3] - runs[at + 2]; at += RUN) number -= runs[at + 3] - runs[at + 2];
  return [runs[at], runs[at + 1], runs[at + 2] + number];
}
