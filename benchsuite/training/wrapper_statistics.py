"""Find and gather what the training envs' wrappers have learned about observations."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium

from benchsuite.envs.restoring import is_replayable
from benchsuite.envs.statistics import Statistics, holdings_of, moments_of, named_wrappers, pooled
from benchsuite.envs.wrappers import Env, is_stock, layers
from benchsuite.envs.wrapping import doubts_about_wrapping
from benchsuite.ranks import Ranks
from benchsuite.saving.holdings.kinds import GENERATORS
from benchsuite.training.trials import play

MOST_WATCHED = 8  # of a training function's envs, which may make one for each episode


class Layer:
    """A wrapper or env in which a user's code runs."""

    def __init__(self, layer: Any, env: Env) -> None:
        self.depth = layers(env)[::-1].index(layer)
        self.holdings = holdings_of(layer, env)
        self.checksums = self.holdings.checksums()
        self.numbers = {name: value for name, value in vars(layer).items() if isinstance(value, int | float)}

    def learned(self) -> dict[str, Any]:
        """The attributes that have changed since the start, but for random generators."""
        changed = self.holdings.changed_since(self.checksums)
        names = [name for name in changed if type(getattr(self.holdings.owner, name)) not in GENERATORS]
        return self.holdings.capture(names) | {"initial": self.numbers}


class WrapperStatistics:
    """NormalizeObservation is known. A layer of the user's is tried on new envs, with and without its state.

    If a wrapper's state changes how it shows observations, it belongs to the policy. Other state stays in training.
    """

    def __init__(self, envs: Sequence[Env], make_env: Callable[[], Env], ranks: Ranks, is_masked: bool = False) -> None:
        """Make it before the first of `envs` is reset."""
        self.envs, self.make_env, self.ranks = envs, make_env, ranks
        self.is_masked = is_masked
        env = envs[0]
        named = {name: layer for name, layer in named_wrappers(env).items() if name not in moments_of(env)}
        if not is_replayable(env):
            named.setdefault(type(env.unwrapped).__name__, env.unwrapped)
        own = {name: layer for name, layer in named.items() if not is_stock(layer) or "func" in vars(layer)}
        self.layers = {name: Layer(layer, env) for name, layer in own.items() if ranks.rank == 0}
        self.carried: set[str] = set()
        self.doubts: dict[str, str] = {}

    def gather(self) -> Statistics:
        """On all ranks. Moments are pooled over all envs; a wrapper of the user's gives the first env's state."""
        for doubts in self.ranks.all(doubts_about_wrapping(self.envs)):
            self.doubts |= {doubt: doubt for doubt in doubts}
        moments = [part for parts in self.ranks.all([moments_of(env) for env in self.envs]) for part in parts]
        return pooled(moments) | self.ranks.first({name: self.layers[name].learned() for name in sorted(self.carried)})

    def carry_too(self, statistics: Statistics) -> None:
        """Take over what an earlier attempt found."""
        self.carried |= self.layers.keys() & statistics.keys()

    def examine(self, thorough: bool = False) -> None:
        for name, layer in self.layers.items():
            if name in self.doubts or not (thorough or (layer.depth and name not in self.carried)):
                continue
            state = layer.learned()
            if not state["attributes"] or (state["unsaved"] and not layer.depth):
                continue
            shows_differently, changes_task = self._effects(layer, state, thorough)
            if shows_differently:
                self.carried.add(name)
            if changes_task:
                self.doubts[name] = _doubt(name, layer, shows_differently)

    def _effects(self, layer: Layer, state: dict[str, Any], thorough: bool) -> tuple[bool, bool]:
        """Whether the state changes how observations are shown, and whether it may change the task."""
        try:
            new, trained = (
                play(self.make_env, layer.depth, given, thorough, self.is_masked) for given in (None, state)
            )
            if new == trained:
                return False, False
            repeats = new == play(self.make_env, layer.depth, None, thorough, self.is_masked)
        except Exception:  # the state need not suit a new env, nor random actions any env
            repeats = False
        if not layer.depth:
            return False, repeats
        if not repeats:  # only the wrapper's class can tell
            shows = isinstance(layer.holdings.owner, gymnasium.ObservationWrapper)
            return shows, not shows
        is_same_task = new.beneath == trained.beneath
        shows = is_same_task and new.observations != trained.observations
        return shows, not is_same_task or new.rewards != trained.rewards


def _doubt(name: str, layer: Layer, is_carried: bool) -> str:
    if not layer.depth:
        return (
            f"{name} keeps state across episodes that changes its observations or rewards, and evaluation starts "
            "without it. If it normalises them, do that in a wrapper."
        )
    return (
        f"{name} keeps state across episodes that may change the task or its rewards, and evaluation "
        f"{'takes it over' if is_carried else 'starts without it'}. If it rescales rewards, put "
        "RecordEpisodeStatistics beneath it, and returns are measured there."
    )


class FunctionStatistics:
    """The same for a training function, which makes envs as it likes and need not use them all."""

    def __init__(self, make_env: Callable[[], Env]) -> None:
        self.make_env = make_env
        self.each: list[WrapperStatistics] = []

    def watch(self, env: Env) -> None:
        if moments_of(env) or len(self.each) < MOST_WATCHED:
            self.each.append(WrapperStatistics([env], self.make_env, Ranks()))

    def gather(self, thorough: bool) -> tuple[Statistics, list[str]]:
        """With the doubts about them."""
        moments = pooled([moments_of(item.envs[0]) for item in self.each]) if self.each else {}
        wrapping = doubts_about_wrapping([item.envs[0] for item in self.each])
        for item in self.each:
            if any(layer.learned()["attributes"] for layer in item.layers.values()):
                item.examine(thorough)
                if item.carried or item.doubts:
                    return item.gather() | moments, [*wrapping, *item.doubts.values()]
                thorough = False
        return moments, wrapping
