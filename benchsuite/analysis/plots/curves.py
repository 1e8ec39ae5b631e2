"""Learning curves."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import EngFormatter, MaxNLocator

from benchsuite.analysis.curves import mean_curve
from benchsuite.analysis.groups import split
from benchsuite.analysis.plots.canvas import Canvas
from benchsuite.analysis.run import load_curves
from benchsuite.errors import BadInput, suggest

if TYPE_CHECKING:
    from benchsuite.analysis.results import Results

AXIS_NAMES = {
    "steps": "Environment steps",
    "wall_time": "Wall time (s)",
    "epoch": "Epoch",
    "train/return": "Training return",
    "eval/return": "Evaluation return",
}


def curves(
    results: "Results", canvas: Canvas, metric: str | None = None, x: str | None = None, smooth: int = 1
) -> None:
    load_curves(results.records)
    logged = {
        name for run in results.records for name, values in (run.curve or {}).items() if not np.isnan(values).all()
    }
    metric = metric or ("eval/return" if "eval/return" in logged and "train/return" not in logged else "train/return")
    x = x or ("steps" if "steps" in logged or not logged else "epoch")
    for name in (metric, x):
        if name not in logged and (logged or name not in AXIS_NAMES):
            raise BadInput(f"No run has logged {name!r}. {suggest(name, logged)}")
    if not isinstance(smooth, int) or smooth < 1:
        raise BadInput(f"smooth is a number of rows, from 1, not {smooth!r}.")

    canvas.arrange(results.groups)
    tasks, has_others = split(results.groups, lambda group: group.task), False
    for panel, groups in zip(canvas.panels(list(tasks)), tasks.values()):
        for group in groups:
            curve, style = mean_curve(group, metric, x, smooth), canvas.style(group.label)
            style = {"linewidth": 1.4, "marker": "o" if len(curve.x) == 1 else "", **style}
            panel.plot(curve.x, curve.estimate.value, **style)
            if group.label in canvas.styles and not canvas.unnamed:
                panel.fill_between(
                    curve.x, curve.estimate.low, curve.estimate.high, color=style["color"], alpha=0.17, linewidth=0
                )
            if curve.others:
                has_others = True
                panel.add_collection(
                    LineCollection(
                        [np.column_stack(line) for line in curve.others],
                        colors=style["color"],
                        linewidths=0.8,
                        linestyles=":",
                    )
                )
                if lone := [line for line in curve.others if len(line[0]) == 1]:
                    panel.plot(*np.concatenate(lone, 1), ".", color=style["color"], markersize=3)
        panel.autoscale_view()
        panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        if x == "steps":
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))

    caption = "Line: mean of finished runs. " + (
        "No bands: too many variants. " if canvas.unnamed else "Band: 95% t interval over seeds (none for one seed). "
    )
    caption += f"Moving average of {smooth // 2 * 2 + 1} rows." if smooth > 1 else "No smoothing."
    caption += " Dotted: unfinished runs, and stretches that not all runs cover." if has_others else ""
    canvas.finish(AXIS_NAMES.get(x, x), AXIS_NAMES.get(metric, metric), caption, canvas.counts(results.groups))
