"""Figures of what the settings did."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from benchsuite.analysis.groups import Group, hashable, sort_key, split
from benchsuite.analysis.plots.canvas import COLORS, GREY, Canvas, literal
from benchsuite.analysis.plots.scores import interval_mark, row_panels, shorten_ticks, side_note
from benchsuite.analysis.run_set import RunSet
from benchsuite.analysis.tables import cell_text
from benchsuite.errors import BadInput
from benchsuite.experiment.trees import short

MOST_CELLS_WITH_TEXT = 100


def heatmap(results: RunSet, canvas: Canvas, x: str | None = None, y: str | None = None) -> None:
    grid = [group for group in results.groups if not group.is_baseline]
    varied = sorted({key for group in grid for key in group.settings})
    if not (x and y):
        if len(varied) != 2:
            raise BadInput(f"A heat map needs two settings as x and y. These vary: {', '.join(varied) or 'none'}.")
        y, x = varied if x in (None, varied[1]) and y != varied[1] else varied[::-1]
    results.check_settings([x, y])
    if others := set(varied) - {x, y}:
        raise BadInput(
            f"{', '.join(sorted(others))} also varies. Filter it, or average over it with by=[{x!r}, {y!r}]."
        )
    several = len({group.alg for group in grid}) > 1
    tasks = split(grid, lambda group: f"{group.task}, {group.runs[0].alg}" if several else group.task)
    texts = {group: _cell_lines(group, group in results.optimistic) for group in grid}
    across, down = (len({hashable(group.runs[0].settings.get(key)) for group in grid}) for key in (x, y))
    has_text = across * down <= MOST_CELLS_WITH_TEXT
    width, height = 4.6, 3.4
    if has_text:  # each cell grows to hold it
        width = max(width, 2.0 + across * (0.1 + 0.06 * max(len(line) for lines in texts.values() for line in lines)))
        height = max(height, 0.8 + down * (0.08 + 0.12 * max(map(len, texts.values()))))
    for panel, groups in zip(canvas.panels(list(tasks), width, height), tasks.values()):
        cells = {tuple(hashable(group.runs[0].settings.get(key)) for key in (x, y)): group for group in groups}
        if len(cells) < len(groups):
            raise BadInput(f"Several variants have the same {x} and {y}. Filter them by label.")
        columns, rows = (sorted(set(values), key=sort_key) for values in zip(*cells))
        means = np.array(
            [[cells[column, row].mean if (column, row) in cells else np.nan for column in columns] for row in rows]
        )
        image = panel.imshow(
            means, cmap="viridis" if results.measure.sign > 0 else "viridis_r", origin="lower", aspect="auto"
        )
        canvas.figure.colorbar(image, ax=panel, label=literal(results.measure.title, 40))
        for (column, row), group in cells.items() if has_text else ():
            is_dark = results.measure.sign * np.subtract(image.norm(group.mean), 0.5) < 0.05
            color = "white" if is_dark else "black"
            panel.text(
                columns.index(column),
                rows.index(row),
                "\n".join(texts[group]),
                ha="center",
                va="center",
                size=7,
                color=color,
            )
        panel.set_xticks(
            range(len(columns)),
            [literal(short(value), 16) for value in columns],
            rotation=45 if len(columns) > 6 else 0,
        )
        panel.set_yticks(range(len(rows)), [literal(short(value), 16) for value in rows])
        panel.grid(False)
    canvas.finish(x, y, "Mean over n seeds. * Best of the grid, so optimistic.")


def _cell_lines(group: Group, is_optimistic: bool) -> list[str]:
    counts = [line for part in group.count_text().split(", ") for line in textwrap.wrap(part, 12)]
    return [cell_text(group.mean) + "*" * is_optimistic, *counts]


def effects(
    results: RunSet,
    canvas: Canvas,
    settings: tuple[str, ...] = (),
    baselines: dict[str, Any] | None = None,
    matched: bool = True,
) -> None:
    names = [settings] if isinstance(settings, str) else settings
    table = results.effect(*names, baselines=baselines, matched=matched)
    several = table.alg.nunique() > 1
    table["row"] = [
        f"{f'{row.alg}, ' * several}{canvas.name(row.setting)}: {short(row.value)} vs {short(row.baseline)}"
        for row in table.itertuples()
    ]
    table["remark"] = [_remark(effect.relative, effect.verdict, effect.note) for effect in table.itertuples()]
    rows, tasks = list(dict.fromkeys(table.row)), dict(list(table.groupby("env")))
    for panel, part in zip(row_panels(canvas, list(tasks), rows, table.remark), tasks.values()):
        panel.axvline(0, color="#333333", linewidth=0.8)
        for effect in part.itertuples():
            color = {"better": COLORS[0], "worse": COLORS[1]}.get(effect.verdict, "#777777")
            interval_mark(panel, rows.index(effect.row), effect.difference, effect.low, effect.high, color)
            side_note(panel, rows.index(effect.row), effect.remark)
        shorten_ticks(panel)
    over = "where all other settings are equal" if matched else "over all runs"
    caption = f"Tick: difference of means, {over}. Bar: 95% interval over seeds, corrected for all comparisons."
    if table.relative.notna().any():
        caption += " Percentages are of the baseline's lead over a random policy."
    canvas.finish(f"Change in {results.measure.name}", "", caption)


def _remark(relative: float, verdict: str, note: str) -> str:
    share = "" if np.isnan(relative) else f"{relative:+z.0%}, "
    return f"{share}{verdict}: {note}" if note else f"{share}{verdict}"


def importance(results: RunSet, canvas: Canvas) -> None:
    table = results.importance()
    table["panel"] = table.env + ", " + table.alg if table.alg.nunique() > 1 else table.env
    is_setting = table["values"].notna()
    ranking = table[is_setting].groupby("setting").share.mean().sort_values(ascending=False, kind="stable")
    rows = [*ranking.index, *sorted(set(table.setting[~is_setting]), reverse=True)]
    parts = dict(list(table.groupby("panel")))
    panels = row_panels(canvas, list(parts), [canvas.name(row) for row in rows], table.note)
    for panel, part in zip(panels, parts.values()):
        places = [rows.index(setting) for setting in part.setting]
        bars = panel.barh(places, part.share, 0.7, color=np.where(part["values"].notna(), COLORS[0], GREY))
        panel.bar_label(bars, [f"{share:.0%}" for share in part.share], padding=3, size=8)
        for place, note in zip(places, part.note):
            side_note(panel, place, note)
        panel.set_xlim(0, 1.12)
        panel.xaxis.set_major_formatter(PercentFormatter(1))
    caption = f"Bar: the share of the variance in {results.measure.subject} that this setting alone explains."
    canvas.finish("Share of variance", "", caption)
