"""A policy: an actor with its normaliser and spaces. It acts in training, in evaluation and after loading."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Compiler, Step
from benchsuite.envs.batches import flat_rows, reward_rows
from benchsuite.envs.outer_normalization import OuterNormalization, outer_normalization
from benchsuite.envs.spaces import describe_space
from benchsuite.envs.statistics import Statistics, install
from benchsuite.envs.wrappers import Env
from benchsuite.errors import BadInput
from benchsuite.nn.actors import ACTORS, Actor
from benchsuite.nn.independence import check_rows_are_independent, unchanged
from benchsuite.nn.memory import Memory, context_size
from benchsuite.nn.modules import described
from benchsuite.nn.networks import Blueprint
from benchsuite.nn.normalizers import ObservationNormalizer
from benchsuite.nn.portable import Parts, Portable
from benchsuite.runs.directory import FORMAT
from benchsuite.saving.state import Stateful

Array = NDArray[Any]
NO_REWARDS = np.zeros(0)  # only a memory reads them
MOST_PROGRAMS = 8  # that `act` keeps. Each batch size has its own, with its own buffers


class Player:
    """For episodes that start together: from observations and last rewards to the env's actions."""

    def __init__(self, policy: "Policy", generators: Sequence[np.random.Generator] | None) -> None:
        self.policy, self.generators = policy, generators
        self.memory: Memory | None = None
        self.actions = np.zeros(0)
        self.ended: list[int] = []  # the rows that begin a new episode at the next call

    def __call__(self, observations: Array, rewards: Array) -> Array:
        noise = np.stack([self.policy.noise(generator) for generator in self.generators]) if self.generators else 0.0
        return self.play(observations, rewards, noise)

    def play(self, observations: Array, rewards: Array, noise: Array | float) -> Array:
        policy = self.policy
        if self.memory:
            self.memory.advance(self.actions, rewards, self.ended)
            self.ended = []
        else:
            self.memory = policy.new_memory(len(observations))
        self.actions = policy.decide(observations, noise, self.memory).copy()
        return policy.actions.to_env(self.actions)


class Policy(Stateful):
    not_saved = ("_step", "_inputs")

    def __init__(self, blueprint: Blueprint, compiler: Compiler | None = None, device: str = "cpu") -> None:
        self.observations = blueprint.observations
        self.actions = blueprint.actions
        self.actor = self._make_actor(blueprint).to(device).eval()
        self.normalizer = self._make_normalizer()
        self.wrapper_statistics: Statistics = {}
        self._architecture = blueprint.architecture
        self._compiler = compiler or Compiler()
        self._device = device
        self._outer: OuterNormalization | None = None
        self._generator: np.random.Generator | None = None
        self._may_mix_rows = bool(self._architecture.get("module") or self._architecture["encoder"]["module"])
        self.reset()

    def _make_actor(self, blueprint: Blueprint) -> Actor:
        return ACTORS[blueprint.architecture["kind"]](blueprint)

    def _make_normalizer(self) -> ObservationNormalizer:
        return ObservationNormalizer(self.observations.size, self.observations.vector_columns)

    @cached_property
    def _step(self) -> Step:
        return Step("the policy", self._choose, self._compiler)

    @cached_property
    def _inputs(self) -> dict[int, "_Inputs"]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy records its own programs, since copies of these would no longer share memory with their inputs."""
        state = {name: value for name, value in vars(self).items() if name not in self.not_saved}
        return state | {"_compiler": Compiler(not self._compiler.runs_eagerly("the policy"))}

    def act(
        self, observation: Any, reward: Any = 0.0, *, sample: bool = False, seed: int | None = None, mask: Any = None
    ) -> Any:
        """The action for one observation as the env gives it, or an array of actions for a batch.

        It is the most likely one unless you `sample`. A `seed` starts the draws anew, and later calls go on from there.
        Only a policy that is fed the last reward needs `reward`. One that learned with action masks needs the `mask`.
        """
        observations, is_batch = flat_rows(self.observations, self.actions, observation, mask)
        rows, memory = len(observations), self._player.memory
        if memory and len(memory.state) != rows:
            raise BadInput(
                f"This recurrent policy is in the middle of {len(memory.state)} episodes, but got {rows} observations. "
                "Call reset() before you change their number."
            )
        rewards = reward_rows(reward, rows) if memory else NO_REWARDS
        if seed is not None and not sample:
            raise BadInput("A seed is for sampling. Also pass sample=True.")
        if self._may_mix_rows and is_batch and (observations != observations[0]).any():
            self._check_rows(observations)
            self._may_mix_rows = False
        noise = self.noise(self._draws(seed), rows) if sample else 0.0
        if rows not in self._inputs and len(self._inputs) >= MOST_PROGRAMS:
            del self._inputs, self._step
        actions = self._player.play(observations, rewards, noise)
        return actions if is_batch else actions[0]

    def doubts(self, observations: Array) -> list[str]:
        """About a run's score, given some of its flat observations."""
        if self._may_mix_rows:
            try:
                self._check_rows(observations)
            except BadInput as error:
                return [str(error)]
        return []

    def returns_of(self, episode: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
        """For each of a team's policies, the mean of the returns that its agents have in `episode`, under `prefix`."""
        return {}

    def _check_rows(self, observations: Array) -> None:
        check_rows_are_independent(self.actor.network, self._as_seen(observations))

    def _as_seen(self, observations: Array) -> Tensor:
        return self.normalizer(torch.from_numpy(observations).to(self._device))

    def _draws(self, seed: int | None) -> np.random.Generator:
        """Until there is a seed they follow NumPy's global generator, which a run seeds."""
        if seed is not None:
            if not isinstance(seed, int | np.integer) or seed < 0:
                raise BadInput(f"seed must be a whole number, at least 0, not {seed!r}.")
            self._generator = np.random.default_rng(seed)
        return self._generator or np.random.default_rng(np.random.randint(2**62))

    def reset(self, ended: Any = None) -> None:
        """Make a recurrent policy forget, before each episode. With a flag for each row of a batch, only those do."""
        if ended is None:
            self._player = self.player()
        elif memory := self._player.memory:
            flags = np.atleast_1d(ended)
            if flags.dtype != bool or flags.shape != (len(memory.state),):
                raise BadInput(f"reset takes a True or False for each of {len(memory.state)} episodes, not {ended!r}.")
            self._player.ended += flags.nonzero()[0].tolist()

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
        rows = len(observations)
        if rows not in self._inputs:
            self._inputs[rows] = _Inputs(self.observations.zeros(rows), self.actor.noise_size, memory)
        inputs = self._inputs[rows]
        inputs.observations[...] = observations
        inputs.noise[...] = noise
        if memory is None and features is None:
            return self._step.array(inputs, False)
        if memory:
            inputs.context[...] = memory.context
            inputs.state[...] = memory.state
        result = self._step.array(inputs, True)
        if memory:
            memory.state[...] = result[:, self.actions.size :]
        if features is not None:
            features[...] = result[:, self.actions.size :]
        return result[:, : self.actions.size]

    def _choose(self, inputs: "_Inputs", with_features: bool) -> Tensor:
        return self.choose(*(tensor.to(self._device) for tensor in inputs.tensors), with_features=with_features)

    @torch.no_grad()
    def choose(self, observations: Tensor, noise: Tensor, *recalled: Tensor, with_features: bool = False) -> Tensor:
        """What `decide` computes. A cell's context and state are `recalled`."""
        observations = self.normalizer(observations)
        network = self.actor.network
        if network.cell:
            context, state = recalled
            features = network.states(observations, context, state)
        else:
            features = network.hidden(observations)
        actions = self.actor.choose(network.masked(network.read(features), observations), noise)
        return torch.cat([actions.float(), features], 1) if with_features else actions

    def act_in(self, env: Env) -> None:
        """Give the env's wrappers the statistics from training, frozen."""
        install(self.wrapper_statistics, env, is_new=False)
        self._outer = outer_normalization(env) if len(self.wrapper_statistics) == 1 else None

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write an ONNX model that does all that `act` does without sampling, and check it in ONNX Runtime."""
        from benchsuite.nn.exporting import export  # it needs an extra

        if self.wrapper_statistics and self._outer is None:
            raise BadInput(
                f"This policy needs what {', '.join(self.wrapper_statistics)} learned in training, which a model can "
                "hold only for one NormalizeObservation that is the last wrapper to change observations. "
                "Train with normalize_observations=True in its place."
            )
        is_fed = bool(self.actor.network.cell) and self._architecture["recurrent"]["feed_last"]
        outer = self._outer if self.wrapper_statistics else None
        module = Portable(Parts(self.observations, self.actions, self.actor, self.normalizer, outer, is_fed))

        def new_actor() -> Callable[..., Any]:
            twin = copy.copy(self)  # with the same networks
            twin._compiler = Compiler(traced=False)
            twin.reset()
            return twin.act

        path = Path(path).expanduser()
        with unchanged(self.actor):
            export(module, new_actor, path)
        return path

    def as_data(self) -> dict[str, Any]:
        """What a policy file holds."""
        return {
            "format": FORMAT,
            "observation_space": describe_space(self.observations.space),
            "action_space": describe_space(self.actions.space),
            "mask_size": self.observations.mask_size,
            "architecture": described(self._architecture) | {"encoder": described(self._architecture["encoder"])},
            "state": self.state_dict(),
        }


class _Inputs:
    """Arrays for some rows, and the tensors on the same memory that a program reads."""

    def __init__(self, observations: Array, noise_size: int, memory: Memory | None) -> None:
        rows = len(observations)
        sizes = [noise_size, memory.context.shape[1], memory.state.shape[1]] if memory else [noise_size, 0, 0]
        self.tensors = [torch.tensor(observations), *(torch.zeros(rows, size) for size in sizes)]
        self.observations, self.noise, self.context, self.state = (tensor.numpy() for tensor in self.tensors)
