"""The two streams of a dueling network (https://arxiv.org/abs/1511.06581)."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from benchsuite.nn.layers import ACTIVATIONS
from benchsuite.nn.networks import Blueprint, Network


class Streams(nn.Module):
    """A head in which each group of `outputs` has a hidden layer of its own."""

    def __init__(self, blueprint: Blueprint, inputs: int, size: int, outputs: list[int]) -> None:
        super().__init__()
        self.size = size
        self.hidden = blueprint.initializer.linear(inputs, size * len(outputs))  # all streams in one product
        self.activation = ACTIVATIONS[blueprint.architecture["activation"]]()
        self.ends = nn.ModuleList(blueprint.initializer.linear(size, count, 1) for count in outputs)

    def forward(self, features: Tensor) -> Tensor:
        streams = self.activation(self.hidden(features)).split(self.size, 1)
        return torch.cat([end(stream) for end, stream in zip(self.ends, streams)], 1)


def with_streams(blueprint: Blueprint, outputs: list[int]) -> Network:
    """The streams take the place of the last fully connected layer, or follow a recurrent cell."""
    architecture = blueprint.architecture
    recurrent = architecture.get("recurrent")
    hidden_sizes, encoder = architecture["hidden_sizes"], architecture["encoder"]
    has_cnn = encoder["module"] is None and blueprint.observations.image_columns.any()
    if recurrent and recurrent["cell"]:
        size = recurrent["size"]
    elif hidden_sizes:
        size = hidden_sizes[-1]
        architecture = architecture | {"hidden_sizes": hidden_sizes[:-1]}
    elif has_cnn:
        size = encoder["features"]
        architecture = architecture | {"encoder": encoder | {"features": None}}
    else:  # the user asked for no hidden layer
        return Network(blueprint, sum(outputs))
    network = Network(replace(blueprint, architecture=architecture), sum(outputs))
    network.head = Streams(blueprint, network.width, size, outputs)
    return network
