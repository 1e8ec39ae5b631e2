"""The one shape of network."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.errors import BadInput
from benchsuite.nn.batch import Batch
from benchsuite.nn.encoders import make_encoder
from benchsuite.nn.layers import ACTIVATIONS, BatchRenorm, BFloat16Linear, Initializer, Recurrent
from benchsuite.nn.masking import Masking
from benchsuite.nn.memory import context_size
from benchsuite.nn.modules import UsersModule


@dataclass(frozen=True)
class Blueprint:
    """What a network is built from. `architecture` is plain data, but for a user's classes."""

    observations: ObservationLayout
    actions: ActionLayout
    architecture: dict[str, Any]
    initializer: Initializer


class Network(nn.Module):
    """An encoder, hidden layers, perhaps a recurrent cell, and a linear head. All but the head may be `shared`'s.

    A user's module takes the place of all that follows the encoder.
    """

    encoder: nn.Module
    body: nn.Module
    cell: Recurrent | None
    width: int  # of what the head reads

    def __init__(
        self,
        blueprint: Blueprint,
        outputs: int,
        head_gain: float = 1.0,
        takes_actions: bool = False,
        shared: "Network | None" = None,
    ) -> None:
        super().__init__()
        self._mask_columns = blueprint.observations.mask_columns if blueprint.observations.mask_size else None
        self.masking: Masking | None = None
        if shared:
            self.encoder = shared.encoder
            self.body = shared.body
            self.cell = shared.cell
            self.width = shared.width
        else:
            self._add_layers(blueprint, takes_actions)
        if blueprint.architecture.get("module"):
            self.head: nn.Module = _users_head(blueprint, self.width, outputs)
        else:
            self.head = blueprint.initializer.linear(self.width, outputs, head_gain)
        self.eval()

    def _add_layers(self, blueprint: Blueprint, takes_actions: bool) -> None:
        architecture, initializer = blueprint.architecture, blueprint.initializer
        unmasked = ObservationLayout(blueprint.observations.space)
        self.encoder, self.width = make_encoder(unmasked, architecture["encoder"], initializer)
        if takes_actions:
            self.width += blueprint.actions.size
        self.body = nn.Sequential()
        if not architecture.get("module"):
            self.body.extend(_hidden_layers(architecture, self.width, initializer))
            self.width = [self.width, *architecture["hidden_sizes"]][-1]
        self.cell = None
        memory = architecture.get("recurrent")
        if memory and memory["cell"]:
            inputs = self.width + context_size(blueprint.actions.feature_size, memory["feed_last"]) - 1
            self.cell = Recurrent(memory["cell"], inputs, memory["size"], initializer)
            self.width = memory["size"]

    def obey_masks(self, outputs_per_action: int = 1) -> None:
        """For an actor's network. If observations end in a mask, the outputs of illegal actions become ILLEGAL."""
        if self._mask_columns:
            self.masking = Masking(self._mask_columns, outputs_per_action)

    def hidden(self, observations: Tensor, actions: Tensor | None = None) -> Tensor:
        if self._mask_columns:
            observations = observations[:, : self._mask_columns.start]
        encoded = self.encoder(observations)
        hidden: Tensor = self.body(encoded if actions is None else torch.cat([encoded, actions], 1))
        return hidden

    def forward(self, observations: Tensor, actions: Tensor | None = None) -> Tensor:
        """For networks without a cell."""
        return self.masked(self.read(self.hidden(observations, actions)), observations)

    def states(self, observations: Tensor, context: Tensor, state: Tensor, length: int = 1) -> Tensor:
        """The cell's state after each sample.

        Samples come in sequences of `length`, of whose states only the first is read.
        """
        assert self.cell is not None
        inputs = torch.cat([self.hidden(observations), context[:, 1:]], 1)
        starts = context[:, :1].unflatten(0, (-1, length))
        states: Tensor = self.cell(inputs.unflatten(0, (-1, length)), starts, state[::length])
        return states.flatten(0, 1)

    def read(self, features: Tensor) -> Tensor:
        """The head's outputs, not yet masked. Of an LSTM's state it sees the first half."""
        outputs: Tensor = self.head(features[:, : self.width] if self.cell else features)
        return outputs

    def masked(self, outputs: Tensor, observations: Tensor) -> Tensor:
        return self.masking(outputs, observations) if self.masking else outputs

    def read_for(self, batch: Batch, features: Tensor) -> Tensor:
        """The outputs at `batch.observations`, which are only copied if they have a mask."""
        return self.masked(self.read(features), batch.observations) if self.masking else self.read(features)

    def features(self, batch: Batch, state: str = "state") -> Tensor:
        """What `read` takes: the hidden layers' outputs, or the cell's states, which start from the field `state`."""
        if self.cell is None:
            return self.hidden(batch.observations)
        return self.states(batch.observations, batch.context, getattr(batch, state), batch.length)

    def on(self, batch: Batch, state: str = "state") -> Tensor:
        """The outputs at `batch.observations`."""
        return self.read_for(batch, self.features(batch, state))

    def on_next(self, batch: Batch, state: str = "next_state") -> Tensor:
        """The outputs at `batch.next_observations`, each of which is one step on from its own `state`."""
        if self.cell is None:
            features = self.hidden(batch.next_observations)
        else:
            features = self.states(batch.next_observations, batch.next_context, getattr(batch, state))
        return self.masked(self.read(features), batch.next_observations)


def _hidden_layers(architecture: Mapping[str, Any], inputs: int, initializer: Initializer) -> list[nn.Module]:
    """Dropout and layer normalisation lie where DroQ has them, and batch normalisation where CrossQ has it."""
    normalization = architecture.get("normalization")
    layers: list[nn.Module] = [BatchRenorm(inputs)] if normalization == "batch" else []
    for size in architecture["hidden_sizes"]:
        is_rounded = architecture.get("precision") == "bfloat16" and inputs >= BFloat16Linear.LEAST_INPUTS
        layers.append(initializer.layer(partial(BFloat16Linear if is_rounded else nn.Linear, inputs, size)))
        if architecture.get("dropout"):
            layers.append(nn.Dropout(architecture["dropout"]))
        if normalization == "layer":
            layers.append(nn.LayerNorm(size))
        layers.append(ACTIVATIONS[architecture["activation"]]())
        if normalization == "batch":
            layers.append(BatchRenorm(size))
        inputs = size
    return layers


def _users_head(blueprint: Blueprint, inputs: int, outputs: int) -> UsersModule:
    make, kwargs = blueprint.architecture["module"], blueprint.architecture["kwargs"]
    module = blueprint.initializer.seeded(lambda: make(inputs, outputs, **kwargs))
    head = UsersModule(module, "A network's module", blueprint.architecture)
    sample = blueprint.initializer.seeded(lambda: head(torch.zeros(2, inputs)))  # lazy layers get their weights here
    if not isinstance(sample, Tensor) or sample.shape != (2, outputs):
        found = f"the shape {tuple(sample.shape)}" if isinstance(sample, Tensor) else f"a {type(sample).__name__}"
        raise BadInput(
            f"{type(head.module).__name__} must turn (samples, {inputs}) into (samples, {outputs}), but for 2 samples "
            f"it gave {found}."
        )
    head.get_extra_state()  # this is its start
    return head
