// The lists beside a case: its doubts, what refining changed, its classes, and the corrections so far.

const EMPTY = {
  doubts: "No doubts.",
  changes: "Refining changed nothing.",
  classes: "No vessels.",
  history: "No corrections yet.",
};

class Places {
  tab = "doubts";
  /** The row of each list that was visited last. */
  #visited = {};

  constructor(review) {
    this.review = review;
    for (const button of $$("#tabs button")) button.addEventListener("click", () => this.show(button.value));
  }

  restart() {
    this.#visited = {};
    this.show("doubts");
  }

  show(tab) {
    this.tab = tab;
    this.draw();
  }

  /** Go to the next or the previous place of a list that is not settled. */
  step(tab, step) {
    this.review.visit((current) => {
      const items = current[tab], { at, point } = this.#visited[tab] ?? { at: step > 0 ? -1 : 0 };
      // Without an atlas the doubts are listed anew after each correction, and another may have moved up.
      const hasLeft = point && `${items[at]?.point}` !== `${point}`, first = hasLeft && step > 0 ? at : at + step;
      const order = items.map((_, turn) => (first + step * turn + items.length) % items.length);
      const next = order.find((one) => !items[one].settled);
      this.show(tab);
      if (next !== undefined) return this.#placeAt(next);
      this.review.say(items.length ? `All ${tab} are settled.` : EMPTY[tab]);
    });
  }

  /** Mark a row of the open list, and return what to select for it. */
  #placeAt(at) {
    const { review, tab } = this, item = review.case[tab][at];
    if (!item) return null;
    this.#visited[tab] = { at, point: item.point };
    this.draw();
    $("#places [aria-current=true]")?.scrollIntoView({ block: "nearest" });
    const point = review.case.fromIndex(item.point);
    return tab === "changes" ? { mode: "change", change: at, point } : { mode: review.mode, point };
  }

  draw() {
    const current = this.review.case, rows = { doubts: this.#doubts, changes: this.#changes, classes: this.#classes, history: this.#history };
    const open = (items) => items.filter(({ settled }) => !settled).length;
    const counts = { doubts: open(current.doubts), changes: open(current.changes), history: current.history.length };
    for (const button of $$("#tabs button")) {
      button.ariaSelected = button.value === this.tab;
      button.querySelector("small").textContent = counts[button.value] || "";
    }
    $("#tabs [value=changes]").hidden = !current.changes.length;
    const listed = rows[this.tab].call(this, current).map((row) => make("li", {}, row));
    $("#places").replaceChildren(...(listed.length ? listed : [make("li", { className: "empty" }, EMPTY[this.tab])]));
  }

  #row(at, settled, text, aside) {
    const ariaCurrent = `${this.#visited[this.tab]?.point}` === `${this.review.case[this.tab][at].point}`;
    const onclick = () => this.review.visit(() => this.#placeAt(at));
    const properties = { ariaCurrent, className: settled ? "settled" : "", onclick };
    const button = make("button", properties, make("span", { className: "name" }, ...text), make("small", {}, aside));
    return Object.assign(button, { title: button.firstChild.textContent });
  }

  #doubts(current) {
    return current.doubts.map(({ label, other_label, confidence, reason, settled }, at) => {
      const remark = other_label ? `or ${current.nameOf(other_label)}` : (reason ?? "");
      const row = this.#row(at, settled, [current.tag(label), make("em", {}, ` ${remark}`)], confidence === null ? "" : percent(confidence));
      return Object.assign(row, other_label && reason ? { title: `${row.title}: ${reason}` } : {});
    });
  }

  #changes(current) {
    return current.changes.map((change, at) => {
      const remark = !change.new ? "removed" : change.old ? `was ${current.nameOf(change.old)}` : "added";
      const text = change.old === null ? ["All smaller changes"] : [current.tag(change.new || change.old), make("em", {}, ` ${remark}`)];
      return this.#row(at, change.settled, text, counted(change.voxels, current.flat ? "pixel" : "voxel"));
    });
  }

  #classes(current) {
    return current.present.map((label) => {
      const onclick = () => {
        const point = voxelIndex(current.runs, current.labels.indexOf(label));
        this.review.moveTo(point);
        this.review.select({ mode: "class", point });
      };
      return make("button", { onclick }, current.tag(label));
    });
  }

  #history({ history, undone }) {
    const line = (className) => (text) => make("span", { className: `line ${className}`, title: text }, text);
    return [...history.map(line("")), ...undone.map(line("settled"))].reverse();
  }
}
