// A table of any length. It sorts all its rows, and adds them to the page as the reader scrolls.

const ROWS_AT_ONCE = 100;
/** A row further down than this is not scrolled to, since adding all before it would take seconds. */
const MOST_SKIPPED = 2000;

class RowList {
  /** All rows that pass the filters, in their order. */
  rows = [];
  /** Whether some cases are in mm and others in pixels. Each length then names its unit, and sorts within it. */
  mixesUnits = false;
  #sorting = new Map();

  constructor(root, choose) {
    Object.assign(this, { root, head: root.querySelector("tr"), body: root.querySelector("tbody") });
    this.body.addEventListener("click", ({ target }) => choose(this.rows[target.closest("tr").sectionRowIndex]));
    root.addEventListener("scroll", () => {
      if (root.scrollTop + 2 * root.clientHeight > root.scrollHeight) this.#extend(this.body.rows.length + ROWS_AT_ONCE);
    });
  }

  /** Each list of `columns` keeps its own order. At first that is the order of the `rows`. */
  fill(columns, rows) {
    Object.assign(this, { columns, unsorted: rows });
    const titles = columns.map((column) => {
      const button = element("button", { onclick: () => this.#sortBy(column) }, column.title);
      return element("th", { scope: "col", className: FORMS[column.form].isNumber ? "number" : "" }, button);
    });
    this.head.replaceChildren(...titles);
    this.#show();
  }

  /** Mark a row and bring it into sight within the table. The page stays where it is. */
  mark(row) {
    const { root, body } = this, index = this.rows.indexOf(row);
    this.chosen = row;
    body.querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (index < 0 || index > body.rows.length + MOST_SKIPPED) return;
    this.#extend(index + 1);
    const line = body.rows[index];
    line.ariaCurrent = "true";
    const least = line.offsetTop + line.offsetHeight - root.clientHeight;
    root.scrollTop = Math.min(Math.max(root.scrollTop, least), line.offsetTop - this.head.offsetHeight);
  }

  #sortBy(column) {
    const last = this.#sorting.get(this.columns);
    this.#sorting.set(this.columns, { column, sign: last?.column === column ? -last.sign : 1 });
    this.#show();
  }

  #show() {
    const { column, sign } = this.#sorting.get(this.columns) ?? {};
    this.rows = column ? sorted(this.unsorted, FORMS[column.form].order ?? ((row) => row[column.key]), sign) : this.unsorted;
    if (column && this.#needsUnit(column)) this.rows = sorted(this.rows, (row) => row.case.unit, 1);
    const direction = sign > 0 ? "ascending" : "descending";
    this.columns.forEach((one, index) => (this.head.cells[index].ariaSort = one === column ? direction : null));
    this.body.replaceChildren();
    this.#extend(ROWS_AT_ONCE);
    this.root.scrollTop = 0;
  }

  #needsUnit({ form }) {
    return this.mixesUnits && FORMS[form].hasUnit;
  }

  #extend(count) {
    for (const row of this.rows.slice(this.body.rows.length, count)) {
      const cells = this.columns.map(({ key, form }, index) => {
        const { cell, isNumber } = FORMS[form], content = cell(row, key);
        if (this.#needsUnit({ form })) content.push(element("small", {}, row.case.unit));
        // A button makes the row a stop for the keyboard.
        return element("td", { className: isNumber ? "number" : "" }, ...(index ? content : [element("button", {}, ...content)]));
      });
      // A narrow window has room for the first cell alone, which then also says where the row belongs.
      const where = this.columns.slice(1).filter(({ form }) => form === "vessel" || form === "case");
      const doubt = row.caveat && !row.kind ? ["caveat"] : [];
      cells[0].dataset.where = [...where.map(({ form }) => FORMS[form].order(row)), ...doubt].join(" · ");
      this.body.append(element("tr", row === this.chosen ? { ariaCurrent: "true" } : {}, ...cells));
    }
  }
}

/** Rows without a value stay last, either way. */
function sorted(rows, valueOf, sign) {
  const entries = rows.map((row) => ({ row, value: valueOf(row) }));
  const known = entries.filter(({ value }) => value !== null), unknown = entries.filter(({ value }) => value === null);
  const compare = typeof known[0]?.value === "string" ? naturally : (a, b) => a - b;
  return [...known.sort((a, b) => sign * compare(a.value, b.value)), ...unknown].map(({ row }) => row);
}
