"""Benchmark reinforcement learning: `Model(alg, env).compile(num_runs, num_cores).fit()`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchsuite import peers
    from benchsuite.analysis.failure import RunsFailed
    from benchsuite.analysis.loading import load_baselines, load_results
    from benchsuite.analysis.results import Results
    from benchsuite.engines import Ray, Slurm
    from benchsuite.errors import BadInput
    from benchsuite.experiment.callbacks import Callback
    from benchsuite.experiment.defaults import get_defaults
    from benchsuite.experiment.suites import Suite
    from benchsuite.model import Model
    from benchsuite.nn.loading import load_policy
    from benchsuite.scheduling import Scheduler, Task
    from benchsuite.search import Range

__all__ = [
    "BadInput",
    "Callback",
    "Model",
    "Range",
    "Ray",
    "Results",
    "RunsFailed",
    "Scheduler",
    "Slurm",
    "Suite",
    "Task",
    "get_defaults",
    "load_baselines",
    "load_policy",
    "load_results",
    "peers",
]

# Names load on first use: pandas and torch take seconds that `--help` and workers should not pay.
_HOMES = {
    "BadInput": "errors",
    "Callback": "experiment.callbacks",
    "Model": "model",
    "Range": "search",
    "Ray": "engines",
    "Results": "analysis.results",
    "RunsFailed": "analysis.failure",
    "Scheduler": "scheduling",
    "Slurm": "engines",
    "Suite": "experiment.suites",
    "Task": "scheduling",
    "get_defaults": "experiment.defaults",
    "load_baselines": "analysis.loading",
    "load_policy": "nn.loading",
    "load_results": "analysis.loading",
}


def __getattr__(name: str) -> Any:
    if name == "peers":
        return import_module("benchsuite.peers")
    if name not in _HOMES:
        raise AttributeError(f"module 'benchsuite' has no attribute {name!r}")
    return getattr(import_module(f"benchsuite.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
