// Numbers as text.

const MOST_DIGITS = 7; // what the curves are stored with
const numberFormats = new Map();

// Rounds as Python does, which writes the verdicts: from the exact value, and a tie to the even digit.
function formatted(value, options) {
  const key = JSON.stringify(options);
  if (!numberFormats.has(key)) {
    const format = new Intl.NumberFormat("en", { signDisplay: "negative", roundingMode: "halfEven", ...options });
    numberFormats.set(key, format);
  }
  return numberFormats.get(key).format(value.toPrecision(25));
}

// With so many significant digits, but never fewer than come before the point.
function significant(value, digits = 4) {
  if (!Number.isFinite(value)) return "";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return Number(value.toPrecision(digits)).toExponential();
  if (size >= 10 ** digits) return whole(value);
  return formatted(value, { maximumSignificantDigits: digits });
}

// A format with the fewest digits, from `digits`, that tell these values apart.
function tellingApart(values, digits) {
  const known = values.filter(Number.isFinite);
  const count = digits => new Set(known.map(value => value.toPrecision(digits))).size;
  const most = count(MOST_DIGITS);
  while (digits < MOST_DIGITS && count(digits) < most) digits++;
  return digits;
}

// The same decimals for all `values`, unless they differ too much in size. There are enough to tell them apart,
// and the two ends of each of the `intervals`.
function columnFormat(values, intervals) {
  const known = values.filter(Number.isFinite).sort((a, b) => a - b);
  const ends = intervals.filter(pair => pair.every(Number.isFinite));
  if ([...known, ...ends.flat()].every(Number.isInteger)) return significant;
  const neighbours = known.slice(1).map((value, place) => [known[place], value]);
  const sizes = known
    .filter(Boolean)
    .map(Math.abs)
    .sort((a, b) => a - b);
  const usual = sizes[sizes.length >> 1] ?? 1;
  if (usual < 1e-3 || sizes.at(-1) >= 1e15) {
    const digits = [...neighbours, ...ends].reduce((least, pair) => tellingApart(pair, least), 4);
    return value => significant(value, digits);
  }
  const decimals = decimalsFor([...neighbours, ...ends], usual);
  const options = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const isLost = value => value !== 0 && Math.abs(value) < 10 ** -decimals;
  return value => (!Number.isFinite(value) || isLost(value) ? significant(value, 2) : formatted(value, options));
}

// Those that give a `usual` number four digits, or more if the two of a pair would look the same.
function decimalsFor(pairs, usual) {
  const before = Math.floor(Math.log10(usual)) + 1;
  const most = Math.max(0, MOST_DIGITS - before);
  const alike = decimals => pairs.filter(([a, b]) => a.toFixed(decimals) === b.toFixed(decimals)).length;
  let decimals = Math.max(4 - before, usual < 1e5 ? 1 : 0);
  while (decimals < most && alike(decimals) > alike(most)) decimals++;
  return decimals;
}

function whole(value) {
  return Number.isFinite(value) ? formatted(value, { maximumFractionDigits: 0 }) : "";
}

function tickText(value) {
  const isRound = Math.abs(value) >= 1000 && Math.abs(value) < 1e15 && value % 100 === 0;
  return isRound ? formatted(value, { notation: "compact", maximumSignificantDigits: 9 }) : significant(value, 9);
}

function counted(number, noun) {
  return `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
}
