"""Study C: the distribution of final scores over the whole grid, for each structural ingredient."""

from figures import load

BASELINE = {"initialization": "kaiming", "actor.optimizer": "adam", "shared_layers": False, "actor.epsilon": 1e-8}

results, folder = load("study_c", __doc__)
for ingredient in BASELINE:
    others = {name: value for name, value in BASELINE.items() if name != ingredient}
    # SGD's rates are ten times the others', so the grids are taken whole.
    pooled = results.filter(others).pool(by=ingredient, matched=False)
    pooled.plot(folder / f"study_c_{ingredient.removeprefix('actor.')}.pdf", "distributions")
