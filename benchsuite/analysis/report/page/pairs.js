// Looks up the verdicts that Python gave. They are corrected for all pairs in the report, whichever ones are in view.

const OPPOSITE = { better: "worse", worse: "better" };
const pairs = {};

async function loadPairs() {
  const block = await unpack("pairs");
  const places = new Map();
  block.first.forEach((first, place) => places.set(first * sweep.groups.length + block.second[place], place));
  Object.assign(pairs, block, { places });
}

// The difference `a - b` and the verdict on `a`. Of a large sweep, only pairs with a leading variant are known.
function pairOf(a, b) {
  const [first, second] = [Math.min(a.index, b.index), Math.max(a.index, b.index)];
  const place = pairs.places.get(first * sweep.groups.length + second);
  if (place === undefined) return { a, b, note: "not in this page: narrow the report with --where" };
  const at = name => pairs[name][place];
  const pair = { a, b, p: at("p_value"), seeds: at("seeds_needed"), note: at("note") };
  if (a.index === first)
    return { ...pair, difference: at("difference"), low: at("low"), high: at("high"), verdict: at("verdict") };
  const verdict = OPPOSITE[at("verdict")] ?? at("verdict");
  return { ...pair, difference: -at("difference"), low: -at("high"), high: -at("low"), verdict };
}
