// Controls that each show and change one of the reader's choices.

function labelled(text, control) {
  return element("label", {}, text, control);
}

// `options` are pairs of a value and its text. The first is the default.
function menu(key, options) {
  const select = element("select", {
    name: key,
    onchange: () => choose({ [key]: select.selectedIndex ? select.value : null }),
  });
  setOptions(select, options);
  onChoice(key, () => showOption(select));
  return select;
}

function setOptions(select, options) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  showOption(select);
}

function showOption(select) {
  select.value = choice(select.name);
  if (select.selectedIndex < 0) select.selectedIndex = 0;
}

function checkbox(key, text) {
  const box = element("input", {
    type: "checkbox",
    name: key,
    onchange: () => choose({ [key]: box.checked ? "yes" : null }),
  });
  onChoice(key, () => (box.checked = choices.has(key)));
  return element("label", {}, box, text);
}

function field(key, type, placeholder) {
  const input = element("input", { type, name: key, placeholder, ariaLabel: placeholder, step: "any" });
  input.oninput = () => choose({ [key]: input.value || null });
  onChoice(key, () => {
    if (input.value !== choice(key, "")) input.value = choice(key, "");
  });
  return input;
}

// Any number of `values` can be on. With none chosen, `defaults` are.
function chips(key, values, defaults = []) {
  const current = () => (choices.has(key) ? chosen(key) : defaults);
  const buttons = values.map(value => button(value, () => choose({ [key]: toggled(current(), value) })));
  onChoice(key, () => buttons.forEach((chip, index) => (chip.ariaPressed = current().includes(values[index]))));
  const box = element("div", { className: "chips" }, ...buttons);
  box.dataset.key = key;
  return box;
}

function toggled(values, value) {
  return values.includes(value) ? values.filter(other => other !== value) : [...values, value];
}

// A test of whether a text has all the words that were typed into a field.
function searchFor(key) {
  const words = choice(key, "")
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  const tests = words.map(wordTest);
  return text => tests.every(test => test(text().toLowerCase()));
}

// `gamma=0.9` finds that number however it is written, and not 0.99. Any other word may be part of a longer one.
function wordTest(word) {
  const [, name, value] = word.match(/^([\w.]+)=(.+)$/) ?? [];
  if (!name || !isNumeric([value])) return text => text.includes(word);
  const pattern = new RegExp(`(?<!\\w)${name.replaceAll(".", "\\.")}=([^\\s,)]+)`, "g");
  return text => [...text.matchAll(pattern)].some(([, found]) => Number(found) === Number(value));
}
