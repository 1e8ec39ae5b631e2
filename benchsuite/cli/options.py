"""What all commands use to declare and read their options."""

import re
from typing import Any

import typer


def option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def parse(assignments: list[str] | None, as_list: bool = False) -> dict[str, Any]:
    from benchsuite.experiment.text import parse_assignment

    return dict(parse_assignment(text, as_list) for text in assignments or ())


def cluster_values(text: str | None, first: str | None = None) -> dict[str, Any] | None:
    """Of a text such as nodes=4,options.mem=8G. The value of the key `first` may lead it, without the key."""
    from benchsuite.experiment.trees import nest

    if text is None:
        return None
    assignments = re.split(r",(?=\s*[\w.-]+=)", text) if text else []
    if first and assignments and "=" not in assignments[0]:
        return {first: assignments[0].strip()} | nest(parse(assignments[1:]))
    return nest(parse(assignments))


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
