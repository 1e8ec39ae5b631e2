"""Tables as people and spreadsheets save them: any common separator, a title above the header, decimal commas."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

from benchsuite.errors import BadInput

LARGEST_FILE = 1 << 30
HEADER_WITHIN = 50  # lines
BLANKS = ("", "na", "n/a", "#n/a", "nan", "-nan", "none", "null", "-")
COMMENT = re.compile(r"#($|[\s{#])")  # but not a spreadsheet's #N/A
GROUPING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")

Line = tuple[int, list[str]]


def canonical(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


class TextTable:
    """`lines` are the non-empty rows below the header, with their line numbers. `above` is the text before it."""

    def __init__(self, path: Path, is_header: Callable[[set[str]], bool], wanted: str) -> None:
        self.path = path
        if path.stat().st_size > LARGEST_FILE:
            raise BadInput(f"{path} is larger than the limit of 1 GiB.")
        try:
            text = unicodedata.normalize("NFKC", path.read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise BadInput(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        self.complete = text.endswith("\n")
        top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
        candidates = ((index, separator) for index in range(len(top)) for separator in ",;\t| ")
        found = next(
            (
                pair
                for pair in candidates
                if is_header(set(map(canonical, self._split(top[pair[0]][:100_000], pair[1])[0][1])))
            ),
            None,
        )
        if found is None:
            raise BadInput(f"{path} has no header row with {wanted}.")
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

    def numbers(self, index: int, decimal: str) -> list[float]:
        """A column, with NaN for blanks."""
        values = []
        thousands = re.compile(rf"(?<=\d){re.escape(',' if decimal == '.' else '.')}(?=\d{{3}}(?!\d))")
        for (line, _), cell in zip(self.lines, self.column(index)):
            text = thousands.sub("", GROUPING.sub("", cell)).replace(decimal, ".").replace("\u2212", "-")
            try:
                values.append(math.nan if cell.lower() in BLANKS else float(re.sub(r"^\((.*)\)$", r"-\1", text)))
            except ValueError:
                raise BadInput(
                    f"{self.path}, line {line}: {self.header[index]} is {cell!r}, which is not a number."
                ) from None
        return values
