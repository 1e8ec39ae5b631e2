"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import math
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from benchsuite.errors import BadInput
from benchsuite.experiment.trees import short
from benchsuite.runs.files import write_whole

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
LATEX |= {"[": "{[}", "*": "{*}"} | {character: f"\\{character}" for character in "&%$#_{}"}


def cell_text(value: Any) -> str:
    if isinstance(value, float) and abs(value) >= 1000 and math.isfinite(value):
        return f"{value:.0f}"
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.4g}"
    return "" if value is None else " ".join(short(value).split())


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def to_csv(table: pd.DataFrame) -> str:
    return str(table.map(_inert).rename(columns=_inert).to_csv(index=False))


def _cells(table: pd.DataFrame) -> tuple[list[list[str]], list[bool]]:
    rows = [[cell_text(value) for value in row] for row in [table.columns, *table.itertuples(index=False)]]
    return rows, [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]


def to_markdown(table: pd.DataFrame) -> str:
    rows, numeric = _cells(table)
    rows = [[re.sub(r"([\\`*\[\]<>|&~$!]|\b_|_\b)", r"\\\1", cell) for cell in row] for row in rows]
    rows.insert(1, ["---:" if right else "---" for right in numeric])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def to_latex(table: pd.DataFrame) -> str:
    rows, numeric = _cells(table)
    header, *body = (
        " & ".join("".join(LATEX.get(character, character) for character in cell) for cell in row) + r" \\"
        for row in rows
    )
    alignment = "".join("r" if right else "l" for right in numeric)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            "",
        ]
    )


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
