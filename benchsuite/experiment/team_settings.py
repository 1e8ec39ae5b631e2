"""The settings of the algorithms for many agents."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from benchsuite.experiment.settings import AlgorithmSettings, Count, DQNSettings, PPOSettings, built_in

RULES = ("by_kind", "shared", "separate")
ENV_STATE = "Training sees the env's `state()`, if it has a `state_space`. Otherwise it sees all agents' observations."


def _mapping(value: Any) -> Any:
    """A dict becomes sorted entries of the form `agent=policy`, so that the analysis sees it as one value."""
    if isinstance(value, dict) and all(isinstance(name, str) and "=" not in name for name in value.values()):
        value = [f"{agent}={name}" for agent, name in value.items()]
    if isinstance(value, list | tuple) and all(isinstance(entry, str) and "=" in entry for entry in value):
        return tuple(sorted(value))
    if callable(value) or value in RULES:
        return value
    raise ValueError(f"Give one of {', '.join(RULES)}, a dict from agents to the names of policies, or a function")


class TeamSettings(AlgorithmSettings):
    policies: Annotated[
        Literal["by_kind", "shared", "separate"] | tuple[str, ...] | Callable[[str], str], BeforeValidator(_mapping)
    ] = Field("by_kind", description="Which agents [share a policy](agents.md#policies): a dict, a function or a rule.")
    agent_ids: bool = Field(True, description="A shared policy also sees which of its agents it acts for.")

    @property
    def reads_state(self) -> bool:
        return bool(getattr(self, "env_state", False))

    @model_validator(mode="after")
    def _suit_a_team(self) -> Self:
        for name in ("shared_layers", "value_weight", "categorical", "hindsight", "dataset"):
            if getattr(self, name, None):
                raise ValueError(f"{name} is not supported with many agents")
        if self.cell:
            raise ValueError("recurrent.cell is not supported with many agents. Stack frames with a wrapper")
        if any(network.normalization == "batch" for network in self.networks):
            raise ValueError("batch normalization would count absent agents. Use layer normalization")
        return self


@built_in("ippo", "IPPO")
class IPPOSettings(PPOSettings, TeamSettings):
    pass


@built_in("mappo", "MAPPO")
class MAPPOSettings(IPPOSettings):
    env_state: bool = Field(True, description=ENV_STATE)


@built_in("qmix", "QMIX", actions=("Discrete",))
class QMIXSettings(DQNSettings, TeamSettings):
    env_state: bool = Field(True, description=ENV_STATE)
    mixer: Literal["monotonic", "sum"] = Field("monotonic", description="Of the agents' values. `sum` is VDN.")
    mixer_size: Count = Field(32, description="Units of its hidden layer.")
    hypernetwork_size: Count = Field(64, description="Hidden units of the networks that give its weights.")
