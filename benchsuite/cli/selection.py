"""The options of every command that loads results: which runs, how to read them, and how to score them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from benchsuite.cli.options import given, option, parse
from benchsuite.errors import BadInput

if TYPE_CHECKING:
    from benchsuite.analysis.results import Results

READING = ("alg", "env", "monitor", "decimal", "pattern", "step_column", "return_column")


@dataclass
class Selection:
    folders: Annotated[list[Path], typer.Argument(help="Log folders, score tables or bundles.", metavar="DIR...")]
    where: Annotated[list[str] | None, option("--where", help="Keep only the runs that match.", metavar="KEY=A,B")] = (
        None
    )
    rescore: Annotated[
        str | None, option("--rescore", help="Score by final, area, steps_to or time_to.", metavar="HOW")
    ] = None
    metric: Annotated[str | None, option("--metric", help="The logged column to score by, or to draw.")] = None
    until: Annotated[float | None, option("--until", help="Score the first steps only, such as 1e5.")] = None
    threshold: Annotated[float | None, option("--threshold", help="The goal of steps_to and time_to.")] = None
    window: Annotated[int | None, option("--window", help="Score by the mean of this many rows.")] = None
    lower_is_better: Annotated[
        bool | None, option("--lower-is-better/--higher-is-better", help="Which way the metric improves.")
    ] = None
    alg: Annotated[str | None, option("--alg", help="The algorithm of other tools' logs.")] = None
    env: Annotated[str | None, option("--env", help="The env of other tools' logs.")] = None
    monitor: Annotated[str | None, option("--monitor", help="What monitor.csv files hold: training or evaluation.")] = (
        None
    )
    decimal: Annotated[str | None, option("--decimal", help="The decimal mark of a score table.")] = None
    pattern: Annotated[
        str | None, option("--pattern", help="What other tools' folders mean, as in {env}/{alg}/seed_{seed}.")
    ] = None
    step_column: Annotated[str | None, option("--step-column", help="The column of steps in other tools' logs.")] = None
    return_column: Annotated[str | None, option("--return-column", help="Their column of returns.")] = None

    def results(self) -> "Results":
        return self.narrow(self.read(*self.folders))

    def read(self, *folders: Path) -> "Results":
        from benchsuite.analysis.loading import load_results

        return load_results(*folders, **given(**{name: getattr(self, name) for name in READING}))

    def narrow(self, results: "Results") -> "Results":
        """Filtered and rescored."""
        for key, wanted in parse(self.where, as_list=True).items():
            matching = results.filter({key: wanted})
            if not len(matching):
                raise BadInput(f"No run matches --where {' --where '.join(self.where or ())}. {_offer(results, key)}")
            results = matching
        scoring = self.scoring()
        return results.rescore(**scoring) if scoring else results

    def scoring(self) -> dict[str, Any]:
        return given(
            how=self.rescore,
            metric=self.metric,
            until=self.until,
            threshold=self.threshold,
            window=self.window,
            lower_is_better=self.lower_is_better,
        )


def selecting(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `Selection`, which it gets together as its first argument."""
    shared = inspect.signature(Selection).parameters
    _, *own = inspect.signature(command).parameters.values()
    folders, *options = shared.values()

    @wraps(command)
    def run(**values: Any) -> None:
        selection = Selection(**{name: values.pop(name) for name in shared})
        command(selection, **values)

    parameters = [folders, *own, *options]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _offer(results: "Results", key: str) -> str:
    from benchsuite.analysis.groups import hashable, sort_key
    from benchsuite.experiment.trees import short

    values = sorted(set(map(hashable, results.values_of(key))), key=sort_key)
    return f"There, {key} is one of: {', '.join(map(short, values[:20]))}{', ...' if len(values) > 20 else '.'}"
