"""What a goal env would have given for other goals, and the checks that it really would."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import RewardWrapper, spaces
from numpy.typing import NDArray

from benchsuite.envs.masks import MaskReader
from benchsuite.envs.native.single import OneOfVector
from benchsuite.envs.spaces import Leaf, ObservationLayout
from benchsuite.envs.wrappers import Env, all_layers
from benchsuite.errors import BadInput

Array = NDArray[Any]
KEYS = ("achieved_goal", "desired_goal")
TRIAL_EPISODES = 6
TRIAL_STEPS = 8  # of each
TRIAL_GOALS = 4  # for each step
KNOWN_PAIRS = 4  # that join each batch
TOLERANCE = 1e-4  # of rewards, relative and absolute

CAUSES = (
    "It must follow from the two goals alone, rounded to float32, since it gets an empty info and is called on another "
    "copy of the env. A wrapper that changes the {0} needs a compute_{1} of its own."
)
ADVICE = {
    "compute_reward": f"{CAUSES.format('reward', 'reward')} The settings clip_rewards and scale_rewards are fine.",
    "compute_terminated": CAUSES.format("end of episodes", "terminated"),
}


class GoalLayout(ObservationLayout):
    """One of the two goals, and its `columns` in a flat observation."""

    def __init__(self, observations: ObservationLayout, key: str) -> None:
        super().__init__(observations.space[key])  # type: ignore[index]
        start = next(leaf.columns.start for leaf in observations.leaves if leaf.path[0] == key)
        self.columns = slice(start, start + self.size)

    def batch(self, rows: Array) -> Any:
        """Flat goals in the env's own form, with a leading axis on each array."""
        return self.nest(_arrays(leaf, rows) for leaf in self.leaves)

    def each(self, rows: Array) -> list[Any]:
        arrays = [_arrays(leaf, rows) for leaf in self.leaves]
        is_nested = bool(self.leaves[0].path)
        return [self.nest(parts) for parts in zip(*arrays)] if is_nested else list(arrays[0])

    def form(self) -> list[Any]:
        """What must be equal for one goal to stand in for the other."""
        return [
            (leaf.path, leaf.is_image, leaf.space.shape, np.issubdtype(leaf.space.dtype, np.floating))
            if isinstance(leaf.space, spaces.Box)
            else (leaf.path, leaf.space)
            for leaf in self.leaves
        ]


def _arrays(leaf: Leaf, rows: Array) -> Array:
    space, values = leaf.space, rows[:, leaf.columns]
    if isinstance(space, spaces.Discrete):
        values = values.argmax(1) + space.start
    elif isinstance(space, spaces.MultiDiscrete):
        one_hots = np.split(values, space.nvec.cumsum()[:-1], axis=1)
        values = np.stack([part.argmax(1) for part in one_hots], 1) + space.start.ravel()
    return values.reshape(len(rows), *space.shape or ()).astype(space.dtype)


class GoalFunction:
    """The env's `compute_reward` or `compute_terminated`, on rows of flat goals."""

    def __init__(self, name: str, method: Callable[..., Any], achieved: GoalLayout, desired: GoalLayout) -> None:
        self.name = name
        self.takes_batches = False
        self._method = method
        self._achieved = achieved
        self._desired = desired
        self._known: tuple[Array, ...] = ()  # achieved goals, desired goals, and what single calls gave for them

    def __call__(self, achieved: Array, desired: Array) -> Array:
        values = self._beside_known_pairs(achieved, desired) if self.takes_batches else None
        if values is None:
            values = self._one_by_one(achieved, desired)
        if not np.isfinite(values).all():
            raise BadInput(f"hindsight needs finite numbers from {self.name}, but it gave {values.sum()}.")
        return values

    def _beside_known_pairs(self, achieved: Array, desired: Array) -> Array | None:
        """None if those change, as they do when a goal that the trial never met sets off an `any` over the batch."""
        known_achieved, known_desired, expected = self._known
        try:
            values = self._at_once(np.concatenate([achieved, known_achieved]), np.concatenate([desired, known_desired]))
        except Exception:
            return None
        return values[: len(achieved)] if _are_close(values[len(achieved) :], expected).all() else None

    def _at_once(self, achieved: Array, desired: Array) -> Array:
        values = self._method(self._achieved.batch(achieved), self._desired.batch(desired), {})
        return np.asarray(values, np.float64).reshape(len(achieved))

    def _one_by_one(self, achieved: Array, desired: Array) -> Array:
        pairs = zip(self._achieved.each(achieved), self._desired.each(desired))
        try:
            return np.array([self._method(*pair, {}) for pair in pairs], np.float64).reshape(len(achieved))
        except Exception as error:
            raise BadInput(
                f"hindsight needs one number from {self.name}(achieved_goal, desired_goal, info), but got {error!r}. "
                f"{ADVICE[self.name]}"
            ) from error

    def try_batches(self, achieved: Array, desired: Array) -> None:
        """Code for one pair may also take a batch, and give nonsense. So it must give what single calls give."""
        expected = self._one_by_one(achieved, desired)
        known = np.argsort(expected)[np.linspace(0, len(expected) - 1, KNOWN_PAIRS, dtype=int)]
        self._known = achieved[known], desired[known], expected[known]
        try:
            self.takes_batches = np.ptp(expected) > 0 and all(
                _are_close(self._at_once(achieved[:rows], desired[:rows]), expected[:rows]).all()
                for rows in (1, 2, 3, len(expected))
            )
        except Exception:
            self.takes_batches = False

    def check(self, achieved: Array, desired: Array, real: Array) -> None:
        """Refuses an env whose steps gave something else."""
        computed = self(achieved, desired)
        for row in np.flatnonzero(~_are_close(computed, real)):
            if self._is_within_rounding(achieved[row], desired[row], real[row]):
                continue
            if not _are_close(computed[row], self._one_by_one(achieved[[row]], desired[[row]])).all():
                raise BadInput(
                    f"{self.name} gives other numbers for a batch of goals than for each pair alone. "
                    "Reduce over the last axis only, as in all(-1), or let it raise an error for a batch."
                )
            raise BadInput(
                f"hindsight needs {self.name} to give what the env's steps give. It gave {computed[row]:g} "
                f"where a step gave {real[row]:g}. {ADVICE[self.name]}"
            )

    def _is_within_rounding(self, achieved: Array, desired: Array, real: float) -> bool:
        """Goals are kept as float32, which can move one across a threshold. Whole numbers are kept exactly."""
        size = len(achieved)
        rounded = np.flatnonzero((achieved % 1 != 0) | (desired % 1 != 0))
        shifts = np.zeros((len(rounded), size))
        shifts[np.arange(len(rounded)), rounded] = 4 * size * np.spacing(np.abs([achieved, desired]).max())
        nearby = np.concatenate([achieved[None], achieved + shifts, achieved - shifts])
        values = self(nearby, np.tile(desired, (len(nearby), 1)))
        return bool(values.min() <= real <= values.max())


def _are_close(values: Array, expected: Array) -> NDArray[np.bool_]:
    close: NDArray[np.bool_] = np.abs(values - expected) <= TOLERANCE * (1 + np.abs(expected))
    return close


class Goals:
    """It takes an env of its own, so that its calls neither disturb training nor depend on an open episode.

    It plays a few steps there, and refuses an env that these show to be unfit.
    """

    def __init__(self, env: Env, is_masked: bool = False) -> None:
        self._env = env
        self._masks = MaskReader(env) if is_masked else None
        _check_interface(env)
        self._layout = ObservationLayout(env.observation_space)
        self.achieved, self.desired = (GoalLayout(self._layout, key) for key in KEYS)
        if self.achieved.form() != self.desired.form():
            raise BadInput(
                f"hindsight puts an achieved goal in the place of the desired one, so their spaces must be alike, "
                f"not {self.achieved.space} and {self.desired.space}."
            )
        reached, rewards, terminated = self._play()
        self.rewards = self._function("compute_reward")
        self.terminations = self._function("compute_terminated") if self._computes_terminations(reached) else None
        pairs = self._other_pairs(reached)
        self._try_functions(pairs)
        self.check(reached, rewards, terminated)
        _check_rewards_are_kept(env, self.rewards(*pairs))

    def judge(self, achieved: Array, desired: Array) -> tuple[Array, NDArray[np.bool_]]:
        """The reward of each pair of flat goals, and whether it ends the episode."""
        terminated = self.terminations(achieved, desired) if self.terminations else np.zeros(len(achieved))
        return self.rewards(achieved, desired), terminated != 0

    def check(self, reached: Array, rewards: Array, terminated: NDArray[np.bool_]) -> None:
        """Refuses real steps that `judge` does not reproduce. `reached` are the flat observations after them."""
        achieved, desired = reached[:, self.achieved.columns], reached[:, self.desired.columns]
        self.rewards.check(achieved, desired, rewards)
        if self.terminations:
            self.terminations.check(achieved, desired, terminated.astype(np.float64))
        elif terminated.any():
            raise BadInput(
                "The env terminated an episode, and hindsight can't tell whether it would have for another goal. "
                "Give the env or a wrapper the method compute_terminated(achieved_goal, desired_goal, info)."
            )

    def close(self) -> None:
        self._env.close()

    def _function(self, name: str) -> GoalFunction:
        return GoalFunction(name, getattr(_owner(self._env, name), name), self.achieved, self.desired)

    def _computes_terminations(self, reached: Array) -> bool:
        """`GoalEnv` has the method, but leaves it to its subclasses."""
        if _owner(self._env, "compute_terminated") is None:
            return False
        try:
            self._function("compute_terminated")(reached[:, self.achieved.columns], reached[:, self.desired.columns])
        except BadInput as error:
            if not isinstance(error.__cause__, NotImplementedError):
                raise
            return False
        return True

    def _play(self) -> tuple[Array, Array, NDArray[np.bool_]]:
        """Where some random steps led, their rewards, and whether they terminated."""
        env, owner = self._env, _owner(self._env, "compute_reward")
        actions = copy.deepcopy(env.action_space)
        actions.seed(0)
        inner = _watch_steps(owner)
        steps = []
        for seed in range(TRIAL_EPISODES):
            observation, info = env.reset(seed=seed)
            for _ in range(TRIAL_STEPS):
                action = actions.sample()
                if self._masks:
                    action = np.asarray(self._masks.made_legal(action, observation, info))
                observation, reward, terminated, truncated, info = env.step(action if action.ndim else action.item())
                _check_goals_are_kept(inner[-1], observation, owner)
                steps.append((self._layout.flatten([observation])[0], np.asarray(reward).item(), bool(terminated)))
                if terminated or truncated:
                    break
        reached, rewards, terminations = map(np.array, zip(*steps))
        return reached, rewards, terminations

    def _other_pairs(self, reached: Array) -> tuple[Array, Array]:
        """Each achieved goal with the desired one, with itself, and with those of two other steps."""
        achieved = reached[:, self.achieved.columns]
        goals = [reached[:, self.desired.columns], achieved, np.roll(achieved, 1, 0), achieved[::-1]]
        return achieved.repeat(TRIAL_GOALS, 0), np.stack(goals, 1).reshape(-1, self.desired.size)

    def _try_functions(self, pairs: tuple[Array, Array]) -> None:
        functions = [function for function in (self.rewards, self.terminations) if function]
        if not any(np.ptp(function(*pairs).reshape(-1, TRIAL_GOALS), axis=1).any() for function in functions):
            raise BadInput(
                "compute_reward gave the same for every desired goal, so hindsight has nothing to learn from. "
                "It must read its argument desired_goal, and not the goal that the env holds."
            )
        for function in functions:
            function.try_batches(*pairs)


def _check_interface(env: Env) -> None:
    space = env.observation_space
    if any(isinstance(layer, OneOfVector) for layer in all_layers(env)):
        raise BadInput("hindsight can't reach compute_reward in a vector env. Give a function that makes one env.")
    if not isinstance(space, spaces.Dict) or any(key not in space.spaces for key in KEYS):
        raise BadInput(
            f"hindsight needs a goal env, whose observations are a Dict with achieved_goal and desired_goal, "
            f"not {space}."
        )
    if _owner(env, "compute_reward") is None:
        raise BadInput("hindsight needs the env's method compute_reward(achieved_goal, desired_goal, info).")


def _owner(env: Env, method: str) -> Any:
    """The outermost layer that has the method itself."""
    return next((layer for layer in all_layers(env) if inspect.getattr_static(layer, method, None)), None)


def _watch_steps(layer: Any) -> list[Any]:
    """A list that gets the observation of each of this layer's steps."""
    seen, step = [], layer.step

    def watched(action: Any) -> Any:
        result = step(action)
        seen.append(copy.deepcopy(result[0]))
        return result

    layer.step = watched
    return seen


def _check_goals_are_kept(inner: Any, outer: Any, owner: Any) -> None:
    """A sparse reward would seldom show that a wrapper has changed them."""
    for key in KEYS:
        if isinstance(inner, Mapping) and key in inner and not _is_same(inner[key], outer[key]):
            raise BadInput(
                f"A wrapper changes, stacks or scales {key}, so hindsight can't hand it to the compute_reward of "
                f"{type(owner).__name__}. Leave the goals as they are, or give that wrapper a compute_reward of its "
                "own. The setting normalize_observations is fine."
            )


def _check_rewards_are_kept(env: Env, rewards: Array) -> None:
    """Real steps seldom reach the goal, so they would not show a wrapper that changes only the reward for that."""
    stack = all_layers(env)
    for layer in stack[: stack.index(_owner(env, "compute_reward"))]:
        if isinstance(layer, RewardWrapper):
            changed = np.array([float(layer.reward(reward)) for reward in rewards])
            if not _are_close(changed, rewards).all():
                raise BadInput(
                    f"{type(layer).__name__} changes rewards that hindsight gives for other goals. Give it a "
                    "compute_reward of its own. The settings clip_rewards and scale_rewards are fine."
                )


def _is_same(inner: Any, outer: Any) -> bool:
    if isinstance(inner, Mapping):
        return isinstance(outer, Mapping) and all(_is_same(part, outer.get(key)) for key, part in inner.items())
    if isinstance(inner, tuple):
        return isinstance(outer, tuple) and len(inner) == len(outer) and all(map(_is_same, inner, outer))
    return not isinstance(outer, Mapping) and np.array_equal(np.float32(inner), np.float32(outer))
