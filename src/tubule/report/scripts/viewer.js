// The viewer's state and controls. A case is unpacked only when it is chosen.

/** How many voxels a pane shows at least around a finding. A speck may be a single one. */
const AROUND = { solid: 60, flat: 90, speck: 30 };
const TITLES = { truth: "Truth", before: "Before refining", errors: "Errors", changes: "Changed by refining" };

class Viewer extends View {
  #layers = {};
  #requests = 0;

  constructor(root) {
    super();
    const all = (selector) => Array.from(root.querySelectorAll(selector));
    this.root = root;
    this.controls = Object.fromEntries(all("[name]").map((control) => [control.name, control]));
    this.sources = all("script");
    this.absent = root.querySelector(".absent");
    this.panes = all("[data-pane]").map((element) => new Pane(element, this));
    this.classes = new ClassList(root, () => ((this.#layers = {}), this.#relist()));
    this.list = new FindingList(root, (finding) => this.choose(finding));

    const on = (name, type, handler) => this.controls[name].addEventListener(type, handler);
    for (const name of ["case", "method"]) on(name, "change", () => this.#open());
    on("show", "change", () => ((this.wanted = this.controls.show.value), this.redraw()));
    on("skeleton", "change", () => this.redraw());
    on("opacity", "input", () => this.redraw({ moving: true }));
    on("closer", "click", () => this.zoom(ZOOM_STEP));
    on("farther", "click", () => this.zoom(1 / ZOOM_STEP));
    on("reset", "click", () => this.reset());
    on("uncut", "click", () => this.choose(null));
    for (const side in SIDES) on(side, "click", () => (this.camera.lookFrom(side), this.choose(null)));
    root.querySelector("aside").addEventListener("change", () => this.#relist());
    root.addEventListener("keydown", (event) => this.steerByKey(event));
    addEventListener("keydown", ({ key }) => key === "Escape" && this.list.chosen && this.choose(null));
    new ResizeObserver(() => this.redraw()).observe(root.querySelector(".panes"));

    // A link to the case that is open already changes no address.
    for (const link of document.querySelectorAll('a[href^="#case="]')) {
      link.addEventListener("click", () => link.hash === location.hash && root.scrollIntoView());
    }
    addEventListener("hashchange", () => this.#followAddress());
    this.#followAddress();
  }

  /** Show the case and method of the menus, and name them in the address. */
  #open() {
    const { case: cases, method } = this.controls;
    for (const select of [cases, method]) select.selectedIndex = Math.max(select.selectedIndex, 0);
    const address = { case: cases.value, ...(method.length > 1 ? { method: method.value } : {}) };
    history.replaceState(null, "", `#${new URLSearchParams(address)}`);
    this.load();
  }

  /** A link that names no method keeps the reader's. What the view lacks is said, and nothing stands in for it. */
  #followAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    if (!address.has("case")) {
      if (this.#requests && location.hash) return; // A link to a section.
      this.controls.case.selectedIndex = this.controls.method.selectedIndex = 0;
      return void this.load();
    }
    const named = ["case", "method"].filter((name) => address.has(name));
    for (const name of named) this.controls[name].value = address.get(name);
    const lacking = named.find((name) => this.controls[name].selectedIndex < 0);
    if (lacking) {
      this.absent.textContent = `The ${lacking} “${address.get(lacking)}” is not in this view. Choose another above.`;
      this.absent.hidden = this.root.ariaBusy = false;
      this.loaded = ++this.#requests; // Drops a case that is still being unpacked.
    } else this.#open();
    this.root.scrollIntoView();
  }

  /** Unpack the chosen case and method. Another method of the same case keeps the camera. */
  async load() {
    const request = ++this.#requests, index = this.controls.case.selectedIndex;
    this.root.ariaBusy = this.absent.hidden = true;
    const isNew = this.scene?.index !== index;
    const scene = isNew ? await this.#unpacked(index) : this.scene;
    const method = scene.methods[this.controls.method.selectedIndex];
    const unrefined = scene.methods.find(({ name }) => name === method.before);
    const [prediction, before] = await Promise.all([method, unrefined].map((one) => one && unpackRuns(one.runs)));
    if (request !== this.#requests) return;
    Object.assign(this, { scene, method, prediction, before, loaded: request });
    this.#layers = isNew ? {} : { truth: this.#layers.truth };
    this.#offerControls();
    this.classes.fill(scene.classes);
    this.#relist();
    if (isNew) this.reset();
  }

  async #unpacked(index) {
    const scene = { ...JSON.parse(this.sources[index].textContent), index };
    [scene.truth, scene.nodes, scene.edges] = await Promise.all([
      unpackRuns(scene.truth),
      unpack(scene.nodes, 4),
      unpack(scene.edges, 2),
    ]);
    if (scene.image) await Object.assign((scene.bitmap = new Image()), { src: scene.image }).decode();
    return scene;
  }

  /** Offer what this case and method have, and keep the reader's choice of panes where it is among that. */
  #offerControls() {
    const { root, scene, method, before, controls } = this;
    root.classList.toggle("flat", scene.flat);
    root.classList.toggle("unsearched", !method.searched && !before);
    for (const element of root.querySelectorAll(".refined-only")) element.hidden = element.disabled = !before;
    const offered = Array.from(controls.show.options).filter((one) => !one.disabled).map((one) => one.value);
    controls.show.value = offered.includes(this.wanted) ? this.wanted : offered[0];
    for (const { element, kind } of this.panes) {
      element.querySelector("strong").textContent = TITLES[kind] ?? (before ? "Refined" : "Prediction");
    }
    root.querySelector(".note").textContent = `${method.note} ${scene.note}`;
  }

  #relist() {
    this.list.fill(this.method, this.before ? this.controls.list.value : "findings", this.classes.hidden);
    this.redraw();
  }

  reset() {
    this.showWhole();
    this.choose(null);
  }

  choose(finding) {
    const { camera, scene } = this;
    this.list.mark(finding);
    if (finding) {
      camera.centre = finding.position;
      const voxels = finding.kind.endsWith("speck") ? AROUND.speck : scene.flat ? AROUND.flat : AROUND.solid;
      camera.span = Math.min(Math.max(2 * finding.length, voxels * scene.voxel), this.wholeSpan);
    }
    if (finding && !scene.flat) {
      const maps = [this.prediction, finding.kind.startsWith("changed") ? this.before : scene.truth];
      const union = compare(...maps, scene.shape, this.classes.hidden);
      camera.findClearView(voxelsAround(union, scene.matrix, camera.centre, 1.2 * CUT * camera.span));
    }
    this.redraw();
  }

  #layer(kind) {
    const { scene, before, prediction, classes: { hidden } } = this;
    const runs = {
      truth: () => withoutLabels(scene.truth, hidden),
      before: () => withoutLabels(before, hidden),
      prediction: () => withoutLabels(prediction, hidden),
      errors: () => compare(scene.truth, prediction, scene.shape, hidden),
      changes: () => compare(before, prediction, scene.shape, hidden),
    };
    return (this.#layers[kind] ??= new (scene.flat ? Flat : Solid)(runs[kind](), scene));
  }

  draw(still) {
    if (!this.absent.hidden) return;
    this.camera.cutting = Boolean(this.list.chosen) && !this.scene.flat;
    this.root.querySelector(".cut").hidden = !this.camera.cutting;
    const kinds = this.controls.show.value.split(" ");
    for (const pane of this.panes) pane.element.hidden = !kinds.includes(pane.kind);
    for (const pane of this.panes.filter(({ element }) => !element.hidden)) pane.draw(this.#layer(pane.kind), still);
  }

  settled(isFinal) {
    this.root.ariaBusy = !isFinal || this.loaded !== this.#requests;
  }
}

for (const root of document.querySelectorAll(".viewer")) new Viewer(root);
