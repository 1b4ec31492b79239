// The list of cases, and learning from the confirmed ones.

const MILLISECONDS_BETWEEN_POLLS = 1500;

class Queue {
  cases = [];
  /** The cases that this tab has shown. One that was left unconfirmed comes again after the rest. */
  visited = new Set();
  #rows = new Map();
  #polls = 0;

  constructor(review) {
    this.review = review;
    $("#cases").addEventListener("click", ({ target }) => {
      const row = target.closest("button");
      if (row) review.open(Number(row.value));
    });
    $("#stop").addEventListener("click", () => review.inTurn(() => ask("learn", null, "DELETE").then(() => this.poll())));
    $("#replace").addEventListener("close", ({ target }) => target.returnValue === "learn" && this.#startLearning());
  }

  get confirmed() {
    return this.cases.filter(({ status }) => status === "confirmed").length;
  }

  entry(id) {
    return this.cases.find((one) => one.id === id);
  }

  /** Return the case that is due after this one, if any is left. */
  due(id) {
    const open = this.cases.filter((one) => one.id !== id && one.status !== "confirmed" && !one.problem);
    const at = this.cases.findIndex((one) => one.id === id);
    return open.find((one) => !this.visited.has(one.id)) ?? open.find((one) => this.cases.indexOf(one) > at) ?? open[0];
  }

  beside(id, step) {
    return this.cases[this.cases.findIndex((one) => one.id === id) + step];
  }

  async poll() {
    const poll = ++this.#polls, overview = await ask("queue"), earlier = this.atlas;
    if (poll !== this.#polls) return;
    const isFirst = !this.cases.length;
    Object.assign(this, overview);
    this.draw();
    if (!isFirst && this.atlas?.key !== earlier?.key) this.review.atlasChanged();
    else this.review.prepareNext(); // New ratings may have put another case first.
  }

  async watch() {
    for (;;) {
      await pause(MILLISECONDS_BETWEEN_POLLS / (this.learning?.stage ? 3 : 1));
      await this.poll().then(() => this.review.lostServer(null), (error) => this.review.lostServer(error));
    }
  }

  /** Note a status that the server has just given. An answer to an earlier poll would be out of date. */
  setStatus(id, status) {
    this.#polls++;
    this.entry(id).status = status;
    this.draw();
  }

  draw() {
    const list = $("#cases"), rows = this.cases.map((one) => this.#row(one)), total = this.cases.length;
    if (rows.some((row, at) => row !== list.children[at])) list.replaceChildren(...rows);
    $("#folder").textContent = this.folder;
    $("#progress").textContent = `${this.confirmed.toLocaleString("en")} of ${total.toLocaleString("en")} confirmed`;
    Object.assign($("#done"), { value: this.confirmed, max: total });
    const isRated = this.cases.some(({ expected, misfit }) => misfit || expected !== null);
    const rating = this.atlas && this.surveyed < total && `Rating ${this.surveyed + 1} of ${total}…`;
    $("#order").textContent = rating || (isRated ? "Least sure first" : "By name");
    this.#drawLearning();
  }

  #row({ id, name, status, expected, misfit, problem }) {
    const isOpen = id === this.review.openId, key = [status, expected, misfit, problem, isOpen].join();
    if (!this.#rows.has(id)) this.#rows.set(id, make("li"));
    const row = this.#rows.get(id);
    if (row.key === key) return row;
    const state = problem ? "unreadable" : status;
    const button = make(
      "button",
      { value: id, className: state, title: problem ?? `${name}: ${status}`, ariaCurrent: isOpen, tabIndex: isOpen ? 0 : -1 },
      make("i", { className: "state", role: "img", ariaLabel: state }),
      make("span", { className: "name" }, make("bdi", { dir: "ltr" }, name)),
      misfit && make("small", { title: "The atlas does not fit this case" }, "?"),
      expected !== null && make("small", { title: "The Dice that its first names were expected to have" }, expected.toFixed(2)),
    );
    Object.assign(row, { key }).replaceChildren(button);
    return row;
  }

  reveal(id) {
    this.draw();
    this.#rows.get(id).scrollIntoView({ block: "nearest" });
  }

  #drawLearning() {
    const { stage, failure } = this.learning, { atlas, confirmed } = this;
    $("#learning").hidden = !stage;
    Object.assign($("[data-key=l]"), { hidden: Boolean(stage), disabled: !confirmed });
    if (stage) Object.assign($("#learning progress"), { value: stage.done, max: stage.total });
    const known = atlas ? `Names come from an atlas of ${counted(atlas.cases, "case")}.` : "Confirm a case, and the others can be named like it.";
    $("#atlas").textContent = stage ? `${stage.title}…` : failure ? `Learning failed: ${failure}` : known;
    $("#atlas").classList.toggle("failed", Boolean(failure));
  }

  learn() {
    if (!this.confirmed || !(this.atlas?.cases > this.confirmed)) return this.#startLearning();
    $("#replace p").textContent =
      `The atlas in use knows ${counted(this.atlas.cases, "case")}. One of ${counted(this.confirmed, "confirmed case")} ` +
      "may name the unseen ones less well.";
    Object.assign($("#replace"), { returnValue: "" }).showModal();
  }

  #startLearning() {
    this.review.inTurn(() => ask("learn", null, "POST").then(() => this.poll()));
  }
}
