// Numbers as text.

const MOST_DIGITS = 7; // what the curves are stored with
const numberFormats = new Map();

function numberFormat(options) {
  const key = JSON.stringify(options);
  if (!numberFormats.has(key))
    numberFormats.set(key, new Intl.NumberFormat("en", { signDisplay: "negative", ...options }));
  return numberFormats.get(key);
}

// With so many significant digits, but never fewer than come before the point.
function significant(value, digits = 4) {
  if (!Number.isFinite(value)) return "";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return Number(value.toPrecision(digits)).toExponential();
  if (size >= 10 ** digits) return numberFormat({ maximumFractionDigits: 0 }).format(value);
  return numberFormat({ maximumSignificantDigits: digits }).format(value);
}

// A format with the fewest digits, from `digits`, that tell these values apart.
function tellingApart(values, digits) {
  const known = values.filter(Number.isFinite);
  const count = digits => new Set(known.map(value => value.toPrecision(digits))).size;
  const most = count(MOST_DIGITS);
  while (digits < MOST_DIGITS && count(digits) < most) digits++;
  return digits;
}

// The same decimals for a whole column, unless its numbers differ too much in size.
function columnFormat(values) {
  const sizes = values
    .filter(value => Number.isFinite(value) && value !== 0)
    .map(Math.abs)
    .sort((a, b) => a - b);
  if (sizes.every(Number.isInteger)) return significant;
  const digits = tellingApart(values, 4);
  const usual = sizes[sizes.length >> 1];
  if (usual < 1e-3 || sizes.at(-1) >= 1e15) return value => significant(value, digits);
  const decimals = Math.max(digits - 1 - Math.floor(Math.log10(usual)), usual < 1e5 ? 1 : 0);
  const format = numberFormat({ minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  const isLost = value => value !== 0 && Math.abs(value) < 10 ** -decimals;
  return value => (!Number.isFinite(value) || isLost(value) ? significant(value, 2) : format.format(value));
}

function whole(value) {
  return Number.isFinite(value) ? numberFormat({ maximumFractionDigits: 0 }).format(value) : "";
}

function tickText(value) {
  const isRound = Math.abs(value) >= 1000 && Math.abs(value) < 1e15 && value % 100 === 0;
  return isRound
    ? numberFormat({ notation: "compact", maximumSignificantDigits: 9 }).format(value)
    : significant(value, 9);
}

function counted(number, noun) {
  return `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
}
