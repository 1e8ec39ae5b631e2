"""Seed the global generators, which a user's env, loss or training function may draw from."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from benchsuite.ranks import Ranks
from benchsuite.seeding import derive_seed


def seed_globals(seed: int, rank: int, epoch: int) -> None:
    """Done anew for each epoch, so that checkpoints need not hold their states."""
    derived = derive_seed(seed, "globals", rank, epoch)
    random.seed(derived)
    np.random.seed(derived)
    torch.default_generator.manual_seed(derived)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(derived)


def global_states() -> tuple[Any, Any, Any]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()


def set_global_states(python: Any, numpy: Any, cpu: Any) -> None:
    random.setstate(python)
    np.random.set_state(numpy)
    torch.set_rng_state(torch.from_numpy(cpu))


def set_generators_aside() -> Callable[[], None]:
    """Returns what brings their states back."""
    python, (kind, words, *rest), cpu = global_states()
    return partial(set_global_states, python, (kind, words.tolist(), *rest), cpu)  # NumPy reads a list faster


@contextmanager
def fixed_globals() -> Iterator[None]:
    """Within it they draw the same each time, and after it they go on as if it had not been."""
    before = global_states()
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    try:
        yield
    finally:
        set_global_states(*before)


@contextmanager
def same_on_all_ranks(ranks: Ranks) -> Iterator[None]:
    """Within it, they draw on each rank what they draw on rank 0."""
    own = global_states()
    set_global_states(*ranks.first(own))
    yield
    if ranks.rank:
        set_global_states(*own)
