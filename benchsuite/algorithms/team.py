"""What the algorithms for many agents share."""

from dataclasses import replace
from typing import Any

from benchsuite.algorithms.base import Algorithm
from benchsuite.envs.teams.layout import TeamLayout
from benchsuite.envs.teams.policies import assign_policies
from benchsuite.experiment.settings import Network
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
