"""The command that writes the report."""

import math
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from benchsuite.cli.options import option
from benchsuite.cli.selection import Selection
from benchsuite.errors import BadInput


def report(
    selection: Selection,
    output: Annotated[Path, option("-o", "--output", help="An .html file.")] = Path("report.html"),
    watch: Annotated[bool, option("--watch", help="Keep the page current, until Ctrl-C.")] = False,
    every: Annotated[
        float | None, option("--every", help="The least seconds between updates. By default 10.", metavar="SECONDS")
    ] = None,
) -> None:
    """Write one HTML page to explore a sweep in: verdicts, curves, scores, settings and runs."""
    if watch:
        _watch(selection, output, 10 if every is None else every)
    elif every is not None:
        raise BadInput("--every needs --watch.")
    else:
        print(f"Wrote {selection.results().report(output)}")


def _watch(selection: Selection, output: Path, every: float) -> None:
    from benchsuite.analysis.report.watching import watch
    from benchsuite.analysis.tables import output_path

    if not 1 <= every < math.inf:
        raise BadInput(f"--every is a number of seconds, from 1, not {every:g}.")
    path = output_path(output, ".html", ".htm")
    print(f"Open {path.absolute().as_uri()}. It follows the runs until you press Ctrl-C.", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        watch(selection.results, path, every, partial(print, flush=True))
