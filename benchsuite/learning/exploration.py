"""The noise with which off-policy actors explore."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.learning.context import Setup
from benchsuite.nn.actors import Actor, GreedyActor

BLOCK = 128  # steps whose noise is drawn at once, since that costs little more than one step's


def held(draws: Iterator[NDArray[Any]], steps: int) -> Iterator[NDArray[Any]]:
    """Every so many steps a new draw counts. Those between are passed over, so that schedules keep their pace."""
    for number, draw in enumerate(draws):
        if number % steps == 0:
            kept = draw
        yield kept


def uniform_actions(setup: Setup, generator: np.random.Generator) -> Iterator[NDArray[Any]]:
    ranks = setup.ranks
    while True:
        yield generator.uniform(-1, 1, (ranks.num_envs, setup.actions.size))[ranks.envs].astype(np.float32)


def actors_noise(setup: Setup, actor: Actor, generator: np.random.Generator, block: int) -> Iterator[NDArray[Any]]:
    """The actor's own kind of noise, for this rank's envs at each step."""
    ranks = setup.ranks
    while True:
        noise = actor.noise(generator, (block, ranks.num_envs, actor.noise_size))
        yield from noise[:, ranks.envs].astype(np.float32)


def greedy_noise(
    setup: Setup,
    actor: GreedyActor,
    generator: np.random.Generator,
    start: int,
    random_steps: int,
    epsilon_at: Callable[[NDArray[Any]], NDArray[Any]],
) -> Iterator[NDArray[Any]]:
    """The noise of this rank's envs at each step from `start` on.

    `epsilon_at` gets a column of step counts, and gives what broadcasts to a row for each, with a column per env.
    """
    ranks = setup.ranks
    for first in count(start, BLOCK * ranks.num_envs):
        steps = first + ranks.num_envs * np.arange(BLOCK)[:, None]
        epsilon = np.where(steps < random_steps, 1, epsilon_at(steps))
        noise = actor.noise(generator, (BLOCK, ranks.num_envs, actor.noise_size), epsilon[:, :, None])
        yield from noise[:, ranks.envs].astype(np.float32)


def falling_epsilon(
    setup: Setup, actor: GreedyActor, generator: np.random.Generator, start: int, random_steps: int
) -> Iterator[NDArray[Any]]:
    settings = setup.settings
    falling_steps = settings.epochs * settings.epoch_steps * settings.exploration_fraction

    def epsilon_at(steps: NDArray[Any]) -> NDArray[Any]:
        fall = (1 - settings.final_epsilon) * steps / falling_steps
        epsilon: NDArray[Any] = np.maximum(settings.final_epsilon, 1 - fall)
        return epsilon

    return greedy_noise(setup, actor, generator, start, random_steps, epsilon_at)
