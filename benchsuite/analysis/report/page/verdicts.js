// Python's verdicts speak of all variants. While only some are in view, a line adds how those stand.

const FIRST_VERDICTS = 5;

function setUpVerdicts() {
  const verdicts = [...document.querySelectorAll(".of-env")];
  const unfold = button("", () => choose({ verdicts: choices.has("verdicts") ? null : "all" }), "link");
  verdicts.at(-1)?.after(unfold);
  const allByEnv = Map.groupBy(sweep.groups, group => group.env);
  const names = [...document.querySelectorAll(".verdict .name")].map(node => [node, node.textContent]);
  for (const [node, label] of names) highlights(node, label);
  onView(() => {
    for (const [node, label] of names) node.style.textDecorationColor = colorOf(label);
    verdicts.forEach((verdict, index) => {
      const env = sweep.envs[index];
      const groups = view.byEnv.get(env) ?? [];
      verdict.hidden = choices.has("env") && !chosen("env").includes(env);
      verdict.querySelector(".among").textContent = groups.length < allByEnv.get(env).length ? amongShown(groups) : "";
    });
    const shown = verdicts.filter(verdict => !verdict.hidden);
    const isFolded = !choices.has("verdicts");
    shown.forEach((verdict, place) => verdict.classList.toggle("print-only", isFolded && place >= FIRST_VERDICTS));
    unfold.hidden = shown.length <= FIRST_VERDICTS;
    unfold.textContent = isFolded ? `Show the verdicts on all ${shown.length} envs` : "Show fewer";
  }, /^verdicts$/);
}

function amongShown([top, ...others]) {
  if (!top?.n) return "That is of all variants. None in view has a score here.";
  const score = `${significant(top.score, tellingApart([top.score, others[0]?.score], 4))} (${top.count})`;
  if (!others.length) return `That is of all variants. The one in view, ${top.label}, scores ${score}.`;
  const standing = `That is of all variants. Of the ${whole(others.length + 1)} in view, none ranks above ${top.label}, with ${score}.`;
  const verdicts = others.map(other => pairOf(top, other).verdict);
  if (verdicts.includes(undefined)) return standing;
  const beaten = verdicts.filter(verdict => verdict === "better").length;
  if (!beaten) return `${standing} We can't tell that it is better than any of them.`;
  if (beaten === others.length) return `${standing} It is better than each of the others.`;
  return `${standing} It is better than ${beaten} of them; for the rest we can't tell.`;
}
