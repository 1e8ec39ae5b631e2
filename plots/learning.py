"""The scores of benchmarks/learning.py beside the least that each must reach. It exits with 1 if one falls short."""

import runpy
import sys
from pathlib import Path

from figures import load

results, folder = load("learning", __doc__)
results.plot(folder / "learning.png", smooth=5)
short = False
for alg, env, changes, least in runpy.run_path(str(Path(__file__).parent.parent / "benchmarks/learning.py"))["CHECKS"]:
    head = {"categorical": "categorical" in changes} if alg == "dqn" else {}
    runs = results.filter(head, alg=alg, env=env).runs
    short |= not runs.score.mean(skipna=False) >= least
    print(
        f"{alg} {changes or ''} on {env}, {runs.steps.max():,} steps: "
        f"{runs.score.mean():.0f} (least {least}) from {runs.score.round().tolist()}"
    )
sys.exit(short)
