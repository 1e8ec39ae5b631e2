// The reader's choices, which live in the address after its #, so that a link or a reload brings them back.

let choices = new URLSearchParams(location.hash.slice(1));
// What a reload should keep, but a link should not: the place in the page, colours, and what is opened.
const memory = history.state ?? {};
const listeners = [];
// Updates unpack data, so they take turns. This resolves when the page shows the last choice.
let updated = Promise.resolve();

function choice(key, otherwise = null) {
  return choices.get(key) ?? otherwise;
}

function chosen(key) {
  return choices.getAll(key);
}

// Each value is text, a list of texts, or null for the default.
function choose(changes) {
  for (const [key, values] of Object.entries(changes)) {
    choices.delete(key);
    for (const value of [values ?? []].flat()) choices.append(key, value);
  }
  remember();
  announce(Object.keys(changes));
}

function remember() {
  history.replaceState(memory, "", `#${choices}`);
}

// `keys` is a key or a pattern of keys. The listener is also called once at the start.
function onChoice(keys, listener) {
  listeners.push({ matches: key => (keys instanceof RegExp ? keys.test(key) : key === keys), listener });
  schedule(listener);
}

function announce(keys) {
  for (const { matches, listener } of listeners) {
    if (keys.some(matches)) schedule(listener);
  }
}

const waiting = new Set();

function schedule(listener) {
  if (waiting.has(listener)) return;
  waiting.add(listener);
  updated = updated
    .then(() => waiting.delete(listener))
    .then(listener)
    .catch(reportError);
}

addEventListener("hashchange", () => {
  const before = [...choices.keys()];
  choices = new URLSearchParams(location.hash.slice(1));
  announce([...before, ...choices.keys()]);
});
