// The explorer's state: the table and its filters, and the chosen lesion, vessel or branch.

/** In the order of `_DIAMETERS` in curves.py. 0 is unknown. */
const DIAMETERS = ["diameter", "least", "greatest", "reference", "inscribed", "whole"];
/** A lesion that takes less than this share of its vessel is first shown close up. */
const SHORT_LESION = 0.04;

/** A case's rows are at hand from the start, and its drawings are unpacked when it is chosen. */
class Case {
  vessels = [];
  lesions = [];
  vesselCounts = new Map();

  constructor(source, classes) {
    Object.assign(this, { source, ...source.dataset, classes: new Map(classes.map((one) => [one.key, one])) });
    this.classCount = classes.length;
  }

  classOf(key) {
    return this.classes.get(key);
  }

  async scene() {
    const scene = JSON.parse(this.source.textContent), { steps } = scene, width = 5 + DIAMETERS.length;
    const table = await unpack(scene.curves, width);
    scene.classes = [...this.classes.values()];
    scene.curves = new Map(this.vessels.map(({ vessel }) => [vessel, []]));
    scene.colours = new Map(this.vessels.map((one) => [one.vessel, this.classOf(one.class).colour]));
    for (let at = 0; at < table.length; at += width) {
      const [vessel, distance, x, y, z, ...sizes] = table.subarray(at, at + width);
      const point = { distance: distance * steps.distance, place: [x, y, z].map((value) => value * steps.place) };
      DIAMETERS.forEach((key, index) => (point[key] = sizes[index] * steps.diameter));
      scene.curves.get(vessel).push(point);
    }
    if (scene.image) await Object.assign((scene.bitmap = new Image()), { src: scene.image }).decode();
    if (scene.runs) scene.layer = new (scene.flat ? Flat : Solid)((scene.runs = await unpackRuns(scene.runs)), scene);
    return scene;
  }
}

/** Turn packed columns into rows, which point to their case and their worst lesion. */
function linkedTables(packed, cases) {
  const tables = {};
  for (const [name, columns] of Object.entries(packed)) {
    const keys = Object.keys(columns);
    tables[name] = columns.case.map((number, at) => {
      const row = {};
      for (const key of keys) row[key] = columns[key][at];
      return Object.assign(row, { case: cases[number] });
    });
  }
  for (const vessel of tables.vessels) {
    vessel.case.vessels.push(Object.assign(vessel, { lesions: [] }));
    vessel.case.vesselCounts.set(vessel.class, (vessel.case.vesselCounts.get(vessel.class) ?? 0) + 1);
  }
  for (const lesion of tables.lesions) {
    const vessel = lesion.case.vessels[lesion.vessel - 1];
    for (const owner of [vessel, lesion.case]) owner.lesions.push(lesion);
    vessel.worst ??= lesion;
  }
  for (const row of tables.cases) row.worst = row.case.lesions[0];
  const rank = (row) => row.worst?.rank ?? tables.lesions.length;
  tables.cases.sort((a, b) => rank(a) - rank(b));
  tables.vessels.sort((a, b) => b.volume - a.volume);
  return tables;
}

/** Return what a row of any table stands for. One that is no part of a vessel stands for its largest. */
function choiceOf(row) {
  const own = row.case;
  if (row.vessel) return { row, case: own, vessel: own.vessels[row.vessel - 1], lesion: row.kind ? row : null, branch: row.branch ? row : null };
  if (row.worst) return { ...choiceOf(row.worst), row };
  const vessels = own.vessels.filter((one) => !row.class || one.class === row.class);
  return { row, case: own, vessel: nearestOf(vessels, ({ volume }) => -volume) };
}

class Explorer {
  #requests = 0;
  #shown = 0;

  constructor(root) {
    this.root = root;
    this.part = (selector) => root.querySelector(selector);
    this.controls = Object.fromEntries(Array.from(root.querySelectorAll("[name]"), (one) => [one.name, one]));
    this.tabs = Array.from(root.querySelectorAll("[name=table]"));
    this.list = new RowList(this.part(".rows"), (row) => this.choose(row, { scroll: true }));
    const settled = (isSettled) => (root.ariaBusy = !isSettled || this.#shown !== this.#requests);
    this.tree = new Tree(this.part(".tree"), (row) => this.choose(row, { stay: true }), settled);
    const point = (one) => one !== this.tree.cursor && Object.assign(this.tree, { cursor: one }).redraw();
    this.chart = new Chart(this.part(".chart"), point, (lesion) => this.choose(lesion));
  }

  async start() {
    const { root, controls, part } = this, { columns, rows } = JSON.parse(part("script.tables").textContent);
    const { classes, tables } = JSON.parse(new TextDecoder().decode(await inflate(rows)));
    this.columns = columns;
    this.cases = Array.from(root.querySelectorAll("script.case"), (source, index) => new Case(source, classes[index]));
    this.tables = linkedTables(tables, this.cases);
    this.list.mixesUnits = new Set(this.cases.map(({ unit }) => unit)).size > 1;
    const names = [...new Set(classes.flat().map(({ name }) => name))].sort(naturally);
    controls.class.append(...names.map((name) => new Option(name, name)));
    controls.class.parentElement.hidden = names.length < 2;
    root.hidden = false;

    for (const tab of this.tabs) tab.addEventListener("click", () => this.#relist(tab.value));
    part(".filters").addEventListener("change", () => this.#relist(this.table));
    for (const [name, step] of [["previous", -1], ["next", 1]]) {
      controls[name].addEventListener("click", () => this.choose(this.list.rows[this.list.rows.indexOf(this.chosen.row) + step]));
    }
    for (const name of ["near", "outlines"]) controls[name].addEventListener("change", () => this.#drawAlong());
    let width = root.clientWidth;
    addEventListener("resize", () => {
      if (width !== (width = root.clientWidth)) this.#drawAlong();
      this.tree.redraw();
    });
    addEventListener("hashchange", () => this.#followAddress());
    this.#list(this.tables.lesions.length ? "lesions" : "vessels");
    this.#followAddress();
  }

  #matching(table) {
    const { controls } = this, own = this.cases[controls.case.value], name = controls.class.value;
    const passes = (row) =>
      (!own || row.case === own) &&
      (!name || !row.class || row.case.classOf(row.class).name === name) &&
      (table !== "lesions" || ((!controls.kind.value || row.kind === controls.kind.value) && !(controls.sound.checked && row.caveat)));
    return this.tables[table].filter(passes);
  }

  #list(table) {
    const rows = this.#matching((this.table = table)), cases = new Set(rows.map((row) => row.case)).size;
    for (const tab of this.tabs) {
      tab.ariaPressed = tab.value === table;
      tab.querySelector("output").value = whole(this.#matching(tab.value).length);
    }
    for (const label of this.root.querySelectorAll(".of-lesions")) label.hidden = table !== "lesions";
    const where = this.cases.length > 1 && table !== "cases" ? `In ${whole(cases)} of ${counted(this.cases.length, "case")}` : "";
    this.part(".matches").textContent = rows.length ? where : `No ${table} match.`;
    this.part(".rows").hidden = !rows.length;
    this.list.fill(this.columns[table].columns, rows);
  }

  /** List a table under the filters, and show its first row unless it has the chosen one. */
  #relist(table) {
    this.#list(table);
    const { rows } = this.list, { row, lesion, vessel } = this.chosen ?? {};
    const kept = [row, lesion, vessel].find((one) => rows.includes(one));
    const own = this.cases[this.controls.case.value];
    const first = kept ?? rows[0] ?? this.#matching("vessels")[0] ?? (this.controls.class.value ? null : { case: own ?? this.cases[0] });
    if (first) this.choose(first, { stay: first === row });
    else this.#refuse(`${own?.name ?? "The cohort"} has no vessel of the class ${this.controls.class.value}.`);
  }

  #followAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    if (!address.has("case")) return this.#relist(this.table);
    const own = this.cases.find(({ name }) => name === address.get("case"));
    const [table, key] = [["lesions", "lesion"], ["branches", "branch"], ["vessels", "vessel"]].find(([, one]) => address.has(one)) ?? ["cases"];
    const row = (this.tables[table] ?? []).find((one) => one.case === own && (!key || String(one[key]) === address.get(key)));
    if (!row) return this.#refuse(`This page has no ${Array.from(address, ([name, value]) => `${name} “${value}”`).join(" with ")}.`);
    if (key && table !== this.table) this.#list(table);
    this.choose(row);
  }

  /** Say why nothing is shown. No other case stands in. */
  #refuse(reason) {
    this.#shown = ++this.#requests;
    Object.assign(this.part(".absent"), { textContent: reason, hidden: false });
    this.list.mark(null);
    this.root.ariaBusy = false;
  }

  /** Show a row of any table. The camera may `stay` where it is, and the page may `scroll` to the drawings. */
  async choose(row, { stay = false, scroll = false } = {}) {
    const request = ++this.#requests, chosen = choiceOf(row), { vessel, lesion, branch } = chosen;
    this.root.ariaBusy = true;
    const isSameCase = this.chosen?.case === chosen.case;
    const scene = isSameCase ? this.scene : await chosen.case.scene(), packed = scene.strips?.[vessel?.vessel];
    const strip = packed && (await Strip.of(packed));
    if (request !== this.#requests) return;
    Object.assign(this, { chosen, scene, strip });
    this.#shown = request;
    const place = lesion ? { lesion: lesion.lesion } : branch ? { branch: branch.branch } : vessel ? { vessel: vessel.vessel } : {};
    history.replaceState(null, "", `#${new URLSearchParams({ case: chosen.case.name, ...place })}`);
    this.controls.near.checked = lesion?.length < SHORT_LESION * vessel?.length;
    this.#describe();
    this.tree.show(scene, chosen, { stay: stay && isSameCase });
    this.#drawAlong();
    const { top } = this.part(".drawings").getBoundingClientRect();
    if (scroll && top > innerHeight - 150) this.part(".detail").scrollIntoView();
  }

  #describe() {
    const { part, controls, scene, strip, chosen, list } = this, { vessel, lesion, branch, row } = chosen;
    const index = list.rows.indexOf(row), name = vessel ? vesselName(vessel) : "No vessel to measure";
    part(".absent").hidden = true;
    list.mark(row);
    controls.previous.disabled = index < 1;
    controls.next.disabled = index + 1 >= list.rows.length;
    const title = lesion ? `${lesionName(lesion)} in ${name}` : branch ? `Branch ${branch.branch} of ${name}` : name;
    part("h2").replaceChildren(title, " ", element("small", {}, chosen.case.name));
    const caveat = (lesion ?? branch ?? vessel)?.caveat;
    Object.assign(part(".caveat"), { hidden: !caveat }).replaceChildren(element("strong", {}, "Caveat: "), `${caveat}.`);
    const figures = vessel ? figuresOf(chosen, scene.is_2d) : [];
    part(".figures").replaceChildren(
      ...figures.map(([term, value, remark]) => element("div", {}, element("dt", {}, term), element("dd", {}, value, element("small", {}, remark)))),
    );
    this.root.classList.toggle("flat", scene.flat);
    part(".along").classList.toggle("without-scan", !strip);
    part(".note").textContent = scene.layer ? scene.note : "This case is drawn from its centrelines.";
    part(".along").hidden = !vessel;
    part(".along strong").textContent = `Along ${name}`;
    part(".near").hidden = !lesion;
    for (const one of this.root.querySelectorAll(".with-scan")) one.hidden = !strip;
    part(".no-scan").textContent = scene.strips && !strip ? "The page has no room for this vessel's scan." : "";
  }

  /** Return the distances that the chart and the strip reach from and to. */
  #window(points) {
    const { chosen: { vessel, lesion }, strip } = this;
    let [from, to] = [Math.min(0, points[0].distance), Math.max(vessel.length, points.at(-1).distance, this.scene.voxel)];
    if (lesion && this.controls.near.checked) {
      const room = Math.max(lesion.length, 4 * Math.max(lesion.reference_diameter, lesion.diameter));
      [from, to] = [Math.max(from, lesion.start - room), Math.min(to, lesion.stop + room)];
    }
    // The strip is to scale, so a short and wide vessel cannot fill the width.
    const widest = points.reduce((most, { greatest }) => Math.max(most, greatest), 0);
    const least = strip ? (1.15 * widest * this.part(".strip").clientWidth) / STRIP_HEIGHT.most : 0;
    const spare = Math.max(0, least - (to - from)) / 2;
    return [from - spare, to + spare];
  }

  #drawAlong() {
    const { part, chosen, scene, strip } = this;
    if (!chosen?.vessel || !part(".absent").hidden) return;
    const { vessel, lesion } = chosen, points = scene.curves.get(vessel.vessel), range = this.#window(points);
    const { colour } = chosen.case.classOf(vessel.class), hasOutlines = this.controls.outlines.checked;
    part(".along").style.setProperty("--colour", colour);
    part(".along").style.setProperty("--line", `rgb(${mix(channelsOf(colour), 0.7, channelsOf(INK), 0.3)})`);
    part(".dissected").hidden = !points.some((one) => one.whole);
    this.chart.draw(chosen, points, range);
    part(".sections").replaceChildren();
    if (!strip) return;
    strip.drawAlong(part(".strip"), range, chosen, hasOutlines && colour);
    const cuts = cutsOf(chosen)
      .map(([key, title]) => ({ key, title, index: strip.sections.findIndex(([own]) => own === key) }))
      .filter(({ index }) => index >= 0)
      .map((cut) => ({ ...cut, figure: part(".sections").appendChild(copyOf(this.root, "section")) }));
    for (const { key, title, index, figure } of cuts) {
      const isLesion = key === String(lesion?.lesion), canvas = figure.querySelector("canvas");
      canvas.ariaLabel = `Cross-section: ${title}`;
      figure.querySelector("figcaption").append(element("strong", {}, title), ` at ${sized(strip.sections[index][1], 1)} ${scene.unit}`);
      const style = { colour: hasOutlines && (isLesion ? LESION_ON_SCAN : colour), unit: scene.unit };
      strip.drawAcross(canvas, index, { ...style, reference: isLesion && lesion.reference_diameter });
    }
  }
}

for (const root of document.querySelectorAll(".explorer")) new Explorer(root).start();
