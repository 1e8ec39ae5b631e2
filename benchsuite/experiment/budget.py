"""How far a training function may go past its budget."""

from collections.abc import Mapping
from typing import Any

from benchsuite.experiment.settings import OffPolicySettings, OnPolicySettings, round_up

LEEWAY = 1.05
ON_POLICY_EPOCH: int = OnPolicySettings.model_fields["steps_per_epoch"].default
OFF_POLICY_EPOCH: int = OffPolicySettings.model_fields["steps_per_epoch"].default


def whole_epochs(settings: Mapping[str, Any], usual_epoch: int = 1) -> int:
    """`total_steps` as our algorithms round it up, as far as a function has the settings for that."""
    epoch, envs = (settings.get(name) for name in ("steps_per_epoch", "num_envs"))
    epoch = epoch if type(epoch) is int and epoch > 0 else usual_epoch
    envs = envs if type(envs) is int and envs > 0 else 1
    return round_up(settings["total_steps"], round_up(epoch, envs))


def most_steps(settings: Mapping[str, Any]) -> float:
    """More than this is an overrun. A `steps_per_epoch` of None, as a peer has, stands for our default ones."""
    usual = (ON_POLICY_EPOCH, OFF_POLICY_EPOCH) if "steps_per_epoch" in settings else (1,)
    return max(LEEWAY * float(settings["total_steps"]), *(whole_epochs(settings, epoch) for epoch in usual))
