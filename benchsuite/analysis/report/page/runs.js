// The list of runs, and that of what went wrong with some.

const MOST_NAMED_RUNS = 200;

function setUpRuns() {
  const table = new Table("runs", {
    details: runDetails,
    keyOf: run => JSON.stringify([run.group.env, run.group.label, run.seed, run.folder]),
  });
  const states = chips("status", unique(sweep.runs.map(run => run.status)));
  const controls = element("div", { className: "controls" }, field("find", "search", "Search runs"), states);
  const words = element("p", { className: "caption screen-only" });
  const narrowed = element("p", { className: "caption print-only" });
  byId("runs").append(controls, words, narrowed, table.node);
  const settingTexts = sweep.runSettings.map(settings => settings.map(pair => pair.join("=")).join(" "));
  const textOf = run =>
    [
      run.group.label,
      run.group.env,
      `seed=${run.seed}`,
      run.status,
      run.folder,
      run.error,
      settingTexts[run.settings],
    ].join(" ");
  onView(() => {
    const matches = searchFor("find");
    const wanted = chosen("status");
    const inView = view.groups.flatMap(group => group.runs);
    const runs = inView.filter(run => (!wanted.length || wanted.includes(run.status)) && matches(() => textOf(run)));
    table.show(runColumns(), ...Map.groupBy(runs, run => run.group.env).values());
    words.textContent = runs.length
      ? "Open a run for its folder and all its settings. The search reads those too."
      : "No run in view matches.";
    narrowed.textContent =
      runs.length < inView.length ? `Only those that match: ${[...wanted, ...chosen("find")].join(", ")}.` : "";
  }, /^(find|status)$/);
}

function runColumns() {
  return [
    variantColumn(run => run.group.label),
    envColumn(run => run.group.env),
    column("Seed", "number", "seed", { format: String }),
    column("Score", "number", "score"),
    column("Status", "word", "status", { className: run => run.status }),
    column("Steps", "number", "steps", { format: whole }),
    column("Seconds", "number", "seconds", { format: value => significant(value, 3) }),
    column("Note", "word", "note"),
    column("Folder", "text", "folder", { savedOnly: true }),
  ];
}

function runDetails(run) {
  const settings = sweep.runSettings[run.settings].map(([key, value]) =>
    element("div", {}, element("dt", {}, key), element("dd", {}, value)),
  );
  return element(
    "div",
    {},
    run.folder ? element("code", {}, run.folder) : null,
    run.ending ? caption(`Ended by ${run.ending}.`) : null,
    run.error ? element("pre", {}, run.error) : null,
    settings.length ? element("dl", {}, ...settings) : caption("These logs record no settings."),
  );
}

function setUpProblems() {
  const list = element("div");
  byId("problems").append(list);
  const draw = (isPrinting = false) => {
    const groups = new Set(view.groups);
    const inView = sweep.problems.map(problem => ({
      ...problem,
      runs: problem.runs.map(index => sweep.runs[index]).filter(run => groups.has(run.group)),
    }));
    const entries = inView.filter(problem => problem.runs.length).map(problem => problemEntry(problem, isPrinting));
    list.replaceChildren(
      ...(entries.length ? entries : [caption(sweep.problems.length ? "None among the variants in view." : "None.")]),
    );
  };
  onView(() => draw());
  addEventListener("beforeprint", () => draw(true));
  addEventListener("afterprint", () => draw());
}

function problemEntry({ status, cause, runs }, isPrinting) {
  const key = JSON.stringify([status, cause]);
  const summary = element(
    "summary",
    {},
    element("b", { className: status }, `${whole(runs.length)} ${status}`),
    ` · ${cause}`,
  );
  const named = (isPrinting ? runs : runs.slice(0, MOST_NAMED_RUNS)).map(run => {
    const reached = run.steps === null ? "" : `, logged up to ${counted(run.steps, "step")}`;
    return element("li", {}, `${run.group.env}, ${run.group.label}, seed ${run.seed}${reached}`);
  });
  if (named.length < runs.length)
    named.push(element("li", {}, `and ${whole(runs.length - named.length)} more, in the list of runs`));
  const error = runs[0].error ? [caption("The first of them:"), element("pre", {}, runs[0].error)] : [];
  const open = isPrinting || (memory.opened ?? []).includes(key);
  summary.onclick = () => {
    memory.opened = toggled(memory.opened ?? [], key);
    remember();
  };
  return element("details", { open }, summary, element("ul", {}, ...named), ...error);
}
