"""One self-contained HTML page: verdicts, tables, curves, failures and provenance."""

import math
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from benchsuite.analysis.aggregates import References
from benchsuite.analysis.budgets import unequal_budgets
from benchsuite.analysis.caveats import mixed_code
from benchsuite.analysis.comparisons import readable_baseline
from benchsuite.analysis.curves import mean_curve, value_range
from benchsuite.analysis.groups import Group, by_task, leaders, split
from benchsuite.analysis.measures import RETURNS
from benchsuite.analysis.plots.canvas import COLORS
from benchsuite.analysis.run import load_curves
from benchsuite.analysis.run_set import RunSet
from benchsuite.analysis.tables import cell_text
from benchsuite.errors import BadInput, last_line
from benchsuite.runs.files import write_whole

POINTS = 120  # per curve


def write_report(results: RunSet, path: Path, references: References | None) -> Path:
    tasks = by_task(results.groups)
    baseline = readable_baseline(results.groups)
    pairs = results.compare(baseline)
    scores = results.summary().drop(columns=["variant", "alg"])
    tables = [("Scores", f"{results.measure.title}: the mean with its 95% t interval over seeds.", scores)]
    method = "Tests are corrected for all pairs. The verdict is on a; seeds_needed is a rough count per variant."
    if len(pairs):
        tables.append(("Each variant against the best" if baseline else "All pairs", method, pairs))
    with suppress(BadInput):  # nothing varies
        tables.append(("Effects of settings", f"Where all other settings are equal. {method}", results.effect()))
    with suppress(BadInput):
        caption = "Each setting's share of the variance among the scores."
        tables.append(("Which settings matter", caption, results.importance()))
    notes = list(results.warnings)
    if len(tasks) > 1:
        try:
            across = results.aggregate(references)
            scale = (
                f"Normalised by {across.pop('normalized_by').iloc[0]}. Intervals: "
                "95% stratified bootstrap, widened for few seeds."
            )
            tables.insert(1, ("Across envs", scale, across))
        except BadInput as error:
            notes.append(f"There are no scores across envs. {error}")

    load_curves(results.records)
    colors = {label: index for index, label in enumerate(dict.fromkeys(group.label for group in results.groups))}
    failures = split(
        (run for run in results.records if run.status in ("failed", "dead")),
        lambda run: run.details.get("error") or "The process died.",
    )
    folder = files("benchsuite.analysis")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(
        folder.joinpath("report.html").read_text("utf-8")
    )
    page = template.render(
        made=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        states=Counter(run.status for run in results.records),
        notes=notes,
        verdicts=[
            (task, _verdict(groups, pairs[pairs.env == task], results.optimistic)) for task, groups in tasks.items()
        ],
        tables=[(title, caption, list(table.columns), _rows(table)) for title, caption, table in tables],
        failures=failures,
        last_line=last_line,
        provenance=_provenance(results),
        data={
            "palette": COLORS,
            "charts": [chart for task, groups in tasks.items() for chart in _charts(task, groups, colors)],
        },
        script=folder.joinpath("report.js").read_text("utf-8"),
    )
    write_whole(path, page.encode(errors="replace"))
    return path


def _verdict(groups: list[Group], pairs: pd.DataFrame, optimistic: Collection[Group]) -> str:
    best, *tied = leaders(groups)
    if not len(best.scores):
        return "No run has finished with a score yet."
    if len(groups) == 1:
        return f"{best.label} scores {cell_text(best.mean)} ({best.count_text()}). There is nothing to compare it with."
    sentences = [_standing(best, tied, groups), *_findings(best.label, pairs)]
    if unequal_budgets(groups):
        sentences.append("The variants trained for unequal steps.")
    if mixed_code(groups):
        sentences.append("Different code made their runs.")
    if best in optimistic:
        sentences.append("As the best point of a grid, its score is optimistic.")
    return " ".join(sentences)


def _standing(best: Group, tied: list[Group], groups: list[Group]) -> str:
    score = f"{cell_text(best.mean)} ({best.count_text()})"
    if tied:
        others = tied[0].label if len(tied) == 1 else f"{len(tied)} others"
        text = f"{best.label} ties with {others}, at {score}."
    else:
        text = f"{best.label} leads, with {score}."
    sign = best.measure.sign
    if any(sign * group.mean > sign * best.mean for group in groups):
        text += " Variants with a better mean have runs that were lost or fell short."
    return text


def _findings(label: str, pairs: pd.DataFrame) -> list[str]:
    own = pairs[(pairs.a == label) | (pairs.b == label)]
    beaten = int((own.verdict == np.where(own.a == label, "better", "worse")).sum())
    if beaten == len(own):
        return ["It is better than every other variant."]
    if beaten:
        sentences = [f"It is better than {beaten} of the {len(own)} others; for the rest we can't tell."]
    else:
        sentences = ["We can't tell that it is better than any other."]
    if own.seeds_needed.notna().any():
        sentences.append(f"About {own.seeds_needed.min():,.0f} seeds each would settle the clearest open pair.")
    return sentences


def _rows(table: pd.DataFrame) -> list[list[tuple[str, bool]]]:
    return [
        [(cell_text(value), isinstance(value, int | float) and not isinstance(value, bool)) for value in row]
        for row in table.itertuples(index=False)
    ]


def _numbers(values: Any) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.5g}") for value in values.tolist()]


def _charts(task: str, groups: list[Group], colors: dict[str, int]) -> list[dict[str, Any]]:
    charts, ranked = [], sorted(groups, key=lambda group: group.merit, reverse=True)
    metrics = dict(RETURNS)
    if scored_by := groups[0].measure.metric:
        metrics.setdefault(scored_by, scored_by)
    for metric, name in metrics.items():
        if not any(np.isfinite((run.curve or {}).get(metric, [])).sum() > 1 for group in groups for run in group.runs):
            continue
        series = []
        curves = {group: mean_curve(group, metric, "steps", 1, POINTS) for group in ranked}
        limits = value_range(curves.values())
        for group, curve in curves.items():
            others = [
                [_numbers(part[np.unique(np.linspace(0, len(part) - 1, POINTS // 2).astype(int))]) for part in line]
                for line in curve.others
            ]
            numbers = dict(
                zip(("x", "mean", "low", "high"), map(_numbers, (curve.x, curve.mean, *curve.band("interval", limits))))
            )
            series.append(
                {
                    "label": group.label,
                    "count": group.count_text(),
                    "color": colors[group.label],
                    "others": others,
                    **numbers,
                }
            )
        charts.append({"title": f"{task}: {name}", "series": series})
    return charts


def _provenance(results: RunSet) -> list[tuple[str, str]]:
    facts: Counter[tuple[str, str]] = Counter()
    for run in results.records:
        details, git = run.details, run.details.get("git")
        facts.update(details.get("versions", {}).items())
        facts.update([("processor", details["cpu"])] if "cpu" in details else [])
        facts.update([("git commit", git["commit"] + " with uncommitted changes" * git["dirty"])] if git else [])
    return [
        (name, "; ".join(f"{value} ({facts[name, value]} runs)" for _, value in pairs))
        for name, pairs in split(facts, lambda pair: pair[0]).items()
    ]
