"""Figures of final scores."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from benchsuite.analysis.aggregates import Normalized, References, normalize
from benchsuite.analysis.aggregates import aggregate as aggregate_table
from benchsuite.analysis.budgets import unequal_budgets
from benchsuite.analysis.groups import by_task
from benchsuite.analysis.measures import Measure
from benchsuite.analysis.plots.canvas import COLORS, MOST_NAMED, Canvas, literal
from benchsuite.analysis.run_set import RunSet
from benchsuite.analysis.statistics import mean_interval, profile_interval
from benchsuite.errors import BadInput

BOOTSTRAP = "95% stratified bootstrap, widened for few seeds"
NOTE_LETTERS = 36


def row_panels(canvas: Canvas, titles: Sequence[str], rows: Sequence[str], notes: Iterable[str] = ()) -> list[Axes]:
    """Panels with a labelled row for each of `rows`, from the top, and room for `notes` beside them."""
    texts = [literal(row, 80) for row in rows]
    widest, tallest = _extent(texts)
    note_letters, note_lines = _extent(literal(note, NOTE_LETTERS) for note in notes)
    height = 0.9 + (0.08 + max(0.14 * tallest, 0.12 * note_lines)) * len(rows)
    panels = canvas.panels(titles, 3.0, height, 0.07 * widest, share_rows=True, notes=0.055 * note_letters)
    for panel in panels:
        panel.set_yticks(range(len(rows)), texts)
        panel.set_ylim(len(rows) - 0.4, -0.6)
        panel.grid(False, axis="y")
        panel.locator_params("x", nbins=5)
    return panels


def _extent(texts: Iterable[str]) -> tuple[int, int]:
    """The most letters in a line, and the most lines in a text."""
    lines = [text.split("\n") for text in texts]
    return max((len(line) for own in lines for line in own), default=0), max(map(len, lines), default=0)


def shorten_ticks(panel: Axes) -> None:
    """Ticks such as 100000 would touch, so they read 100k."""
    if max(map(abs, panel.get_xlim())) >= 10_000:
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))


def interval_mark(panel: Axes, row: float, value: float, low: float, high: float, color: Any) -> None:
    panel.plot([low, high], [row, row], color=color, linewidth=5, alpha=0.45, solid_capstyle="butt")
    panel.plot([value], [row], "|", color=color, markersize=10, markeredgewidth=2)


def side_note(panel: Axes, row: float, text: str) -> None:
    panel.annotate(
        literal(text, NOTE_LETTERS),
        (1.01, row),
        xycoords=("axes fraction", "data"),
        va="center",
        size=7,
        color="#555555",
    )


def _row_color(canvas: Canvas, label: str, rows: int) -> Any:
    return canvas.style(label)["color"] if rows <= MOST_NAMED or canvas.colors else COLORS[0]


def intervals(results: RunSet, canvas: Canvas) -> None:
    labels, tasks = canvas.arrange(results.groups, None), by_task(results.groups)
    if len(labels) > MOST_NAMED and not canvas.order:  # many rows read best as a ranking
        ranked = sorted(next(iter(tasks.values())), key=lambda group: group.merit, reverse=True)
        labels = list(dict.fromkeys([*(group.label for group in ranked), *labels]))
    rows = {label: row for row, label in enumerate(labels)}
    unequal = unequal_budgets(results.groups)
    notes = {}
    for group in results.groups:
        steps = f", {group.steps:,.0f} steps" if group.task in unequal and group.steps > 0 else ""
        notes[group] = group.count_text() + steps + " *" * (group in results.optimistic)
    panels = row_panels(canvas, list(tasks), [canvas.name(label) for label in labels], notes.values())
    for panel, groups in zip(panels, tasks.values()):
        for group in groups:
            row = rows[group.label]
            interval_mark(panel, row, *mean_interval(group.scores), _row_color(canvas, group.label, len(labels)))
            panel.plot(group.scores, np.full(len(group.scores), row), ".", color="#333333", markersize=3)
            side_note(panel, row, notes[group])
        if results.measure.is_duration:
            panel.set_xlim(left=0)
        shorten_ticks(panel)
    caption = "Tick: mean. Bar: 95% t interval over seeds (none for one seed). Dots: seeds."
    canvas.finish(results.measure.title, "", caption + " * Best of a grid, so optimistic." * bool(results.optimistic))


def _normalized(results: RunSet, references: References | None) -> Normalized:
    normalized = normalize(results.groups, references)
    if not normalized.ranked:
        raise BadInput(
            "No variant has finished runs on every env, so there is nothing to compare across envs. Filter the envs."
        )
    return normalized


def _scale_text(results: RunSet, normalized: Normalized, lost_count: str) -> str:
    text = f"Normalised by {normalized.scale}."
    if any(group.lost for group in results.groups):
        text += f" Lost runs count {lost_count}."
    if results.optimistic:
        text += " The best points of grids are optimistic."
    return text


def _normalized_name(results: RunSet) -> str:
    return "Normalised score" if results.measure == Measure() else f"Normalised score, from {results.measure.subject}"


def aggregate(results: RunSet, canvas: Canvas, references: References | None = None) -> None:
    normalized, labels = _normalized(results, references), canvas.arrange(results.groups, None)
    table = aggregate_table(normalized, 0).set_index("label")
    titles = ["Interquartile mean", "Optimality gap (lower is better)"]
    panels = row_panels(canvas, titles, [canvas.name(label) for label in labels], map(normalized.count_text, labels))
    for row, label in enumerate(labels):
        for panel, name in zip(panels, ("iqm", "optimality_gap")):
            value, low, high = table.loc[label, [name, f"{name}_low", f"{name}_high"]]
            interval_mark(panel, row, value, low, high, _row_color(canvas, label, len(labels)))
        side_note(panels[1], row, normalized.count_text(label))
    caption = f"Bar: {BOOTSTRAP}. {_scale_text(results, normalized, 'as 0, or as the worst run')}"
    canvas.finish(_normalized_name(results), "", caption)


def profiles(results: RunSet, canvas: Canvas, references: References | None = None) -> None:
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


def distributions(results: RunSet, canvas: Canvas) -> None:
    canvas.arrange(results.groups)
    tasks = by_task(results.groups)
    for panel, groups in zip(canvas.panels(list(tasks)), tasks.values()):
        for group in (group for group in groups if group.scored):
            scores = sorted(run.score for run in group.scored)
            below = group.lost if results.measure.sign > 0 else 0
            shares = (below + np.arange(len(scores) + 1)) / (len(scores) + group.lost)
            panel.step([scores[0], *scores], shares, where="post", **canvas.style(group.label))
        panel.set_ylim(-0.02, 1.02)
        panel.locator_params("x", nbins=6)
        shorten_ticks(panel)
    caption = "Empirical distribution of the scores of all finished runs; n counts seeds. No band, no smoothing."
    if any(group.lost for group in results.groups):
        caption += " Lost runs count as worse than any score."
    canvas.finish(results.measure.title, "Share of runs at or below", caption, canvas.counts(results.groups))
