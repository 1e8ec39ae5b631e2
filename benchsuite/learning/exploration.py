"""Random actions for a greedy actor."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.learning.context import Setup
from benchsuite.nn.actors import GreedyActor

BLOCK = 128  # steps whose noise is drawn at once, since that costs little more than one step's


def falling_epsilon(
    setup: Setup, actor: GreedyActor, generator: np.random.Generator, start: int, random_steps: int
) -> Iterator[NDArray[Any]]:
    """The noise of this rank's envs at each step from `start` on."""
    settings, ranks = setup.settings, setup.ranks
    falling_steps = settings.epochs * settings.epoch_steps * settings.exploration_fraction
    for first in count(start, BLOCK * ranks.num_envs):
        steps = first + ranks.num_envs * np.arange(BLOCK)
        fall = (1 - settings.final_epsilon) * steps / falling_steps
        epsilon = np.where(steps < random_steps, 1, np.maximum(settings.final_epsilon, 1 - fall))
        noise = actor.noise(generator, (BLOCK, ranks.num_envs, actor.noise_size), epsilon[:, None, None])
        yield from noise[:, ranks.envs].astype(np.float32)
