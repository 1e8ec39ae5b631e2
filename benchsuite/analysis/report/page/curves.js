// The section of curves: a panel for each chosen metric and env.

const MOST_BANDS = 7; // with more, nobody could tell whose band is whose

function setUpCurves() {
  const section = byId("curves");
  section.hidden = !sweep.metrics.length;
  if (section.hidden) return;
  const names = sweep.metrics.map(metric => metric.name);
  const metrics = chips("metric", names, names.slice(0, 1));
  if (names.length > 2) {
    metrics.append(
      button("All", () => choose({ metric: chosen("metric").length < names.length ? names : null }), "link"),
    );
  }
  const smoothing = element("input", { type: "range", name: "smooth", min: 0, max: sweep.smoothings });
  smoothing.oninput = () => choose({ smooth: smoothing.valueAsNumber ? smoothing.value : null });
  const axis = menu("x", Object.entries(sweep.axes));
  const bands = menu("bands", [
    ["auto", "Auto"],
    ["on", "On"],
    ["off", "Off"],
  ]);
  const controls = [labelled("Over", axis), labelled("Smoothing", smoothing), labelled("Bands", bands)];
  controls.push(checkbox("seeds", "Single seeds"), checkbox("log", "Log scale"));
  const figures = new Figures("", ZoomingFigure);
  const legend = element("p", { className: "legend" });
  const words = element("p", { className: "caption screen-only" });
  section.append(metrics, element("div", { className: "controls" }, ...controls), figures.node, legend, words);

  onView(async () => {
    smoothing.value = choice("smooth", 0);
    const panels = await curvePanels(axis.value, smoothing.value, bands.value);
    figures.show(panels.map(describeCurves));
    showLegend(legend);
    const hint = "Drag to zoom, and double-click to zoom out.";
    words.textContent = panels.length ? `${curveCaption(panels)} ${hint}` : "No variant in view has logged this.";
  }, /^(metric|x|smooth|bands|seeds|log|zoom\.[^]*)$/);
}

async function curvePanels(axis, level, bands) {
  const hasSeeds = choices.has("seeds");
  const hasBands = bands === "on" || (bands === "auto" && !hasSeeds && view.labels.length <= MOST_BANDS);
  const wanted = sweep.metrics.filter(metric => chosen("metric").includes(metric.name));
  const panels = [];
  for (const metric of wanted.length ? wanted : sweep.metrics.slice(0, 1)) {
    const block = await unpack(`lines-${sweep.metrics.indexOf(metric)}-${level}`);
    for (const [env, groups] of view.byEnv) {
      const curves = groups.map(group => linesOf(block, group, axis, hasSeeds));
      if (!allLines(curves).length) continue;
      const zoomKey = `zoom.${axis}.${metric.name}.${env}`;
      const zoom = zoomOf(zoomKey);
      const xName = sweep.axes[axis];
      const xUnit = axis === "time" ? "s" : xName === "Epoch" ? "epochs" : "steps";
      const [, ...range] = block.ranges.find(([task]) => task === env);
      const hasInfinite = metric.infinite.some(index => groups.includes(sweep.runs[index].group));
      const style = { hasSeeds, hasBands, range, hasInfinite, isLog: choices.has("log"), window: block.window };
      panels.push({ env, zoomKey, zoom, curves: zoomed(curves, zoom), xName, xUnit, yName: metric.title, ...style });
    }
  }
  return panels.map(panel => ({ ...panel, isAlone: panels.length === 1 }));
}

function allLines(curves) {
  return curves.flatMap(({ mean, seeds, rest }) => [mean, ...seeds, ...rest]).filter(line => line.x.length);
}

// Only what is in sight, so that the y axis fits that.
function zoomed(curves, [from, to]) {
  if (from === undefined) return curves;
  const cut = line => within(line, from, to);
  return curves.map(({ group, mean, seeds, rest }) => ({
    group,
    mean: cut(mean),
    seeds: seeds.map(cut),
    rest: rest.map(cut),
  }));
}

function describeCurves(panel) {
  return {
    id: panel.zoomKey,
    zoomKey: panel.zoomKey,
    title: `${panel.env}: ${panel.yName}`,
    caption: curveCaption([panel]),
    legend: legendOf(panel.curves.map(curve => curve.group)),
    layout: width => curveLayout(panel, width),
    probe: (pointer, scale) => probeCurves(panel, pointer, scale),
    trace: label => traceVariant(panel, label),
  };
}

function curveCaption(panels) {
  const { hasBands, hasSeeds, isLog } = panels[0];
  const curves = panels.flatMap(panel => panel.curves);
  const windows = unique(panels.map(panel => panel.window)).sort((a, b) => a - b);
  const span = unique([windows[0], windows.at(-1)]).join(" to ");
  const sentences = ["Line: mean of finished runs."];
  if (hasBands) sentences.push("Band: 95% t interval over seeds, cut to the range of the runs.");
  if (hasSeeds) sentences.push("Thin lines: single seeds.");
  if (curves.some(curve => curve.rest.some(line => line.x.length))) {
    sentences.push("Dotted: runs that are not counted, and stretches that not all runs cover.");
  }
  sentences.push(windows[0] > 1 ? `Moving average of ${span} rows.` : "No smoothing.");
  if (allLines(curves).some(line => line.isThinned))
    sentences.push("Long curves are thinned, and keep their highs and lows.");
  if (panels.some(panel => panel.hasInfinite)) sentences.push("Some runs logged infinite values, which are left out.");
  if (isLog) sentences.push("Values that are not above 0 are left out.");
  return sentences.join(" ");
}

function showLegend(node) {
  const entries = namedAmong(view.labels).map(label =>
    highlights(element("span", {}, swatch(colorOf(label)), nameOf(label)), label),
  );
  const others = view.labels.length - entries.length;
  if (others)
    entries.push(element("span", {}, swatch(GREY), `${counted(others, "other variant")}: point at one to name it`));
  if (namesExplained()) entries.push(element("span", { className: "explained" }, namesExplained()));
  node.replaceChildren(...entries);
}
