"""Learning curves and final scores of benchmarks/first_comparison.py."""

from figures import load

results, folder = load("first_comparison", __doc__)
results.plot(folder / "first_comparison.png", smooth=5)
results.plot(folder / "first_comparison_scores.png", "intervals")
print(results)
