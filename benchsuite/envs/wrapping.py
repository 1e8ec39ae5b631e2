"""The `wrappers` setting: its entries, and how the task is kept whole and measured beneath them."""

import dis
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any, SupportsFloat

import gymnasium

from benchsuite.envs.wrappers import Env, RewardMeter, is_stock, layers, meter_of
from benchsuite.errors import BadInput, suggest

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
CODE_DIGEST = re.compile(r"#[0-9a-f]{8}\b")  # ends the name of a class or function in a config
STOCK_NAMES = [name for name in gymnasium.wrappers.__all__ if name[0].isupper()]


class Wrapper(partial[Any]):
    """An entry of the setting: a class or function from env to env, with its arguments."""

    @property
    def stock_name(self) -> str | None:
        """The name under which Gymnasium offers it."""
        name = getattr(self.func, "__name__", None)
        is_stock = name in STOCK_NAMES and getattr(gymnasium.wrappers, name) is self.func
        return name if is_stock else None


def as_wrappers(given: Any) -> tuple[Wrapper, ...]:
    """From a list of entries, or one, or None. Text is only ever looked up as a name."""
    if given is None:
        return ()
    entries = given if isinstance(given, list | tuple) else [given]
    return tuple(_as_wrapper(entry) for entry in entries)


def _as_wrapper(entry: Any) -> Wrapper:
    if isinstance(entry, Mapping) and len(entry) == 1:
        ((name, arguments),) = entry.items()
        if isinstance(name, str) and isinstance(arguments, Mapping | None):
            return Wrapper(_look_up(name), **{str(key): value for key, value in (arguments or {}).items()})
    if isinstance(entry, str):
        return Wrapper(_look_up(entry))
    if isinstance(entry, partial) and not entry.args:
        return Wrapper(entry.func, **entry.keywords)
    if isinstance(entry, partial):
        raise ValueError("Give a wrapper's arguments by name, since the env comes first")
    if callable(entry):
        return Wrapper(entry)
    raise ValueError(
        "Each wrapper must be a class, a function from env to env, a name, or a name with arguments such as "
        "{FrameStackObservation: {stack_size: 4}}. A grid axis is a list of lists"
    )


def _look_up(name: str) -> Callable[..., Any]:
    if name in STOCK_NAMES:
        found = getattr(gymnasium.wrappers, name)
    elif CODE_DIGEST.search(name):
        raise ValueError(f"A config does not hold the code of {name}. Name it as 'module:Name'")
    elif ":" not in name:
        raise ValueError(
            f"Gymnasium has no wrapper {name!r}. {suggest(name, STOCK_NAMES)} Write your own as 'module:Name', "
            "and arguments as {Name: {key: value}}"
        )
    else:
        try:
            found = resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"The wrapper {name!r} can't be loaded: {error}") from None
    if not callable(found):
        raise ValueError(f"{name!r} is no class or function")
    return found  # type: ignore[no-any-return]


class TaskMeter(RewardMeter):
    """Lies between the task and the setting's wrappers, and measures one episode of the task."""

    not_saved = ("inner",)
    bounds_task = True

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.inner = meter_of(env)  # the task may hold learning aids of its own
        self.horizon = math.inf  # later steps earn nothing
        self.total = 0.0
        self.held: tuple[Any, dict[str, Any]] | None = None  # what a reset gives while the task must go on
        self.has_been_cut = False
        self.is_starting = False  # whether the wrappers are being reset for a new episode
        self.start_seed: int | None = None  # for the first reset, in case a wrapper does not pass it on
        self.begin()

    def begin(self) -> None:
        self.steps = 0
        self.terminated = self.truncated = False

    @property
    def is_over(self) -> bool:
        return self.terminated or self.truncated

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if self.held is not None:
            return self.held
        if self.is_starting:  # what a wrapper's reset has played before belongs to no episode
            self.begin()
            self.total = 0.0
            seed = self.start_seed if seed is None else seed
            self.start_seed = None
        elif not self.is_over:  # a wrapper's step starts the task again, and a second episode must not add to the first
            self.truncated = self.has_been_cut = True
        result = self.env.reset(seed=seed, options=options)
        if self.inner:
            self.inner.after_reset()
        return result

    def after_reset(self) -> None:
        """The steps that a wrapper takes in its reset belong to the task's episode."""

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        earned: Any = self.inner.take() if self.inner else reward
        if not self.is_over:
            self.steps += 1
            self.terminated, self.truncated = bool(terminated), bool(truncated)
            if self.steps <= self.horizon:
                self.total = self.total + earned
        if self.held is not None:
            self.held = observation, dict(info)
        return observation, reward, terminated, truncated, info


class Wrapped(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Lies on top of the setting's wrappers, and notes where their episodes and steps are not the task's."""

    not_saved = ("meter",)

    def __init__(self, env: Env, meter: TaskMeter) -> None:
        super().__init__(env)
        self.meter = meter
        self.plays_whole_episodes = False
        self.has_ended_early = False
        self.has_skipped = False
        self.has_idled = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.meter.begin()
        self.meter.held = None
        self.meter.is_starting = True
        self.meter.start_seed = seed
        result = self.env.reset(seed=seed, options=options)
        self.meter.is_starting = False
        if self.meter.is_over:  # a wrapper's reset played to the end, and left it at that
            self.meter.begin()
        if self.plays_whole_episodes:
            self.meter.held = result  # the first step replaces it
        return result

    def step(self, action: Any) -> Step:
        meter, steps_before = self.meter, self.meter.steps
        observation, reward, terminated, truncated, info = self.env.step(action)
        ends_early = bool(terminated or truncated) and not meter.is_over
        self.has_ended_early |= ends_early or meter.has_been_cut
        self.has_skipped |= meter.steps > steps_before + 1
        self.has_idled |= meter.steps == steps_before and not meter.is_over
        if not self.plays_whole_episodes:
            return observation, reward, terminated, truncated, info
        if ends_early:
            observation, restarted = self.env.reset()  # the wrappers start anew, and the task goes on
            info = info | restarted  # their reset may have taken steps, which change an action mask
        return observation, reward, meter.terminated, meter.truncated, info


def wrap(task: Env, time_limit: int | None, wrappers: Sequence[Wrapper]) -> Env:
    """The time limit goes beneath the wrappers, so that a frame skip gets no longer an episode."""
    if not wrappers:
        return task
    meter = TaskMeter(gymnasium.wrappers.TimeLimit(task, time_limit) if time_limit else task)
    env: Env = meter
    for wrapper in wrappers:
        env = wrapper(env)
        if not any(layer is meter for layer in layers(env)):
            raise BadInput(
                f"A wrapper must return the env that it gets, or a gymnasium.Wrapper around it, but "
                f"{getattr(wrapper.func, '__name__', wrapper.func)} returned {env!r}."
            )
    for layer in layers(env)[: layers(env).index(meter)]:
        if not is_stock(layer) and _steps_unwrapped(type(layer)):
            raise BadInput(
                f"{type(layer).__name__} calls unwrapped.step, which goes past the place where returns are measured. "
                "Let it call self.env.step."
            )
    return Wrapped(env, meter)


def _steps_unwrapped(kind: type) -> bool:
    for _, method in inspect.getmembers(kind, inspect.isfunction):
        names = [item.argval for item in dis.get_instructions(method)]
        if ("unwrapped", "step") in pairwise(names):
            return True
    return False


def play_whole_episodes(env: Env, step_limit: float) -> None:
    """For evaluation: episodes end where the task's do, and only its first `step_limit` steps earn."""
    if isinstance(env, Wrapped):
        env.plays_whole_episodes = True
        env.meter.horizon = step_limit


def doubts_about_wrapping(envs: Sequence[Env]) -> list[str]:
    """What the steps so far have shown to be unlike in variants with other wrappers."""
    wrapped = [layer for env in envs for layer in layers(env) if isinstance(layer, Wrapped)]
    doubts = []
    if any(layer.has_ended_early for layer in wrapped):
        doubts.append(
            "Wrappers ended training episodes before the task did, so train/return covers only part of the task's "
            "episodes. Evaluation plays them whole."
        )
    if any(layer.has_skipped for layer in wrapped):
        doubts.append("Wrappers take several steps of the task for one of the agent's. total_steps counts the agent's.")
    if any(layer.has_idled for layer in wrapped):
        doubts.append("Wrappers answered some steps without stepping the env that they were given. Those earn nothing.")
    return doubts


def describe_wrappers(recorded: Sequence[Any]) -> list[str]:
    """A label for each entry of a config, such as `FrameStackObservation(stack_size=4)`."""
    labels = []
    for entry in recorded:
        if isinstance(entry, dict) and len(entry) == 1:
            ((name, arguments),) = entry.items()
            listed = " ".join(f"{key}={value}" for key, value in sorted(arguments.items()))
            labels.append(f"{name}({listed})")
        else:
            labels.append(str(entry))
    return labels
