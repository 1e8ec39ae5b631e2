// The section of scores: a figure per env with every seed as a dot, their table, and the scores across envs.

const FIGURE_ROWS = [10, 50, 200];

function setUpScores() {
  const rows = menu(
    "dots",
    FIGURE_ROWS.map(count => [count, `the best ${count}`]),
  );
  const controls = element("div", { className: "controls" }, labelled("Draw", rows));
  const figures = new Figures();
  const words = caption();
  const table = new Table("scores");
  byId("scores").append(controls, figures.node, words, table.node);
  onView(() => {
    const scored = [...view.byEnv].filter(([, groups]) => groups[0].n);
    controls.hidden = !scored.some(([, groups]) => groups.length > FIGURE_ROWS[0]);
    figures.show(scored.map(([env, groups]) => describeScores(env, groups, Number(rows.value))));
    words.textContent = `${sweep.scoreTitle}: the mean over seeds, with its 95% t interval. Each dot is a seed. ${namesExplained()}`;
    table.show(scoreColumns(), ...view.byEnv.values());
  }, /^dots$/);
  if (sweep.across.length) setUpAcrossEnvs();
}

function scoreColumns() {
  const unit = { unit: "score" };
  return [
    variantColumn(group => group.label),
    envColumn(group => group.env),
    column("Score", "number", "score", unit),
    column("Low", "number", "low", unit),
    column("High", "number", "high", unit),
    column("Median", "number", "median", unit),
    column("Seeds", "number", "n"),
    column("Steps", "number", "steps", { format: whole }),
    column("Note", "note", "note", { className: group => (group.lost ? "caution" : "") }),
  ];
}

function describeScores(env, all, limit) {
  const groups = all.slice(0, limit);
  const title = sweep.scoreTitles.get(env);
  const dots = groups.flatMap((group, y) => seedDots(group).map(dot => ({ ...dot, y, group })));
  return {
    id: env,
    title: groups.length < all.length ? `${env}: the best ${groups.length} of ${whole(all.length)}` : env,
    caption: "Tick: mean. Bar: 95% t interval over seeds (none for one seed). Dots: seeds.",
    legend: [],
    layout: width => scoreLayout(groups, dots, title, width),
    probe: probeDots(dots, title),
  };
}

// A pooled variant's seeds are averages, which belong to no single run.
function seedDots(group) {
  const runs = group.runs.filter(run => run.status === "done");
  const isPlain = runs.length === group.seeds.length && runs.every((run, index) => run.score === group.seeds[index]);
  const lift = index => 12 * ((index + 0.5) / group.seeds.length - 0.5); // pixels, so that equal seeds all show
  return group.seeds.map((x, index) => ({ x, lift: lift(index), run: isPlain ? runs[index] : null }));
}

function scoreLayout(groups, dots, title, width) {
  const names = groups.map(group => nameOf(group.label) + (group.hasShortfalls || !group.n ? ` (${group.count})` : ""));
  const rows = rowAxis(names, width * 0.45);
  const bars = groups.map((group, row) => ({
    type: "line",
    data:
      group.low === null
        ? []
        : [
            [group.low, row],
            [group.high, row],
          ],
    showSymbol: false,
    silent: true,
    lineStyle: { color: colorOf(group.label), width: 9, opacity: 0.35 },
  }));
  const ticks = groups.map((group, row) => ({
    value: [group.score, row],
    itemStyle: { color: colorOf(group.label), opacity: 1 },
  }));
  const seeds = dots.map(({ x, y, lift }) => ({ value: [x, y], symbolOffset: [0, lift] }));
  const scatter = { type: "scatter", silent: true, progressive: 0 };
  const series = [
    ...bars,
    { ...scatter, name: "means", data: ticks, symbol: "rect", symbolSize: [3, 17] },
    { ...scatter, name: "seeds", data: seeds, symbolSize: 5, itemStyle: { color: "#1b2430", opacity: 0.65 } },
  ];
  return { height: rows.height + 76, option: { xAxis: valueAxis(title, width * 0.5), yAxis: rows.axis, series } };
}

function setUpAcrossEnvs() {
  const table = new Table("across-envs");
  const scale = `Normalised by ${sweep.across[0].normalized_by}. A lost run counts as 0, or as its env's worst run if that is lower. Intervals: 95% stratified bootstrap, widened for few seeds.`;
  const part = element(
    "div",
    {},
    element("h3", {}, "Across envs"),
    caption(`Over all of the report's envs, whichever are in view. ${scale}`),
    table.node,
  );
  byId("scores").append(part);
  const number = (title, key) => column(title, "number", key, { unit: "normalised" });
  onView(() => {
    const labels = new Set(view.labels);
    const columns = [
      variantColumn(row => row.label),
      number("Interquartile mean", "iqm"),
      number("Low", "iqm_low"),
      number("High", "iqm_high"),
    ];
    columns.push(
      number("Optimality gap", "optimality_gap"),
      number("Gap low", "optimality_gap_low"),
      number("Gap high", "optimality_gap_high"),
    );
    table.show(
      [...columns, column("Runs", "number", "n"), column("Note", "note", "note")],
      sweep.across.filter(row => labels.has(row.label)),
    );
    part.hidden = !labels.size;
  });
}
