"""Learning curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from benchsuite.analysis.aggregate_curves import aggregate_curves
from benchsuite.analysis.aggregates import References
from benchsuite.analysis.curves import (
    AXIS_NAMES,
    BANDS,
    Line,
    axis_name,
    logged_columns,
    mean_curve,
    usual_return,
    value_range,
)
from benchsuite.analysis.groups import by_task
from benchsuite.analysis.plots.canvas import Canvas
from benchsuite.analysis.plots.scores import BOOTSTRAP
from benchsuite.analysis.run import load_curves
from benchsuite.analysis.run_set import RunSet
from benchsuite.errors import BadInput, suggest


def curves(
    results: RunSet,
    canvas: Canvas,
    metric: str | None = None,
    x: str | None = None,
    smooth: int = 1,
    band: str | None = None,
    seeds: bool = False,
) -> None:
    metric, x = _columns(results, metric, x, smooth)
    canvas.arrange(results.groups)
    crowded = band is None and canvas.is_crowded
    if band is None:
        band = "none" if seeds or crowded else "interval"
    if band not in BANDS:
        raise BadInput(f"There is no band called {band!r}. {suggest(str(band), BANDS)}")

    tasks = by_task(results.groups)
    has_others = False
    drawn = set()
    for panel, groups in zip(canvas.panels(list(tasks)), tasks.values()):
        means = {group.label: mean_curve(group, metric, x, smooth) for group in groups}
        limits = value_range(means.values())
        for label, curve in means.items():
            if len(curve.x) or curve.others:
                drawn.add(label)
            color = canvas.style(label)["color"]
            _main_line(panel, curve.x, curve.mean, canvas.style(label))
            if band != "none" and label in canvas.styles:
                canvas.band(panel, label, curve.x, *curve.band(band, limits))
            if seeds:
                _thin_lines(panel, curve.finished, color, linewidths=0.6, alpha=0.45)
            if curve.others:
                has_others = True
                _thin_lines(panel, curve.others, color, linewidths=0.8, linestyles=":")
        panel.autoscale_view()
        _space_ticks(panel, EngFormatter(sep="") if x == "steps" else None)

    caption = ["Line: mean of finished runs."]
    if band != "none":
        caption.append(f"Band: {BANDS[band]} (none for one seed).")
    if crowded:
        caption.append("No bands: too many variants.")
    if seeds:
        caption.append("Thin lines: single runs.")
    caption.append(_smoothing(smooth))
    if any(group.is_baseline and group.label not in drawn for group in results.groups):
        caption.append(f"Baselines have no curve of {metric} over {x}.")
    if has_others:
        caption.append("Dotted: unfinished runs, and stretches that not all runs cover.")
    legend = canvas.counts(results.groups)
    canvas.finish(axis_name(x, results.records), AXIS_NAMES.get(metric, metric), " ".join(caption), legend)


def iqm(
    results: RunSet,
    canvas: Canvas,
    metric: str | None = None,
    smooth: int = 1,
    band: str | None = None,
    references: References | None = None,
) -> None:
    metric, _ = _columns(results, metric, "steps", smooth)
    canvas.arrange(results.groups)
    if band is None:
        band = "none" if canvas.is_crowded else "interval"
    if band not in ("interval", "none"):
        raise BadInput(f"The band of an interquartile mean is 'interval' or 'none', not {band!r}.")
    found = aggregate_curves(results.groups, metric, smooth, references, with_intervals=band == "interval")

    (panel,) = canvas.panels([""], 5.0, 3.2)
    for label, (x, estimate) in found.curves.items():
        _main_line(panel, x, estimate.value, canvas.style(label))
        if band != "none" and label in canvas.styles:
            canvas.band(panel, label, x, estimate.low, estimate.high)
    _space_ticks(panel, EngFormatter(sep="") if found.in_steps else PercentFormatter(1))

    name = AXIS_NAMES[metric].lower() if metric in AXIS_NAMES else metric
    caption = [f"Line: interquartile mean over the runs on {found.envs} env{'s' * (found.envs > 1)}."]
    if band != "none":
        caption.append(f"Band: {BOOTSTRAP}, cut to the range of the runs.")
    caption += [f"Normalised by {found.scale}.", _smoothing(smooth)]
    canvas.finish(
        axis_name("steps", results.records) if found.in_steps else "Share of each env's steps",
        f"Normalised {name}",
        " ".join(caption),
        {label: f" ({text})" for label, text in found.notes.items()},
    )


def _columns(results: RunSet, metric: str | None, x: str | None, smooth: int) -> tuple[str, str]:
    """The metric and the x axis, checked or chosen."""
    load_curves(results.records)
    logged = logged_columns(results.records)
    if not metric:
        metric = results.measure.metric if results.measure.metric in logged else None
    metric = metric or usual_return(logged, results.records)
    x = x or ("steps" if "steps" in logged or not logged else "epoch")
    for name in (metric, x):
        if name not in logged and (logged or name not in AXIS_NAMES):
            raise BadInput(f"No run has logged {name!r}. {suggest(name, logged)}")
    if not isinstance(smooth, int) or smooth < 1:
        raise BadInput(f"smooth is a number of rows, from 1, not {smooth!r}.")
    return metric, x


def _smoothing(smooth: int) -> str:
    return f"Moving average of {smooth // 2 * 2 + 1} rows." if smooth > 1 else "No smoothing."


def _main_line(panel: Axes, x: Any, values: Any, style: dict[str, Any]) -> None:
    panel.plot(x, values, **{"linewidth": 1.6, "zorder": 3, "marker": "o" if len(x) == 1 else "", **style})


def _thin_lines(panel: Axes, lines: list[Line], color: Any, **style: Any) -> None:
    panel.add_collection(LineCollection([np.column_stack(line) for line in lines], colors=color, **style))
    if lone := [line for line in lines if len(line[0]) == 1]:
        panel.plot(*np.concatenate(lone, 1), ".", color=color, markersize=3)


def _space_ticks(panel: Axes, formatter: Any) -> None:
    panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if formatter:
        panel.xaxis.set_major_formatter(formatter)
