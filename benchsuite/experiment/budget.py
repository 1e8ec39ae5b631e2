"""How far a training function may go past its budget."""

from collections.abc import Mapping
from typing import Any

from benchsuite.experiment.settings import round_up

LEEWAY = 1.05


def whole_epochs(settings: Mapping[str, Any]) -> int:
    """`total_steps` as our algorithms round it up, as far as a function has the settings for that."""
    epoch, envs = (settings.get(name) for name in ("steps_per_epoch", "num_envs"))
    epoch = epoch if type(epoch) is int and epoch > 0 else 1
    envs = envs if type(envs) is int and envs > 0 else 1
    return round_up(settings["total_steps"], round_up(epoch, envs))


def most_steps(settings: Mapping[str, Any]) -> float:
    """More than this is an overrun."""
    return max(whole_epochs(settings), LEEWAY * float(settings["total_steps"]))
