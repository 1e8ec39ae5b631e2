// The box of exact values beside the pointer or finger. It never leaves the screen.

const READOUT_MARGIN = 6;
const READOUT_GAP = 16;
const NARROW = 600;

// Each row has a `color`, a `name` and a `value`. It may have an `interval` and a `remark`, and be the `nearest`.
function showReadout(title, rows, event, plot) {
  const box = byId("readout");
  const lines = rows.map(readoutLine);
  box.replaceChildren(
    element("div", {}, title),
    element("div", { className: "detail" }, keysText()),
    element("table", {}, ...lines),
  );
  box.hidden = false;

  const screen = document.documentElement;
  const room = screen.clientHeight - 2 * READOUT_MARGIN;
  for (const line of lines.toReversed().filter(line => !line.className)) {
    if (box.offsetHeight > room) line.remove();
  }
  const { left, top } = placeBeside(box, event, plot.getBoundingClientRect());
  box.style.left = `${clamp(left, READOUT_MARGIN, screen.clientWidth - box.offsetWidth - READOUT_MARGIN)}px`;
  box.style.top = `${clamp(top, READOUT_MARGIN, screen.clientHeight - box.offsetHeight - READOUT_MARGIN)}px`;
}

// A phone has room for only one interval.
function readoutLine({ color, name, value, interval, remark, nearest }) {
  const details = [nearest || innerWidth > NARROW ? interval : "", remark].filter(Boolean).join(" ");
  return element(
    "tr",
    { className: nearest ? "nearest" : "" },
    element("td", {}, swatch(color), name),
    element("td", { className: "number" }, value),
    element("td", { className: "word detail" }, details),
  );
}

// Beside the pointer if it fits there, and else below or above the plot.
function placeBeside(box, { clientX, clientY }, plot) {
  const screen = document.documentElement;
  const top = clientY - box.offsetHeight / 2;
  if (clientX + READOUT_GAP + box.offsetWidth < screen.clientWidth) return { left: clientX + READOUT_GAP, top };
  if (clientX - READOUT_GAP - box.offsetWidth > 0) return { left: clientX - READOUT_GAP - box.offsetWidth, top };
  const isRoomierBelow = screen.clientHeight - plot.bottom > plot.top;
  return { left: clientX - box.offsetWidth / 2, top: isRoomierBelow ? plot.bottom : plot.top - box.offsetHeight };
}

function hideReadout() {
  byId("readout").hidden = true;
  for (const overlay of document.querySelectorAll(".plot > svg")) overlay.replaceChildren();
}

function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

function leastBy(items, measure) {
  let best = null;
  let least = Infinity;
  for (const item of items) {
    const value = measure(item);
    if (value < least) [best, least] = [item, value];
  }
  return best;
}

// A figure's `probe` for dots, each with an `x`, a `y` and a `group`.
function probeDots(dots, title) {
  return (pointer, scale) => {
    const dot = leastBy(dots, dot =>
      Math.hypot(scale.x(dot.x) - pointer.x, scale.y(dot.y) + (dot.lift ?? 0) - pointer.y),
    );
    if (!dot) return null;
    const { group, run } = dot;
    const digits = tellingApart([group.score, group.low, group.high, run?.score], 6);
    const color = colorOf(group.label);
    const details = { interval: intervalText(group.low, group.high, digits), remark: group.count };
    const rows = [
      { color, name: nameOf(group.label), value: significant(group.score, digits), ...details, nearest: true },
    ];
    if (run) rows.push({ color, name: `seed ${run.seed}`, value: significant(run.score, digits), nearest: true });
    return { title, rows, dots: [{ ...dot, color }] };
  };
}

function intervalText(low, high, digits) {
  return Number.isFinite(low) ? `[${significant(low, digits)}, ${significant(high, digits)}]` : "";
}
