// A table that sorts, shows its first rows, and saves or prints them all.
// A column has a `title`, a `kind` (number, word, text or note) and a `value` for a row.
// It may have a `hint` under its title, a `format`, a `className` or a `color` for a row, and be `savedOnly`:
// in the CSV file, and with `inLatex` in that too.

const FIRST_ROWS = 12;
const MORE_ROWS = 200;
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

class Table {
  // With `details` and `keyOf`, each row opens to show more.
  constructor(id, { details, keyOf } = {}) {
    Object.assign(this, { id, details, keyOf, columns: [], rows: [], parts: [] });
    this.box = element("div", { className: "scroll", id: `${id}-table` });
    this.footer = element("div", { className: "controls" });
    this.node = element("div", { className: "table" }, this.box, this.footer);
    onChoice(new RegExp(`^(sort|rows)\\.${id}$`), () => this.draw());
    addEventListener("beforeprint", () => this.setPrinting(true));
    addEventListener("afterprint", () => this.setPrinting(false));
  }

  setPrinting(isPrinting) {
    this.isPrinting = isPrinting;
    this.draw();
  }

  // `parts` are lists of rows, such as one per env. Columns that are null, or blank in every row, are left out.
  show(columns, ...parts) {
    const rows = parts.flat();
    const isFilled = value => (typeof value === "string" ? value !== "" : Number.isFinite(value));
    this.columns = columns.filter(column => column && rows.some(row => isFilled(column.value(row))));
    this.rows = rows;
    this.parts = parts;
    this.draw();
  }

  get order() {
    const [, minus, title] = choice(`sort.${this.id}`, "").match(/^(-?)([^]*)$/);
    return { column: this.columns.find(column => column.title === title), sign: minus ? -1 : 1 };
  }

  sorted() {
    const { column, sign } = this.order;
    if (!column) return this.rows;
    const isNumber = column.kind === "number";
    const isBlank = value => (isNumber ? !Number.isFinite(value) : !value);
    const compare = isNumber ? (a, b) => a - b : inOrder;
    const keyed = this.rows.map(row => [column.value(row), row]);
    keyed.sort(([a], [b]) => isBlank(a) - isBlank(b) || sign * compare(a, b) || 0);
    return keyed.map(([, row]) => row);
  }

  draw() {
    const limit = this.isPrinting ? Infinity : Number(choice(`rows.${this.id}`)) || FIRST_ROWS;
    this.node.hidden = !this.rows.length;
    const rows = this.order.column ? this.sorted().slice(0, limit) : firstOfEach(this.parts, limit);
    const columns = this.columns.filter(column => !column.savedOnly);
    const formats = this.formatsOf(columns, rows);
    const body = element("tbody");
    for (const row of rows) body.append(...this.linesOf(row, columns, formats));
    const head = element("thead", {}, element("tr", {}, ...columns.map(column => this.headerOf(column))));
    const focus = [...this.box.querySelectorAll("button")].indexOf(document.activeElement);
    this.box.replaceChildren(element("table", {}, head, body));
    this.box.querySelectorAll("button")[focus]?.focus({ preventScroll: true });
    this.drawFooter(rows.length);
  }

  // From a row to its columns' formats. Each env has its own, since one's scores may be thousands and another's below 1.
  formatsOf(columns, rows) {
    const envOf = this.columns.find(column => column.isEnv)?.value ?? (() => null);
    const formats = new Map([...Map.groupBy(rows, envOf)].map(([env, own]) => [env, columnFormats(columns, own)]));
    return row => formats.get(envOf(row));
  }

  headerOf(column) {
    const { column: current, sign } = this.order;
    const next = column !== current ? column.title : sign > 0 ? `-${column.title}` : null;
    const ariaSort = column !== current ? null : sign > 0 ? "ascending" : "descending";
    const sort = () => choose({ [`sort.${this.id}`]: next });
    const sorter = this.isPrinting ? column.title : button(column.title, sort); // Chromium repeats no button on later pages
    return element(
      "th",
      { className: column.kind, scope: "col", ariaSort },
      sorter,
      column.hint ? element("small", {}, column.hint) : null,
    );
  }

  linesOf(row, columns, formats) {
    const cells = columns.map((column, index) => {
      const className = `${column.kind} ${column.className?.(row) ?? ""}`;
      return element(
        "td",
        { className },
        column.color ? swatch(column.color(row)) : null,
        formats(row)[index](column.value(row)),
      );
    });
    const line = element("tr", {}, ...cells);
    if (!this.details) return [line];

    const key = this.keyOf(row);
    const isOpen = (memory.opened ?? []).includes(key);
    const opener = button("", () => this.toggle(key), "opener");
    opener.ariaExpanded = isOpen;
    opener.append(...cells[0].childNodes);
    cells[0].append(opener);
    if (!isOpen) return [line];
    return [line, element("tr", { className: "opened" }, element("td", { colSpan: cells.length }, this.details(row)))];
  }

  toggle(key) {
    memory.opened = toggled(memory.opened ?? [], key);
    remember();
    this.draw();
  }

  drawFooter(shown) {
    const total = this.rows.length;
    const showing = count => () => choose({ [`rows.${this.id}`]: count });
    const more = total - shown > MORE_ROWS ? "Show more" : "Show all";
    const parts = [shown < total ? `${whole(shown)} of ${counted(total, "row")}` : counted(total, "row")];
    if (shown < total) parts.push(button(more, showing(shown + Math.max(MORE_ROWS, this.parts.length)), "link"));
    if (choices.has(`rows.${this.id}`)) parts.push(button("Show fewer", showing(null), "link"));
    const tools = [button("CSV", () => this.saveCsv()), button("LaTeX", () => this.saveLatex())];
    this.footer.replaceChildren(...parts, element("span", { className: "tools" }, ...tools));
  }

  saveCsv() {
    const rows = this.sorted().map(row => this.columns.map(column => (column.saved ?? column.value)(row)));
    save(this.id, "csv", toCsv([this.columns.map(column => column.title), ...rows]));
  }

  saveLatex() {
    const columns = this.columns.filter(column => !column.savedOnly || column.inLatex);
    const formats = this.formatsOf(columns, this.rows);
    const rows = this.sorted().map(row => columns.map((column, index) => formats(row)[index](column.value(row))));
    save(
      this.id,
      "tex",
      toLatex(
        [columns.map(column => column.hint || column.title), ...rows],
        columns.map(column => column.kind === "number"),
      ),
    );
  }
}

// So that a table's first rows have the best of every env.
function firstOfEach(parts, limit) {
  const places = parts.flatMap(part => part.map((_, place) => place)).sort((a, b) => a - b);
  const depth = Math.max(1, places[limit] ?? Infinity);
  return parts.flatMap(part => part.slice(0, depth));
}

// Columns with the same `unit` get the same decimals, from the first of them and the two that end its interval.
function columnFormats(columns, rows) {
  return columns.map(column => {
    if (column.format || column.kind !== "number") return column.format ?? (value => value ?? "");
    const [model, low, high] = column.unit ? columns.filter(other => other.unit === column.unit) : [column];
    return columnFormat(rows.map(model.value), high ? rows.map(row => [low.value(row), high.value(row)]) : []);
  });
}

function column(title, kind, value, more = {}) {
  return { title, kind, value: typeof value === "string" ? row => row[value] : value, ...more };
}

// A saved CSV file has whole labels, since it lacks the line that says what all share.
function variantColumn(labelOf) {
  return column("Variant", "text", row => nameOf(labelOf(row)), {
    hint: keysText(),
    saved: labelOf,
    color: row => colorOf(labelOf(row)),
  });
}

function envColumn(envOf) {
  return column("Env", "text", envOf, { isEnv: true, savedOnly: view.byEnv.size < 2 });
}
