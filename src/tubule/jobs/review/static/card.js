// The chosen vessel's diameters along its length, and its lesions.

const PLOT = { width: 268, height: 44 };

function drawn(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

class VesselCard {
  #wanted = null;
  #isAsking = false;

  constructor(review) {
    this.review = review;
    $("#profile").addEventListener("click", ({ clientX, currentTarget }) => {
      const box = currentTarget.getBoundingClientRect(), x = ((clientX - box.left) / box.width) * PLOT.width;
      const gaps = this.card.distances.map((at) => Math.abs(this.#x(at) - x));
      this.#go(gaps.indexOf(Math.min(...gaps)));
    });
  }

  /** Measure the vessel at a point, if there is one. Old figures fade until the new ones have come. */
  async show(point) {
    const current = this.review.case;
    this.#wanted = point && current?.labelAt(point) ? { current, point } : null;
    $("#vessel").classList.add("outdated");
    if (!this.#wanted) $("#vessel").hidden = true;
    if (this.#isAsking) return;
    this.#isAsking = true;
    for (let asked; this.#wanted && asked !== this.#wanted; ) {
      asked = this.#wanted;
      const card = await asked.current.ask("vessel", { point: asked.current.toIndex(asked.point) }).catch(() => null);
      if (asked === this.#wanted) this.#draw(card, asked);
    }
    this.#isAsking = false;
  }

  #x(distance) {
    const { distances } = this.card;
    return (PLOT.width * (distance - distances[0])) / (distances.at(-1) - distances[0] || 1);
  }

  #go(section) {
    this.review.moveTo(this.review.case.fromIndex(this.card.points[section]));
    this.#mark(section);
  }

  #mark(section) {
    const x = this.#x(this.card.distances[section]);
    $("#profile .here").setAttribute("d", `M${x} 0 V${PLOT.height}`);
    $("#here").textContent = figure(this.card.diameters[section]);
  }

  #draw(card, { current, point }) {
    this.card = card;
    $("#vessel").hidden = !card;
    $("#vessel").classList.remove("outdated");
    if (!card) return;
    const { unit } = current, { distances, diameters } = card, widest = 1.1 * Math.max(...diameters);
    $("#vessel h2").replaceChildren(current.tag(current.labelAt(point)), make("small", {}, `${figure(card.length)} ${unit} long`));
    $("#diameters").textContent = `Diameter, ${unit}`;
    for (const name of ["narrowest", "equivalent", "widest"]) $(`#${name}`).textContent = figure(card[`${name}_diameter`]);
    const steps = diameters.map((diameter, at) => {
      const place = `${this.#x(distances[at])} ${PLOT.height * (1 - diameter / widest)}`;
      return diameter === null ? "" : `${(diameters[at - 1] ?? null) === null ? "M" : "L"}${place}`;
    });
    const bands = card.lesions.map(({ start, stop, caveat }) =>
      drawn("rect", { class: caveat ? "unsure" : "", x: this.#x(start), width: Math.max(2, this.#x(stop) - this.#x(start)), height: PLOT.height }),
    );
    $("#profile").replaceChildren(...bands, drawn("path", { d: steps.join("") }), drawn("path", { class: "here" }));
    this.#mark(card.here);
    const rows = card.lesions.map(({ kind, percent, diameter, reference_diameter, caveat, point }) => {
      const size = kind === "occlusion" ? "" : `${figure(diameter)} for ${figure(reference_diameter)} ${unit}`;
      const title = kind === "occlusion" || percent === null ? sentence(kind) : `${sentence(kind)} ${Math.round(percent)}%`;
      const onclick = () => this.review.focus(current.fromIndex(point));
      const text = make("span", { className: "name" }, title, caveat && make("em", {}, ` (${caveat})`));
      return make("li", {}, make("button", { onclick, title: caveat, className: caveat ? "unsure" : "" }, text, make("small", {}, size)));
    });
    $("#lesions").replaceChildren(...rows);
    $("#caveat").textContent = [card.caveat && sentence(card.caveat) + ".", !rows.length && "No lesion found."].filter(Boolean).join(" ");
  }
}
