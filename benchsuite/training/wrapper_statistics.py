"""Find and gather what the training envs' wrappers have learned about observations."""

import copy
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium

from benchsuite.data.holdings.kinds import GENERATORS
from benchsuite.data.ranks import Ranks
from benchsuite.envs.statistics import Statistics, holdings_of, install, moments_of, named_wrappers, pooled
from benchsuite.envs.wrappers import Env, is_stock, meter_of
from benchsuite.training.randomness import fixed_globals

PROBE_STEPS = 20
MOST_WATCHED = 8  # of a training function's envs, which may make one for each episode


class Trace(NamedTuple):
    """What a few steps gave, as text."""

    beneath: str  # the observations that one wrapper got
    observations: str
    rewards: str


class WrapperStatistics:
    """NormalizeObservation is known. A wrapper of the user's is tried on new envs, with and without its state.

    If that state changes only how it shows observations, it belongs to the policy. Other state stays in training.
    """

    def __init__(self, envs: Sequence[Env], make_env: Callable[[], Env], ranks: Ranks) -> None:
        """Make it before the first of `envs` is reset."""
        self.envs, self.make_env, self.ranks = envs, make_env, ranks
        own = {name: layer for name, layer in named_wrappers(envs[0]).items() if not is_stock(layer)}
        own = {name: layer for name, layer in own.items() if name not in moments_of(envs[0]) and ranks.rank == 0}
        self.holdings = {name: holdings_of(layer, envs[0]) for name, layer in own.items()}
        self.initial = {name: holdings.checksums() for name, holdings in self.holdings.items()}
        self.carried: set[str] = set()
        self.doubts: dict[str, str] = {}

    def gather(self) -> Statistics:
        """On all ranks. Moments are pooled over all envs; a wrapper of the user's gives the first env's state."""
        moments = [part for parts in self.ranks.all([moments_of(env) for env in self.envs]) for part in parts]
        return pooled(moments) | self.ranks.first({name: self.learned(name) for name in sorted(self.carried)})

    def carry_too(self, statistics: Statistics) -> None:
        """Take over what an earlier attempt found."""
        self.carried |= self.holdings.keys() & statistics.keys()

    def learned(self, name: str) -> dict[str, Any]:
        holdings = self.holdings[name]
        changed = [key for key, checksum in holdings.checksums().items() if checksum != self.initial[name].get(key)]
        return holdings.capture([key for key in changed if type(getattr(holdings.owner, key)) not in GENERATORS])

    def examine(self) -> None:
        for name, holdings in self.holdings.items():
            state = self.learned(name)
            if name in self.carried or name in self.doubts or not state["attributes"]:
                continue
            new, trained = self.play(name, {}), self.play(name, {name: state})
            if new == trained:
                continue
            if new != self.play(name, {}):  # the env does not repeat, so only the wrapper's class can tell
                shows_differently = isinstance(holdings.owner, gymnasium.ObservationWrapper)
                changes_task = not shows_differently
            else:
                shows_differently = new.beneath == trained.beneath and new.observations != trained.observations
                changes_task = new.beneath != trained.beneath or new.rewards != trained.rewards
            if shows_differently:
                self.carried.add(name)
            if changes_task:
                self.doubts[name] = (
                    f"{name} keeps state across episodes that may change the task or its rewards, and evaluation "
                    f"{'takes it over' if shows_differently else 'starts without it'}. If it rescales rewards, put "
                    "RecordEpisodeStatistics beneath it, and returns are measured there."
                )

    def play(self, name: str, statistics: Statistics) -> Trace:
        with fixed_globals(), closing(self.make_env()) as env:
            install(statistics, env, frozen=False)
            beneath: list[Any] = []
            _record_observations(named_wrappers(env)[name].env, beneath)
            actions = copy.deepcopy(env.action_space)
            actions.seed(0)
            observations, rewards, meter = [_as_data(env.reset(seed=0)[0])], [], meter_of(env)
            for _ in range(PROBE_STEPS):
                observation, reward, terminated, truncated, _ = env.step(actions.sample())
                observations.append(_as_data(observation))
                rewards.append(meter.take() if meter else reward)
                if terminated or truncated:
                    observations.append(_as_data(env.reset(seed=len(rewards))[0]))
        return Trace(repr(beneath), repr(observations), repr(rewards))


class FunctionStatistics:
    """The same for a training function, which makes envs as it likes and need not use them all."""

    def __init__(self, make_env: Callable[[], Env]) -> None:
        self.make_env = make_env
        self.each: list[WrapperStatistics] = []

    def watch(self, env: Env) -> None:
        statistics = WrapperStatistics([env], self.make_env, Ranks())
        if moments_of(env) or (statistics.holdings and len(self.each) < MOST_WATCHED):
            self.each.append(statistics)

    def gather(self) -> tuple[Statistics, list[str]]:
        """With the doubts about them."""
        moments = pooled([moments_of(item.envs[0]) for item in self.each]) if self.each else {}
        for item in self.each:
            if any(item.learned(name)["attributes"] for name in item.holdings):
                item.examine()
                if item.carried or item.doubts:
                    return item.gather() | moments, list(item.doubts.values())
        return moments, []


def _record_observations(env: Any, seen: list[Any]) -> None:
    def recording(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            result = method(*arguments, **options)
            seen.append(_as_data(result[0]))
            return result

        return call

    env.reset, env.step = recording(env.reset), recording(env.step)


def _as_data(observation: Any) -> Any:
    if isinstance(observation, dict | tuple):
        return [_as_data(part) for part in (observation.values() if isinstance(observation, dict) else observation)]
    return observation.tobytes() if hasattr(observation, "tobytes") else observation
