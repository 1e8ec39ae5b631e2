"""Play whole episodes on envs of their own, with seeds that training never uses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.envs.simulator import Simulator
from benchsuite.envs.vector import check_finite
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
    rows, count = [], len(simulator.envs)
    for first in range(0, len(episodes), count):
        numbers = episodes[first : first + count]
        player = new_player(numbers)
        active = list(range(len(numbers)))
        observations = simulator.reset(active, [derive_seed(seed, "evaluation episode", number) for number in numbers])
        rewards, returns, length = np.zeros(len(numbers)), np.zeros(len(numbers)), 0
        while active:
            actions = player(observations, rewards)[active]
            reached, rewards[active], terminated, truncated = simulator.step(active, actions.copy())
            earned = simulator.task_rewards(active, rewards[active])
            length += 1
            check_finite("observation", reached, f"at step {length} of an evaluation episode")
            check_finite("reward", rewards, f"at step {length} of an evaluation episode")
            for row, index in enumerate(active if watch else ()):
                watch(numbers[index], observations[index].copy(), actions[row], earned[row], reached[row])  # type: ignore[misc]
            observations[active] = reached
            returns[active] += earned
            truncated = truncated | (length == simulator.time_limit)
            ended = terminated | truncated | (length == (simulator.time_limit or step_limit))
            for row in ended.nonzero()[0].tolist():
                ending = "terminated" if terminated[row] else "truncated" if truncated[row] else "cut"
                cells = numbers[active[row]], float(returns[active[row]]), length, ending
                info = {f"info/{name}": value for name, value in simulator.last_numbers(row).items()}
                rows.append(dict(zip(COLUMNS, cells)) | info)
            active = [index for index, over in zip(active, ended) if not over]
            report()
    return sorted(rows, key=lambda row: row["episode"])


def players_of(policy: Policy, seed: int, sample: bool) -> Callable[[Sequence[int]], Player]:
    """Each episode has its own noise, so that it is the same whichever others are played beside it."""

    def new_player(episodes: Sequence[int]) -> Player:
        return policy.player([stream(seed, "evaluation actions", number) for number in episodes] if sample else None)

    return new_player


def columns_of(rows: Sequence[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)]))


def mean_return(rows: Sequence[dict[str, Any]]) -> float:
    return float(np.mean([row["return"] for row in rows]))
