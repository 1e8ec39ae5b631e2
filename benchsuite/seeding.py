"""Every random stream of a run, derived from its seed, a purpose and indices such as env and episode."""

import zlib

import numpy as np


def _sequence(seed: int, purpose: str, indices: tuple[int, ...]) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *indices))


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    return np.random.default_rng(_sequence(seed, purpose, indices))


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """A seed for code that wants an integer. It has 32 bits, which is all that some envs accept."""
    return int(_sequence(seed, purpose, indices).generate_state(1)[0])
