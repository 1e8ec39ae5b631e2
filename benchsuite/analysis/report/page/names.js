// Short names for the variants in view: only what tells them apart.

const LONG_NAME = 36; // letters
const BETWEEN_VALUES = "\u00a0· ";
const naming = {};

function updateNames() {
  naming.shared = sharedParts();
  naming.keys = gridKeys(view.listed.map(ownParts));
}

// The algorithm and settings that every label has. One label alone keeps them.
function sharedParts() {
  if (view.listed.length < 2) return [];
  const { alg, settings } = view.passing[0];
  const parts = [alg, ...[...settings].map(([key, value]) => `${key}=${value}`)];
  return parts.filter(part => view.listed.every(label => label.split(", ").includes(part)));
}

function ownParts(label) {
  return label.split(", ").filter(part => !naming.shared.includes(part));
}

// Where long names all have the same settings, those are said once, and a name is only their values.
function gridKeys(names) {
  if (names.length < 2 || names.every(parts => parts.join(", ").length <= LONG_NAME)) return [];
  const keys = names[0].map(part => part.split("=")[0]);
  const hasKeys = parts =>
    parts.length === keys.length && parts.every((part, place) => part.startsWith(`${keys[place]}=`));
  return keys.length > 1 && names.every(hasKeys) ? keys : [];
}

function nameOf(label) {
  const parts = ownParts(label);
  if (!naming.keys.length) return parts.join(", ") || label;
  return parts.map((part, place) => part.slice(naming.keys[place].length + 1)).join(BETWEEN_VALUES);
}

function keysText() {
  return naming.keys.join(BETWEEN_VALUES);
}

function namesExplained() {
  const sentences = [];
  if (naming.keys.length) sentences.push(`Names give ${keysText()}.`);
  if (naming.shared.length) sentences.push(`All have ${naming.shared.join(", ")}.`);
  return sentences.join(" ");
}
