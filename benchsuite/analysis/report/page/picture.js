// What all charts share, and a chart as a whole picture: with its title, legend and caption, for a file or for print.
// A figure's description has a `title`, a `caption`, a `legend` if it names variants, and `layout(width)`, which gives `{height, option}`.

const FONT = "Helvetica, Arial, sans-serif";
const TEXT = { fontFamily: FONT, fontSize: 12, color: "#3a4452" };
const NO_END_LABELS = { showMinLabel: false, showMaxLabel: false }; // an axis ends with its data, at no round number
const LINE_HEIGHT = 15;
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, font = "12px") {
  ruler.font = `${font} ${FONT}`;
  return ruler.measureText(text).width;
}

// Breaks at spaces, and within a word that is too long by itself.
function wrapped(text, width, font) {
  const lines = [""];
  for (const word of text.replace(/\s+/g, " ").split(/(?<= )/)) {
    for (const piece of textWidth(word, font) > width ? [...word] : [word]) {
      if (lines.at(-1) && textWidth(lines.at(-1) + piece.trimEnd(), font) > width) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  return lines.map(line => line.trimEnd());
}

// `length` is the room for its name, in pixels.
function valueAxis(name, length, more = {}) {
  return {
    type: "value",
    scale: true,
    ...(more.type === "log"
      ? {}
      : { min: range => range.min - padding(range), max: range => range.max + padding(range) }),
    nameGap: 28,
    name: wrapped(name, length).join("\n"),
    nameLocation: "middle",
    nameTextStyle: { ...TEXT, lineHeight: LINE_HEIGHT },
    splitNumber: clamp(Math.round(length / 85), 3, 8),
    axisLine: { show: false, onZero: false },
    axisTick: { show: false },
    splitLine: { showMinLine: more.type === "log", showMaxLine: more.type === "log", lineStyle: { color: "#e9ecf0" } },
    ...more,
    axisLabel: {
      ...TEXT,
      formatter: tickText,
      hideOverlap: true,
      ...(more.type === "log" ? {} : NO_END_LABELS),
      ...more.axisLabel,
    },
  };
}

function padding({ min, max }) {
  return 0.04 * (max - min || 10 * Math.abs(max) || 1);
}

// An axis with a row for each name, from the top, and the height that they need.
function rowAxis(names, width) {
  const labels = names.map(name => wrapped(name, width));
  const lines = Math.max(1, ...labels.map(label => label.length));
  const axis = {
    type: "category",
    inverse: true,
    data: labels.map((_, row) => String(row)),
    axisLabel: { ...TEXT, interval: 0, lineHeight: 13, formatter: row => labels[row].join("\n") },
    axisLine: { show: false, onZero: false },
    axisTick: { show: false },
  };
  return { axis, height: names.length * (13 * lines + 9) };
}

function withFrame(option, above = 0, below = 0) {
  const edges = { left: 10, right: 16, top: above + 10, bottom: below + 8 };
  const grid = { ...edges, outerBoundsMode: "same", outerBoundsContain: "all" };
  return { ...option, grid, animation: false, textStyle: TEXT };
}

function picture(description, width) {
  const graphic = [];
  const write = (lines, x, y, style) => {
    for (const [row, text] of lines.entries()) {
      graphic.push({
        type: "text",
        x,
        y: y + row * LINE_HEIGHT,
        style: { fontFamily: FONT, fontSize: 12, fill: "#1b2430", text, ...style },
      });
    }
    return lines.length * LINE_HEIGHT;
  };
  const { height, option } = description.layout(width);
  const above =
    12 + write(wrapped(description.title, width - 24, "bold 13px"), 12, 10, { fontSize: 13, fontWeight: "bold" });

  let y = above + height;
  const legend = description.legend ?? [];
  const columnWidth = Math.min(width - 24, 36 + Math.max(0, ...legend.map(([, text]) => textWidth(text))));
  const columns = Math.floor((width - 24) / columnWidth);
  for (let first = 0; first < legend.length; first += columns) {
    const heights = legend.slice(first, first + columns).map(([fill, text], place) => {
      const x = 12 + place * columnWidth;
      graphic.push({ type: "rect", shape: { x, y: y + 1, width: 10, height: 10, r: 2 }, style: { fill } });
      return write(wrapped(text, columnWidth - 20), x + 16, y);
    });
    y += Math.max(...heights);
  }
  const words = [description.caption, description.legend ? namesExplained() : ""].filter(Boolean).join(" ");
  y += 10 + write(wrapped(words, width - 24, "11px"), 12, y + 4, { fontSize: 11, fill: "#5b6675" });
  return {
    height: y,
    option: { ...withFrame(option, above, y - above - height), graphic, backgroundColor: "#ffffff" },
  };
}

function pictureAsSvg(description, width) {
  const { height, option } = picture(description, width);
  const chart = echarts.init(null, null, { renderer: "svg", ssr: true, width, height });
  chart.setOption(option);
  const svg = chart.renderToSVGString();
  chart.dispose();
  return svg.toWellFormed().replace(/[\0-\x08\v\f\x0e-\x1f]/g, ""); // XML forbids these
}

async function pictureAsPng(description, width) {
  const { height, option } = picture(description, width);
  const canvas = element("canvas");
  const chart = echarts.init(canvas, null, { width, height, devicePixelRatio: 3 });
  chart.setOption(option);
  const png = await new Promise(resolve => canvas.toBlob(resolve));
  chart.dispose();
  return png;
}
