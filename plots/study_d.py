"""Study D: the best grid point of IWPG with each optimizer, beside Stable-Baselines3's untuned PPO and TRPO."""

from figures import load

results, folder = load("study_d", __doc__)
best = results.best(by="actor.optimizer")
best.plot(folder / "study_d.pdf", smooth=5)
best.plot(folder / "study_d_profiles.pdf", "profiles")
print(best.table(folder / "study_d.md").read_text())
