"""The command line that the figure scripts share."""

import argparse
from pathlib import Path

from benchsuite import BadInput, Results, load_results

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


def command_line(description: str | None, source: str, default: str | Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(source, nargs="?", type=Path, default=default)
    add_output(parser)
    return parser


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parent, help="the folder for the figures")


def load(name: str, description: str | None) -> tuple[Results, Path]:
    """The runs of the benchmark called `name`, and the folder for its figures."""
    parser = command_line(description, "log_dir", f"runs/{name}")
    arguments = parser.parse_args()
    try:
        return load_results(arguments.log_dir), arguments.output
    except BadInput as error:
        parser.error(f"{error} Run benchmarks/{name}.py first.")


def kept(description: str | None) -> tuple[Path, Path]:
    """The folder of the kept CSV files, and that for the figures."""
    arguments = command_line(description, "results", BENCHMARKS / "results").parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    return arguments.results, arguments.output
