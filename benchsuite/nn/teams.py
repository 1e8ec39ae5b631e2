"""Networks for a team. Each policy is an ordinary actor, which gets a row for each of its agents."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from benchsuite.envs.spaces import ObservationLayout
from benchsuite.envs.teams.env import AGENT_FIELDS
from benchsuite.envs.teams.layout import Agent, TeamLayout, stretches
from benchsuite.nn.actors import ACTORS, Actor
from benchsuite.nn.batch import Batch
from benchsuite.nn.networks import Blueprint, Network


def numbers_of(columns: Sequence[slice]) -> list[int]:
    return [number for stretch in columns for number in range(stretch.start, stretch.stop)]


class Columns(nn.Module):
    numbers: Tensor

    def __init__(self, numbers: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.long), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        return rows.index_select(1, self.numbers)


class Split(nn.Module):
    """Between rows that hold `sizes` columns for each agent and, for each policy, a row for each of its agents."""

    def __init__(self, sizes: Sequence[int], groups: Sequence[Sequence[int]]) -> None:
        super().__init__()
        columns = stretches(sizes)
        numbers = [numbers_of([columns[index] for index in group]) for group in groups]
        self.counts = [len(group) for group in groups]
        self.parts = nn.ModuleList(map(Columns, numbers))
        self.order = Columns(np.argsort(np.concatenate(numbers)).tolist())

    def part(self, policy: int, rows: Tensor) -> Tensor:
        own: Tensor = self.parts[policy](rows)
        return own.reshape(len(rows) * self.counts[policy], -1)

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        by_sample = [part.reshape(len(part) // count, -1) for part, count in zip(parts, self.counts)]
        rows: Tensor = self.order(torch.cat(by_sample, 1))
        return rows


class LocalView(nn.Module):
    """What the agents of one policy see: their own observation, perhaps which of them they are, and their mask."""

    identities: Tensor

    def __init__(self, agents: Sequence[Agent], with_ids: bool) -> None:
        super().__init__()
        self.count = len(agents)
        self.has_ids = with_ids and self.count > 1
        self.own = Columns(numbers_of([agent.columns for agent in agents]))
        self.masks = Columns(numbers_of([agent.mask_columns for agent in agents])) if agents[0].masks else None
        self.register_buffer("identities", torch.eye(self.count), persistent=False)
        self.agent = agents[0]

    def blueprint(self, team: Blueprint) -> Blueprint:
        """Of a network that reads these rows."""
        space, architecture = self.agent.observations.space, team.architecture
        if self.has_ids:
            space = spaces.Dict([("observation", space), ("agent", spaces.Discrete(self.count))])
            if module := architecture["encoder"]["module"]:
                encoder = architecture["encoder"] | {"module": partial(EncoderBesideIds, module)}
                architecture = architecture | {"encoder": encoder}
        layout = ObservationLayout(space, mask_size=self.agent.masks.size if self.agent.masks else 0)
        return Blueprint(layout, self.agent.actions, architecture, team.initializer)

    def forward(self, observations: Tensor) -> Tensor:
        samples = len(observations)
        parts = [self.own(observations).float().reshape(samples, self.count, -1)]
        if self.has_ids:
            parts.append(self.identities.expand(samples, -1, -1))
        if self.masks:
            parts.append(self.masks(observations).float().reshape(samples, self.count, -1))
        return torch.cat(parts, 2).flatten(0, 1)


class EncoderBesideIds(nn.Module):
    """A user's encoder is made for the env's own observations."""

    def __init__(self, make: Callable[..., nn.Module], space: spaces.Dict, /, **kwargs: Any) -> None:
        super().__init__()
        self.encoder = make(space["observation"], **kwargs)

    def forward(self, parts: dict[str, Any]) -> Tensor:
        return torch.cat([self.encoder(parts["observation"]).flatten(1), parts["agent"]], 1)


class CentralView(nn.Module):
    """What only training sees: the env's state or else all agents' observations, and who takes part."""

    def __init__(self, layout: TeamLayout) -> None:
        super().__init__()
        flags = numbers_of([layout.flag_columns])
        self.flags = Columns(flags)
        self.owners: Columns | None = None
        if layout.state:
            shown, self.columns = layout.state.space, layout.state_columns
        else:
            shown, self.columns = layout.space, slice(0, layout.own_size)
            self.owners = Columns(np.repeat(flags, [agent.observations.size for agent in layout.agents]).tolist())
        self.space = spaces.Tuple([shown, spaces.MultiBinary(len(flags))])

    def blueprint(self, team: Blueprint) -> Blueprint:
        """A user's encoder is for one agent's observations, so this has the built-in one."""
        encoder = team.architecture["encoder"] | {"module": None, "kwargs": {}}
        architecture = team.architecture | {"encoder": encoder}
        return replace(team, observations=ObservationLayout(self.space), architecture=architecture)

    def forward(self, observations: Tensor) -> Tensor:
        observations = observations.float()
        shown = observations[:, self.columns]
        if self.owners:  # normalising has moved the zeros of absent agents
            shown = shown * self.owners(observations)
        return torch.cat([shown, self.flags(observations)], 1)


class TeamActor(Actor):
    """Its outputs, noise and actions are those of all agents, side by side."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        assert isinstance(blueprint.observations, TeamLayout)
        architecture, agents = blueprint.architecture, blueprint.observations.agents
        assigned = architecture["policies"]
        self.names: list[str] = list(dict.fromkeys(assigned))
        self.groups = [[index for index, own in enumerate(assigned) if own == name] for name in self.names]
        views = [LocalView([agents[index] for index in group], architecture["agent_ids"]) for group in self.groups]
        self.views: Any = nn.ModuleList(views)
        actors = [ACTORS[architecture["kind"]](view.blueprint(blueprint)) for view in views]
        self.actors: Any = nn.ModuleList(actors)
        self._policy_of = [self.names.index(name) for name in assigned]

        noise_sizes = [actors[policy].noise_size for policy in self._policy_of]
        self.noise_size = sum(noise_sizes)
        self.by_option = Split(noise_sizes, self.groups)
        self.by_action = Split([agent.actions.size for agent in agents], self.groups)
        self.by_agent = Split([1] * len(agents), self.groups)

    def outputs(self, policy: int, observations: Tensor) -> Tensor:
        """A row for each sample and agent of that policy."""
        outputs: Tensor = self.actors[policy].network(self.views[policy](observations))
        return outputs

    def actions(self, observations: Tensor, noise: Tensor) -> Tensor:
        chosen = [
            actor.choose(self.outputs(policy, observations), self.by_option.part(policy, noise)).float()
            for policy, actor in enumerate(self.actors)
        ]
        return self.by_action.joined(chosen)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...], *epsilon: Any) -> NDArray[Any]:
        """Each agent explores by itself."""
        actors = [self.actors[policy] for policy in self._policy_of]
        parts = [actor.noise(generator, (*shape[:-1], actor.noise_size), *epsilon) for actor in actors]
        return np.concatenate(parts, -1)


class TeamCritic(nn.Module):
    """A network for each policy, which values its agents: each by its own observation, or all by the central view."""

    cell = None

    def __init__(self, blueprint: Blueprint, actor: TeamActor, is_central: bool) -> None:
        super().__init__()
        assert isinstance(blueprint.observations, TeamLayout)
        self.by_agent = actor.by_agent
        self.views = nn.ModuleList(
            [CentralView(blueprint.observations)] * len(actor.views) if is_central else actor.views
        )
        views: Any = self.views
        self.networks = nn.ModuleList(
            Network(view.blueprint(blueprint), len(group) if is_central else 1)
            for view, group in zip(views, actor.groups)
        )

    def values(self, policy: int, observations: Tensor) -> Tensor:
        """A number for each sample and agent of that policy."""
        values: Tensor = self.networks[policy](self.views[policy](observations))
        return values.flatten()

    def forward(self, observations: Tensor) -> Tensor:
        return self.by_agent.joined([self.values(policy, observations) for policy in range(len(self.networks))])


class AgentBatch(Batch):
    """A team's batch as one policy sees it: with a row for each sample and agent, and the fields of a single agent."""

    def __init__(self, batch: Batch, actor: TeamActor, policy: int, by_agent: Collection[str]) -> None:
        """The fields `by_agent` have a column for each agent. All agents get the whole of any other."""
        super().__init__({}, range(len(batch) * len(actor.groups[policy])), 1)
        self.team, self.policy = batch, policy
        self._actor, self._by_agent = actor, by_agent

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        field = f"agent_{name}" if f"agent_{name}" in AGENT_FIELDS else name  # the team has rewards and ends too
        vars(self)[name] = values = self._own(field, getattr(self.team, field))
        return values

    def _own(self, name: str, field: Tensor) -> Tensor:
        actor, policy = self._actor, self.policy
        if name in ("observations", "next_observations"):
            seen: Tensor = actor.views[policy](field)
            return seen
        if name in ("actions", "outputs"):
            return (actor.by_action if name == "actions" else actor.by_option).part(policy, field)
        if name in self._by_agent:
            own: Tensor = actor.by_agent.parts[policy](field)
            return own.flatten(0, 1)
        return field[:, None].expand(-1, len(actor.groups[policy]), *field.shape[1:]).flatten(0, 1)
