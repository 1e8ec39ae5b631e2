"""A policy: an actor with its normaliser and spaces. It acts in training, in evaluation and after loading."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from benchsuite.compile import Program, aligned, make_program
from benchsuite.envs.naming import callable_name
from benchsuite.envs.spaces import ActionLayout, ObservationLayout, build_space, describe_space
from benchsuite.envs.statistics import Statistics, install
from benchsuite.envs.wrappers import Env
from benchsuite.errors import BadInput
from benchsuite.nn.actors import ACTORS
from benchsuite.nn.layers import Initializer
from benchsuite.nn.memory import Memory, context_size
from benchsuite.nn.networks import Blueprint
from benchsuite.nn.normalizers import ObservationNormalizer
from benchsuite.runs import archive
from benchsuite.runs.directory import FORMAT, check_format, policy_path
from benchsuite.runs.secrets import HIDDEN, redacted, secrets_in
from benchsuite.saving.state import Stateful

Array = NDArray[Any]


class Player:
    """For episodes that start together: from observations and last rewards to the env's actions."""

    def __init__(self, policy: "Policy", generators: Sequence[np.random.Generator] | None) -> None:
        self.policy, self.generators = policy, generators
        self.memory: Memory | None = None
        self.actions = np.zeros(0)

    def __call__(self, observations: Array, rewards: Array) -> Array:
        policy = self.policy
        if self.memory:
            self.memory.advance(self.actions, rewards, [])
        else:
            self.memory = policy.new_memory(len(observations))
        noise = np.stack([policy.noise(generator) for generator in self.generators]) if self.generators else 0.0
        self.actions = policy.decide(observations, noise, self.memory).copy()
        return policy.actions.to_env(self.actions)


class Policy(Stateful):
    not_saved = ("_programs",)

    def __init__(self, blueprint: Blueprint, traced: bool = True, device: str = "cpu", checked: bool = True) -> None:
        """`checked` is as in `make_program`."""
        self.observations, self.actions = blueprint.observations, blueprint.actions
        self.actor = ACTORS[blueprint.architecture["kind"]](blueprint).to(device)
        self.normalizer = ObservationNormalizer(self.observations.size, self.observations.vector_columns)
        self.wrapper_statistics: Statistics = {}
        self._architecture, self._traced, self._device, self._checked = blueprint.architecture, traced, device, checked
        self.reset()

    @cached_property
    def _programs(self) -> dict[tuple[int, bool], tuple[Program, list[Array]]]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy records its own programs, since copies of these would no longer share memory with their inputs."""
        return {name: value for name, value in vars(self).items() if name not in self.not_saved} | {"_checked": True}

    def act(self, observation: Any, reward: float = 0.0) -> Any:
        """The deterministic action for one observation, as the env gives it.

        Only a policy that is fed the last reward needs `reward`.
        """
        return self._player(self.observations.flatten([observation]), np.array([reward]))[0]

    def reset(self) -> None:
        """Make a recurrent policy forget. Call it before each episode."""
        self._player = self.player()

    def player(self, generators: Sequence[np.random.Generator] | None = None) -> Player:
        """It samples if given a generator for each episode."""
        return Player(self, generators)

    def new_memory(self, envs: int) -> Memory | None:
        if (cell := self.actor.network.cell) is None:
            return None
        size = context_size(self.actions.feature_size, self._architecture["recurrent"]["feed_last"])
        return Memory(envs, cell.state_size, size, self.actions.features)

    def noise(self, generator: np.random.Generator, *shape: int) -> Array:
        """What `decide` needs to sample."""
        return self.actor.noise(generator, (*shape, self.actor.noise_size))

    def decide(
        self,
        observations: Array,
        noise: Array | float = 0.0,
        memory: Memory | None = None,
        features: Array | None = None,
    ) -> Array:
        """The actor's actions for rows of flat observations. The next call overwrites them.

        It moves `memory.state` on, and fills `features` with what the head read.
        """
        with_features = memory is not None or features is not None
        if (key := (len(observations), with_features)) not in self._programs:
            self._programs[key] = self._build(*key, memory)
        program, inputs = self._programs[key]
        self.normalizer(observations, inputs[0])
        inputs[1][...] = noise
        if not with_features:
            return program()
        if memory:
            inputs[2][...], inputs[3][...] = memory.context, memory.state
        result = program()
        if memory:
            memory.state[...] = result[:, self.actions.size :]
        if features is not None:
            features[...] = result[:, self.actions.size :]
        return result[:, : self.actions.size]

    def _build(self, rows: int, with_features: bool, memory: Memory | None) -> tuple[Program, list[Array]]:
        arrays = [aligned(self.observations.zeros(rows)), np.zeros((rows, self.actor.noise_size), np.float32)]
        arrays += [aligned(memory.context), aligned(memory.state)] if memory else []
        tensors, network = list(map(torch.from_numpy, arrays)), self.actor.network

        def choose() -> torch.Tensor:
            observations, noise, *recalled = (tensor.to(self._device) for tensor in tensors)
            with torch.no_grad():
                features = (
                    network.states(observations, recalled[0], recalled[1]) if recalled else network.hidden(observations)
                )
                actions = self.actor.choose(network.read(features), noise)
                return torch.cat([actions.float(), features], 1) if with_features else actions

        return make_program(choose, self._traced, self._checked), arrays

    def export(self) -> dict[str, Any]:
        """Plain data. Of a user's encoder it has the name, and those arguments that are plain data."""
        encoder = self._architecture["encoder"]
        kwargs = {name: value for name, value in encoder["kwargs"].items() if archive.storable(value)}
        kwargs |= {name: redacted(value, name) for name, value in kwargs.items() if secrets_in(value, name)}
        encoder = encoder | {"module": encoder["module"] and callable_name(encoder["module"]), "kwargs": kwargs}
        return {
            "format": FORMAT,
            "observation_space": describe_space(self.observations.space),
            "action_space": describe_space(self.actions.space),
            "architecture": self._architecture | {"encoder": encoder},
            "state": self.state_dict(),
        }


def load_policy(
    run: str | os.PathLike[str], encoder: Callable[..., torch.nn.Module] | None = None, env: Env | None = None
) -> Policy:
    """The final policy of a run folder, or the one in a checkpoint.

    It runs no code from the file, so pass your own `encoder` back. If wrappers normalised its observations, pass the
    `env` that it will act in, whose wrappers then get the statistics from training, frozen.
    """
    policy = read_policy(run, encoder)
    if env is not None:
        install(policy.wrapper_statistics, env, is_new=False)
    elif policy.wrapper_statistics:
        raise BadInput(
            f"This policy needs the statistics that {', '.join(policy.wrapper_statistics)} gathered in training. "
            "Pass the env that it will act in: load_policy(path, env=env)."
        )
    return policy


def read_policy(run: str | os.PathLike[str], encoder: Callable[..., torch.nn.Module] | None) -> Policy:
    path = policy_path(run)
    saved = archive.load(path)["policy"]
    check_format(saved, path)
    architecture = saved["architecture"]
    if name := architecture["encoder"]["module"]:
        if encoder is None:
            raise BadInput(
                "This policy has your own encoder. Pass it back: "
                f"load_policy(path, encoder={name}), or use Model.eval()."
            )
        architecture["encoder"]["module"] = encoder
        kwargs = architecture["encoder"]["kwargs"]
        for key in [key for key, value in kwargs.items() if HIDDEN.search(repr(value))]:
            if key not in getattr(encoder, "keywords", ()):
                raise BadInput(f"The file does not hold the encoder's {key}. Pass encoder=partial({name}, {key}=...).")
            del kwargs[key]
    layouts = (
        ObservationLayout(build_space(saved["observation_space"])),
        ActionLayout(build_space(saved["action_space"])),
    )
    policy = Policy(Blueprint(*layouts, architecture, Initializer()))
    policy.load_state_dict(saved["state"])
    return policy
