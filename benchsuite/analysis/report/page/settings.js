// The section on settings: which of them matter, the scores over each, and the effects of a grid's values.

const SMALL_HEIGHT = 230;
const LOG_SPAN = 30; // numbers that span this factor get a log axis

function setUpSettings() {
  const section = byId("settings");
  section.hidden = !sweep.settingValues.length;
  if (section.hidden) return;
  const figures = new Figures("small");
  const table = new Table("effects");
  const method =
    "Each value against the lowest, where all other settings are equal, over all of the report's variants. Tests and their 95% intervals are corrected for all pairs of values and for the number of settings.";
  const effects = element("div", {}, element("h3", {}, "Effects"), caption(method), table.node);
  const words =
    "Bars: the share of the variance among the scores that a setting alone explains, over all of the report's variants. Dots: the variants in view.";
  section.append(caption(words), figures.node, effects);
  onView(() => {
    const families = Map.groupBy(
      view.groups.filter(group => group.n),
      group => JSON.stringify([group.env, group.alg]),
    );
    figures.show([...families.values()].flatMap(describeFamily));
    const rows = sweep.effects.filter(row => families.has(JSON.stringify([row.env, row.alg])));
    table.show(
      effectColumns(),
      rows.map(row => ({ ...row, p: row.p_value, seeds: row.seeds_needed })),
    );
    effects.hidden = !rows.length;
  });
}

function effectColumns() {
  return [
    column("Change", "text", row => `${row.setting}: ${row.baseline} to ${row.value}`),
    envColumn(row => row.env),
    column("Algorithm", "word", "alg", { savedOnly: sweep.algs.length < 2 }),
    ...verdictColumns(),
  ];
}

// The variants of one algorithm on one env. Its shares may be split by folder or version of the code.
function describeFamily(groups) {
  const { env, alg } = groups[0];
  const name = part => (sweep.algs.length > 1 || part !== alg ? `${env}, ${part}` : env);
  const shares = sweep.importance.filter(row => row.env === env && (row.alg === alg || row.alg.startsWith(`${alg} (`)));
  const values = new Map(sweep.settingValues);
  const keys = unique([...shares.map(row => row.setting), ...values.keys()]).filter(key => values.has(key));
  const varied = keys.filter(key => unique(groups.map(group => group.settings.get(key))).length > 1);
  return [
    ...[...Map.groupBy(shares, row => row.alg)].map(([part, rows]) => describeShares(name(part), rows)),
    ...varied.map(key => describeSetting(name(alg), key, values.get(key), groups)),
  ];
}

function describeShares(name, rows) {
  const percent = share => `${Math.round(100 * share)}%`;
  const layout = width => {
    const { axis, height } = rowAxis(
      rows.map(row => row.setting),
      width * 0.48,
    );
    const data = rows.map(row => ({ value: row.share, itemStyle: { color: row.values === null ? GREY : PALETTE[0] } }));
    const label = { ...TEXT, show: true, position: "right", formatter: bar => percent(bar.value) };
    const axisLabel = { formatter: percent, showMinLabel: true };
    const xAxis = valueAxis("Share of variance", width / 2, { min: 0, max: 1.2, interval: 0.5, axisLabel });
    const series = [{ type: "bar", data, label, barMaxWidth: 18, silent: true }];
    return { height: Math.max(SMALL_HEIGHT, height + 60), option: { xAxis, yAxis: axis, series } };
  };
  const words =
    "Bar: the share of the variance among the scores that this alone explains, over all of the report's variants.";
  const noted = Map.groupBy(
    rows.filter(row => row.note),
    row => row.note,
  );
  const settings = rows.filter(row => row.values !== null).length;
  const note = [...noted]
    .map(
      ([text, own]) =>
        `${own.length === settings && settings > 1 ? "All" : own.map(row => row.setting).join(", ")}: ${text}.`,
    )
    .join(" ");
  return { id: JSON.stringify([name]), title: `${name}: what matters`, caption: `${words} ${note}`, note, layout };
}

function describeSetting(name, key, allValues, groups) {
  const valueOf = group => group.settings.get(key) ?? UNSET;
  const present = new Set(groups.map(valueOf));
  const values = [...allValues, UNSET].filter(value => present.has(value));
  const isContinuous = values.length > MOST_CHIPS && isNumeric(values);
  const spread = group => (((group.index * 0.618) % 1) - 0.5) * 0.4; // so that equal scores don't hide each other
  const place = group => (isContinuous ? Number(valueOf(group)) : values.indexOf(valueOf(group)) + spread(group));
  const dots = groups.map(group => ({ x: place(group), y: group.score, group }));
  const title = sweep.scoreTitles.get(groups[0].env);
  const layout = width => ({
    height: SMALL_HEIGHT,
    get option() {
      const xAxis = isContinuous ? numberAxis(key, values.map(Number), width) : levelAxis(key, values, width);
      return { xAxis, yAxis: valueAxis(title, SMALL_HEIGHT - 50, { splitNumber: 4 }), series: dotSeries(dots) };
    },
  });
  return {
    id: JSON.stringify([name, key]),
    title: `${name}: ${key}`,
    caption: "Dot: a variant's mean over seeds.",
    legend: legendOf(groups),
    layout,
    probe: probeDots(dots, title),
  };
}

function numberAxis(key, numbers, width) {
  const isWide = numbers[0] > 0 && numbers.at(-1) >= LOG_SPAN * numbers[0];
  return valueAxis(key, width - 80, { type: isWide ? "log" : "value" });
}

function levelAxis(key, values, width) {
  const room = Math.max(50, (width - 80) / values.length - 4);
  const formatter = place =>
    wrapped(values[place] ?? "", room)
      .slice(0, 3)
      .join("\n");
  const axisLabel = {
    customValues: values.map((_, place) => place),
    formatter,
    showMinLabel: true,
    showMaxLabel: true,
  };
  return valueAxis(key, width - 80, { min: -0.5, max: values.length - 0.5, splitLine: { show: false }, axisLabel });
}

function dotSeries(dots) {
  return [...Map.groupBy(dots, dot => colorOf(dot.group.label))].map(([color, own]) => ({
    type: "scatter",
    data: own.map(({ x, y }) => [x, y]),
    symbolSize: color === GREY ? 6 : 9,
    itemStyle: { color, opacity: 0.9 },
    z: color === GREY ? 2 : 3,
    silent: true,
    progressive: 0,
  }));
}
