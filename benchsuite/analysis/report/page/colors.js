// No two variants share a colour. The best in view get one, as do some that are running, and keep it while that holds.

// Okabe and Ito's, as in the figures for papers, then three that stand apart from those.
const PALETTE = [
  "#0072B2",
  "#D55E00",
  "#009E73",
  "#CC79A7",
  "#E69F00",
  "#56B4E9",
  "#000000",
  "#6F42C1",
  "#8C510A",
  "#9AA800",
];
const GREY = "#B9C0C9";
const MOST_WINNERS = 5;
const MOST_RUNNING = 4;
let colors = new Map(memory.colors);

function updateColors() {
  const winners = [...view.byEnv.values()].slice(0, MOST_WINNERS).map(groups => groups[0].label);
  const running = view.groups
    .filter(group => group.runs.some(run => run.status === "running"))
    .map(group => group.label);
  const named = new Set(
    unique([...winners, ...unique(running).slice(0, MOST_RUNNING), ...view.labels]).slice(0, PALETTE.length),
  );
  const kept = new Map([...colors].filter(([label]) => named.has(label)));
  const free = PALETTE.filter(color => ![...kept.values()].includes(color));
  colors = new Map(
    view.labels.filter(label => named.has(label)).map(label => [label, kept.get(label) ?? free.shift()]),
  );
  memory.colors = [...colors];
}

function colorOf(label) {
  return colors.get(label) ?? GREY;
}

// Pairs of a colour and its text.
function legendOf(groups) {
  const named = namedAmong(groups.map(group => group.label));
  const entries = groups.filter(group => named.includes(group.label));
  const others = groups.length - entries.length;
  const legend = entries.map(group => [colorOf(group.label), `${nameOf(group.label)} (${group.count})`]);
  return others ? [...legend, [GREY, `${whole(others)} other variants`]] : legend;
}

// Those with a colour of their own. Grey is one too, if only one variant has it.
function namedAmong(labels) {
  const colored = labels.filter(label => colors.has(label));
  return labels.length - colored.length > 1 ? colored : labels;
}
