"""From the values of the agents' actions to the team's. A rise in one never lowers it, so each agent can be greedy."""

from torch import Tensor, nn

from benchsuite.envs.teams.layout import TeamLayout
from benchsuite.nn.encoders import make_encoder
from benchsuite.nn.layers import ELU
from benchsuite.nn.networks import Blueprint
from benchsuite.nn.teams import CentralView


class SumMixer(nn.Module):
    """Value decomposition (https://arxiv.org/abs/1706.05296)."""

    def forward(self, values: Tensor, observations: Tensor) -> Tensor:
        return values.sum(1, keepdim=True)


class MonotonicMixer(nn.Module):
    """A network with a hidden layer of `size`, whose weights are positive and are computed from the central view."""

    def __init__(self, blueprint: Blueprint, size: int, hyper_size: int) -> None:
        super().__init__()
        assert isinstance(blueprint.observations, TeamLayout)
        agents, initializer = len(blueprint.observations.agents), blueprint.initializer
        self.view = CentralView(blueprint.observations)
        central = self.view.blueprint(blueprint)
        self.encoder, inputs = make_encoder(central.observations, central.architecture["encoder"], initializer)

        def two_layers(hidden: int, outputs: int) -> nn.Module:
            return nn.Sequential(initializer.linear(inputs, hidden), nn.ReLU(), initializer.linear(hidden, outputs, 1))

        self.first_weights = two_layers(hyper_size, agents * size)
        self.first_biases = initializer.linear(inputs, size, 1)
        self.second_weights = two_layers(hyper_size, size)
        self.second_bias = two_layers(size, 1)
        self.activation = ELU()

    def forward(self, values: Tensor, observations: Tensor) -> Tensor:
        state = self.encoder(self.view(observations))
        weights = self.first_weights(state).abs().reshape(*values.shape, -1)
        hidden = self.activation((values[:, :, None] * weights).sum(1) + self.first_biases(state))
        mixed: Tensor = (hidden * self.second_weights(state).abs()).sum(1, keepdim=True) + self.second_bias(state)
        return mixed
