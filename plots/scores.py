"""The baselines beside published scores, and a figure for each suite. It exits with 1 if a mean is below its least."""

import argparse
import sys
from pathlib import Path

import pandas as pd
from figures import BENCHMARKS, add_output

from benchsuite import Results, load_results
from benchsuite.analysis import baselines

PUBLISHED = {"sb3": ("Stable-Baselines3", "--"), "zoo": ("Zoo", ":")}
ON_POLICY = ["ppo", "trpo", "npg", "iwpg", "a2c", "vpg", "es"]


def draw(results: Results, runs: pd.DataFrame, references: pd.DataFrame, path: Path) -> None:
    """For one algorithm alone, there is room for its final scores and the published ones."""
    points = max(len(run.curve["steps"]) for run in results.records)
    caption = f"Line: mean of runs, thinned to at most {points} means."
    if runs.alg.nunique() > 2:
        figure = results.plot(band="none", caption=caption)
    else:
        figure = results.plot(band="interval", caption=f"{caption} Band: 95% t interval over seeds.")
    for panel in figure.axes if runs.alg.nunique() == 1 else ():
        own, published = (table[table.env == panel.get_title()] for table in (runs, references))
        panel.plot(own.steps, own.score, "o", color="black", markersize=3.5, label="Final evaluations")
        for source, (name, dashes) in PUBLISHED.items():
            for score in published[source].dropna():
                panel.axhline(score, color="#555555", linestyle=dashes, linewidth=1, label=name)
        panel.legend(loc="lower right", fontsize=8, frameon=False)
    figure.savefig(path, dpi=130)


parser = argparse.ArgumentParser(description=__doc__)
add_output(parser)
folder = parser.parse_args().output
folder.mkdir(parents=True, exist_ok=True)
short = False
for suite, references in pd.read_csv(BENCHMARKS / "references.csv").groupby("suite"):
    results = load_results(baselines.FOLDER / f"{suite}.zip")  # not as baselines, so that algorithms have plain names
    runs = results.runs
    drawn = references[references.alg.isin(runs.alg)]
    if suite == "classic":  # one figure has too few colours for all
        draw(results.filter(alg=ON_POLICY), runs, drawn, folder / "classic_on_policy.png")
        draw(results.filter(alg=lambda alg: alg not in ON_POLICY), runs, drawn, folder / "classic_off_policy.png")
    else:
        draw(results, runs, drawn, folder / f"{suite}.png")
    table = runs.groupby(["env", "alg", "steps"]).score.agg(["mean", "std", "count"]).reset_index()
    table = table.merge(references.drop(columns="suite").dropna(axis=1, how="all"), "left")
    short |= bool((table["mean"] < table.least).any())
    print(f"\n{suite}:\n{table.round(1).to_string(index=False, na_rep='')}")
sys.exit(short)
