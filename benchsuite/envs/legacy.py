"""Envs written for the old `gym` package."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import gymnasium

from benchsuite.annotations import signature
from benchsuite.envs.spaces import build_space, describe_space


class LegacyEnv(gymnasium.Env[Any, Any]):
    """Adapts a four-value `step`, a `reset` that returns only the observation, `seed()`, and `gym`'s spaces."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space, self.action_space = (
            build_space(describe_space(space)) for space in (env.observation_space, env.action_space)
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
        parameters = signature(self.env.reset).parameters
        result = (
            self.env.reset(seed=seed)
            if "seed" in parameters or ("kwargs" in parameters and not hasattr(self.env, "seed"))
            else self.env.reset()
        )
        has_info = (
            isinstance(result, tuple)
            and len(result) == 2
            and isinstance(result[1], dict)
            and result not in self.observation_space
        )
        return result if has_info else (result, {})

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if len(result) == 5:
            return result
        observation, reward, done, info = result
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()


@dataclass
class LegacySpec:
    """What `gym.register` was told."""

    id: str
    entry_point: Callable[..., Any]
    kwargs: dict[str, Any]
    max_episode_steps: int | None

    def __call__(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        env = LegacyEnv(self.entry_point(**self.kwargs | kwargs))
        return gymnasium.wrappers.TimeLimit(env, self.max_episode_steps) if self.max_episode_steps else env


def find_legacy(name: str) -> LegacySpec | None:
    """Only if the user's code has imported `gym`."""
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    if (spec := getattr(registry, "env_specs", registry).get(name)) is None:
        return None
    entry_point = resolve_name(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return LegacySpec(
        name, entry_point, dict(getattr(spec, "kwargs", None) or getattr(spec, "_kwargs", {})), spec.max_episode_steps
    )
