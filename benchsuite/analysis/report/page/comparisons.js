// The section of comparisons: each variant in view against the best, against another, or against all others.

const MOST_FOR_ALL_PAIRS = 20;
const CORRECTED = "Tests and their 95% intervals are corrected for all pairs in the report, whichever are in view.";

function setUpComparisons() {
  const baseline = menu("against", []);
  const words = caption();
  const table = new Table("comparisons");
  byId("comparisons").append(
    element("div", { className: "controls" }, labelled("Against", baseline)),
    words,
    table.node,
  );
  byId("comparisons").hidden = sweep.groups.length === sweep.envs.length;
  onView(() => {
    const options = [["best", "the top scorer in view"]];
    if (view.labels.length <= MOST_FOR_ALL_PAIRS) options.push(["all", "each other"]);
    setOptions(baseline, [...options, ...view.labels.map(label => [`=${label}`, nameOf(label)])]);
    const parts = [...view.byEnv.values()].map(groups => pairsAgainst(baseline.value, groups));
    const rows = parts.flat();
    const rivals = unique(rows.map(pair => pair.b.label));
    const against = column("Against", "text", pair => nameOf(pair.b.label), {
      saved: pair => pair.b.label,
      savedOnly: rivals.length === 1,
      inLatex: true,
    });
    table.show(
      [variantColumn(pair => pair.a.label), envColumn(pair => pair.a.env), ...verdictColumns(against)],
      ...parts,
    );
    const subject = rivals.length === 1 ? `Each variant against ${nameOf(rivals[0])}. ` : "";
    const method = `${CORRECTED} The seeds needed are a rough count per variant.`;
    words.textContent = rows.length ? `${subject}${method}` : "There is no pair in view to compare.";
  }, /^against$/);
}

function pairsAgainst(baseline, groups) {
  if (baseline === "all") return groups.flatMap((a, place) => groups.slice(place + 1).map(b => pairOf(a, b)));
  const rival = baseline === "best" ? groups[0] : groups.find(group => `=${group.label}` === baseline);
  return rival ? groups.filter(group => group !== rival).map(group => pairOf(group, rival)) : [];
}

function verdictColumns(against = null) {
  const unit = { unit: "difference" };
  return [
    column("Verdict", "word", "verdict", { className: row => (row.verdict in OPPOSITE ? row.verdict : "") }),
    against,
    column("Difference", "number", "difference", unit),
    column("Low", "number", "low", unit),
    column("High", "number", "high", unit),
    column("p", "number", "p", { format: value => significant(value, 2) }),
    column("Seeds needed", "number", "seeds", { format: whole }),
    column("Note", "note", "note"),
  ];
}
