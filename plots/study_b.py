"""Study B: the best grid point of each advantage estimator and trust region."""

from figures import load

results, folder = load("study_b", __doc__)
# For IWPG, target_kl switches early stopping on. For NPG and TRPO it is the step size that the grid tunes.
first_order = results.filter(alg=["iwpg", "ppo"]).best(by=["advantage", "target_kl"])
natural = results.filter(alg=["npg", "trpo"]).best(by="advantage")
best = first_order + natural
best.plot(folder / "study_b.pdf", "intervals")
print(best.table(folder / "study_b.md").read_text())
