"""Figures of final scores."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from benchsuite.analysis.aggregates import Normalized, References, normalize
from benchsuite.analysis.aggregates import aggregate as aggregate_table
from benchsuite.analysis.budgets import unequal_budgets
from benchsuite.analysis.groups import by_task
from benchsuite.analysis.measures import Measure
from benchsuite.analysis.plots.canvas import COLORS, MOST_NAMED, Canvas, literal
from benchsuite.analysis.statistics import mean_interval, profile_interval
from benchsuite.errors import BadInput

if TYPE_CHECKING:
    from benchsuite.analysis.results import Results

BOOTSTRAP = "95% stratified bootstrap, widened for few seeds"


def row_panels(canvas: Canvas, titles: Sequence[str], rows: Sequence[str]) -> list[Axes]:
    """Panels with a labelled row for each of `rows`, from the top."""
    texts = [literal(row, 80) for row in rows]
    widest = max(len(line) for text in texts for line in text.splitlines())
    tallest = max(text.count("\n") + 1 for text in texts)
    panels = canvas.panels(titles, 3.4, 0.8 + (0.08 + 0.14 * tallest) * len(rows), 0.07 * widest, share_rows=True)
    for panel in panels:
        panel.set_yticks(range(len(rows)), texts)
        panel.set_ylim(len(rows) - 0.4, -0.6)
        panel.grid(False, axis="y")
        panel.locator_params("x", nbins=5)
    return panels


def interval_mark(panel: Axes, row: float, value: float, low: float, high: float, color: Any) -> None:
    panel.plot([low, high], [row, row], color=color, linewidth=5, alpha=0.45, solid_capstyle="butt")
    panel.plot([value], [row], "|", color=color, markersize=10, markeredgewidth=2)


def side_note(panel: Axes, row: float, text: str, width: int = 30) -> None:
    panel.annotate(
        literal(text, width), (1.01, row), xycoords=("axes fraction", "data"), va="center", size=7, color="#555555"
    )


def _row_color(canvas: Canvas, label: str, rows: int) -> Any:
    return canvas.style(label)["color"] if rows <= MOST_NAMED or canvas.colors else COLORS[0]


def intervals(results: "Results", canvas: Canvas) -> None:
    labels, tasks = canvas.arrange(results.groups, None), by_task(results.groups)
    if len(labels) > MOST_NAMED and not canvas.order:  # many rows read best as a ranking
        ranked = sorted(next(iter(tasks.values())), key=lambda group: group.merit, reverse=True)
        labels = list(dict.fromkeys([*(group.label for group in ranked), *labels]))
    rows = {label: row for row, label in enumerate(labels)}
    unequal = unequal_budgets(results.groups)
    for panel, groups in zip(row_panels(canvas, list(tasks), [canvas.name(label) for label in labels]), tasks.values()):
        for group in groups:
            row = rows[group.label]
            interval_mark(panel, row, *mean_interval(group.scores), _row_color(canvas, group.label, len(labels)))
            panel.plot(group.scores, np.full(len(group.scores), row), ".", color="#333333", markersize=3)
            steps = f", {group.steps:,.0f} steps" if group.task in unequal and group.steps > 0 else ""
            side_note(panel, row, group.count_text() + steps + " *" * (group in results.optimistic))
        if results.measure.is_duration:
            panel.set_xlim(left=0)
        if results.measure.how == "steps_to":
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    caption = "Tick: mean. Bar: 95% t interval over seeds (none for one seed). Dots: seeds."
    canvas.finish(results.measure.title, "", caption + " * Best of a grid, so optimistic." * bool(results.optimistic))


def _normalized(results: "Results", references: References | None) -> Normalized:
    normalized = normalize(results.groups, references)
    if not normalized.ranked:
        raise BadInput(
            "No variant has finished runs on every env, so there is nothing to compare across envs. Filter the envs."
        )
    return normalized


def _scale_text(results: "Results", normalized: Normalized, lost_count: str) -> str:
    text = f"Normalised by {normalized.scale}."
    if any(group.lost for group in results.groups):
        text += f" Lost runs count {lost_count}."
    if results.optimistic:
        text += " The best points of grids are optimistic."
    return text


def _normalized_name(results: "Results") -> str:
    return "Normalised score" if results.measure == Measure() else f"Normalised score, from {results.measure.subject}"


def aggregate(results: "Results", canvas: Canvas, references: References | None = None) -> None:
    normalized, labels = _normalized(results, references), canvas.arrange(results.groups, None)
    table = aggregate_table(normalized, 0).set_index("label")
    panels = row_panels(
        canvas, ["Interquartile mean", "Optimality gap (lower is better)"], [canvas.name(label) for label in labels]
    )
    for row, label in enumerate(labels):
        for panel, name in zip(panels, ("iqm", "optimality_gap")):
            value, low, high = table.loc[label, [name, f"{name}_low", f"{name}_high"]]
            interval_mark(panel, row, value, low, high, _row_color(canvas, label, len(labels)))
        side_note(panels[1], row, normalized.count_text(label))
    caption = f"Bar: {BOOTSTRAP}. {_scale_text(results, normalized, 'as 0, or as the worst run')}"
    canvas.finish(_normalized_name(results), "", caption)


def profiles(results: "Results", canvas: Canvas, references: References | None = None) -> None:
    normalized = _normalized(results, references)
    canvas.arrange(results.groups)
    thresholds = np.linspace(normalized.lowest - 0.02, normalized.highest + 0.02, 200)
    (panel,) = canvas.panels([""], 5.0, 3.2)
    for label, strata in normalized.ranked.items():
        profile = profile_interval(strata, thresholds)
        panel.step(thresholds, profile.value, where="post", **canvas.style(label))
        if not canvas.is_crowded:
            canvas.band(panel, label, thresholds, profile.low, profile.high, step="post")
    band = "No bands: too many variants" if canvas.is_crowded else f"Band: {BOOTSTRAP}"
    canvas.finish(
        _normalized_name(results),
        "Share of runs above that score",
        f"{band}. {_scale_text(results, normalized, 'as below every score')}",
        {label: f" ({normalized.count_text(label)})" for label in normalized.notes},
    )


def distributions(results: "Results", canvas: Canvas) -> None:
    canvas.arrange(results.groups)
    tasks = by_task(results.groups)
    for panel, groups in zip(canvas.panels(list(tasks)), tasks.values()):
        for group in (group for group in groups if group.scored):
            scores = sorted(run.score for run in group.scored)
            below = group.lost if results.measure.sign > 0 else 0
            shares = (below + np.arange(len(scores) + 1)) / (len(scores) + group.lost)
            panel.step([scores[0], *scores], shares, where="post", **canvas.style(group.label))
        panel.set_ylim(-0.02, 1.02)
    caption = "Empirical distribution of the scores of all finished runs; n counts seeds. No band, no smoothing."
    if any(group.lost for group in results.groups):
        caption += " Lost runs count as worse than any score."
    canvas.finish(results.measure.title, "Share of runs at or below", caption, canvas.counts(results.groups))
