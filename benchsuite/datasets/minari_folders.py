"""Local Minari datasets. Nothing is downloaded."""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from benchsuite.datasets.origins import Origin, digests_of
from benchsuite.datasets.recording import Array, Recording, Stretch, check_spaces
from benchsuite.envs.spaces import ActionLayout, Leaf, ObservationLayout
from benchsuite.errors import BadInput
from benchsuite.extras import needs_extra


def _minari() -> ModuleType:
    try:
        import minari
    except ImportError:
        raise BadInput(f"Minari datasets need {needs_extra('minari')}") from None
    return minari  # type: ignore[no-any-return]


def find(dataset_id: str) -> Path:
    folder = Path(_minari().storage.get_dataset_path(dataset_id)).absolute()
    if not is_dataset(folder):
        raise BadInput(
            f"The dataset {dataset_id!r} is no file, and Minari has none at {folder}. "
            f"To fetch one of Minari's, run `minari download {dataset_id}`."
        )
    return folder


def is_dataset(folder: Path) -> bool:
    return (folder / "data" / "metadata.json").is_file()


def files_of(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / "data").rglob("*") if path.is_file())


def read(folder: Path, layout: ObservationLayout, actions: ActionLayout) -> Recording:
    minari = _minari()
    if layout.mask_size:
        raise BadInput("action_masks is on, and masks are read only from files of `benchsuite eval --trajectories`")
    try:
        dataset = minari.MinariDataset(folder / "data")
        first: dict[str, Any] = next(iter(dataset.storage.get_episode_metadata(dataset.episode_indices[:1])), {})
    except Exception as error:  # each storage format has errors of its own
        raise _unreadable(error) from None
    check_spaces(dataset.observation_space, dataset.action_space, layout, actions.space)
    spec = dataset.env_spec
    origin = Origin(
        env=spec and spec.id,
        wrappers=spec and [wrapper.name for wrapper in spec.additional_wrappers],
        seed=None if first.get("options") else first.get("seed"),
        arguments=spec and digests_of(spec.kwargs),
    )
    return origin, (_stretch(episode, layout) for episode in _episodes(dataset) if len(episode))


def _episodes(dataset: Any) -> Iterator[Any]:
    try:
        yield from dataset.iterate_episodes()
    except Exception as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> BadInput:
    return BadInput(f"Minari can't read it ({type(error).__name__}: {error})")


def _stretch(episode: Any, layout: ObservationLayout) -> Stretch:
    steps = len(episode)
    rows = np.concatenate([_flat(leaf, episode.observations, steps + 1) for leaf in layout.leaves], 1)
    terminated = np.asarray(episode.terminations, bool).reshape(steps)
    ended = terminated | np.asarray(episode.truncations, bool).reshape(steps)
    ended[-1] = True
    return Stretch(rows[:-1], np.asarray(episode.actions), np.asarray(episode.rewards), rows[1:], terminated, ended)


def _flat(leaf: Leaf, observations: Any, count: int) -> Array:
    values = np.asarray(leaf.of(observations))
    if len(values) != count or values[0].size != np.prod(leaf.space.shape or ()):
        raise BadInput(f"an episode of {count - 1} steps has observations of the shape {values.shape} for {leaf.space}")
    values = values.reshape(count, -1)
    if not isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
        return values
    sizes = np.ravel(leaf.space.n if isinstance(leaf.space, spaces.Discrete) else leaf.space.nvec)
    choices = values - np.ravel(leaf.space.start)
    one_hot = np.concatenate([column[:, None] == np.arange(size) for column, size in zip(choices.T, sizes)], 1)
    if (one_hot.sum(1) != len(sizes)).any():
        raise BadInput(f"it has observations outside {leaf.space}")
    return one_hot
