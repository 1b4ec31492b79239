// The page's state: the open case, the chosen point and the selection. It shows only what the server has stored.

const MILLISECONDS_TO_NOTICE = 400, MILLISECONDS_TO_READ = 5000;
/** The next case is fetched once the open one has been at rest for this long. */
const MILLISECONDS_BEFORE_NEXT = 400;

/** One key goes through these. */
const REACHES = [
  { mode: "beyond", title: "Beyond", text: "All beyond the point. A again adds its whole branch." },
  { mode: "subtree", title: "Subtree", text: "The whole branch and all beyond. A again takes the other side." },
  { mode: "before", title: "Before", text: "The rest of the tree, on the side of its root." },
];

class Review {
  case = null;
  openId = null;
  /** Where the slices cross. */
  point = null;
  /** What was asked to be selected, and the server's answer. */
  wish = null;
  selection = null;
  /** What a click selects. */
  mode = "branch";
  hidesLabels = false;
  #anchor = null;
  #awaitsEnd = false;
  #next = null;
  #turns = Promise.resolve();
  #fading = 0;

  constructor() {
    this.tree = new TreeView($("#tree"), this);
    this.slices = $$(".slice").map((element) => new SliceView(element, this));
    this.windowing = new Windowing(() => this.slices.forEach((slice) => slice.rewindow()));
    Object.assign(this, { queue: new Queue(this), names: new NameChooser(this), card: new VesselCard(this), places: new Places(this) });
    listenToKeys(this);
    $("#alarm button").addEventListener("click", () => this.#alarm(null));
    addEventListener("beforeunload", (event) => this.unsaved && event.preventDefault());
    this.inTurn(() => this.#start());
    this.queue.watch();
  }

  async #start() {
    await this.queue.poll();
    const { place, cases } = this.queue;
    await this.#open(place?.id ?? (this.queue.due(null) ?? cases[0]).id);
    if (this.case && place?.point?.length === this.case.ndim) this.selectAt(this.case.fromIndex(place.point));
  }

  get mainView() {
    return this.case.flat ? this.slices[0] : this.tree;
  }

  get #shownMode() {
    return this.#awaitsEnd ? "between" : (this.wish?.mode ?? this.mode);
  }

  /** The points that have a cross. */
  get marked() {
    return this.#anchor ? [this.point, ...(this.wish?.end ? [this.wish.point] : [])] : [];
  }

  /** Do things in the order in which they were asked for, however fast the keys come. */
  inTurn(work) {
    this.#turns = busyWith(this.#turns.then(work).catch((error) => this.#report(error)));
  }

  /** Likewise, but not if another case has been opened meanwhile, or this one anew. */
  #withCase(work) {
    const current = this.case;
    this.inTurn(() => current && current === this.case && work(current));
  }

  async #report(error) {
    if (!(error instanceof Refusal)) return reportError(error);
    if (error.status === NO_ANSWER) this.lostServer(error);
    else if (error.status !== STALE) this.say(sentence(error.message));
    else {
      await this.#open(this.openId, { keepView: true }).catch((again) => this.lostServer(again));
      this.#alarm("This case was changed elsewhere, so your last step was not taken. It is now shown as it is stored.");
    }
  }

  say(text) {
    clearTimeout(this.#fading);
    $("#said").textContent = text;
    this.#fading = setTimeout(() => ($("#said").textContent = ""), MILLISECONDS_TO_READ);
  }

  #alarm(text) {
    $("#alarm").hidden = !text;
    $("#alarm p").textContent = text;
  }

  lostServer(error) {
    $("#lost").hidden = !error;
    if (error) $("#lost p").textContent = `${sentence(error.message)} All that you see is saved. Start tubule review again, and open the address that it prints.`;
  }

  open(id) {
    this.inTurn(() => this.#open(id));
  }

  openBeside(step) {
    this.inTurn(() => this.queue.beside(this.openId, step) && this.#open(this.queue.beside(this.openId, step).id));
  }

  atlasChanged() {
    this.inTurn(async () => {
      if (this.case?.status === "unseen") await this.#open(this.openId);
      this.say("The atlas is learned. Unseen cases now have its names.");
    });
  }

  async #open(id, { keepView = false } = {}) {
    const earlier = this.case;
    let opened = null, problem = "";
    const slow = setTimeout(() => ($("#opening").hidden = false), MILLISECONDS_TO_NOTICE);
    $("#opening strong").textContent = `Opening ${this.queue.entry(id).name}…`;
    $("#opening small").hidden = this.openId !== null;
    try {
      opened = new Case(id, await ask(`cases/${id}`), id === this.openId ? earlier : this.#next);
    } catch (error) {
      if (!(error instanceof Refusal) || error.status === NO_ANSWER) throw error;
      problem = error.message;
    } finally {
      clearTimeout(slow);
      $("#opening").hidden = true;
    }
    const { name } = this.queue.entry(id), camera = { ...this.tree.camera };
    Object.assign(this, { case: opened, openId: id, wish: null, selection: null });
    [this.#anchor, this.#awaitsEnd] = [null, false];
    document.title = `${name} – Tubule review`;
    $("h1").textContent = name;
    $("#problem p").textContent = problem;
    $("#saved").textContent = $("#scan-note").textContent = "";
    document.body.classList.toggle("unreadable", !opened);
    this.queue.entry(id).problem = problem || null;
    this.queue.visited.add(id);
    this.queue.reveal(id);
    this.card.show(null);
    if (!opened) return;
    this.#layOut(opened);
    if (keepView && earlier?.key === opened.key) Object.assign(this.tree.camera, camera, { cutting: false });
    ask(`cases/${id}/place`, {}).catch(() => {});
    this.#loadScan(opened).then(() => pause(MILLISECONDS_BEFORE_NEXT)).then(() => ((opened.isAtRest = true), this.prepareNext()));
  }

  #layOut(current) {
    $("#stage").classList.toggle("flat", current.flat);
    this.tree.open(current);
    this.slices.forEach((slice, at) => slice.open(current, current.planes[at]));
    this.moveTo(current.middle);
    this.places.restart();
    this.#showState();
  }

  async #loadScan(current) {
    $("#windowing").hidden = true;
    if (!current.wantsScan) return;
    $("#scan-note").textContent = "Reading the scan…";
    const scan = await current.ask("scan").catch((error) => error);
    if (current !== this.case) return;
    $("#scan-note").textContent = scan instanceof Error ? scan.message : "";
    if (scan instanceof Error) return;
    current.scan = scan;
    $("#windowing").hidden = false;
    this.windowing.suggest(scan.window);
    for (const slice of this.slices) slice.follow();
  }

  /** Have the server open the case that is due and read its scan, and build its surface here. */
  async prepareNext() {
    const current = this.case, due = current?.isAtRest && this.queue.due(current.id);
    const key = due && `${due.id} ${this.queue.atlas?.key}`;
    if (!due || key === current.prepared) return;
    current.prepared = key;
    try {
      const next = new Case(due.id, await ask(`cases/${due.id}`), this.#next);
      if (current !== this.case) return;
      if (!next.flat) void next.whole;
      this.#next = next;
      if (next.wantsScan) await next.ask("scan");
    } catch (error) {
      if (!(error instanceof Refusal)) throw error; // What is wrong with the case is said when it is opened.
    }
  }

  /** Put the slices through a point. The one that it was chosen in stays where it is. */
  moveTo(point, chosenIn = null) {
    this.point = point;
    for (const slice of this.slices.filter(({ plane }) => plane)) {
      if (slice !== chosenIn && !this.case.flat) slice.centreOn(point);
      slice.follow();
    }
    this.tree.redraw();
  }

  focus(point) {
    this.moveTo(point);
    this.mainView.focus(point);
  }

  fit() {
    this.#withCase(() => this.mainView.reset());
  }

  stepSlice(step) {
    if (!this.case.flat) (this.slices.find(({ canvas }) => canvas.matches(":hover")) ?? this.slices[0]).step(step);
  }

  hideLabels() {
    this.hidesLabels = !this.hidesLabels;
    $("[data-key=h]").ariaPressed = this.hidesLabels;
    for (const slice of this.slices) slice.refresh(), slice.rewindow();
  }

  compare() {
    this.#withCase((current) => {
      if (!current.changes.length) return this.say(EMPTY.changes);
      current.comparing = !current.comparing;
      this.#showSelection();
    });
  }

  click(point, { shiftKey }, view) {
    document.activeElement.blur();
    if (!point) return this.select(null);
    const start = this.wish?.mode === "between" ? this.wish.point : this.#anchor;
    if (!((shiftKey || this.#awaitsEnd) && start && this.case.labelAt(point))) return this.selectAt(point, view);
    this.moveTo(point, view);
    this.select({ mode: "between", point: start, end: point });
  }

  selectAt(point, view) {
    this.moveTo(point, view);
    this.select(this.case.labelAt(point) ? { mode: this.mode, point } : null);
  }

  /** `find` is given the case when it is its turn, and returns what to go to and select, if anything. */
  visit(find) {
    this.inTurn(() => {
      const current = this.case, wish = current && find(current);
      if (!wish) return;
      this.focus(wish.point);
      return this.#select(current, wish.mode === "change" || current.labelAt(wish.point) ? wish : null);
    });
  }

  setMode(mode) {
    this.#withCase(async (current) => {
      const point = this.#anchor, earlier = REACHES.findIndex((one) => one.mode === this.#shownMode);
      if (mode === "beyond") {
        // With a point but no selection, as after a correction, the key first selects as it did before.
        const reach = REACHES[earlier < 0 ? 0 : (earlier + (point && !this.wish ? 0 : 1)) % REACHES.length];
        mode = reach.mode;
        this.say(reach.text);
      }
      this.mode = mode;
      await this.#select(current, point && current.labelAt(point) ? { mode, point } : null);
    });
  }

  keepOneName() {
    this.#withCase((current) => this.wish && this.#select(current, { ...this.wish, one_name: !this.wish.one_name }));
  }

  awaitEnd() {
    this.#withCase(() => {
      this.#awaitsEnd = Boolean(this.#anchor);
      this.say(this.#anchor ? "Click where the way ends." : "Click where the way starts, and then press W.");
      this.#showSelection();
    });
  }

  select(wish) {
    this.#withCase((current) => this.#select(current, wish));
  }

  async #select(current, wish) {
    const anchor = wish && (wish.end ?? wish.point), hasMoved = `${anchor}` !== `${this.#anchor}`;
    Object.assign(this, { wish: null, selection: null });
    [current.selected, this.#anchor, this.#awaitsEnd] = [null, anchor, false];
    try {
      if (wish) this.selection = await current.ask("select", { selection: this.#posted(wish) });
      [this.wish, current.selected] = [wish, wish && current.unpacked(this.selection.voxels)];
      // What refining removed shows only as it was.
      current.comparing = wish?.mode === "change" && this.selection.classes.join() === "0";
    } finally {
      this.#showSelection();
    }
    if (!hasMoved) return;
    this.card.show(anchor);
    ask(`cases/${current.id}/place`, { point: anchor && current.toIndex(anchor) }).catch(() => {});
  }

  #posted(wish) {
    return wish && { ...wish, point: this.case.toIndex(wish.point), end: wish.end && this.case.toIndex(wish.end) };
  }

  /** `details` is called when it is the correction's turn, and returns the rest of the request. */
  correct(action, details = () => ({})) {
    this.#withCase((current) => this.#edit(current, { action, selection: this.#posted(this.wish), ...details() }));
  }

  confirm() {
    this.#withCase(async (current) => {
      if (!(await this.#edit(current, { action: "confirm" }))) return;
      const due = this.queue.due(current.id), { name } = this.queue.entry(current.id);
      if (due) await this.#open(due.id);
      this.say(`Confirmed ${name}.${due ? "" : " No case is left."}`);
    });
  }

  /** Return whether the edit was stored. */
  async #edit(current, request) {
    const wasConfirmed = current.status === "confirmed";
    $("#saved").textContent = "Saving…";
    this.unsaved = true;
    try {
      current.take(await current.ask("edit", request));
    } catch (error) {
      const isLost = error.status === NO_ANSWER || error.status >= 500;
      $("#saved").textContent = isLost ? "Not saved" : "";
      $("#saved").classList.toggle("failed", isLost);
      if (!isLost) throw error;
      this.#alarm(`Your last step was not saved: ${error.message}`);
      return false;
    } finally {
      this.unsaved = false;
    }
    Object.assign($("#saved"), { textContent: "Saved", className: "" });
    this.#alarm(null);
    Object.assign(this, { wish: null, selection: null });
    this.#showState();
    const done = { undo: `Undone: ${current.undone[0]}.`, confirm: "", reopen: "" }[request.action] ?? `${current.history.at(-1)}.`;
    this.say(done + (wasConfirmed && current.status !== "confirmed" ? " The case is no longer confirmed." : ""));
    if (request.action !== "confirm") nextFrame().then(() => this.card.show(this.#anchor));
    return true;
  }

  #showState() {
    const { id, status, note, history, undone } = this.case;
    this.queue.setStatus(id, status);
    Object.assign($("#status"), { textContent: status, className: status });
    $("#note").textContent = note;
    $("[data-key=z]").disabled = !history.length;
    $("[data-key=y]").disabled = !undone.length;
    $("[data-key=u]").hidden = status !== "confirmed";
    $("[data-key=x]").hidden = !this.case.has_sides;
    $("#confirm span").textContent = status === "confirmed" ? "Next" : "Confirm";
    this.places.draw();
    this.#showSelection();
  }

  #showSelection() {
    const { case: current, selection, wish } = this, mode = this.#shownMode;
    const reach = REACHES.find((one) => one.mode === mode);
    for (const view of [this.tree, ...this.slices]) view.refresh();
    for (const button of $$("#modes button")) button.ariaPressed = button.value === (reach ? "beyond" : mode);
    $("[data-key=a] span").textContent = (reach ?? REACHES[0]).title;
    Object.assign($("[data-key=c]"), { hidden: !current.changes.length, ariaPressed: current.comparing });
    $("#comparing").hidden = !current.comparing;
    $("#selection").classList.toggle("none", !selection);
    this.names.draw();
    if (!selection) return $("#selected").replaceChildren("Nothing is selected");
    const [main, ...others] = selection.classes, size = `${figure(selection.length)} ${current.unit}`;
    const more = others.length > 0 && make("em", {}, ` and ${others.length} more`);
    $("#selected").replaceChildren(make("span", { className: "name" }, current.tag(main), more), make("small", {}, size));
    Object.assign($("[data-key=o]"), { hidden: !(wish.one_name || (others.length && mode !== "change")), ariaPressed: Boolean(wish.one_name) });
    $("[data-key=t]").hidden = !selection.refined;
    const border = ({ class: label, distance }, at) => {
      const onclick = () => this.correct("move_border", () => ({ class: label }));
      const title = `Move the border with ${current.nameOf(label)} by ${figure(distance)} ${current.unit}, to the cross`;
      return make("button", { onclick, title }, !at && make("kbd", {}, "M"), current.tag(label), " to here");
    };
    $("#borders").replaceChildren(...(wish.end ? [] : selection.borders.slice(0, reach ? 1 : 2).map(border)));
  }
}

window.review = new Review();
