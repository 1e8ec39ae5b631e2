// Reads the blocks of lines.py. A line has `x` and `y`, and a mean also has the `low` and `high` of its interval.

const IN_MEAN = ["done", "unscored"];

function lineOf(block, part, xName, index) {
  const ends = block[`${part}.end`];
  const cut = name => block[`${part}.${name}`]?.subarray(ends[index - 1] ?? 0, ends[index]);
  const line = { x: cut(xName), y: cut("value"), low: cut("low"), high: cut("high") };
  line.isThinned = line.x.length < block[`${part}.rows`][index];
  return line.x.some(Number.isNaN) ? slice(line, 0, 0) : line;
}

function slice(line, from, to) {
  const cut = values => values?.subarray(from, to);
  return { ...line, x: cut(line.x), y: cut(line.y), low: cut(line.low), high: cut(line.high) };
}

// The first index whose x is at least `value`.
function indexFrom(line, value) {
  let [low, high] = [0, line.x.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (line.x[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// With a point to either side, so that the line reaches the edges.
function within(line, from, to) {
  if (line.x[0] > to || line.x.at(-1) < from) return slice(line, 0, 0);
  return slice(line, Math.max(0, indexFrom(line, from) - 1), indexFrom(line, to) + 1);
}

// What a panel draws of a group: its `mean`, its `seeds` if asked for, and the `rest`, which is in no mean.
function linesOf(block, group, axis, withSeeds) {
  const mean = { ...lineOf(block, axis, "x", group.index), group };
  const seeds = [];
  const rest = [];
  for (const run of group.runs.filter(run => run.status !== "unmatched")) {
    const line = { ...lineOf(block, "runs", axis, run.index), group, run };
    if (!IN_MEAN.includes(run.status) || !mean.x.length) rest.push(line);
    else if (withSeeds) seeds.push(line);
    else rest.push(...beyond(line, mean));
  }
  return { group, mean, seeds, rest };
}

// The stretches that only some seeds cover. Each begins where the mean ends.
function beyond(line, mean) {
  const parts = [];
  if (line.x[0] < mean.x[0]) parts.push({ ...slice(line, 0, indexFrom(line, mean.x[0]) + 1), to: mean.x[0] });
  if (line.x.at(-1) > mean.x.at(-1)) parts.push({ ...within(line, mean.x.at(-1), Infinity), from: mean.x.at(-1) });
  return parts;
}

// As pairs. A log scale has a gap where a value is not above 0.
function pointsOf(line, isLog, values = line.y) {
  const points = Array.from(line.x, (x, index) => [x, isLog && values[index] <= 0 ? NaN : values[index]]);
  if (points.length > 1 && points[0][0] < line.from) points[0] = between(points[0], points[1], line.from);
  if (points.length > 1 && points.at(-1)[0] > line.to)
    points[points.length - 1] = between(points.at(-2), points.at(-1), line.to);
  return points;
}

function between([x0, y0], [x1, y1], x) {
  return [x, y0 + ((y1 - y0) * (x - x0)) / (x1 - x0)];
}
