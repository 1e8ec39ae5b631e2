"""`VectorEnv.step` as one compiled call: scaling actions, physics, checks, returns, time limits and resets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.envs.classic.loading import address_of, load_kernel
from benchsuite.envs.classic.records import BAD_ACTION, ENDED, NOT_FINITE, STARTS, TAPE
from benchsuite.envs.classic.simulators import Classic
from benchsuite.envs.draws import first_uniforms
from benchsuite.envs.vector import Episode, Transition, VectorEnv
from benchsuite.machine_code.functions import NativeFunction


class CompiledVectorEnv(VectorEnv):
    """The records note what happens. The base class's books catch up when those are full, or when somebody asks."""

    simulator: Classic

    def __init__(self, simulator: Classic, *arguments: Any) -> None:
        super().__init__(simulator, *arguments)
        self.records = records = simulator.records
        records["time_limit"] = self.time_limit
        self._advance = load_kernel("advance", simulator.task, records)
        self.advance_in_program = NativeFunction(address_of("advance_in_program", simulator.task, records))
        self._choices = records["choice"]
        self._results = [records[name] for name in ("reward", "terminated", "ended", "reached", "observation")]
        self._draw_starts()

    def step(self, actions: NDArray[Any]) -> Transition:
        self._choices[...] = actions.ravel()
        flags = self._advance()
        self.steps += self.num_envs
        rewards, terminated, ended, reached, observations = self._results
        if flags > ENDED:
            self._attend_to(flags)
        reached = reached.copy()
        self.observations = observations.copy() if flags & ENDED else reached
        return Transition(rewards.copy(), terminated.copy(), ended.copy(), reached, self.observations)

    def stretches(self, steps: int) -> Iterator[int]:
        """For a program that calls `advance_in_program` so often: how many calls the records have room for next."""
        records = self.records
        taped, flags = records["taped"], records["flags"]
        records["observation"] = self.observations
        while steps:
            before = int(taped[0])
            room = min(steps, TAPE - before, STARTS - int(records["used"].max()))
            yield room
            steps -= room
            self.steps += (int(taped[0]) - before) * self.num_envs
            raised = int(flags[0])
            flags[0] = 0
            if raised > ENDED:
                self._attend_to(raised)
        self.observations = records["observation"].copy()

    def _attend_to(self, flags: int) -> None:
        if flags & BAD_ACTION:
            self.simulator.refuse(self._choices)
        if flags & NOT_FINITE:
            self.check_step(self.records["reached"], self.records["reward"])
        self._catch_up()
        if self.records["used"].max() == STARTS:
            self._draw_starts()

    def _draw_starts(self) -> None:
        """For the episodes after the open ones."""
        envs = np.array(self.everyone)[:, None]
        episodes = self.episodes[:, None] + np.arange(1, STARTS + 1)
        seeds = self._derive_seeds(envs, episodes)
        uniforms = first_uniforms(seeds, len(self.simulator.start_low))
        self.records["start_states"], self.records["start_observations"] = self.simulator.starts(uniforms)
        self.records["used"] = 0
        self._booked = np.zeros(len(envs), int)  # how many of each env's ends are in the books

    def _catch_up(self) -> None:
        records, layout = self.records, self.simulator.actions
        taped = int(records["taped"][0])
        actions = records["tape"][:, :taped].T.astype(layout.space.dtype)
        self.recent.append(actions.reshape(taped, len(records), *layout.shape))
        records["taped"] = 0

        used, slots = records["used"].copy(), np.arange(STARTS)
        is_new = (self._booked[:, None] <= slots) & (slots < used[:, None])
        steps = self.steps - (taped - records["end_times"][is_new]) * self.num_envs
        envs = self.first_env + is_new.nonzero()[0]
        columns = steps, envs, records["end_totals"][is_new], records["end_steps"][is_new]
        ends = sorted(zip(*(column.tolist() for column in columns)))
        self.finished += [Episode(step, env, total, length, {}) for step, env, total, length in ends]
        self.episodes += used - self._booked
        self._booked = used
        self.returns = records["total"].copy()
        self.starts = (self.steps - records["steps"] * self.num_envs).tolist()

    def take_finished(self) -> list[Episode]:
        self._catch_up()
        return super().take_finished()

    def state_dict(self) -> dict[str, Any]:
        self._catch_up()
        return super().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> tuple[list[int], list[str]]:
        result = super().load_state_dict(state)  # the replay brings back the records' physics
        self.records["total"], self.records["taped"] = self.returns, 0
        self._draw_starts()
        return result
