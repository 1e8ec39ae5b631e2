"""Train on a vector env as a batch, where that can be shown to give only true transitions."""

from contextlib import closing
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from numpy.typing import NDArray

from benchsuite.envs.native.protocol import final_observation, info_of, split_observations
from benchsuite.envs.native.single import OneOfVector
from benchsuite.envs.restoring import is_replayable
from benchsuite.envs.simulator import GymnasiumSimulator, LazyInfos, Result, Simulator, check_reward, first_steps
from benchsuite.envs.wrappers import is_stock, layers
from benchsuite.errors import BadInput

LONGEST_TRIAL = 1100  # steps, which is past the usual time limits
TRIAL_RESET = 3  # the step at which the trial resets an env in mid-episode
KNOWN_TO_TAKE_MASKS = (SyncVectorEnv, AsyncVectorEnv)

ONE_BY_ONE = (
    "The vector env was not shown to reset some of its envs alone, which is needed to keep reset steps out of "
    "learning. So each env is made with num_envs=1 and stepped apart, which is slower. Let reset take "
    "options['reset_mask'] and a list of seeds, or use the same-step mode without max_episode_steps."
)
NOT_REPEATED = (
    "The vector env did not repeat an episode from the same seed. If it keeps state across episodes, as a normaliser "
    "does, evaluation starts without that."
)
SEEDED_ONCE = (
    "The vector env's episodes were not shown to depend on a seed of their own alone. It is seeded once per rank, so "
    "results depend on the number of ranks, and evaluation plays on envs made with num_envs=1."
)


class NativeSimulator(Simulator):
    """All envs step together. One whose episode has ended is reset by a mask, before it can spend a step on that."""

    steps_apart = False

    def __init__(self, one: OneOfVector, count: int, time_limit: int | None, seeds_episodes: bool) -> None:
        super().__init__([one], time_limit)
        self.count, self.maker, self.seeds_episodes = count, one.maker, seeds_episodes
        self.vector = self.maker.make([0] * count)
        inner = self.vector.envs if type(self.vector) is SyncVectorEnv else []
        self.hides_state = not inner or not all(
            is_replayable(env) and all(map(is_stock, layers(env)[:-1])) for env in inner
        )
        self.is_seeded = False
        self.latest = self.observations.zeros(count)  # in the same-step mode, these begin the next episodes

    def seed_anew(self) -> None:
        self.is_seeded = False

    def reset(self, indices: list[int], seeds: list[int]) -> NDArray[Any]:
        mask = np.zeros(self.count, bool)
        mask[indices] = True
        if self.seeds_episodes:
            by_env = dict(zip(indices, map(self.maker.fitted, seeds)))
            listed = [by_env.get(index) for index in range(self.count)]
            options = None if mask.all() else {"reset_mask": mask}
            batch, _ = self.vector.reset(seed=listed, options=options)
        elif not self.is_seeded:
            self.vector, batch, _ = self.maker.start(self.vector, seeds)
            self.is_seeded = True
        elif self.maker.mode is AutoresetMode.SAME_STEP:
            return self.latest[indices]
        else:
            batch, _ = self.vector.reset(options={"reset_mask": mask})
        rows = self._flatten(batch)
        return rows[indices] if len(rows) == self.count else rows  # some return only the envs that they reset

    def step(self, indices: list[int], actions: NDArray[Any]) -> Result:
        batch, rewards, terminated, truncated, info = self.vector.step(actions)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        reached = self._flatten(batch)
        if self.maker.mode is AutoresetMode.SAME_STEP:
            self.latest = reached.copy()
            for index in np.flatnonzero(terminated | truncated).tolist():
                reached[index] = self.observations.flatten([final_observation(self.vector, info, index)])[0]
        self.infos = LazyInfos(self.count, partial(info_of, info)) if info else ()
        if np.size(rewards) != self.count:
            check_reward(rewards[0])
        return reached, np.array(rewards, np.float64).reshape(self.count), terminated, truncated

    def _flatten(self, batch: Any) -> NDArray[Any]:
        is_plain = isinstance(self.observations.space, Box)
        return self.observations.flatten(batch if is_plain else split_observations(self.vector, batch))

    def close(self) -> None:
        self.vector.close()
        super().close()


class Stepping(NamedTuple):
    is_batched: bool
    seeds_episodes: bool
    doubts: list[str]  # for the user


def choose_stepping(one: OneOfVector, time_limit: int | None) -> Stepping:
    """The fastest right way to train on such envs."""
    maker = one.maker
    if maker.is_pool:
        return Stepping(is_batched=True, seeds_episodes=False, doubts=maker.doubts)
    doubts = maker.doubts if _repeats_an_episode(one) else [*maker.doubts, NOT_REPEATED]
    if _acts_as_separate_envs(one):
        return Stepping(is_batched=True, seeds_episodes=True, doubts=doubts)
    resets_itself = maker.mode is AutoresetMode.SAME_STEP and time_limit is None
    takes_masks = maker.mode is AutoresetMode.DISABLED or type(one.vector) in KNOWN_TO_TAKE_MASKS
    if resets_itself or (takes_masks and maker.mode is not AutoresetMode.SAME_STEP):
        return Stepping(is_batched=True, seeds_episodes=False, doubts=[*doubts, SEEDED_ONCE])
    return Stepping(is_batched=False, seeds_episodes=True, doubts=[*doubts, ONE_BY_ONE])


def _repeats_an_episode(one: OneOfVector) -> bool:
    with closing(GymnasiumSimulator([OneOfVector(one.maker)], None)) as simulator:
        try:
            first, *_, again = (first_steps(simulator, seed) for seed in (0, 2, 4, 6, 0))
            return np.array_equal(first, again)
        except Exception:  # it may reject random actions, and the run tells of real errors
            return False


def _acts_as_separate_envs(one: OneOfVector) -> bool:
    """Whether two envs, reset by masks and seeds, give the steps of two that are apart, also after an episode's end."""
    maker = one.maker
    must_see_an_end = maker.mode is AutoresetMode.NEXT_STEP and type(one.vector) not in KNOWN_TO_TAKE_MASKS
    with (
        closing(NativeSimulator(OneOfVector(maker), 2, None, seeds_episodes=True)) as together,
        closing(GymnasiumSimulator([OneOfVector(maker), OneOfVector(maker)], None)) as apart,
    ):
        try:
            return _agree(together, apart, must_see_an_end)
        except BadInput:
            raise
        except Exception:  # it need not take masks or lists of seeds
            return False


def _agree(together: Simulator, apart: Simulator, must_see_an_end: bool) -> bool:
    space = deepcopy(together.actions.space)
    space.seed(0)
    both = [0, 1]
    starting = both
    has_ended = False
    for step in range(LONGEST_TRIAL):
        if starting:
            seeds = [4 * step + 2 * index for index in starting]
            if not np.array_equal(together.reset(starting, seeds), apart.reset(starting, seeds)):
                return False
        actions = np.array([space.sample(), space.sample()])
        result = together.step(both, actions.copy())
        if not all(map(np.array_equal, result, apart.step(both, actions))):
            return False
        if step > TRIAL_RESET and (has_ended or not must_see_an_end):
            return True
        _, _, terminated, truncated = result
        starting = np.flatnonzero(terminated | truncated).tolist()
        has_ended = has_ended or len(starting) == 1  # for both, no mask is needed
        if step == TRIAL_RESET:
            starting = sorted({1, *starting})
    return False
