"""Fill a rollout without the interpreter: acting, a compiled env's step and storing are one program."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import Step, host, live
from benchsuite.envs.classic.vector import CompiledVectorEnv
from benchsuite.learning.context import Context
from benchsuite.learning.sources.rollout import Rollout
from benchsuite.nn.policy import Policy

# The rollout's fields, by their names in the env's records.
RESULTS = {"reached": "next_observations", "reward": "rewards", "terminated": "terminated", "ended": "ended"}


class Collector:
    def __init__(self, context: Context, policy: Policy, rollout: Rollout, envs: CompiledVectorEnv) -> None:
        self._policy = policy
        self._rollout = rollout
        self._envs = envs
        self._noise = np.zeros((rollout.steps, len(envs.records), policy.actor.noise_size), np.float32)
        self._cursor = np.zeros(1, np.int64)
        self._step = Step("the policy", self._take_step, context.compiler)

    def collect(self, noise: NDArray[Any]) -> None:
        """A whole rollout, with this noise for each of its steps."""
        self._noise[...] = noise
        self._cursor[0] = 0
        for steps in self._envs.stretches(self._rollout.steps):
            self._step(times=steps)

    def _take_step(self) -> None:
        cursor = live(self._cursor)
        records = live(self._envs.records.view(np.uint8).reshape(len(self._envs.records), -1))
        observations = self._field(records, "observation").clone()
        actions = self._policy.choose(observations, live(self._noise).index_select(0, cursor)[0])
        self._field(records, "choice").copy_(actions)
        host(self._envs.advance_in_program, records)

        taken = {field: self._field(records, name) for name, field in RESULTS.items()}
        for name, values in (taken | {"observations": observations, "actions": actions}).items():
            stored = live(self._rollout.own[name])
            stored.index_copy_(0, cursor, values.to(stored.dtype).reshape(1, *stored.shape[1:]))
        cursor.add_(1)

    def _field(self, records: Tensor, name: str) -> Tensor:
        """A view of the records' bytes, with a row per env."""
        kind, offset = self._envs.records.dtype.fields[name][:2]
        return records[:, offset : offset + kind.itemsize].view(getattr(torch, kind.base.name))
