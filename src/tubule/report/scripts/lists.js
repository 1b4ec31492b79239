// The viewer's two lists: the classes to show, and the findings, changes or doubts to go to.

/** The choice follows a class from case to case, by its key. */
class ClassList {
  /** The labels of this case that are not shown. */
  hidden = new Set();
  /** Whether classes are shown unless they are among the exceptions, or only if they are. */
  #usuallyShown = true;
  #exceptions = new Set();

  constructor(root, changed) {
    Object.assign(this, { root, changed });
    root.querySelector("[name=every]").addEventListener("click", () => this.#choose(true, []));
  }

  fill(classes) {
    this.classes = classes;
    const items = classes.map(({ key, name, colour }) => {
      const item = copyOf(this.root, "class");
      item.querySelector("span").textContent = name;
      item.style.setProperty("--colour", colour);
      item.addEventListener("change", () => {
        this.#choose(this.#usuallyShown, this.#exceptions.delete(key) ? this.#exceptions : [...this.#exceptions, key]);
      });
      item.addEventListener("dblclick", () => this.#choose(false, [key]));
      return item;
    });
    this.root.querySelector(".classes").replaceChildren(...items);
    this.#tick();
  }

  #choose(usuallyShown, exceptions) {
    [this.#usuallyShown, this.#exceptions] = [usuallyShown, new Set(exceptions)];
    this.#tick();
    this.changed();
  }

  #tick() {
    const shown = this.classes.map(({ key }) => this.#usuallyShown !== this.#exceptions.has(key));
    this.root.querySelectorAll(".classes input").forEach((box, index) => (box.checked = shown[index]));
    this.hidden = new Set(shown.flatMap((isShown, index) => (isShown ? [] : [index + 1])));
    this.root.querySelector(".none-shown").hidden = shown.includes(true) || !shown.length;
  }
}

class FindingList {
  /** The findings whose list, kind and class are switched on. */
  listed = [];
  chosen = null;

  constructor(root, choose) {
    Object.assign(this, { root, choose, element: root.querySelector(".findings") });
    this.kinds = Object.fromEntries(Array.from(root.querySelectorAll("[data-kind]"), (one) => [one.dataset.kind, one]));
  }

  describe(finding) {
    return `${this.kinds[finding.kind].dataset.title}: ${finding.text}`;
  }

  shapeOf(finding) {
    return new Path2D(this.kinds[finding.kind].dataset.shape);
  }

  /** List a method's entries of one list. One of two classes keeps a wrong class listed, as it keeps its voxels. */
  fill({ findings, counts, unlisted = [] }, list, hidden) {
    const isShown = ({ label, other }) => [label, other].some((one) => one && !hidden.has(one));
    const tally = (entries) => entries.reduce((sum, { count = 1 }) => sum + count, 0);
    for (const [kind, row] of Object.entries(this.kinds)) {
      const total = counts[kind] ?? 0, known = [...findings, ...unlisted].filter((one) => one.kind === kind);
      const shown = tally(known.filter(isShown));
      // Of more findings than scoring keeps, the rest have no known class.
      const part = tally(known) < total ? `${shown}+` : shown;
      row.querySelector("output").value = hidden.size && shown < total ? `${part} of ${total}` : total;
      row.hidden = row.dataset.list !== list || (list === "changes" && !total);
    }
    const isOn = (row) => !row.hidden && row.querySelector("input").checked;
    this.listed = findings.filter((finding) => isOn(this.kinds[finding.kind]) && isShown(finding));
    const buttons = this.listed.map((finding) => {
      const button = copyOf(this.root, "finding");
      button.querySelector("path").setAttribute("d", this.kinds[finding.kind].dataset.shape);
      button.querySelector("span").textContent = this.describe(finding);
      button.addEventListener("click", () => this.choose(finding === this.chosen ? null : finding));
      return button;
    });
    this.element.replaceChildren(...buttons);
    this.element.scrollTop = 0;
    const isCut = ([kind, row]) => isOn(row) && counts[kind] > findings.filter((one) => one.kind === kind).length;
    this.element.classList.toggle("shortened", Object.entries(this.kinds).some(isCut));
    this.mark(this.listed.includes(this.chosen) ? this.chosen : null);
  }

  /** Bring the chosen entry into sight. The page stays where it is, and so does the focus. */
  mark(finding) {
    const { element } = this, button = element.children[this.listed.indexOf(finding)];
    this.chosen = finding;
    for (const one of element.children) one.ariaPressed = one === button;
    if (!button) return;
    const least = button.offsetTop + button.offsetHeight - element.clientHeight;
    element.scrollTop = Math.min(Math.max(element.scrollTop, least), button.offsetTop);
  }
}
