// The explorer's words: how its rows, figures and places are written.

const KINDS = { stenosis: "Stenosis", aneurysm: "Aneurysm", occlusion: "Occlusion" };
const UNKNOWN = "–";

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A length below 1 keeps three digits, as microscopy's are thousandths of a mm. */
function sized(value, decimals = 2) {
  if (value === null || Number.isNaN(value)) return UNKNOWN;
  if (value && Math.abs(value) < 1) return value.toPrecision(decimals + 1);
  return value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

const whole = (value) => (value === null ? UNKNOWN : Math.round(value).toLocaleString("en"));
const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;

/** A vessel goes by its class's name, and also by its number where that does not tell it from the others. */
function vesselName({ class: key, vessel, case: own }) {
  const { name } = own.classOf(key);
  if (own.classCount === 1 && name === `class ${key}`) return `vessel ${vessel}`;
  return own.vesselCounts.get(key) > 1 ? `${name}, vessel ${vessel}` : name;
}

function lesionName({ kind, percent, diameter, length, shape, case: { unit } }) {
  if (kind === "stenosis") return `Stenosis of ${whole(percent)}%`;
  if (kind === "occlusion") return `Occlusion of ${sized(length, 1)} ${unit}`;
  const noun = shape ? `${shape[0].toUpperCase()}${shape.slice(1)} aneurysm` : KINDS[kind];
  return `${noun} of ${sized(diameter, 1)} ${unit}`;
}

function swatch(row) {
  const made = element("i", { className: "swatch" });
  made.style.setProperty("--colour", row.case.classOf(row.class).colour);
  return made;
}

function lesionCell(lesion) {
  if (!lesion) return [];
  const bar = element("i", { className: lesion.caveat ? "severity doubtful" : "severity" });
  bar.style.setProperty("--share", `${100 * lesion.severity}%`);
  const sign = lesion.caveat ? [element("span", { className: "doubtful-sign", title: lesion.caveat }, "caveat")] : [];
  return [bar, lesionName(lesion), ...sign];
}

const numberForm = (write) => ({ isNumber: true, cell: (row, key) => [write(row[key])] });

/** For each `form` of listing.py: the content of a cell, and what it is sorted by if that is not its value. */
const FORMS = {
  lesion: { cell: lesionCell },
  worst: { cell: (row) => lesionCell(row.worst), order: (row) => row.worst?.rank ?? null },
  case: { cell: (row) => [row.case.name], order: (row) => row.case.name },
  class: { cell: (row) => [swatch(row), row.case.classOf(row.class).name], order: (row) => row.case.classOf(row.class).name },
  vessel: { cell: (row) => [swatch(row), vesselName(row)], order: vesselName },
  caveat: { cell: (row) => [element("span", { className: "caveat-cell", title: row.caveat }, row.caveat)] },
  name: numberForm((value) => (value ? String(value) : "")),
  count: numberForm(whole),
  size: { ...numberForm((value) => sized(value, 1)), hasUnit: true },
  diameter: { ...numberForm(sized), hasUnit: true },
  ratio: numberForm(sized),
};

/** Return the figures of what is chosen, as [title, value, remark]. Those that are unknown are left out. */
function figuresOf({ lesion, branch, vessel }, isFlat) {
  const { unit } = vessel.case, diameter = isFlat ? "width" : "diameter";
  const figure = (title, value, text, remark = "") => (value === null ? [] : [[title, text, remark]]);
  const length = (title, value, remark, decimals = 2) => figure(title, value, `${sized(value, decimals)} ${unit}`, remark);
  const share = (title, value) => figure(title, value, `${whole(value)}%`);
  const at = (distance) => (distance === null ? "" : `at ${sized(distance, 1)} ${unit}`);
  if (!lesion) {
    const own = branch ?? vessel;
    return [
      ...length("Length", own.length, "", 1),
      ...length(`Mean ${diameter}`, own.equivalent_diameter),
      ...length("Narrowest", own.narrowest_diameter, branch ? "" : at(vessel.narrowest_at)),
      ...length("Widest", own.widest_diameter, branch ? "" : at(vessel.widest_at)),
      ...(branch ? [] : figure("Tortuosity", vessel.tortuosity, sized(vessel.tortuosity))),
    ];
  }
  const common = [...length("Reference", lesion.reference_diameter), ...length("Length", lesion.length, at(lesion.at), 1)];
  if (lesion.kind === "occlusion") return common;
  if (lesion.kind === "aneurysm") {
    return [
      ...length("Greatest width", lesion.diameter, `${whole(lesion.percent)}% above the reference`),
      ...common,
      ...length("Sac", lesion.sac_diameter),
      ...length("Neck", lesion.neck),
      ...figure(isFlat ? "Area" : "Volume", lesion.volume, `${sized(lesion.volume, 1)} ${unit}${isFlat ? "²" : "³"}`),
    ];
  }
  const least = [...length(`Least ${diameter}`, lesion.diameter), ...common];
  if (isFlat) return least;
  return [
    ...least,
    ...figure("Least area", lesion.area, `${sized(lesion.area)} ${unit}²`),
    ...share("Loss of diameter", lesion.percent),
    ...share("Loss of least width", lesion.width_percent),
    ...share("Loss of area", lesion.area_percent),
  ];
}

/** Return the places to cut, as [key in strips.py, title]. */
function cutsOf({ lesion }) {
  if (!lesion) return [["narrowest", "Narrowest"], ["widest", "Widest"]];
  const key = lesion.lesion;
  return [[`${key} before`, "Before"], [`${key}`, KINDS[lesion.kind]], [`${key} after`, "After"]];
}
