"""Evaluate saved policies again, each in a worker, and write the scores beside the run's own."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from benchsuite.analysis.tables import output_path
from benchsuite.engines.local import make_scheduler
from benchsuite.envs.source import export_registry, resolve_env
from benchsuite.envs.wrapping import CODE_DIGEST, STOCK_NAMES, describe_wrappers
from benchsuite.errors import BadInput, last_line
from benchsuite.experiment.algorithms import AlgorithmSource
from benchsuite.experiment.defaults import validate
from benchsuite.experiment.plan import whole_number
from benchsuite.experiment.settings import RunSettings
from benchsuite.experiment.trees import Tree, dotted, merge, nest
from benchsuite.experiment.variant import plain
from benchsuite.runs.directory import RunDirectory, policy_path
from benchsuite.runs.files import write_json, write_whole
from benchsuite.runs.progress import to_csv
from benchsuite.runs.secrets import HIDDEN
from benchsuite.scheduling import Deferred, Task
from benchsuite.worklist.tasks import RunTask

EVALUATION = AlgorithmSource("an evaluation", None, RunSettings)


@dataclass
class Saved:
    """A policy file, and what its run was made with."""

    file: Path
    run: Path
    env: Any
    settings: Tree
    seed: int

    @classmethod
    def of_task(cls, task: RunTask) -> "Saved":
        variant, folder = task.variant, task.run.path
        return cls(policy_path(folder), folder, variant.code.env, variant.values, variant.evaluation_seed(task.seed))

    @classmethod
    def at(cls, source: str | os.PathLike[str], env: str | None = None) -> "Saved":
        """It imports no module that the files name, so an env that is not registered must be passed."""
        file = policy_path(source).absolute()
        run, config = next(
            ((folder, found) for folder in file.parents[:2] if (found := RunDirectory(folder).config())), (None, None)
        )
        if run is None or config is None:
            raise BadInput(f"There is no config.json beside {file}, so its settings are unknown.")
        if env is None and (":" in config["env"] or not re.search(r"-v\d+$", config["env"])):
            raise BadInput(
                f"The run's env, {config['env']}, is not a Gymnasium id. "
                "Pass it with --env module:name, or use Model.eval()."
            )
        return cls(file, run, env or config["env"], config["settings"], config.get("evaluation_seed", config["seed"]))

    def run_settings(self, changes: Tree) -> RunSettings:
        """What its env is made with. It refuses what a config does not hold, unless `changes` give it."""
        values = merge(
            {name: value for name, value in self.settings.items() if name in RunSettings.model_fields}, changes
        )
        if "wrappers" not in changes:
            _refuse_unsaved_wrappers(values.get("wrappers", ()))
        settings = validate(EVALUATION, values)
        for key, value in dotted(merge(settings.env_kwargs, settings.eval_env_kwargs)).items():
            if isinstance(value, str) and (HIDDEN.search(value) or CODE_DIGEST.search(value)):
                raise BadInput(
                    f"config.json does not hold the value of env_kwargs.{key}. Give it with --set, or use Model.eval()."
                )
        return settings


def play_back(
    policies: list[Saved],
    episodes: int | None = None,
    steps: int | None = None,
    sample: bool | None = None,
    seed: int | None = None,
    trajectories: str | Path | None = None,
    video: str | Path | None = None,
    window: bool = False,
    save: bool = True,
    **overrides: Any,
) -> pd.DataFrame:
    """A row per episode. `overrides` come last: after `env_kwargs`, and after `eval_env_kwargs`."""
    if episodes is not None and steps is not None:
        raise BadInput("Give a number of episodes or of steps, not both.")
    if window and video:
        raise BadInput("Open a window or record a video, not both.")
    options = {"steps": None if steps is None else whole_number("steps", steps, 1), "window": window}
    changes: Tree = nest(overrides) | ({} if episodes is None else {"eval_episodes": episodes})
    changes["eval_env_kwargs"] = merge(changes.get("env_kwargs", {}), changes.get("eval_env_kwargs", {}))
    wanted = changes.pop("eval_sample", None)
    wanted = wanted if sample is None else sample
    if wanted is not None and not isinstance(wanted, bool):
        raise BadInput(f"eval_sample must be true or false, not {wanted!r}.")
    tasks, registry = [], export_registry()
    for index, saved in enumerate(policies):
        settings = saved.run_settings(changes)
        kwargs: Tree = {
            "source": saved.file,
            "env": resolve_env(saved.env),
            "registry": registry,
            "settings": settings,
            "sample": saved.settings.get("eval_sample", False) if wanted is None else wanted,
            **options,
        }
        kwargs["encoder"] = _users_module(saved.settings.get("encoder", {}))
        kwargs["network"] = _users_module(saved.settings.get("actor") or saved.settings.get("critic", {}))
        kwargs["seed"] = saved.seed if seed is None else whole_number("seed", seed, 0)
        for name, path, suffixes in (("trajectories", trajectories, [".npz"]), ("video", video, [".mp4", ".gif"])):
            if path is not None:
                path = output_path(path, *suffixes)
                kwargs[name] = path.with_stem(f"{path.stem}_{index}") if len(policies) > 1 else path
        tasks.append(
            Task(
                saved.run,
                Deferred("benchsuite.training.playback:play_back"),
                kwargs,
                output=os.devnull,
                preload=("torch",),
            )
        )

    frames = []
    for saved, task, outcome in zip(policies, tasks, make_scheduler(1 if window else None, tasks).run()):
        if outcome.error:
            kind, _, message = last_line(outcome.error).partition(": ")
            raise BadInput(
                message if kind.endswith("BadInput") else f"The policy of {saved.run} can't be played.\n{outcome.error}"
            )
        file = _save(saved, task, outcome.value) if save else None
        frames.append(pd.DataFrame(outcome.value).assign(path=str(saved.run), file=file and str(file)))
    return pd.concat(frames, ignore_index=True)


def _refuse_unsaved_wrappers(wrappers: Any) -> None:
    """From a config, only Gymnasium's own wrappers with plain arguments are made. No module that it names is loaded."""
    recorded = [entry for entry in wrappers if not callable(entry)]
    for label in describe_wrappers(recorded):
        if label.partition("(")[0] not in STOCK_NAMES or HIDDEN.search(label) or CODE_DIGEST.search(label):
            raise BadInput(
                f"config.json does not hold all of the wrapper {label}. "
                "Give the wrappers with --set 'wrappers=[module:Name]', or use Model.eval()."
            )


def _save(saved: Saved, task: Task, rows: list[dict[str, Any]]) -> Path | None:
    """The run's own `evaluation.csv` and score stay as they are."""
    if not os.access(saved.run, os.W_OK):
        return None
    for number in count(1):
        path = saved.run / f"evaluation_{number}.csv"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        write_whole(path, to_csv(rows, {name: None for row in rows for name in row}))
        how = {name: task.kwargs[name] for name in ("seed", "steps", "sample")} | plain(
            dict(task.kwargs["settings"]), redact=True
        )
        write_json(
            path.with_suffix(".json"),
            {"policy": str(saved.file.relative_to(saved.run)), "env": task.kwargs["env"].name, **how},
        )
        break
    return path


def _users_module(settings: Mapping[str, Any]) -> Any:
    module = settings.get("module")  # from a file it is only a name
    return partial(module, **settings["kwargs"]) if callable(module) else None
