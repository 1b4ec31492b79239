// The names on offer for a selection: the likeliest, or those that match what is typed.

const OFFERED = 5;

/** Case, spaces, hyphens and underscores do not tell names apart. */
const wordsOf = (name) => name.toLowerCase().split(/[\s_-]+/).filter(Boolean);

class NameChooser {
  #offers = [];
  #marked = 0;

  constructor(review) {
    this.review = review;
    this.input = $("#name");
    this.input.addEventListener("input", () => ((this.#marked = 0), this.draw()));
    this.input.addEventListener("keydown", (event) => this.#steer(event));
  }

  #steer(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step) {
      this.#marked = Math.min(Math.max(this.#marked + step, 0), this.#offers.length - 1);
      this.draw();
    } else if (event.key === "Enter") this.give(this.#marked);
    else if (event.key === "Escape") this.clear();
    else return;
    event.preventDefault();
  }

  clear() {
    this.input.value = "";
    this.#marked = 0;
    this.input.blur();
    this.draw();
  }

  /** Give the name at a place in the list. A selection that is still on its way has its list first. */
  give(place) {
    const typed = this.input.value;
    this.review.correct("rename", () => {
      const offer = this.#list(typed)[place];
      if (!offer) throw new Refusal(400, this.review.selection ? "there is no such name. Press N and type one." : "select a vessel first.");
      return offer.class ? { class: offer.class } : { name: offer.name };
    });
    this.clear();
  }

  #list(typed) {
    const { case: current, selection } = this.review, words = wordsOf(typed);
    if (!selection) return [];
    const ranked = new Set(selection.names.map((one) => one.class));
    const rest = current.classes.map((_, at) => ({ class: at + 1, chance: null })).filter((one) => !ranked.has(one.class));
    const all = [...selection.names, ...rest], key = (one) => wordsOf(current.nameOf(one.class)).join(" ");
    const isNeedless = (one) => key(one) === "unnamed" || selection.classes.join() === `${one.class}`;
    if (!words.length) return all.filter((one) => !isNeedless(one)).slice(0, OFFERED);
    const same = all.filter((one) => key(one) === words.join(" "));
    const starts = (one) => words.every((word) => ` ${key(one)}`.includes(` ${word}`));
    const holds = (one) => key(one).replaceAll(" ", "").includes(words.join(""));
    const found = new Set([...same, ...all.filter(starts), ...all.filter(holds)]);
    return same.length ? [...found] : [...found, { name: typed.trim(), chance: null }];
  }

  draw() {
    const current = this.review.case, isTyping = document.activeElement === this.input && this.input.value;
    this.#offers = this.#list(this.input.value);
    const rows = this.#offers.map((offer, place) => {
      const button = make(
        "button",
        { tabIndex: -1, ariaCurrent: Boolean(isTyping) && place === this.#marked, onclick: () => this.give(place) },
        make("kbd", {}, isTyping ? (place === this.#marked ? "↵" : "") : `${place + 1}`),
        offer.class ? current.tag(offer.class) : make("span", { className: "tag" }, `Add the class “${offer.name}”`),
        offer.chance !== null && make("small", {}, percent(offer.chance)),
      );
      return make("li", {}, button);
    });
    $("#names").replaceChildren(...rows);
    $("#names [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }
}
