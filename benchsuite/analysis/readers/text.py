"""Tables as people and spreadsheets save them: any common separator, a title above the header, decimal commas."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.errors import BadInput

LARGEST_FILE = 1 << 30
HEADER_WITHIN = 50  # lines
LONGEST_HEADER = 4_000_000  # characters: a chart's export has three columns per run
BLANKS = ("", "na", "n/a", "#n/a", "none", "null", "-")
COMMENT = re.compile(r"#($|[\s{#])")  # but not a spreadsheet's #N/A
GROUPING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")

Line = tuple[int, list[str]]


@lru_cache(4096)
def canonical(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def listed(names: Iterable[str]) -> str:
    names = [name for name in names if name]
    return ", ".join(names[:60]) + (", ..." if len(names) > 60 else "")


def parse_value(text: str, decimal: str = ".") -> Any:
    """A setting that was written as text."""
    if text.lower() in ("true", "false", "none"):
        return {"true": True, "false": False, "none": None}[text.lower()]
    with suppress(ValueError):
        number = float(text.replace(decimal, "."))
        if math.isfinite(number) and "_" not in text:
            return int(number) if number.is_integer() else number
    return text


def read_text(path: Path) -> str:
    if path.stat().st_size > LARGEST_FILE:
        raise BadInput(f"{path} is larger than the limit of 1 GiB.")
    try:
        return unicodedata.normalize("NFKC", path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


class TextTable:
    """`lines` are the non-empty rows below the header, with their line numbers. `above` is the text before it."""

    def __init__(
        self, text: str, path: object, is_header: Callable[[list[str]], object], wanted: str, advice: str = ""
    ) -> None:
        """`path`, `wanted` and `advice` are for messages."""
        self.path = path
        self.complete = text.endswith("\n")
        top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
        found, widest = None, [""]
        for index, separator in product(range(len(top)), ",;\t| "):
            if separator not in top[index]:
                continue
            cells = self._split(top[index][:LONGEST_HEADER], separator)[0][1]
            if is_header(cells):
                found = index, separator
                break
            if separator != " " and len(cells) > len(widest) and not top[index].startswith("#"):
                widest = cells
        if found is None:
            present = f" Its columns are: {listed(widest)}." if len(widest) > 1 else ""
            raise BadInput(f"{path} has no header row with {wanted}.{present} {advice}".strip())
        start, self.separator = found
        self.above = "\n".join(top[:start])
        (_, self.header), *rest = self._split(text.split("\n", start)[-1], self.separator, start)
        names = list(map(canonical, self.header))
        self.lines = [
            (number, cells)
            for number, cells in rest
            if any(cells) and not COMMENT.match(cells[0]) and list(map(canonical, cells[:2])) != names[:2]
        ]
        for number, cells in self.lines:
            if any(cells[len(names) :]):
                raise BadInput(
                    f"{path}, line {number}: there are more cells than the header has. "
                    f"Put quotes around a cell that holds {self.separator!r}."
                )

    def _split(self, text: str, separator: str, first: int = 0) -> list[Line]:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            return [(first + reader.line_num, [cell.strip() for cell in cells]) for cells in reader] or [(first, [])]
        except csv.Error as error:
            raise BadInput(f"{self.path}, line {first + reader.line_num}: {error}.") from None

    def column(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.lines]

    def decimal_mark(self, cells: Iterable[str]) -> str:
        """Decided once for all of a file's numbers, by those that can be read only one way."""
        cells = list(cells)
        if self.separator != ";" and not any("," in cell for cell in cells):
            return "."
        marks, unsure = {}, None
        for cell in cells:
            if match := re.fullmatch(r"\D*?([\d.,]*)([.,])(\d+)([eE].*)?", GROUPING.sub("", cell)):
                whole, mark, fraction, exponent = match.groups()
                if mark in whole:  # it repeats, so it groups thousands
                    marks["." if mark == "," else ","] = cell
                elif re.fullmatch(r"[1-9]\d{0,2}", whole) and len(fraction) == 3 and not exponent:
                    unsure = cell if mark == "," or self.separator == ";" else unsure
                else:
                    marks[mark] = cell
        if len(marks) > 1:
            raise BadInput(
                f"{self.path} mixes decimal points ({marks['.']}) and decimal commas ({marks[',']}). Use one of them."
            )
        if not marks and unsure:
            raise BadInput(
                f"{self.path}: {unsure} could have a decimal mark or a thousands mark. "
                "Say which with decimal='.' or decimal=',' (--decimal)."
            )
        return next(iter(marks), ".")

    def numbers(self, index: int, decimal: str) -> NDArray[np.float64]:
        """A column, with NaN for a blank, and infinity for a written value that is not finite."""
        cells = self.column(index)
        with suppress(ValueError):
            if decimal == ".":  # as programs write them
                return _marking_blanks([float(cell) if cell else None for cell in cells])
        values = []
        thousands = re.compile(rf"(?<=\d){re.escape(',' if decimal == '.' else '.')}(?=\d{{3}}(?!\d))")
        for (line, _), cell in zip(self.lines, cells):
            text = thousands.sub("", GROUPING.sub("", cell)).replace(decimal, ".").replace("\u2212", "-")
            try:
                values.append(None if cell.lower() in BLANKS else float(re.sub(r"^\((.*)\)$", r"-\1", text)))
            except ValueError:
                raise BadInput(
                    f"{self.path}, line {line}: {self.header[index]} is {cell!r}, which is not a number."
                ) from None
        return _marking_blanks(values)

    def numeric_columns(self, required: Collection[str], decimal: str | None) -> dict[str, NDArray[np.float64]]:
        """The columns that hold numbers. Text in a required one is an error, and those settle the decimal mark."""
        places = [index for index, name in enumerate(self.header) if name in required]
        repeats = Counter(map(canonical, self.header))
        for index in places:
            if repeats[canonical(self.header[index])] > 1:
                raise BadInput(f"{self.path} has two columns called {self.header[index]!r}.")
        decimal = decimal or self.decimal_mark(cell for index in places for cell in self.column(index))
        columns = {}
        for index, name in enumerate(self.header):
            try:
                if name:
                    columns[name] = self.numbers(index, decimal)
            except BadInput:
                if name in required:
                    raise
        return columns


def _marking_blanks(values: list[float | None]) -> NDArray[np.float64]:
    return np.array([math.nan if value is None else value if value == value else math.inf for value in values], float)
