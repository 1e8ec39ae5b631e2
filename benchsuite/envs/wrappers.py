"""What a user's stack of wrappers means for time limits and scores."""

import sys
from typing import Any, SupportsFloat

import gymnasium
from gymnasium.wrappers import TimeAwareObservation

Env = gymnasium.Env[Any, Any]

# By name, since other libraries have their own.
LEARNING_AIDS = {"NormalizeReward", "ClipReward", "ClipRewardEnv"}  # they change rewards, but not the task
RECORDERS = {"RecordEpisodeStatistics", "Monitor"}  # they mark where the user measures returns
PETTINGZOO_CHECKS = (  # its stock envs come in these, which learn nothing
    "pettingzoo.utils.conversions", "pettingzoo.utils.wrappers.order_enforcing",
    "pettingzoo.utils.wrappers.assert_out_of_bounds", "pettingzoo.utils.wrappers.clip_out_of_bounds",
)  # fmt: skip


def layers(env: Any) -> list[Any]:
    """From the outermost wrapper to the env itself."""
    if isinstance(env, gymnasium.Wrapper) or type(env).__module__ == "benchsuite.envs.teams.env":
        return [env, *layers(env.env)]
    held = getattr(env, "__dict__", {}) if has_agents(env) else {}
    inner = held.get("env", held.get("aec_env"))  # where PettingZoo's wrappers and converters keep it
    return [env, *layers(inner)] if has_agents(inner) else [env]


def has_agents(env: Any) -> bool:
    """Whether it is in PettingZoo's form, in which spaces are methods."""
    return not isinstance(env, gymnasium.Env) and callable(getattr(env, "action_space", None))


def all_layers(env: Any) -> list[Any]:
    """Also the wrappers that an env keeps inside, as one for the old `gym` does."""
    inner = getattr(env, "env", None)
    return [env, *all_layers(inner)] if hasattr(inner, "step") and inner is not env else [env]


def is_a(layer: Any, names: set[str]) -> bool:
    return any(kind.__name__ in names for kind in type(layer).__mro__)


def is_stock(layer: Any) -> bool:
    return type(layer).__module__.startswith(("gymnasium.", "benchsuite.", *PETTINGZOO_CHECKS))


def inner_time_limits(env: Env) -> list[Any]:
    return [layer for layer in all_layers(env) if is_a(layer, {"TimeLimit"})]


class ReplacedLimit(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes the time limits under other wrappers truncate at the agent's step `limit`, so that those see the end."""

    not_saved = ("limits",)

    def __init__(self, env: Env, limit: int) -> None:
        super().__init__(env)
        self.limit, self.limits = limit, inner_time_limits(env)
        self.steps = 0
        self.counts = [0] * len(self.limits)  # their own, which a frame skip makes larger, before the last step
        for layer in layers(env):
            if isinstance(layer, TimeAwareObservation):
                layer.max_timesteps = limit

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.steps, self.counts = 0, [0] * len(self.limits)
        for layer in self.limits:
            layer._max_episode_steps = sys.maxsize
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self.steps += 1
        if self.steps >= self.limit - 1:
            counts = [layer._elapsed_steps for layer in self.limits]
            for layer, now, before in zip(self.limits, counts, self.counts) if self.steps == self.limit else ():
                layer._max_episode_steps = now + (now - before)
            self.counts = counts
        return self.env.step(action)


class RewardMeter(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds up the task's rewards, beneath the wrappers that change them for learning."""

    total = 0.0
    bounds_task = False  # whether all above it is known to be no part of the task

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        reward: Any = result[1]
        self.total = self.total + reward
        return result

    def take(self) -> float:
        total, self.total = self.total, 0.0
        return total

    def after_reset(self) -> None:
        """A wrapper of the task's own may step the env in its reset, before the episode begins."""
        self.take()


class TaskReturns(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Puts the task's return into what a recorder above the learning aids reports."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.meter = meter_of(env)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        if self.meter and (result[2] or result[3]):
            result[4]["episode"]["r"] = self.meter.take()
        return result


def insert_meter(env: Env) -> None:
    """Beneath the innermost learning aid, or recorder with something above it that may change rewards."""
    place, may_change = None, False
    for layer in layers(env)[:-1]:
        if is_a(layer, LEARNING_AIDS) or (may_change and is_a(layer, RECORDERS)):
            place = layer
        may_change = may_change or _changes_rewards(layer) or may_change_rewards(layer)
    if place is not None and meter_of(env) is None:
        place.env = RewardMeter(place.env)


def meter_of(env: Env) -> RewardMeter | None:
    return next((layer for layer in layers(env) if isinstance(layer, RewardMeter)), None)


def _changes_rewards(layer: Any) -> bool:
    return isinstance(layer, gymnasium.RewardWrapper) or is_a(layer, LEARNING_AIDS)


def may_change_rewards(layer: Any) -> bool:
    is_one_sided = isinstance(layer, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
    return not (is_stock(layer) or is_one_sided or is_a(layer, LEARNING_AIDS | RECORDERS))


def doubts_about_scores(env: Env) -> list[str]:
    """A wrapper may be part of the task or an aid to learning, and only the user knows. These say how it was read."""
    meter, doubts = meter_of(env), []
    if meter and meter.bounds_task:
        return doubts_about_scores(meter.env)
    for layer in layers(meter or env):
        name = type(layer).__name__
        if isinstance(layer, gymnasium.RewardWrapper):
            doubts.append(
                f"Returns are those that {name} gives. If it only helps learning, put RecordEpisodeStatistics "
                "beneath it, and returns are measured there."
            )
    for layer in layers(env):
        if is_a(layer, {"EpisodicLifeEnv"}) or getattr(layer, "terminal_on_life_loss", False):
            name = type(layer).__name__
            doubts.append(f"Returns are those of one life, since {name} ends episodes there, in evaluation too.")
    above = layers(env)[: layers(env).index(meter)] if meter else []
    if own := [layer for layer in above if may_change_rewards(layer)]:
        doubts.append(
            f"Returns are measured beneath {type(above[-1]).__name__}, so they leave out what "
            f"{type(own[-1]).__name__} does to rewards. If that is part of the task, make it the inner of the two."
        )
    return doubts
