// Charts in the page. Each is drawn only once it is near the screen, since a sweep can have hundreds.
// Besides what picture.js needs, a description has an `id`, and may have a `note`, `probe(pointer, scale)` for the readout,
// `trace(label)` for the lines of a variant, and a `zoomKey`.

const SAVED_WIDTH = 720;
const PRINTED_WIDTH = 900;
const allFigures = new Set();

class Figure {
  constructor() {
    this.canvas = element("div");
    this.overlay = shape("svg");
    this.plot = element("div", { className: "plot", role: "img" }, this.canvas, this.overlay);
    this.title = element("span");
    this.tools = element("span", { className: "tools" });
    this.tools.append(
      button("SVG", () => save(this.description.title, "svg", pictureAsSvg(this.description, SAVED_WIDTH))),
    );
    this.tools.append(
      button("PNG", async () => save(this.description.title, "png", await pictureAsPng(this.description, SAVED_WIDTH))),
    );
    this.note = element("p", { className: "caption screen-only" });
    this.printed = element("div", { className: "print-only" });
    this.node = element(
      "figure",
      {},
      element("figcaption", {}, this.title, this.tools),
      this.plot,
      this.note,
      this.printed,
    );

    this.observers = [
      new IntersectionObserver(() => this.drawIfNear(), { rootMargin: "200px" }),
      new ResizeObserver(() => requestAnimationFrame(() => this.fitIfResized())),
    ];
    for (const observer of this.observers) observer.observe(this.node);
    this.plot.addEventListener("pointermove", event => this.probe(event));
    this.plot.addEventListener("pointerdown", event => this.probe(event));
    this.plot.addEventListener("pointerleave", event => event.pointerType === "mouse" && hideReadout());
    allFigures.add(this);
  }

  describe(description) {
    this.description = description;
    this.title.textContent = description.title;
    this.plot.ariaLabel = description.title;
    this.note.textContent = description.note ?? "";
    this.note.hidden = !description.note;
  }

  fit() {
    this.width = this.plot.clientWidth;
    this.undrawn = this.description.layout(this.width || SAVED_WIDTH);
    this.plot.style.height = `${this.undrawn.height}px`;
  }

  fitIfResized() {
    if (!this.plot.clientWidth || this.plot.clientWidth === this.width) return;
    this.fit();
    this.drawIfNear();
  }

  get isNear() {
    const { top, bottom, width } = this.plot.getBoundingClientRect();
    return width > 0 && bottom > -250 && top < innerHeight + 250;
  }

  drawIfNear() {
    if (!this.undrawn || !this.isNear) return;
    const size = { width: this.width, height: this.undrawn.height };
    this.chart ??= echarts.init(this.canvas, null, size);
    if (this.chart.getWidth() !== size.width || this.chart.getHeight() !== size.height) this.chart.resize(size);
    this.chart.setOption(withFrame(this.undrawn.option), { notMerge: true });
    this.undrawn = null;
  }

  // From data to pixels, and back.
  get scale() {
    return {
      x: value => this.chart.convertToPixel({ xAxisIndex: 0 }, value),
      y: value => this.chart.convertToPixel({ yAxisIndex: 0 }, value),
      invert: ({ x, y }) => this.chart.convertFromPixel({ gridIndex: 0 }, [x, y]),
    };
  }

  pointerAt(event) {
    const { left, top } = this.plot.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  probe(event) {
    if (!this.chart || this.undrawn || this.isDragging) return;
    hideReadout();
    const found = this.description.probe?.(this.pointerAt(event), this.scale);
    if (!found) return;
    this.mark(found);
    showReadout(found.title, found.rows, event, this.plot);
  }

  // Marks go over the chart, which is far quicker than drawing it again.
  mark({ lines = [], dots = [] }) {
    const { x, y } = this.scale;
    for (const { points, color } of lines) {
      const inside = points
        .map(([across, up]) => [x(across), y(up)])
        .filter(pixel => this.chart.containPixel("grid", pixel));
      const line = { points: inside.join(" "), fill: "none", "stroke-linejoin": "round" };
      this.overlay.append(shape("polyline", { ...line, stroke: "white", "stroke-width": 6 }));
      this.overlay.append(
        shape("polyline", { ...line, stroke: color === GREY ? TEXT.color : color, "stroke-width": 3 }),
      );
    }
    for (const dot of dots.filter(dot => this.chart.containPixel("grid", [x(dot.x), y(dot.y)]))) {
      const fill = dot.color === GREY ? TEXT.color : dot.color;
      this.overlay.append(
        shape("circle", {
          cx: x(dot.x),
          cy: y(dot.y) + (dot.lift ?? 0),
          r: 5,
          fill,
          stroke: "white",
          "stroke-width": 1.5,
        }),
      );
    }
  }

  preparePrint() {
    const width = this.node.closest(".small") ? PRINTED_WIDTH / 2 : PRINTED_WIDTH;
    const drawing = new DOMParser().parseFromString(pictureAsSvg(this.description, width), "image/svg+xml");
    this.printed.replaceChildren(drawing.documentElement);
  }

  remove() {
    for (const observer of this.observers) observer.disconnect();
    this.chart?.dispose();
    allFigures.delete(this);
  }
}

class Figures {
  constructor(className = "", Kind = Figure) {
    this.Kind = Kind;
    this.byId = new Map();
    this.node = element("div", { className: `figures ${className}` });
  }

  show(descriptions) {
    const before = this.byId;
    this.byId = new Map(descriptions.map(({ id }) => [id, before.get(id) ?? new this.Kind()]));
    for (const [id, figure] of before) {
      if (!this.byId.has(id)) figure.remove();
    }
    const figures = [...this.byId.values()];
    figures.forEach((figure, index) => figure.describe(descriptions[index]));
    this.node.replaceChildren(...figures.map(figure => figure.node));
    for (const figure of figures) figure.fit();
    for (const figure of figures) figure.drawIfNear();
  }
}

// While the pointer is on `node`, that variant's curves stand out.
function highlights(node, label) {
  node.addEventListener("mouseenter", () => {
    for (const figure of allFigures) {
      if (figure.chart && !figure.undrawn && figure.description.trace)
        figure.mark({ lines: figure.description.trace(label) });
    }
  });
  node.addEventListener("mouseleave", hideReadout);
  return node;
}

addEventListener("beforeprint", () => allFigures.forEach(figure => figure.preparePrint()));
addEventListener("afterprint", () => allFigures.forEach(figure => figure.printed.replaceChildren()));
addEventListener("scroll", hideReadout);
addEventListener("pointerdown", hideReadout, { capture: true });
