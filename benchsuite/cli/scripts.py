"""Scripts that define `create_tasks`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from benchsuite.annotations import signature
from benchsuite.engines.local import make_scheduler
from benchsuite.envs.installed import SCRIPT_MODULE
from benchsuite.errors import BadInput
from benchsuite.scheduling import Task

OPTIONS = {
    "alg": "--alg",
    "number_of_runs": "--num-runs",
    "number_of_cores": "--num-cores",
    "env_id": "--env",
    "log_dir": "--log-dir",
    "total_steps": "--total-steps",
}


def tasks_of(script: Path, given: dict[str, Any]) -> list[Task]:
    """Call the script's `create_tasks` with those of the `given` arguments that it names."""
    if not script.is_file():
        raise BadInput(f"{script} does not exist.")
    with _as_main(script) as module:
        return _call(getattr(module, "create_tasks", None), script, given)


@contextmanager
def _as_main(script: Path) -> Iterator[ModuleType]:
    """Run a script as `python script.py` would, but for its `__name__`.

    Entry points such as "__main__:MyEnv" find it.
    """
    module, main = ModuleType(SCRIPT_MODULE), sys.modules["__main__"]
    module.__file__ = str(script)
    sys.path.insert(0, str(script.resolve().parent))
    sys.modules[SCRIPT_MODULE] = sys.modules["__main__"] = module
    cloudpickle.register_pickle_by_value(module)  # workers can't import it
    try:
        exec(compile(script.read_bytes(), script, "exec"), vars(module))
        yield module
    finally:
        sys.modules["__main__"] = main


def _call(create_tasks: Any, script: Path, given: dict[str, Any]) -> list[Task]:
    if not callable(create_tasks):
        raise BadInput(
            f"{script} defines no create_tasks function. It should return a list of tasks, such as model.tasks."
        )
    parameters = signature(create_tasks).parameters
    takes_all = any(item.kind is item.VAR_KEYWORD for item in parameters.values())
    if unused := [name for name in given if name not in parameters and name != "number_of_cores" and not takes_all]:
        raise BadInput(
            f"create_tasks in {script} has no parameter {unused[0]!r}, so {OPTIONS.get(unused[0], '--set')} would "
            "have no effect."
        )
    arguments = {name: value for name, value in given.items() if name in parameters or name != "number_of_cores"}
    fallbacks = {"number_of_runs": 1, "log_dir": "runs", "number_of_cores": make_scheduler(None, ()).num_cores}
    for name, item in parameters.items():
        if (
            name not in arguments
            and item.default is item.empty
            and item.kind not in (item.VAR_KEYWORD, item.VAR_POSITIONAL)
        ):
            if name not in fallbacks:
                raise BadInput(
                    f"create_tasks in {script} needs {name}. Give it with {OPTIONS.get(name, f'--set {name}=...')}."
                )
            arguments[name] = fallbacks[name]
    tasks = create_tasks(**arguments)
    tasks = list(tasks) if hasattr(tasks, "__iter__") else [tasks]
    if not all(isinstance(task, Task) for task in tasks):
        raise BadInput(f"create_tasks in {script} must return a list of tasks, such as model.tasks.")
    return list(tasks)
