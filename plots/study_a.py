"""Study A: what switching on each code-level ingredient does to the final score."""

from figures import load

SWITCHES = [
    "normalize_observations",
    "normalize_advantages",
    "scale_rewards",
    "actor.max_grad_norm",
    "entropy_bonus",
    "noise",
    "actor.anneal_lr",
]
OFF = {"noise": "fixed"}  # for the others, off is the lowest value

results, folder = load("study_a", __doc__)
# The switches were drawn at random, so all runs count, though few have a twin that differs in just one.
results.plot(folder / "study_a.pdf", "effects", settings=SWITCHES, baselines=OFF, matched=False)
print(results.table(folder / "study_a.md", results.effect(*SWITCHES, baselines=OFF, matched=False)).read_text())
