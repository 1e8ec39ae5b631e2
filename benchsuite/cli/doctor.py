"""The command that tries each part of an installation."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from benchsuite.cli.options import option

NAME_WIDTH = 19
STATE_WIDTH = 8


def doctor(
    log_dir: Annotated[Path, option("--log-dir", help="Where to try locks. By default, runs/.")] = Path("runs"),
) -> None:
    """Print what a bug report needs, and try each part. It exits with 1 if one fails."""
    from benchsuite.doctor import facts, findings

    for name, fact in facts().items():
        print(f"{name:{NAME_WIDTH}}{fact}")
    print(flush=True)
    has_failed = False
    for part, state, detail in findings(log_dir):
        indented = textwrap.indent(detail, " " * (NAME_WIDTH + STATE_WIDTH)).lstrip()
        print(f"{part:{NAME_WIDTH}}{state:{STATE_WIDTH}}{indented}", flush=True)
        has_failed |= state == "FAILED"
    if has_failed:
        raise typer.Exit(1)
