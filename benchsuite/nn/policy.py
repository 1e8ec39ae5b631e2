"""A policy: a network with its normaliser and spaces. It acts in training, in evaluation and after loading."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchsuite.data.normalizers import ObservationNormalizer
from benchsuite.data.state import Stateful
from benchsuite.envs.spaces import ActionLayout, ObservationLayout, build_space, describe_space
from benchsuite.nn.networks import Actor
from benchsuite.nn.tracing import Program, make_program
from benchsuite.runs import archive
from benchsuite.runs.directory import FORMAT, check_format, policy_path

Array = NDArray[Any]


class Policy(Stateful):
    def __init__(
        self,
        observations: ObservationLayout,
        actions: ActionLayout,
        architecture: dict[str, Any],
        generator: torch.Generator | None = None,
        traced: bool = True,
    ) -> None:
        self.observations, self.actions = observations, actions
        self.network = Actor(observations.size, actions.space, **architecture, generator=generator)
        self.normalizer = ObservationNormalizer(observations.size)
        self._architecture, self._traced = architecture, traced
        self._programs: dict[int, tuple[Program, Array, Array]] = {}

    def act(self, observation: Any) -> Any:
        """The deterministic action for one raw observation."""
        return self.actions.to_env(self.decide(self.observations.flatten([observation])))[0]

    def decide(self, observations: Array, noise: Array | float = 0.0) -> Array:
        """The network's actions for rows of flat observations. The next call overwrites them."""
        if (rows := len(observations)) not in self._programs:
            inputs, noises = torch.zeros(rows, self.observations.size), torch.zeros(rows, self.network.output_size)
            with torch.no_grad():
                program = make_program(lambda: self.network(inputs).sample(noises), self._traced)
            self._programs[rows] = program, inputs.numpy(), noises.numpy()
        program, input_array, noise_array = self._programs[rows]
        self.normalizer(observations, input_array)
        noise_array[...] = noise
        return program()

    def noise(self, generator: np.random.Generator, *shape: int) -> Array:
        """What `decide` needs to sample."""
        return self.network.kind.noise(generator, (*shape, self.network.output_size))

    def player(self, generator: np.random.Generator | None = None) -> Callable[[Array, Array], Array]:
        """For episodes that start together: from observations and last rewards to the env's actions. It samples if given a generator."""

        def play(observations: Array, rewards: Array) -> Array:
            return self.actions.to_env(self.decide(observations, self.noise(generator, len(observations)) if generator else 0.0))

        return play

    def export(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "observation_space": describe_space(self.observations.space),
            "action_space": describe_space(self.actions.space),
            "architecture": self._architecture,
            "state": self.state_dict(),
        }


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """The final policy of a run folder, or the policy in a checkpoint. It runs no code from the file."""
    path = policy_path(run)
    saved = archive.load(path)["policy"]
    check_format(saved, path)
    layouts = ObservationLayout(build_space(saved["observation_space"])), ActionLayout(build_space(saved["action_space"]))
    policy = Policy(*layouts, saved["architecture"])
    policy.load_state_dict({name: saved["state"][name] for name in ("network", "normalizer")})
    return policy
