"""Whether a dataset's steps mean what the env's do. Equal spaces don't show that."""

from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise, starmap
from typing import Any

import gymnasium
import numpy as np

from benchsuite.datasets import origins
from benchsuite.datasets.origins import Origin
from benchsuite.datasets.source import DatasetSource
from benchsuite.datasets.store import Dataset, open_dataset
from benchsuite.envs.making import make_evaluation_simulator
from benchsuite.envs.simulator import Simulator
from benchsuite.envs.source import EnvSource
from benchsuite.envs.statistics import moments_of
from benchsuite.errors import BadInput

REPLAYED_STEPS = 20  # few, since physics can drift apart between machines
SAMPLED_STEPS = 1000
TOLERANCE = 1e-3


def fitting_dataset(source: DatasetSource, env: EnvSource, settings: Any) -> tuple[Dataset, list[str]]:
    """With the doubts about it. One that is known not to fit is refused."""
    with closing(make_evaluation_simulator(env, 1, settings.env_kwargs, settings)) as simulator:
        made = simulator.envs[0]
        if moments_of(made):
            raise BadInput(
                "NormalizeObservation would change the env's observations, but not the dataset's. "
                "Use normalize_observations=True in its place, which changes both."
            )
        dataset = open_dataset(source, simulator.observations, simulator.actions)
        ours, uses_rewards = origins.origin_of(made, env.name, settings.env_kwargs), settings.uses_rewards
        doubts = []
        parts = starmap(range, pairwise([*dataset.origins, len(dataset)]))
        for path, steps, theirs in zip(source.paths, parts, dataset.origins.values()):
            for reason in origins.misfits(theirs, ours, uses_rewards):
                raise BadInput(f"The dataset {path} can't be used: {reason}.")
            found = [
                *_doubts_about_steps(dataset, steps, theirs, simulator, uses_rewards),
                *origins.doubts(theirs, ours, uses_rewards),
            ]
            doubts += [f"The dataset {path.name} {doubt}." for doubt in found]
        return dataset, doubts


def _doubts_about_steps(
    dataset: Dataset, steps: range, origin: Origin, simulator: Simulator, uses_rewards: bool
) -> Iterator[str]:
    """These came from one path."""
    if origin.seed is not None:
        if differing := _first_difference(dataset, steps.start, origin.seed, simulator, uses_rewards):
            yield (
                f"may be of another task: from the same seed and actions, this env gives other {differing}. "
                "Unless the env is not repeatable, look for other env_kwargs, wrappers or versions"
            )
    elif origin.env is None:
        layout = simulator.observations
        bounds: Any = gymnasium.spaces.flatten_space(layout.space)
        rows = dataset.rows[steps.start : steps.stop : len(steps) // SAMPLED_STEPS + 1]
        sample = dataset.frames[rows, : layout.own_size]
        if (sample < bounds.low - TOLERANCE).any() or (sample > bounds.high + TOLERANCE).any():
            yield f"has observations outside {layout.space}, so it may be of another env, or normalised"


def _first_difference(dataset: Dataset, first: int, seed: int, simulator: Simulator, uses_rewards: bool) -> str | None:
    """Play the start of an episode again."""
    if not _are_close(simulator.reset([0], [seed])[0], dataset.frames[dataset.rows[first]]):
        return "observations"
    for step in range(first, first + REPLAYED_STEPS):
        action = simulator.actions.to_env(dataset.actions[step : step + 1])
        (reached,), (reward,), (terminated,), (truncated,) = simulator.step([0], action)
        if not _are_close(reached, dataset.frames[dataset.rows[step] + 1]):
            return "observations"
        if uses_rewards and not _are_close(reward, dataset.rewards[step]):
            return "rewards"
        if terminated != dataset.terminated[step]:
            return "terminations"
        if dataset.ended[step] or truncated:
            break
    return None


def _are_close(first: Any, second: Any) -> bool:
    return bool(np.allclose(np.asarray(first, float), np.asarray(second, float), TOLERANCE, TOLERANCE))
