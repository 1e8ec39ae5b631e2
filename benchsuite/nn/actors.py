"""The networks that choose actions. Noise is an input, and zero noise gives the deterministic action."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import softplus

from benchsuite.nn.distributions import Bernoulli, Categorical, Distribution, Gaussian
from benchsuite.nn.masking import ILLEGAL
from benchsuite.nn.networks import Blueprint, Network
from benchsuite.nn.streams import with_streams


class Actor(nn.Module):
    network: Network
    noise_size: int

    def choose(self, outputs: Tensor, noise: Tensor) -> Tensor:
        """Actions, from the network's outputs."""
        raise NotImplementedError

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
        return Gaussian.noise(generator, shape)


class StochasticActor(Actor):
    """Ends in the distribution that suits the action space."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.space = blueprint.actions.space
        self.noise_size = spaces.flatdim(self.space)
        self.network = Network(blueprint, self.noise_size, head_gain=0.01)
        self.network.obey_masks()
        self.log_std = nn.Parameter(torch.zeros(self.noise_size), requires_grad=isinstance(self.space, spaces.Box))
        self.samples = blueprint.architecture.get("samples", True)  # if not, it never learned how widely to
        self.kind = type(self.distribution(self.log_std.detach()))

    def distribution(self, outputs: Tensor, log_std: Tensor | None = None) -> Distribution:
        if isinstance(self.space, spaces.Discrete):
            return Categorical(outputs, [int(self.space.n)])
        if isinstance(self.space, spaces.MultiDiscrete):
            return Categorical(outputs, self.space.nvec.ravel().tolist())
        return (
            Bernoulli(outputs)
            if isinstance(self.space, spaces.MultiBinary)
            else Gaussian(outputs, self.log_std if log_std is None else log_std)
        )

    def choose(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return self.distribution(outputs).sample(noise)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
        return self.kind.noise(generator, shape) if self.samples else np.zeros(shape)


class DeterministicActor(Actor):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.noise_size, self.exploration_std = blueprint.actions.size, blueprint.architecture["exploration_std"]
        self.network = Network(blueprint, self.noise_size, head_gain=0.01)

    def choose(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return (outputs.tanh() + noise).clamp(-1, 1)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
        return generator.normal(0, self.exploration_std, shape)


class SquashedActor(Actor):
    """A Gaussian whose deviation depends on the observation, passed through tanh."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.noise_size = blueprint.actions.size
        self.network = Network(blueprint, 2 * self.noise_size, head_gain=0.01)

    def choose(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return self.sample(outputs, noise)[0]

    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log-probabilities."""
        mean, log_std = outputs.split(self.noise_size, 1)
        log_std = log_std.clamp(-20, 2)
        raw = mean + log_std.exp() * noise
        log_slope = 2 * (math.log(2) - raw - softplus(-2 * raw))  # log(1 - tanh^2), without its cancellation
        return raw.tanh(), (-0.5 * (noise.square() + math.log(2 * math.pi)) - log_std - log_slope).sum(1)


class GreedyActor(Actor):
    """Takes the action of highest value. Values may be dueling, and distributions over `atoms`.

    With a mask, the estimates and values of illegal actions are ILLEGAL, so no maximum picks them.
    """

    support: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        architecture = blueprint.architecture
        self.noise_size = spaces.flatdim(blueprint.actions.space)
        self.dueling = architecture["dueling"]
        self.atoms = architecture["atoms"]
        self.epsilon = architecture.get("epsilon", 0.05)
        if architecture.get("streams"):
            self.network = with_streams(blueprint, [self.noise_size * self.atoms, self.atoms])
        else:
            self.network = Network(blueprint, (self.noise_size + self.dueling) * self.atoms)
        self.network.obey_masks(self.atoms)
        lowest, highest = architecture["value_range"]
        self.register_buffer("support", torch.linspace(lowest, highest, self.atoms))

    def estimates(self, outputs: Tensor) -> Tensor:
        """Of shape (samples, actions, atoms): values if there is one atom, else log-probabilities."""
        outputs = outputs.reshape(-1, self.noise_size + self.dueling, self.atoms)
        estimates = of_actions = outputs
        if self.dueling:
            of_actions, value = outputs.split([self.noise_size, 1], 1)
            estimates = of_actions + (value - self._legal_mean(of_actions))
        if self.atoms > 1:
            estimates = estimates.log_softmax(2)
        return self._still_illegal(estimates, of_actions)

    def values(self, estimates: Tensor) -> Tensor:
        if self.atoms == 1:
            return estimates.squeeze(2)
        return self._still_illegal((estimates.exp() * self.support).sum(2), estimates[:, :, 0])

    def _legal_mean(self, advantages: Tensor) -> Tensor:
        if not self.network.masking:
            return advantages.mean(1, keepdim=True)
        legal = (advantages != ILLEGAL).to(advantages.dtype)
        return (advantages * legal).sum(1, keepdim=True) / legal.sum(1, keepdim=True).clamp(min=1)

    def _still_illegal(self, results: Tensor, inputs: Tensor, mark: float = ILLEGAL) -> Tensor:
        return results.masked_fill(inputs == ILLEGAL, mark) if self.network.masking else results

    def of_actions(self, estimates: Tensor, actions: Tensor) -> Tensor:
        """From (samples, actions, atoms) and (samples, 1), to (samples, atoms)."""
        chosen = actions == torch.arange(self.noise_size, dtype=actions.dtype, device=actions.device)
        return (estimates * chosen.to(estimates.dtype)[:, :, None]).sum(1)

    def choose(self, outputs: Tensor, noise: Tensor) -> Tensor:
        values = self.values(self.estimates(outputs))
        return self._still_illegal(values + noise, values, -math.inf).argmax(1, keepdim=True)

    def noise(
        self, generator: np.random.Generator, shape: tuple[int, ...], epsilon: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """With probability `epsilon`, a row gets random bonuses that drown its values."""
        draws = generator.random((*shape[:-1], shape[-1] + 1))
        is_random = draws[..., :1] < (self.epsilon if epsilon is None else epsilon)
        bonuses: NDArray[Any] = draws[..., 1:] * is_random * 1e30
        return bonuses


ACTORS: dict[str, type[Actor]] = {
    "stochastic": StochasticActor,
    "deterministic": DeterministicActor,
    "squashed": SquashedActor,
    "greedy": GreedyActor,
}
