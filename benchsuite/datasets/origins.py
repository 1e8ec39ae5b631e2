"""How steps were recorded, and what that says about their fit to an env."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from benchsuite.envs.wrappers import LEARNING_AIDS, RECORDERS, Env, layers, may_change_rewards, meter_of
from benchsuite.runs.digests import digest

# They change no step, but for where an episode is truncated.
HARMLESS = RECORDERS | {
    "HumanRendering", "OrderEnforcing", "PassiveEnvChecker", "RecordVideo", "RenderCollection", "ReplacedLimit",
    "RewardMeter", "TaskMeter", "TaskReturns", "TimeLimit", "Wrapped",
}  # fmt: skip


@dataclass(frozen=True)
class Origin:
    """None is for what the file does not say."""

    env: str | None = None
    wrappers: list[str] | None = None
    """By the names of their classes."""
    seed: int | None = None
    """Of the first episode's reset."""
    arguments: dict[str, str] | None = None
    """Of the env. Each is a digest, since it may be a secret."""
    effects: dict[str, str] = field(default_factory=dict)
    """What wrappers are known to change."""
    above_rewards: list[str] = field(default_factory=list)
    """The wrappers that may change rewards, and from beneath which those were recorded."""


def origin_of(env: Env, name: str, kwargs: Mapping[str, Any], seed: int | None = None) -> Origin:
    """Of the steps that playback records in this env."""
    wrappers, meter, spec = layers(env)[:-1], meter_of(env), getattr(env.unwrapped, "spec", None)
    above = wrappers[: wrappers.index(meter)] if meter else []
    above = [layer for layer in above if _effect(type(layer)) == "rewards" or may_change_rewards(layer)]
    return Origin(
        env=spec.id if spec else name,
        wrappers=[type(layer).__name__ for layer in wrappers],
        seed=seed,
        arguments=digests_of({**(spec.kwargs if spec else {}), **kwargs}),
        effects={type(layer).__name__: effect for layer in wrappers if (effect := _effect(type(layer)))},
        above_rewards=[type(layer).__name__ for layer in above],
    )


def digests_of(arguments: Mapping[str, Any]) -> dict[str, str]:
    def as_data(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else type(value).__name__

    texts = {name: json.dumps(value, default=as_data, skipkeys=True) for name, value in arguments.items()}
    texts.pop("render_mode", None)
    values = {name: json.loads(text, parse_int=float) for name, text in texts.items()}  # so that 10 is 10.0
    return {name: digest(json.dumps(value, sort_keys=True)) for name, value in values.items()}


def _effect(kind: Any) -> str | None:
    """What a wrapper's class shows it to change."""
    bases = getattr(kind, "__mro__", ())
    if gymnasium.ObservationWrapper in bases or kind is gymnasium.wrappers.FrameStackObservation:
        return "observations"
    if gymnasium.ActionWrapper in bases:
        return "actions"
    is_aid = any(base.__name__ in LEARNING_AIDS for base in bases)
    return "rewards" if is_aid or gymnasium.RewardWrapper in bases else None


def _unmatched(first: Origin, second: Origin, uses_rewards: bool) -> Iterator[tuple[str, str | None]]:
    """The wrappers that only the first had, each with its effect if that is known."""
    for name in Counter(first.wrappers) - Counter(second.wrappers):
        effect = first.effects.get(name) or _effect(getattr(gymnasium.wrappers, name, None))
        if name not in HARMLESS and (uses_rewards or effect != "rewards"):
            yield name, effect


def misfits(theirs: Origin, ours: Origin, uses_rewards: bool) -> Iterator[str]:
    """The reasons for which a dataset is known not to fit our env."""
    if theirs.wrappers is None:
        return
    advice = "Use scale_rewards or clip_rewards, which change both"
    for name in theirs.above_rewards if uses_rewards else ():
        if ours.effects.get(name) == "rewards":
            yield f"{name} changes the env's rewards, but trajectories hold the task's, from beneath it. {advice}"
    for name, effect in _unmatched(ours, theirs, uses_rewards):
        if effect:
            reason = f"{name} changes the env's {effect}, but the dataset's were recorded without it"
            yield f"{reason}. {advice}" if effect == "rewards" else reason
    for name, effect in _unmatched(theirs, ours, uses_rewards):
        if effect and name not in theirs.above_rewards:
            yield f"its {effect} were recorded through {name}, which this env lacks"


def doubts(theirs: Origin, ours: Origin, uses_rewards: bool) -> Iterator[str]:
    """About a dataset without `misfits`. Each goes on from its name."""
    if theirs.env not in (None, ours.env):
        yield f"was recorded on {theirs.env}, and not on {ours.env}"
    if theirs.arguments not in (None, ours.arguments):
        differing = {name for name, _ in (theirs.arguments or {}).items() ^ (ours.arguments or {}).items()}
        yield f"was recorded with other env_kwargs: {', '.join(sorted(differing))}"
    for name, effect in _unmatched(theirs, ours, uses_rewards):
        if effect is None:
            yield f"was recorded through {name}, which this env lacks"
    for name, _ in _unmatched(ours, theirs, uses_rewards):
        if theirs.wrappers is None:
            yield f"does not say how it was recorded. It is taken to show what {name} does already"
        else:
            yield f"was recorded without {name}, which this env has"
    for name in theirs.above_rewards if uses_rewards else ():
        if name in (ours.wrappers or ()):
            yield f"holds the task's rewards, and leaves out what {name} does to rewards, if it does anything"
