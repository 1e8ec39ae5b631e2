"""Write the finished runs of each folder as two small CSV files: their scores, and their thinned curves."""

import argparse
from pathlib import Path

from benchsuite import load_results

KEYS = ["env", "alg", "seed"]
POINTS = 40


def keep(folder: Path, output: Path) -> None:
    results = load_results(folder).filter(status="done")
    runs, curves = results.runs, results.curves
    if runs.empty or runs.duplicated(KEYS).any():
        raise SystemExit(f"{folder} must hold finished runs, of one variant for each env and algorithm.")
    runs.sort_values(KEYS)[[*KEYS, "steps", "score"]].to_csv(
        output / f"{folder.name}.csv", index=False, float_format="%.2f"
    )
    # Each point is the mean of a stretch of epochs, at the step where the stretch ends.
    stretch = (curves.epoch - 1) * POINTS // curves.groupby(KEYS, observed=True).epoch.transform("max")
    thinned = curves.groupby([*KEYS, stretch], observed=True).agg({"steps": "max", "train/return": "mean"})
    thinned.droplevel(-1).dropna().to_csv(output / f"{folder.name}_curves.csv", float_format="%.1f")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="such as runs/scores/reacher")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parent / "results")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        keep(folder, arguments.output)
