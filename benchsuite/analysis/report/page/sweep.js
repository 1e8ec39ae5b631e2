// The sweep's data, and the part of it that the filter and the choice of variants leave in view.
// A label names a variant on every env. A group is that variant on one env, with its runs. Groups come ranked.

const SELECTION = /^(env|alg|search|only|hide|(set|min|max)\.[^]*)$/;
const UNSET = "(not set)";
const sweep = {};
const view = {};

async function loadSweep() {
  Object.assign(sweep, await unpack("sweep"));
  sweep.scoreTitles = new Map(sweep.scoreTitles);
  sweep.groups = sweep.variants;
  const columns = Object.entries(sweep.runs);
  sweep.runs = [];
  for (const [index, group] of sweep.groups.entries()) {
    group.index = index;
    group.settings = new Map(group.settings);
    group.runs = Array.from({ length: group.runs }, () => {
      const run = { group, index: sweep.runs.length };
      for (const [name, column] of columns) run[name] = column[run.index];
      sweep.runs.push(run);
      return run;
    });
  }
  sweep.envs = unique(sweep.groups.map(group => group.env));
  sweep.algs = unique(sweep.groups.map(group => group.alg)).sort();
  sweep.labelCount = unique(sweep.groups.map(group => group.label)).length;
}

// For what depends on the view, and perhaps on more keys.
function onView(listener, ...keys) {
  onChoice(new RegExp([SELECTION, ...keys].map(pattern => pattern.source).join("|")), listener);
}

function updateView() {
  const tests = filterTests();
  view.passing = sweep.groups.filter(group => tests.every(test => test(group)));
  view.listed = bestFirst(view.passing);
  const isChosen = chosenTest();
  view.labels = view.listed.filter(isChosen);
  view.groups = view.passing.filter(group => isChosen(group.label));
  view.byEnv = Map.groupBy(view.groups, group => group.env);
}

function filterTests() {
  const among = (key, valueOf) => {
    const values = new Set(chosen(key));
    return group => !values.size || values.has(valueOf(group));
  };
  const matches = searchFor("search");
  const tests = [
    among("env", group => group.env),
    among("alg", group => group.alg),
    group => matches(() => group.label),
  ];
  for (const [key] of sweep.settingValues) {
    tests.push(among(`set.${key}`, group => group.settings.get(key) ?? UNSET));
    if (choices.has(`min.${key}`)) tests.push(group => Number(group.settings.get(key)) >= Number(choice(`min.${key}`)));
    if (choices.has(`max.${key}`)) tests.push(group => Number(group.settings.get(key)) <= Number(choice(`max.${key}`)));
  }
  return tests;
}

function chosenTest() {
  const only = new Set(chosen("only"));
  const hidden = new Set(chosen("hide"));
  return label => (only.size ? only.has(label) : !hidden.has(label));
}

// Labels by their places on the envs that they ran on.
function bestFirst(groups) {
  const places = new Map();
  for (const rivals of Map.groupBy(groups, group => group.env).values()) {
    let place = 0;
    rivals.forEach((group, index) => {
      if (group.score !== rivals[place].score) place = index; // ties share their place
      if (!places.has(group.label)) places.set(group.label, []);
      places.get(group.label).push(group.n ? (place + 0.5) / rivals.length : 1);
    });
  }
  const usual = new Map([...places].map(([label, own]) => [label, own.reduce((a, b) => a + b) / own.length]));
  return [...usual.keys()].sort((a, b) => usual.get(a) - usual.get(b));
}

function isNumeric(values) {
  return values.every(value => value.trim() !== "" && Number.isFinite(Number(value)));
}
