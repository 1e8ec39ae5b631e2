"""The table that a paper prints: envs by variants, with each mean and its interval."""

import math
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchsuite.analysis import tables
from benchsuite.analysis.budgets import are_unequal
from benchsuite.analysis.caveats import baseline_notes
from benchsuite.analysis.datasets import dataset_notes
from benchsuite.analysis.groups import Group, by_task, leaders
from benchsuite.analysis.latex import latex_text
from benchsuite.analysis.statistics import mean_interval
from benchsuite.analysis.verdicts import Judge, as_indices
from benchsuite.errors import BadInput
from benchsuite.runs.files import write_whole

MOST_DECIMALS = 6
MOST_COLUMNS = 50
NOTES = {
    "lost": "Lost runs, which are not in the mean.",
    "never": "Some runs never reached the threshold.",
    "steps": "Trained for more steps than others.",
    "tuned": "The best of a grid, so optimistic.",
}


class Markup(NamedTuple):
    text: Callable[[str], str]
    minus: str
    plus_minus: str
    bold: str
    raised: str


MARKUPS = {
    ".tex": Markup(latex_text, "$-$", r"$\pm$", r"\textbf{%s}", r"\textsuperscript{%s}"),
    ".md": Markup(tables.markdown_text, "-", "±", "**%s**", "<sup>%s</sup>"),
}


def write(
    groups: list[Group], judge: Judge, optimistic: Collection[Group], path: str | os.PathLike[str], decimals: int | None
) -> Path:
    labels = list(dict.fromkeys(group.label for group in groups))
    if not any(group.scored for group in groups):
        raise BadInput("No run has a score to put in a table.")
    if len(labels) > MOST_COLUMNS:
        raise BadInput(f"That is {len(labels):,} columns, and the limit is {MOST_COLUMNS}. Filter, or take best().")
    if decimals is not None and not (isinstance(decimals, int) and 0 <= decimals <= MOST_DECIMALS):
        raise BadInput(f"decimals is a whole number from 0 to {MOST_DECIMALS}, not {decimals!r}.")
    path = tables.output_path(path, *MARKUPS)
    markup = MARKUPS[path.suffix.lower()]

    def text(words: str) -> str:
        return markup.text(tables.cell_text(words))

    letters: dict[str, str] = {}
    rows = [["Env", *map(text, labels)]]
    for task, members in by_task(groups).items():
        bold = _unbeaten(members, judge)
        fewest_steps = np.fmin.reduce([group.steps for group in members])
        places = _even_decimals(members) if decimals is None else decimals
        cells = {}
        for group in members:
            cell = _numbers(group, places, markup)
            if group in bold:
                cell = markup.bold % cell
            holds = (group.lost, group.never_reached, are_unequal(group.steps, fewest_steps), group in optimistic)
            marks = [letters.setdefault(note, "abcd"[len(letters) % 4]) for note, true in zip(NOTES, holds) if true]
            if marks:
                cell += markup.raised % ",".join(sorted(marks))
            cells[group.label] = cell
        rows.append([text(task), *(cells.get(label, "") for label in labels)])

    counts = [len(group.scores) for group in groups if group.scored]
    seeds = f"{min(counts)}" if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"
    footer = [
        text(f"{groups[0].measure.title}."),
        f"Mean {markup.plus_minus} {text('95% t interval')} over {seeds} seed{'s' * (max(counts) > 1)}.",
        "Bold: the best, and those not clearly worse.",
        *(f"{markup.raised % letter} {NOTES[note]}" for note, letter in letters.items()),
        *map(text, dataset_notes(groups)),
        *map(text, baseline_notes(groups)),
    ]
    numeric = [False] + [True] * len(labels)
    if path.suffix.lower() == ".tex":
        content = tables.latex_rows(rows, numeric, footer)
    else:
        content = f"{tables.markdown_rows(rows, numeric)}\n{' '.join(footer)}\n"
    write_whole(path, content.encode())
    return path


def _unbeaten(groups: list[Group], judge: Judge) -> set[Group]:
    """The best of one task's groups, and those that it does not beat."""
    best = leaders(groups)[0]
    rivals = [group for group in groups if group.scored]
    if not rivals:
        return set()
    pairs = [(rivals.index(best), index) for index in range(len(rivals))]
    verdicts = judge.verdicts(rivals, *as_indices(pairs)).verdict
    return {group for group, verdict in zip(rivals, verdicts) if verdict != "better"}


def _even_decimals(groups: list[Group]) -> int:
    """For one task's row: enough for three digits of its largest score."""
    largest = max((abs(group.mean) for group in groups if group.scored), default=0) or 1
    return int(np.clip(2 - math.floor(math.log10(largest)), 0, MOST_DECIMALS))


def _numbers(group: Group, decimals: int, markup: Markup) -> str:
    if not group.scored:
        return "n/a"
    mean, _, high = mean_interval(group.scores)
    text = f"{mean:z.{decimals}f}".replace("-", markup.minus)
    return text if np.isnan(high) else f"{text} {markup.plus_minus} {high - mean:.{decimals}f}"
