"""The one shape of network, and networks' weights as flat vectors."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.nn.encoders import make_encoder
from benchsuite.nn.layers import ACTIVATIONS, Initializer, Recurrent
from benchsuite.nn.memory import context_size
from benchsuite.saving.state import Stateful

if TYPE_CHECKING:
    from benchsuite.learning.batches import Batch


@dataclass(frozen=True)
class Blueprint:
    """What a network is built from. `architecture` is plain data, but for a user's encoder class."""

    observations: ObservationLayout
    actions: ActionLayout
    architecture: dict[str, Any]
    initializer: Initializer


class Network(nn.Module):
    """An encoder, hidden layers, perhaps a recurrent cell, and a linear head. All but the head may be `shared`'s."""

    def __init__(
        self,
        blueprint: Blueprint,
        outputs: int,
        head_gain: float = 1.0,
        takes_actions: bool = False,
        shared: "Network | None" = None,
    ) -> None:
        super().__init__()
        architecture, initializer = blueprint.architecture, blueprint.initializer
        self.encoder: nn.Module
        self.body: nn.Module
        self.width: int
        self.cell: Recurrent | None = None
        if shared:
            self.encoder, self.body, self.cell, self.width = shared.encoder, shared.body, shared.cell, shared.width
        else:
            self.encoder, features = make_encoder(blueprint.observations, architecture["encoder"], initializer)
            sizes = [features + takes_actions * blueprint.actions.size, *architecture["hidden_sizes"]]
            layers = [initializer.linear(*pair) for pair in pairwise(sizes)]
            self.body = nn.Sequential(
                *(part for layer in layers for part in (layer, ACTIVATIONS[architecture["activation"]]()))
            )
            self.width = sizes[-1]
            if (memory := architecture.get("recurrent")) and memory["cell"]:
                inputs = self.width + context_size(blueprint.actions.feature_size, memory["feed_last"]) - 1
                self.cell, self.width = Recurrent(memory["cell"], inputs, memory["size"], initializer), memory["size"]
        self.head = initializer.linear(self.width, outputs, head_gain)

    def hidden(self, observations: Tensor, actions: Tensor | None = None) -> Tensor:
        encoded = self.encoder(observations)
        hidden: Tensor = self.body(encoded if actions is None else torch.cat([encoded, actions], 1))
        return hidden

    def forward(self, observations: Tensor, actions: Tensor | None = None) -> Tensor:
        """For networks without a cell."""
        return self.read(self.hidden(observations, actions))

    def states(self, observations: Tensor, context: Tensor, state: Tensor, length: int = 1) -> Tensor:
        """The cell's state after each sample.

        Samples come in sequences of `length`, of whose states only the first is read.
        """
        assert self.cell is not None
        inputs = torch.cat([self.hidden(observations), context[:, 1:]], 1)
        inputs, starts, state = (
            part.reshape(len(part) // length, length, -1) for part in (inputs, context[:, :1], state)
        )
        states: Tensor = self.cell(inputs, starts, state[:, 0])
        return states.flatten(0, 1)

    def read(self, features: Tensor) -> Tensor:
        """The head's outputs. Of an LSTM's state it sees the first half."""
        outputs: Tensor = self.head(features[:, : self.width] if self.cell else features)
        return outputs

    def features(self, batch: "Batch", state: str = "state", prefix: str = "") -> Tensor:
        """What `read` takes, for a batch's samples: the hidden layers' outputs, or the cell's states.

        `state` and `prefix` choose among its fields.
        """
        observations = getattr(batch, f"{prefix}observations")
        if self.cell is None:
            return self.hidden(observations)
        return self.states(observations, getattr(batch, f"{prefix}context"), getattr(batch, state), batch.length)

    def on(self, batch: "Batch", state: str = "state", prefix: str = "") -> Tensor:
        return self.read(self.features(batch, state, prefix))


class Weights:
    """The trainable parameters of a network, as views of one flat vector."""

    def __init__(self, parameters: Iterable[Tensor], vector: Tensor) -> None:
        self.parameters, self.vector = list(parameters), vector

    def gradient(self, scalar: Tensor, create_graph: bool = False) -> list[Tensor]:
        """The gradient of `scalar`, as flat pieces in the order of `vector`."""
        pieces = torch.autograd.grad(scalar, self.parameters, create_graph=create_graph, materialize_grads=True)
        return [piece.reshape(-1) for piece in pieces]


def flatten(*modules: nn.Module) -> list[Weights]:
    """Move one or two networks into one vector. Shared layers lie in the middle, so each network is one slice."""
    groups = [{item: None for item in module.parameters() if item.requires_grad} for module in modules]
    ordered = sorted(groups[0] | groups[-1], key=lambda parameter: (parameter in groups[-1]) - (parameter in groups[0]))
    vector = torch.cat([parameter.detach().reshape(-1) for parameter in ordered])
    for parameter, piece in zip(ordered, vector.split([parameter.numel() for parameter in ordered])):
        parameter.data = piece.view_as(parameter)
    first, last = (sum(parameter.numel() for parameter in group) for group in (groups[0], groups[-1]))
    return [Weights(ordered[: len(groups[0])], vector[:first]), Weights(ordered[-len(groups[-1]) :], vector[-last:])][
        : len(modules)
    ]


class Target(Stateful):
    """A copy of a network that trails it."""

    def __init__(self, module: nn.Module, weights: Weights, checked: bool = True) -> None:
        """If `checked`, it goes by the modules as they are now, since a user's code may have put new tensors in."""
        self.module: Any = copy.deepcopy(module)
        self._source, self._vector = weights.vector, flatten(self.module)[0].vector
        self._followed = module if checked else None

    def follow(self, rate: float) -> None:
        if self._followed is None:
            self._vector.lerp_(self._source, rate)
            return
        with torch.no_grad():
            torch._foreach_lerp_(list(self.module.parameters()), list(self._followed.parameters()), rate)
            for own, followed in zip(self.module.buffers(), self._followed.buffers()):
                own.copy_(followed)
