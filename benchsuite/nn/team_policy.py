"""The policies of a team, which act, are saved and are loaded as one."""

import os
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchsuite.envs.batches import flat_rows
from benchsuite.envs.spaces import ObservationLayout
from benchsuite.envs.teams.layout import Agent, TeamLayout
from benchsuite.errors import BadInput
from benchsuite.nn.independence import check_rows_are_independent
from benchsuite.nn.layers import Initializer
from benchsuite.nn.networks import Blueprint
from benchsuite.nn.normalizers import ObservationNormalizer
from benchsuite.nn.policy import NO_REWARDS, Array, Policy
from benchsuite.nn.teams import TeamActor
from benchsuite.ranks import Ranks
from benchsuite.runs.directory import folder_name


class TeamNormalizer(ObservationNormalizer):
    """Agents that share a policy share its statistics, in which absent agents don't count. The state has its own."""

    def __init__(self, layout: TeamLayout, groups: list[list[int]]) -> None:
        self._layout, self._groups = layout, groups
        self._parts = [_normalizer_for(layout.agents[group[0]].observations) for group in groups]
        self._places = [[layout.agents[index].columns for index in group] for group in groups]
        if layout.state:
            self._parts.append(_normalizer_for(layout.state))
            self._places.append([layout.state_columns])
        super().__init__(layout.size, np.zeros(0, np.intp))

    def update(self, rows: Array, ranks: Ranks) -> None:
        rows = ranks.joined(rows[None])[0]  # ranks may hold unequally many present agents
        is_present = rows[:, self._layout.flag_columns] != 0
        agents = self._layout.agents
        seen = [np.concatenate([rows[is_present[:, at], agents[at].columns] for at in group]) for group in self._groups]
        for part, own in zip(self._parts, [*seen, rows[:, self._layout.state_columns]]):
            if len(own):
                part.update(own, Ranks())
        self._set_rule()

    def _set_rule(self) -> None:
        super()._set_rule()
        for part, places in zip(self._parts, self._places):
            for columns in places:
                self._rule[:, columns] = part._rule

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts, state["parts"]):  # under init_from, only one side may have a state
            part.load_state_dict(saved)
        self._set_rule()


def _normalizer_for(layout: ObservationLayout, size: int | None = None) -> ObservationNormalizer:
    """For rows of `size` that begin with such an observation."""
    return ObservationNormalizer(size or layout.size, (~layout.image_columns).nonzero()[0])


class TeamPolicy(Policy):
    observations: TeamLayout
    actor: TeamActor

    def _make_actor(self, blueprint: Blueprint) -> TeamActor:
        return TeamActor(blueprint)

    def _make_normalizer(self) -> TeamNormalizer:
        return TeamNormalizer(self.observations, self.actor.groups)

    @property
    def policies(self) -> dict[str, str]:
        """The name of each agent's policy."""
        return {agent.name: name for agent, name in zip(self.observations.agents, self._architecture["policies"])}

    def act(
        self, observation: Any, reward: Any = 0.0, *, sample: bool = False, seed: int | None = None, mask: Any = None
    ) -> Any:
        """An action for each agent in a dict of observations. `mask` is a dict too, unless those hold the masks."""
        if not isinstance(observation, Mapping) or not isinstance(mask, Mapping | None):
            raise BadInput("A team's policy takes its observations, and its masks, as dicts by agent.")
        if seed is not None and not sample:
            raise BadInput("A seed is for sampling. Also pass sample=True.")
        agents = {key: self._agent(key) for key in observation}
        row = self.observations.empty_row()
        for key, agent in agents.items():
            layout = ObservationLayout(agent.observations.space, mask_size=agent.masks.size if agent.masks else 0)
            flat, is_batch = flat_rows(layout, agent.actions, observation[key], mask.get(key) if mask else None)
            if is_batch:
                raise BadInput(f"A team's policy takes one observation for each agent, but {key!r} has a batch.")
            row[agent.columns], row[agent.mask_columns] = flat[0, : layout.own_size], flat[0, layout.mask_columns]
        (joint,) = self._player.play(row[None], NO_REWARDS, self.noise(self._draws(seed), 1) if sample else 0.0)
        return {key: agent.action_in(joint) for key, agent in agents.items()}

    def _agent(self, key: Any) -> Agent:
        for agent in self.observations.agents:
            if agent.name == str(key):
                return agent
        raise BadInput(f"This policy has no agent {key!r}. It has {', '.join(self.policies)}.")

    def new_memory(self, envs: int) -> None:
        return None

    @torch.no_grad()
    def choose(self, observations: Tensor, noise: Tensor, *recalled: Tensor, with_features: bool = False) -> Tensor:
        return self.actor.actions(self.normalizer(observations), noise)

    def _check_rows(self, observations: Array) -> None:
        for actor, view in zip(self.actor.actors, self.actor.views):
            check_rows_are_independent(actor.network, view(self._as_seen(observations)))

    def returns_of(self, episode: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
        means = {}
        for name, group in zip(self.actor.names, self.actor.groups):
            keys = [f"{prefix}return/{self.observations.agents[index].name}" for index in group]
            if returns := [episode[key] for key in keys if key in episode]:
                means[f"return/{name}"] = fmean(returns)
        return means

    def part(self, name: str) -> Policy:
        """One of the policies, as a single agent's."""
        if name not in self.actor.names:
            raise BadInput(f"There is no policy {name!r}. There are {', '.join(self.actor.names)}.")
        index = self.actor.names.index(name)
        view = self.actor.views[index]
        own = Policy(view.blueprint(Blueprint(self.observations, self.actions, self._architecture, Initializer())))
        own.actor = self.actor.actors[index]
        own.normalizer = _normalizer_for(view.agent.observations, own.observations.size)
        own.normalizer.load_state_dict(self.normalizer.state_dict()["parts"][index])
        own.wrapper_statistics = self.wrapper_statistics
        return own

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write an ONNX model for each policy, into a folder that is named as `path` without its suffix."""
        folder = Path(path).expanduser().with_suffix("")
        stems = [folder_name(name) for name in self.actor.names]
        for index, (name, stem) in enumerate(zip(self.actor.names, stems)):
            self.part(name).export(folder / (f"{stem}.onnx" if stems.count(stem) == 1 else f"{stem}.{index}.onnx"))
        return folder

    def as_data(self) -> dict[str, Any]:
        return super().as_data() | {"team": self.observations.as_data()}
