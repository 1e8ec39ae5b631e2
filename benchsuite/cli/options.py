"""What all commands use to declare and read their options."""

from typing import Any

import typer


def option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def parse(assignments: list[str] | None, as_list: bool = False) -> dict[str, Any]:
    from benchsuite.experiment.text import parse_assignment

    return dict(parse_assignment(text, as_list) for text in assignments or ())


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
