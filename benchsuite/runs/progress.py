"""`progress.csv`, the record of a run, and the TensorBoard events that mirror it."""

import csv
import io
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from benchsuite.runs.directory import RunDirectory
from benchsuite.runs.files import write_whole

Row = Mapping[str, float | None]
FIRST_COLUMNS = ("epoch", "steps", "wall_time", "train/return", "train/length", "eval/return")


def whole_lines(path: str | Path) -> bytes:
    """A file without the torn last line that a kill or a full disk can leave."""
    try:
        with open(path, "rb") as file:
            content = file.read()
    except FileNotFoundError:
        return b""
    return content[: content.rfind(b"\n") + 1]


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(whole_lines(path).decode(errors="replace"))))


def to_csv(rows: Iterable[Mapping[str, Any]], columns: Iterable[str], header: bool = True) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    if header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


class Progress:
    """Appends rows. It starts from the first `keep` rows on disk, which is how a run resumes."""

    def __init__(self, run: RunDirectory, keep: int, hyperparameters: Mapping[str, Any] | None) -> None:
        """Without `hyperparameters` there are no TensorBoard events."""
        self.run, self.path = run, run.progress_file
        rows = [{name: cell for name, cell in row.items() if cell} for row in read_rows(self.path)[:keep]]
        self.columns = dict.fromkeys(FIRST_COLUMNS)
        for row in rows:
            self.columns.update(dict.fromkeys(row))
        write_whole(self.path, to_csv(rows, self.columns), durable=bool(rows))
        self.events = None
        if hyperparameters is not None:
            from benchsuite.runs.events import Events

            self.events = Events(run.path, hyperparameters)
            for row in rows:
                self.events.add({name: float(cell) for name, cell in row.items()})

    def add(self, row: Row) -> None:
        self.run.check_claim()
        cells = {name: value for name, value in row.items() if value is not None and not math.isnan(value)}
        if cells.keys() - self.columns.keys():
            self.columns.update(dict.fromkeys(cells))
            earlier = read_rows(self.path)
            write_whole(self.path, to_csv([*earlier, cells], self.columns), durable=bool(earlier))
        else:
            with open(self.path, "ab") as file:
                file.write(to_csv([cells], self.columns, header=False))
        if self.events:
            self.events.add(cells)

    def sync(self) -> None:
        """Put the rows on the disk, before a checkpoint or a status counts on them."""
        with open(self.path, "ab") as file:
            os.fsync(file.fileno())
