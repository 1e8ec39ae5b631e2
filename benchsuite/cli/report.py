"""The command that writes the report."""

from pathlib import Path
from typing import Annotated

from benchsuite.cli.options import option
from benchsuite.cli.selection import Selection


def report(
    selection: Selection,
    output: Annotated[Path, option("-o", "--output", help="An .html file.")] = Path("report.html"),
) -> None:
    """Write one HTML page with verdicts, tables, curves and failures."""
    print(f"Wrote {selection.results().report(output)}")
