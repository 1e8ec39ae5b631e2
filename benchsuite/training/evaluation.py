"""Play whole episodes on envs of their own, with seeds that training never uses."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.envs.simulator import Simulator
from benchsuite.envs.vector import check_finite, seem_finite
from benchsuite.nn.policy import Policy
from benchsuite.scheduling import report
from benchsuite.seeding import derive_seed, stream

Array = NDArray[Any]
Player = Callable[[Array, Array], Array]
"""From a row per env of flat observations and last rewards, to the env's actions."""
Watcher = Callable[[int, Array, Array, float, Array], None]
"""Called with the episode, observation, action, reward and next observation of each step."""

COLUMNS = ("episode", "return", "length", "ending")


def evaluate(
    simulator: Simulator,
    new_player: Callable[[Sequence[int]], Player],
    seed: int,
    episodes: Sequence[int],
    step_limit: int,
    watch: Watcher | None = None,
) -> list[dict[str, Any]]:
    """A row per episode. Each one runs to its end, so short episodes are not favoured."""
    rows: list[dict[str, Any]] = []
    for first in range(0, len(episodes), simulator.count):
        numbers = episodes[first : first + simulator.count]
        rows += _play_side_by_side(simulator, new_player(numbers), seed, numbers, step_limit, watch)
    return sorted(rows, key=lambda row: row["episode"])


def _play_side_by_side(
    simulator: Simulator, player: Player, seed: int, numbers: Sequence[int], step_limit: int, watch: Watcher | None
) -> Iterator[dict[str, Any]]:
    active = list(range(len(numbers)))
    places = np.array(active)  # the same, for quicker indexing
    observations = simulator.reset(active, [episode_seed(seed, number) for number in numbers])
    rewards, returns = np.zeros(len(numbers)), np.zeros(len(numbers))
    longest = simulator.time_limit or step_limit
    for length in range(1, longest + 1):
        actions = player(observations, rewards)[places]
        reached, latest, terminated, truncated = simulator.step(active, actions.copy())
        earned = simulator.task_rewards(active, latest)
        if not seem_finite(reached, latest):
            check_finite("observation", reached, f"at step {length} of an evaluation episode")
            check_finite("reward", latest, f"at step {length} of an evaluation episode")
        if watch:
            for row, index in enumerate(active):
                watch(numbers[index], observations[index].copy(), actions[row], earned[row], reached[row])
        observations[places], rewards[places] = reached, latest
        returns[places] += earned
        report()

        ended = terminated | truncated if length < longest else np.ones(len(active), bool)
        if over := ended.nonzero()[0].tolist():
            for row in over:
                ending = _ending(terminated[row], truncated[row] or length == simulator.time_limit)
                cells = numbers[active[row]], float(returns[active[row]]), length, ending
                info = {f"info/{name}": value for name, value in simulator.last_numbers(row).items()}
                yield dict(zip(COLUMNS, cells)) | info
            places = places[~ended]
            active = places.tolist()
            if not active:
                return


def episode_seed(seed: int, number: int) -> int:
    return derive_seed(seed, "evaluation episode", number)


def _ending(terminated: bool, truncated: bool) -> str:
    if terminated:
        return "terminated"
    return "truncated" if truncated else "cut"


def players_of(policy: Policy, seed: int, sample: bool) -> Callable[[Sequence[int]], Player]:
    """Each episode has its own noise, so that it is the same whichever others are played beside it."""

    def new_player(episodes: Sequence[int]) -> Player:
        return policy.player([stream(seed, "evaluation actions", number) for number in episodes] if sample else None)

    return new_player


def columns_of(rows: Sequence[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)]))


def mean_return(rows: Sequence[dict[str, Any]]) -> float:
    return float(np.mean([row["return"] for row in rows]))
