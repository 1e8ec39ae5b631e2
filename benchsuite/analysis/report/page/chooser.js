// The one filter and the one choice of variants, which the whole page follows.

const MOST_CHIPS = 12; // a number with more values gets a range
const FEW_BEST = 5;
const FIRST_LISTED = 200;

function setUpChooser() {
  const facets = [];
  if (sweep.envs.length > 1) facets.push(element("h4", {}, "Env"), chips("env", sweep.envs));
  if (sweep.algs.length > 1) facets.push(element("h4", {}, "Algorithm"), chips("alg", sweep.algs));
  for (const [key, values] of sweep.settingValues) facets.push(element("h4", {}, key), facetOf(key, values));
  if (facets.length) byId("facets").append(heading("Filter", button("Clear", clearSelection)), ...facets);

  const count = element("span", { id: "chosen-count" });
  const shortcuts = [
    button("All", () => setChosen(view.listed, true)),
    button("None", () => setChosen(view.listed, false)),
    button(`Best ${FEW_BEST}`, () => choose({ only: view.listed.slice(0, FEW_BEST), hide: null })),
  ];
  const shared = caption();
  byId("choice").append(heading(count, ...shortcuts), field("search", "search", "Search variants"), shared);

  const opener = byId("open-chooser");
  opener.onclick = () => openChooser(!byId("chooser").classList.contains("open"));
  onView(() => {
    count.textContent = `${whole(view.labels.length)} of ${counted(sweep.labelCount, "variant")}`;
    opener.textContent = `Variants ${whole(view.labels.length)}/${whole(sweep.labelCount)}`;
    shared.textContent = `Best first. ${namesExplained()}`;
    listVariants();
    describeSelection();
  }, /^listed$/);
}

function openChooser(isOpen) {
  byId("chooser").classList.toggle("open", isOpen);
  byId("open-chooser").ariaExpanded = isOpen;
}

function heading(title, ...buttons) {
  return element("h3", {}, title, element("span", { className: "tools" }, ...buttons));
}

function facetOf(key, values) {
  if (values.length > MOST_CHIPS && isNumeric(values)) {
    const ends = [
      field(`min.${key}`, "number", `from ${significant(Number(values[0]), 2)}`),
      field(`max.${key}`, "number", `to ${significant(Number(values.at(-1)), 2)}`),
    ];
    return element("div", { className: "range" }, ...ends);
  }
  const isEverywhere = sweep.groups.every(group => group.settings.has(key));
  return chips(`set.${key}`, isEverywhere ? values : [...values, UNSET]);
}

function selectionKeys() {
  return unique([...choices.keys()]).filter(key => SELECTION.test(key));
}

function clearSelection() {
  choose(Object.fromEntries(selectionKeys().map(key => [key, null])));
}

// The address names the chosen variants or the others, whichever are fewer.
function setChosen(labels, isOn) {
  const changed = new Set(labels);
  const wasOn = chosenTest();
  const all = unique(sweep.groups.map(group => group.label));
  const { on = [], off = [] } = Object.groupBy(all, label =>
    (changed.has(label) ? isOn : wasOn(label)) ? "on" : "off",
  );
  if (on.length < off.length) choose({ only: on.length ? on : "", hide: null });
  else choose({ only: null, hide: off });
}

function listVariants() {
  const list = byId("variant-list");
  const focus = [...list.querySelectorAll("input")].indexOf(document.activeElement);
  const labels = choices.has("listed") ? view.listed : view.listed.slice(0, FIRST_LISTED);
  const byLabel = Map.groupBy(view.passing, group => group.label);
  const isOneEnv = unique(view.passing.map(group => group.env)).length === 1;
  const isChosen = chosenTest();
  const digits = tellingApart(
    view.passing.slice(0, FEW_BEST).map(group => group.score),
    4,
  );
  const scoreText = label => (isOneEnv ? significant(byLabel.get(label)[0].score, digits) : "");
  list.replaceChildren(...labels.map(label => variantItem(byLabel.get(label), isChosen(label), scoreText(label))));
  if (labels.length < view.listed.length) {
    list.append(
      element(
        "li",
        {},
        button(`List all ${whole(view.listed.length)}`, () => choose({ listed: "all" }), "link"),
      ),
    );
  }
  list.querySelectorAll("input")[focus]?.focus({ preventScroll: true });
}

function variantItem(groups, checked, score) {
  const { label } = groups[0];
  const box = element("input", { type: "checkbox", checked, onchange: () => setChosen([label], box.checked) });
  const name = element("label", { title: label }, box, swatch(checked ? colorOf(label) : "transparent"), nameOf(label));
  const lost = groups.reduce((sum, group) => sum + group.lost, 0);
  const caution = lost ? element("span", { className: "score caution" }, `${lost} lost`) : null;
  const shownScore = score ? element("span", { className: "score" }, score) : null;
  return highlights(element("li", {}, name, caution, shownScore), label);
}

// At the top of the page, so that a printout or a link can't hide that it shows only a part.
function describeSelection() {
  const filters = selectionKeys()
    .filter(key => key !== "only" && key !== "hide")
    .map(filterText);
  const shown = `Showing ${whole(view.labels.length)} of ${counted(sweep.labelCount, "variant")}`;
  const text = filters.length ? `${shown}, with ${filters.join("; ")}. ` : `${shown}. `;
  byId("selection").replaceChildren(text, button("Show everything", clearSelection, "link"));
  byId("selection").hidden = !selectionKeys().length;
}

function filterText(key) {
  if (key === "search") return `“${choice(key)}” in their label`;
  const [, kind, name] = key.match(/^(?:(set|min|max)\.)?([^]*)$/);
  if (kind && !sweep.settingValues.some(([key]) => key === name))
    return `no filter on ${name}, which does not vary here`;
  const sign = { min: " ≥ ", max: " ≤ " }[kind] ?? "=";
  return `${name}${sign}${chosen(key).join(" or ")}`;
}
