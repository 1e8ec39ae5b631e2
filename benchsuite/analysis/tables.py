"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchsuite.analysis.latex import latex_text
from benchsuite.errors import BadInput
from benchsuite.experiment.trees import short
from benchsuite.runs.files import write_whole

MOST_ROWS = 60
FORMULA = r"\s*[=+\-@]|[\t\r]"
"""How text starts that a spreadsheet would run."""


def cell_text(value: Any) -> str:
    if isinstance(value, float) and abs(value) >= 1000 and math.isfinite(value):
        return f"{value:.0f}"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.4g}"
    return "" if value is None or value is pd.NA else " ".join(short(value).split())


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def to_csv(table: pd.DataFrame) -> str:
    return str(table.map(_inert).rename(columns=_inert).to_csv(index=False))


def _cells(table: pd.DataFrame) -> tuple[list[list[str]], list[bool]]:
    rows = [[cell_text(value) for value in row] for row in [table.columns, *table.itertuples(index=False)]]
    return rows, [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]


def to_text(table: pd.DataFrame) -> str:
    """For a terminal: without the middle of a long table, and without columns that are all blank."""
    table = table.drop(
        columns=[name for name in ("steps_a", "steps_b", "seeds_needed", "note") if _is_blank(table, name)]
    )
    if len(table) > MOST_ROWS:  # pandas leaves out the middle row, and shows dots there
        table = pd.concat([table.head(MOST_ROWS // 2 + 1), table.tail(MOST_ROWS // 2)])
    return str(table.map(cell_text).to_string(index=False, max_rows=MOST_ROWS))


def _is_blank(table: pd.DataFrame, name: str) -> bool:
    return name in table and bool((table[name].isna() | (table[name] == "")).all())


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$!]|\b_|_\b)", r"\\\1", text)


def markdown_rows(rows: list[list[str]], numeric: list[bool]) -> str:
    """A table from cells that are Markdown already. The first row is the header."""
    rule = ["---:" if right else "---" for right in numeric]
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], rule, *rows[1:]])


def latex_rows(rows: list[list[str]], numeric: list[bool], footer: Sequence[str] = ()) -> str:
    """A table from cells that are LaTeX already. The first row is the header."""
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    alignment = "".join("r" if right else "l" for right in numeric)
    notes = [rf"\multicolumn{{{len(numeric)}}}{{l}}{{\footnotesize {note}}} \\" for note in footer]
    lines = [r"\toprule", header, r"\midrule", *body, r"\bottomrule", *notes]
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", *lines, r"\end{tabular}", ""])


def to_markdown(table: pd.DataFrame) -> str:
    rows, numeric = _cells(table)
    return markdown_rows([[markdown_text(cell) for cell in row] for row in rows], numeric)


def to_latex(table: pd.DataFrame) -> str:
    rows, numeric = _cells(table)
    return latex_rows([[latex_text(cell) for cell in row] for row in rows], numeric)


def output_path(path: str | os.PathLike[str], *suffixes: str) -> Path:
    """Check the file's type, and make its folder."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in suffixes:
        raise BadInput(f"{path} must end in {' or '.join(suffixes)}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> Path:
    writers = {".csv": to_csv, ".md": to_markdown, ".tex": to_latex}
    path = output_path(path, *writers)
    write_whole(path, writers[path.suffix.lower()](table).encode())
    return path
