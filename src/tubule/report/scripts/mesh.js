// The surface of a label map: the outer faces of its voxels, relaxed so that the steps do not show.

// For each face: the step to the neighbour, and its corners (bits i, j, k), anticlockwise from outside.
const FACES = [
  [-1, 0, 0, [0, 1, 3, 2]],
  [1, 0, 0, [4, 6, 7, 5]],
  [0, -1, 0, [0, 4, 5, 1]],
  [0, 1, 0, [2, 3, 7, 6]],
  [0, 0, -1, [0, 2, 6, 4]],
  [0, 0, 1, [1, 5, 7, 3]],
].map(([di, dj, dk, corners]) => ({ di, dj, dk, corners }));
// Every other pass pushes outwards, as in Taubin's filter, so that thin vessels keep their width.
const RELAXING = [0.6, -0.5, 0.6, -0.5, 0.6, -0.5, 0.6, -0.5];
/** A corner of a single voxel moves at most this far along each axis, so that a speck stays in sight. */
const SPECK_PLAY = 0.15;

/** Only three planes of voxels and two of corners are ever dense. */
function outerFaces(runs, [, rows, columns]) {
  const width = columns + 2;
  const area = (rows + 2) * width;
  const filled = new Int32Array(3 * area); // Holds the plane's number, so it needs no clearing.
  const vertexAt = new Int32Array(2 * area).fill(-1);
  const points = [], quads = [], labels = [], voxels = [];
  for (let at = 0, ahead = 0, voxel = 0; at < runs.length; voxel += runs[at + 3] - runs[at + 2], at += RUN) {
    const i = runs[at], j = runs[at + 1], row = (j + 1) * width + 1;
    for (; ahead < runs.length && runs[ahead] <= i + 1; ahead += RUN) {
      const plane = runs[ahead] + 2;
      const first = (plane % 3) * area + (runs[ahead + 1] + 1) * width + 1;
      filled.fill(plane, first + runs[ahead + 2], first + runs[ahead + 3]);
    }
    for (const { di, dj, dk, corners } of FACES) {
      const plane = i + 2 + di, beside = (plane % 3) * area + row + dj * width + dk;
      for (let k = runs[at + 2]; k < runs[at + 3]; k++) {
        if (filled[beside + k] === plane) continue;
        for (const bits of corners) {
          const ci = i + (bits >> 2), cj = j + ((bits >> 1) & 1), ck = k + (bits & 1);
          const spot = (ci & 1) * area + cj * width + ck;
          if (vertexAt[spot] < 0 || points[vertexAt[spot]] !== ci) {
            vertexAt[spot] = points.length;
            points.push(ci, cj, ck);
          }
          quads.push(vertexAt[spot]);
        }
        labels.push(runs[at + 4]);
        voxels.push(voxel + k - runs[at + 2]);
      }
    }
  }
  return {
    points: new Float32Array(points),
    quads: new Int32Array(quads),
    labels: new Int32Array(labels),
    voxels: new Int32Array(voxels),
  };
}

/** Pull back the corners of each voxel that shows all six faces. Relaxing would shrink it to a dot. */
function keepSpecks(points, corners, quads, voxels) {
  const faces = new Uint8Array(voxels.reduce((most, voxel) => Math.max(most, voxel), 0) + 1);
  for (const voxel of voxels) faces[voxel]++;
  for (let at = 0; at < quads.length; at++) {
    if (faces[voxels[at >> 2]] < 6) continue;
    for (let x = quads[at]; x < quads[at] + 3; x++) {
      points[x] = Math.min(Math.max(points[x], corners[x] - SPECK_PLAY), corners[x] + SPECK_PLAY);
    }
  }
}

/** Move each vertex's three values towards the mean of its neighbours', once for each weight. */
function relax(values, quads, weights) {
  const sums = new Float32Array(values.length), degrees = new Uint8Array(values.length);
  for (let at = 0; at < quads.length; at++) degrees[quads[at]]++;
  for (const weight of weights) {
    sums.fill(0);
    for (let at = 0; at < quads.length; at++) {
      const here = quads[at], next = quads[(at & ~3) | ((at + 1) & 3)];
      sums[here] += values[next];
      sums[here + 1] += values[next + 1];
      sums[here + 2] += values[next + 2];
    }
    for (let here = 0; here < values.length; here += 3) {
      for (let at = here; at < here + 3; at++) values[at] += weight * (sums[at] / degrees[here] - values[at]);
    }
  }
}

function normalsOf(points, quads) {
  const normals = new Float32Array(points.length);
  for (let at = 0; at < quads.length; at += 4) {
    const a = quads[at], b = quads[at + 1], c = quads[at + 2], d = quads[at + 3];
    for (let x = 0; x < 3; x++) {
      const y = (x + 1) % 3, z = (x + 2) % 3;
      const part =
        (points[c + y] - points[a + y]) * (points[d + z] - points[b + z]) -
        (points[c + z] - points[a + z]) * (points[d + y] - points[b + y]);
      for (let corner = at; corner < at + 4; corner++) normals[quads[corner] + x] += part;
    }
  }
  relax(normals, quads, [0.7, 0.7]);
  for (let at = 0; at < normals.length; at += 3) {
    const length = Math.sqrt(normals[at] ** 2 + normals[at + 1] ** 2 + normals[at + 2] ** 2) || 1;
    for (let axis = at; axis < at + 3; axis++) normals[axis] /= length;
  }
  return normals;
}

/**
 * `quads` holds offsets into `points` and `normals`, which `matrix` has taken from indices to the world.
 * Each face has its label in `labels`, and the number of its voxel in `voxels`.
 */
function meshOf(runs, shape, matrix) {
  const { points, quads, labels, voxels } = outerFaces(runs, shape), corners = points.slice();
  relax(points, quads, RELAXING);
  keepSpecks(points, corners, quads, voxels);
  for (let at = 0; at < points.length; at += 3) {
    const i = points[at] - 0.5, j = points[at + 1] - 0.5, k = points[at + 2] - 0.5;
    for (let x = 0; x < 3; x++) points[at + x] = matrix[x][0] * i + matrix[x][1] * j + matrix[x][2] * k;
  }
  if (dot(matrix[0], cross(matrix[1], matrix[2])) < 0) {
    quads.reverse(); // A mirror turns the faces inside out.
    labels.reverse();
    voxels.reverse();
  }
  return { points, quads, labels, voxels, normals: normalsOf(points, quads) };
}
