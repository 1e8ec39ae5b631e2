"""What the algorithms for many agents share."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.algorithms.base import Algorithm
from benchsuite.envs.teams.env import AGENT_FIELDS
from benchsuite.envs.teams.layout import TeamLayout
from benchsuite.envs.teams.policies import assign_policies
from benchsuite.envs.vector import Transition
from benchsuite.experiment.settings import Network
from benchsuite.learning.sources.infos import info_arrays
from benchsuite.nn.networks import Blueprint
from benchsuite.nn.team_policy import TeamPolicy


class TeamAlgorithm(Algorithm):
    """A sample is a step of the whole team, and the actor holds a network for each policy."""

    policy_class = TeamPolicy

    def blueprint(self, network: Network, **more: Any) -> Blueprint:
        blueprint, settings = super().blueprint(network, **more), self.settings
        assert isinstance(blueprint.observations, TeamLayout)
        policies = assign_policies(settings.policies, blueprint.observations.agent_spaces)
        team = {"policies": policies, "agent_ids": settings.agent_ids}
        return replace(blueprint, architecture=blueprint.architecture | team)

    def observe(self, observations: NDArray[Any], actions: NDArray[Any], transition: Transition) -> None:
        if names := [name for name in self.info_fields if name not in AGENT_FIELDS]:
            transition = transition._replace(infos=[{**info, **_by_agent(names, info)} for info in transition.infos])
        super().observe(observations, actions, transition)


def _by_agent(names: list[str], info: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """These fields of each agent's own `info`. Those that did not act get zeros."""
    acted = np.array(info["agent_acted"])
    fields = {}
    for name, values in info_arrays(names, list(compress(info["agent_infos"], acted))).items():
        fields[name] = np.zeros((len(acted), *values.shape[1:]), values.dtype)
        fields[name][acted] = values
    return fields
