// The values under the pointer in a panel of curves: each coloured variant's mean and running seeds, and the nearest line of all.

const REACH = 12; // pixels past its end at which a line is still read

function probeCurves(panel, pointer, scale) {
  const [x] = scale.invert(pointer);
  const read = line => readLine(line, x, pointer, scale);
  const lines = panel.curves.flatMap(({ mean, seeds, rest }) => [mean, ...seeds, ...rest]);
  const points = lines.map(read).filter(Boolean);
  const nearest = leastBy(points, point => Math.abs(scale.y(point.y) - pointer.y)) ?? points[0];
  if (!nearest) return null;

  const isNamed = line => colors.has(line.group.label);
  const isMain = line => !line.run || line.run.status === "running";
  const shown = points.filter(point => point === nearest || (isMain(point.line) && isNamed(point.line)));
  shown.sort((a, b) => b.y - a.y);
  const digits = tellingApart(
    shown.flatMap(point => [point.y, point.low, point.high]),
    6,
  );
  const rows = shown.map(point => ({ ...readoutRow(point, digits, nearest.x), nearest: point === nearest }));
  for (const { group } of panel.curves.filter(
    ({ mean }) => isNamed(mean) && !mean.x.length && !shown.some(({ line }) => line.group === mean.group),
  )) {
    const isCounted = group.runs.some(run => IN_MEAN.includes(run.status));
    rows.push({
      color: colorOf(group.label),
      name: nameOf(group.label),
      value: isCounted ? "no mean" : "not counted",
      remark: group.count,
    });
  }
  return {
    title: `${panel.yName}, at ${significant(nearest.x, 6)} ${panel.xUnit}`,
    rows,
    lines: [traced(nearest.line, panel)],
    dots: shown.map(point => ({ ...point, color: colorOf(point.line.group.label) })),
  };
}

// The nearest point that the line really has. Nothing is interpolated.
function readLine(line, x, pointer, scale) {
  if (!line.x.length) return null;
  const [start, end] = [line.from ?? line.x[0], line.to ?? line.x.at(-1)];
  if ((x < start || x > end) && Math.abs(scale.x(clamp(x, start, end)) - pointer.x) > REACH) return null;
  const after = Math.min(indexFrom(line, x), line.x.length - 1);
  const index = after > 0 && x - line.x[after - 1] < line.x[after] - x ? after - 1 : after;
  return { line, x: line.x[index], y: line.y[index], low: line.low?.[index], high: line.high?.[index] };
}

function readoutRow({ line: { group, run }, x, y, low, high }, digits, titleX) {
  const name = run ? `${nameOf(group.label)}, seed ${run.seed}` : nameOf(group.label);
  const standing = run && !IN_MEAN.includes(run.status) ? `${run.status}: not counted` : "";
  const remark = [standing, x === titleX ? "" : `at ${significant(x, 6)}`].filter(Boolean).join(" ");
  return {
    color: colorOf(group.label),
    name,
    value: significant(y, digits),
    interval: intervalText(low, high, digits),
    remark,
  };
}

function traced(line, panel) {
  return { points: pointsOf(line, panel.isLog), color: colorOf(line.group.label) };
}

function traceVariant(panel, label) {
  const curves = panel.curves.filter(curve => curve.group.label === label);
  return curves.flatMap(({ mean, rest }) => (mean.x.length ? [mean] : rest)).map(line => traced(line, panel));
}
