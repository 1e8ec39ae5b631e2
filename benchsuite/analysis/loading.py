"""Turn whatever the user names into results."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from benchsuite.analysis import baselines
from benchsuite.analysis.budgets import mark_short
from benchsuite.analysis.likeness import tell_apart
from benchsuite.analysis.origin import Origin
from benchsuite.analysis.readers import arrays, bundle, folders, foreign, native, table
from benchsuite.analysis.readers.copies import once_each
from benchsuite.analysis.readers.hints import Hints, Pattern
from benchsuite.analysis.readers.variants import to_runs
from benchsuite.analysis.results import Results
from benchsuite.analysis.run import Run
from benchsuite.analysis.unread import note_unread
from benchsuite.analysis.versions import current_code
from benchsuite.collector import collector_paused
from benchsuite.errors import BadInput


def load_results(
    *sources: str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any],
    alg: str | None = None,
    env: str | Sequence[str] | None = None,
    monitor: Literal["training", "evaluation"] = "training",
    decimal: Literal[".", ","] | None = None,
    pattern: str | None = None,
    step_column: str | None = None,
    return_column: str | None = None,
    steps: Sequence[float] | None = None,
) -> Results:
    """Load run folders, bundles, other tools' logs, tables, DataFrames and dicts of arrays. It runs no code from them.

    `alg` and `env` name other tools' runs, or `pattern` says where their paths do: `"{env}/{alg}/seed_{seed}"`.
    `step_column` and `return_column` name their columns, and `monitor` says what the episodes in monitor files are.
    `decimal` settles a table whose numbers are ambiguous. For arrays, `env` and `steps` label the later axes.
    """
    envs = None if env is None else [env] if isinstance(env, str) else list(env)
    one_env = envs[0] if envs and len(envs) == 1 else None
    hints = Hints(alg, one_env, monitor, decimal, Pattern(pattern) if pattern else None, step_column, return_column)
    shown: list[Run] = []
    older: set[tuple[object, ...]] = set()
    with collector_paused():
        for source in sources or ("runs",):
            if isinstance(source, Mapping):
                runs = to_runs(arrays.read(source, envs, steps))
            elif isinstance(source, pd.DataFrame):
                runs = to_runs(table.read_frame(source, hints))
            elif suite := baselines.suite_named(source):
                runs = baselines.read(suite)
            else:
                runs = _read_path(source, hints)
            if not runs:
                raise BadInput(f"The {type(source).__name__} holds no runs.")
            current, hidden = current_code(runs)  # for each source alone, so that none hides another
            shown += current
            if hidden:
                older |= _identities(runs) - _identities(current)
        if older:
            older -= _identities(shown)
        origin = Origin(tuple(map(_source_name, sources or ("runs",))))
        return Results(note_unread(mark_short(once_each(tell_apart(shown)))), len(older), origin=origin)


def load_baselines(suite: str) -> Results:
    """The runs on a built-in suite that come with the package. Add them to yours with `+`."""
    return Results(baselines.read(suite), origin=Origin((f"{baselines.PREFIX}{suite}",)))


def load_runs(paths: Iterable[Path]) -> Results:
    """Exactly these folders of ours, as far as they exist."""
    reader = native.Reader()
    with collector_paused():
        runs = [run for path in paths if (run := reader.read(str(path)))]
        log_dirs = dict.fromkeys(run.path.rsplit("/", 4)[0] for run in runs)  # above env/alg/variant/seed
        return Results(note_unread(mark_short(tell_apart(runs))), origin=Origin(tuple(log_dirs)))


def _source_name(source: object) -> str:
    if baselines.suite_named(source):
        return str(source)
    if isinstance(source, str | os.PathLike):
        return os.path.abspath(os.path.expanduser(source))
    return f"a {type(source).__name__}"


def _read_path(given: object, hints: Hints) -> list[Run]:
    if not isinstance(given, str | os.PathLike):
        raise BadInput(
            f"load_results takes paths, DataFrames and dicts of arrays, each as an argument of its own, "
            f"not a {type(given).__name__}."
        )
    path = Path(os.path.abspath(os.path.expanduser(given)))
    if not path.exists():
        raise BadInput(f"{given} does not exist.")
    if path.is_dir():
        runs = folders.read(path, hints)
    elif path.suffix.lower() == ".zip":
        runs = bundle.read(path)
        for run in runs:
            run.path = str(path)
    elif path.name in foreign.logs_among(os.listdir(path.parent)):
        runs = folders.read(path.parent, hints)
    else:
        runs = to_runs(table.read(path, hints))
    if not runs:
        raise BadInput(
            f"There are no runs in {given}. To load a table or a bundle, name the file itself. "
            "For a folder of tables, give a pattern such as '{alg}/{env}.csv'."
        )
    return runs


def _identities(runs: list[Run]) -> set[tuple[object, ...]]:
    return {(*run.key, run.seed) for run in runs}
