"""Seed the global generators, which a user's env, loss or training function may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from benchsuite.data.ranks import Ranks
from benchsuite.data.streams import derive_seed


def seed_globals(seed: int, rank: int, epoch: int) -> None:
    """Done anew for each epoch, so that checkpoints need not hold their states."""
    derived = derive_seed(seed, "globals", rank, epoch)
    random.seed(derived)
    np.random.seed(derived)
    torch.default_generator.manual_seed(derived)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(derived)


@contextmanager
def fixed_globals() -> Iterator[None]:
    """Within it they draw the same each time, and after it they go on as if it had not been."""
    python, numpy, cpu = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    yield
    random.setstate(python)
    np.random.set_state(numpy)
    torch.set_rng_state(cpu)


@contextmanager
def same_on_all_ranks(ranks: Ranks) -> Iterator[None]:
    """Within it, torch draws on each rank what it draws on rank 0."""
    own = torch.get_rng_state()
    torch.set_rng_state(torch.from_numpy(ranks.first(own.numpy())))
    yield
    if ranks.rank:
        torch.set_rng_state(own)
