// Users' text only ever goes into the page as text nodes.
const { palette, charts } = JSON.parse(document.getElementById("data").textContent);
const WIDTH = 720, HEIGHT = 340, LEFT = 58, RIGHT = 20, TOP = 10, BOTTOM = 26;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

function add(parent, tag, attributes = {}, text = "") {
  const inSvg = tag === "svg" || parent instanceof SVGElement;
  const element = inSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(text);
  return parent.appendChild(element);
}

for (const header of document.querySelectorAll(".sortable th")) {
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0], sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentNode.children) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const keyed = [...body.rows].map(row => [row.cells[header.cellIndex].textContent, row]);
    keyed.sort(([a], [b]) => (!a - !b) || sign * (isNaN(a - b) ? a.localeCompare(b, "en", { numeric: true }) : a - b));
    body.replaceChildren(...keyed.map(([, row]) => row));
  });
}

function axis(values, from, to) {
  const known = values.filter(value => value !== null);
  let low = known.reduce((a, b) => Math.min(a, b), Infinity), high = known.reduce((a, b) => Math.max(a, b), -Infinity);
  if (!(high > low)) [low, high] = known.length ? [low - 1, high + 1] : [0, 1];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= (high - low) / 6), first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
  return { ticks, place: value => from + (value - low) / (high - low) * (to - from) };
}

function showChart({ title, series }) {
  add(document.getElementById("charts"), "h3", {}, title);
  const box = add(document.getElementById("charts"), "div", { class: "chart" });
  const svg = add(box, "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}` }), toggles = add(box, "div", { class: "toggles" });
  const tip = add(box, "div", { class: "tip", hidden: "" });
  const color = line => palette[line.color % palette.length], dashed = line => Math.floor(line.color / palette.length) % 2;
  let shown, x, cursor;

  function draw() {
    shown = series.filter(line => line.toggle.checked);
    svg.replaceChildren();
    x = axis(shown.flatMap(line => [...line.x, ...line.others.flatMap(other => other[0])]), LEFT, WIDTH - RIGHT);
    const y = axis(shown.flatMap(line => [...line.mean, ...line.low, ...line.high, ...line.others.flatMap(other => other[1])]), HEIGHT - BOTTOM, TOP);
    for (const tick of y.ticks) {
      add(svg, "line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y.place(tick), y2: y.place(tick), stroke: "#e8e8e8" });
      add(svg, "text", { x: LEFT - 6, y: y.place(tick) + 4, "text-anchor": "end" }, compact.format(tick));
    }
    for (const tick of x.ticks) add(svg, "text", { x: x.place(tick), y: HEIGHT - 6, "text-anchor": "middle" }, compact.format(tick));
    const points = (xs, ys) => xs.map((value, index) => `${x.place(value)},${y.place(ys[index])}`);
    const opacity = Math.min(0.15, 0.45 / shown.length);
    for (const line of shown.filter(line => line.low[0] != null)) {
      add(svg, "polygon", { points: [...points(line.x, line.low), ...points(line.x, line.high).reverse()].join(" "), fill: color(line), opacity });
    }
    for (const line of shown) {
      const stroke = { fill: "none", stroke: color(line) };
      add(svg, "polyline", { class: "mean", points: points(line.x, line.mean).join(" "), ...stroke, "stroke-width": 2, "stroke-dasharray": dashed(line) ? "7 4" : "none" });
      for (const other of line.others) add(svg, "polyline", { points: points(...other).join(" "), ...stroke, "stroke-dasharray": "2 3" });
    }
    cursor = add(svg, "line", { y1: TOP, y2: HEIGHT - BOTTOM, stroke: "#888", visibility: "hidden" });
  }

  svg.addEventListener("mousemove", event => {
    const bounds = svg.getBoundingClientRect(), at = (event.clientX - bounds.left) * WIDTH / bounds.width;
    const rows = shown.flatMap(line => {
      const [xs, ys] = line.x.length ? [line.x, line.mean] : line.others[0] ?? [[], []];
      if (!xs.length) return [];
      const index = xs.reduce((best, value, other) => Math.abs(x.place(value) - at) < Math.abs(x.place(xs[best]) - at) ? other : best, 0);
      const band = line.low[index] == null ? "" : ` [${precise.format(line.low[index])}, ${precise.format(line.high[index])}]`;
      return [`${line.label}: ${precise.format(ys[index])}${band} at ${compact.format(xs[index])}`];
    });
    tip.textContent = rows.slice(0, 15).join("\n");
    tip.hidden = !rows.length;
    Object.assign(tip.style, { left: `${event.clientX - bounds.left + 14}px`, top: `${event.clientY - bounds.top}px` });
    for (const [name, value] of Object.entries({ x1: at, x2: at, visibility: "visible" })) cursor.setAttribute(name, value);
  });
  svg.addEventListener("mouseleave", () => { tip.hidden = true; cursor.setAttribute("visibility", "hidden"); });

  series.forEach((line, place) => {
    const label = add(toggles, "label");
    line.toggle = add(label, "input", { type: "checkbox" });
    line.toggle.checked = place < palette.length;
    line.toggle.addEventListener("change", draw);
    Object.assign(add(label, "i").style, { borderColor: color(line), borderTopStyle: dashed(line) ? "dashed" : "solid" });
    label.append(`${line.label} (${line.count})`);
  });
  draw();
}

charts.forEach(showChart);
