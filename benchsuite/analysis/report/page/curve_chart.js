// One panel of curves, as ECharts' options. Lines of one style are joined into one series, which keeps thousands quick.

const GAP = [NaN, NaN];

// A `panel` has the `curves` of its groups, `xName`, `yName`, `isLog`, `hasBands`, the runs' `range`, `zoom` and `isAlone`.
function curveLayout(panel, width) {
  const height = clamp(Math.round(width * 0.62), 270, panel.isAlone ? 400 : 300);
  const [left, right, bottom, top] = panel.zoom;
  const across = left === undefined ? { min: 0, axisLabel: { showMinLabel: true } } : { min: left, max: right };
  const up = top === undefined ? {} : { min: bottom, max: top, axisLabel: NO_END_LABELS };
  return {
    height,
    get option() {
      return {
        xAxis: valueAxis(panel.xName, width - 80, { max: "dataMax", ...across }),
        yAxis: valueAxis(panel.yName, height - 60, { type: panel.isLog ? "log" : "value", splitNumber: 5, ...up }),
        series: curveSeries(panel),
      };
    },
  };
}

function curveSeries({ curves, isLog, hasBands, range }) {
  const series = [];
  for (const [color, own] of Map.groupBy(curves.toReversed(), curve => colorOf(curve.group.label))) {
    const isNamed = color !== GREY;
    const z = isNamed ? 4 : 1;
    const lines = name => own.flatMap(curve => curve[name]).map(line => pointsOf(line, isLog));
    if (isNamed && hasBands)
      series.push(bandSeries(cutTo(range, own[0].mean), color, isLog, Math.min(0.18, 0.5 / colors.size)));
    series.push(...joined("seeds", lines("seeds"), z, { color, width: 0.8, opacity: 0.5 }));
    series.push(...joined("rest", lines("rest"), z, { color, width: isNamed ? 1.3 : 0.8, type: [2, 3] }));
    series.push(...joined("mean", lines("mean"), z + 1, { color, width: isNamed ? 2 : 0.8 }));
  }
  return series.filter(({ data }) => data.length);
}

function joined(name, lines, z, lineStyle) {
  const data = lines.filter(points => points.length > 1).flatMap(points => [...points, GAP]);
  const lone = lines.filter(points => points.length === 1).flat();
  const shared = { name, z, silent: true, progressive: 0 };
  return [
    { ...shared, type: "line", data, showSymbol: false, lineStyle: { ...lineStyle, join: "round" } },
    {
      ...shared,
      type: "scatter",
      data: lone,
      symbolSize: 2 + 2 * lineStyle.width,
      itemStyle: { color: lineStyle.color },
    },
  ];
}

// Only what is drawn. The readout gives the whole interval.
function cutTo([least, most], mean) {
  const cut = values => values.map(value => clamp(value, least, most));
  return { ...mean, low: cut(mean.low), high: cut(mean.high) };
}

// A closed outline, along the upper edge and back along the lower.
function bandSeries(mean, color, isLog, opacity) {
  const floor = isLog ? Math.min(...[...mean.y, ...mean.low].filter(value => value > 0)) : -Infinity;
  const edge = values =>
    pointsOf(
      mean,
      false,
      values.map(value => Math.max(value, floor)),
    );
  const data = [...edge(mean.high), ...edge(mean.low).reverse()].filter(([, y]) => Number.isFinite(y));
  return {
    name: "band",
    type: "line",
    data,
    z: 3,
    silent: true,
    showSymbol: false,
    lineStyle: { width: 0 },
    areaStyle: { color, opacity, origin: "start" },
  };
}
