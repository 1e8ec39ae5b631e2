"""The command line that the figure scripts share."""

import argparse
from pathlib import Path

from benchsuite import BadInput, Results, load_results


def load(name: str, description: str | None) -> tuple[Results, Path]:
    """The runs of the benchmark called `name`, and the folder for its figures."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("log_dir", nargs="?", default=f"runs/{name}")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parent, help="the folder for the figures")
    arguments = parser.parse_args()
    try:
        return load_results(arguments.log_dir), arguments.output
    except BadInput as error:
        parser.error(f"{error} Run benchmarks/{name}.py first.")
