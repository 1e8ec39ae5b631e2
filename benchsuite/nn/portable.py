"""All that `Policy.act` does, as one torch module that can be traced into a file."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from benchsuite.envs.masks import KEY, is_in_observations
from benchsuite.envs.outer_normalization import OuterNormalization
from benchsuite.envs.spaces import ActionLayout, Leaf, ObservationLayout
from benchsuite.nn.actors import Actor, GreedyActor
from benchsuite.nn.normalizers import ObservationNormalizer


@dataclass(frozen=True)
class Parts:
    """Of a policy. Inside this, the tracer does not take the actor for a submodule, whose state must be tensors."""

    observations: ObservationLayout
    actions: ActionLayout
    actor: Actor
    normalizer: ObservationNormalizer
    outer: OuterNormalization | None
    is_fed: bool  # with the last action and reward


def input_name(leaf: Leaf) -> str:
    return ".".join(map(str, ("observation", *leaf.path)))


class Portable(nn.Module):
    """Its inputs and outputs have a row per observation, and are in the order of their names."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.parts = parts
        self.weights = nn.ParameterList(parts.actor.parameters())
        observations, cell = parts.observations, parts.actor.network.cell

        self.input_names = [input_name(leaf) for leaf in observations.leaves]
        if observations.mask_size and not is_in_observations(observations.space):
            self.input_names.append("action_mask")
        if parts.is_fed:
            self.input_names.append("reward")
        self.output_names = ["action"]
        if not isinstance(parts.actions.space, spaces.Box):
            self.output_names.append("scores")
        self.state_size = 0
        if cell:
            self.input_names.append("state")
            self.output_names.append("next_state")
            self.state_size = cell.state_size + parts.is_fed * (parts.actions.feature_size + 1)
        self.eval()

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self.input_names, tensors))
        actor, network = self.parts.actor, self.parts.actor.network
        observations = self.parts.normalizer(self._flattened(inputs))
        if network.cell:
            state = inputs["state"][:, : network.cell.state_size]
            features = network.states(observations, self._context(inputs), state)
        else:
            features = network.hidden(observations)
        outputs = network.masked(network.read(features), observations)
        actions = actor.choose(outputs, torch.zeros(1, actor.noise_size))

        results = {"action": self._for_env(actions), "scores": outputs, "next_state": features}
        if isinstance(actor, GreedyActor):
            results["scores"] = actor.values(actor.estimates(outputs))
        if self.parts.is_fed:
            has_begun = torch.ones_like(features[:, :1])
            results["next_state"] = torch.cat([features, self._as_features(actions), has_begun], 1)
        return tuple(results[name] for name in self.output_names)

    def _flattened(self, inputs: dict[str, Tensor]) -> Tensor:
        layout = self.parts.observations
        columns = [_flat(leaf, inputs[input_name(leaf)]) for leaf in layout.leaves]
        if outer := self.parts.outer:
            columns = [(columns[0] - _floats(outer.mean.ravel())) / _floats(outer.deviation.ravel())]
        if "action_mask" in inputs:
            columns.append(inputs["action_mask"].float())
        elif layout.mask_size:
            columns += [part for leaf, part in zip(layout.leaves, columns) if leaf.path[0] == KEY]
        return torch.cat(columns, 1)

    def _context(self, inputs: dict[str, Tensor]) -> Tensor:
        """As `Memory` has it. A state of zeros starts an episode, so the flag for that is never needed."""
        state = inputs["state"]
        starts = torch.zeros_like(state[:, :1])
        if not self.parts.is_fed:
            return starts
        last_action = state[:, -1 - self.parts.actions.feature_size : -1]
        has_begun = state[:, -1:]
        reward = inputs["reward"][:, None]
        return torch.cat([starts, last_action, has_begun * reward.sign() * reward.abs().log1p()], 1)

    def _as_features(self, actions: Tensor) -> Tensor:
        if isinstance(self.parts.actions.space, spaces.Discrete):
            actions = actions == torch.arange(self.parts.actions.feature_size)
        return actions.float()

    def _for_env(self, actions: Tensor) -> Tensor:
        layout = self.parts.actions
        space = layout.space
        actions = actions.reshape(-1, *layout.shape)
        if isinstance(space, spaces.Box):
            actions = actions * _floats(layout.radius) + _floats(layout.center)
        else:
            actions = actions.long() + torch.tensor(getattr(space, "start", 0), dtype=torch.long)
        actions = actions.to(torch.from_numpy(np.zeros(0, space.dtype)).dtype)
        if isinstance(space, spaces.Box):  # in its own type, whose bounds float32 may miss
            actions = actions.maximum(torch.tensor(space.low)).minimum(torch.tensor(space.high))
        return actions


def _floats(values: NDArray[Any]) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _flat(leaf: Leaf, values: Tensor) -> Tensor:
    """As `gymnasium.spaces.flatten` does it."""
    space = leaf.space
    values = values.reshape(-1, int(np.prod(space.shape or ())))
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return values.float()
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    options = np.concatenate([np.arange(size) + int(start) for size, start in zip(sizes, np.ravel(space.start))])
    return (values.long().index_select(1, torch.tensor(owners)) == torch.tensor(options)).float()
