"""The seeds and first random numbers of many episodes at once, exactly as NumPy gives them one by one.

Setting up a `SeedSequence` and a generator takes as long as hundreds of compiled steps. Both are integer arithmetic,
which is done here on arrays.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.seeding import stream

Array = NDArray[Any]

POOL_SIZE = 4  # words of 32 bits
MIXING = 0x43B0D7E5, 0x931E8875  # the start and factor of SeedSequence's hash, as it fills its pool
DRAWING = 0x8B51F9DD, 0x58F38DED  # and as it draws from it
PCG_FACTOR = 0x2360ED051FC65DA4, 0x4385DF649FCCF645  # the high and low half
LOW_WORD = 0xFFFFFFFF


class _Hash:
    """Its key moves on with each use."""

    def __init__(self, start: int, factor: int, uses: int = 0) -> None:
        self.factor = factor
        self.key = start * factor**uses & LOW_WORD

    def __call__(self, words: Array) -> Array:
        words = words ^ np.uint32(self.key)
        self.key = self.key * self.factor & LOW_WORD
        return _folded(words * np.uint32(self.key))


def _folded(words: Array) -> Array:
    folded: Array = words ^ (words >> 16)
    return folded


def _mixed(into: Array, words: Array) -> Array:
    return _folded(into * np.uint32(0xCA01F9DD) - words * np.uint32(0x4973F715))


def derive_seeds(seed: int, purpose: str, *indices: Array) -> Array:
    """`derive_seed` for arrays of indices below 2**32. A seed is drawn from the pool's first word alone."""
    sequence: Any = stream(seed, purpose).bit_generator.seed_seq
    words_taken = max(POOL_SIZE, -(-seed.bit_length() // 32)) + 1
    word = sequence.pool[:1]
    for position, index in enumerate(indices, words_taken):
        hashed = _Hash(*MIXING, uses=POOL_SIZE * position)
        word = _mixed(word, hashed(index.astype(np.uint32)))
    return _Hash(*DRAWING)(word)


def first_uniforms(seeds: Array, count: int) -> Array:
    """`default_rng(seed).random(count)` for each 32-bit seed, along a new last axis."""
    state_high, state_low, stream_high, stream_low = _generator_words(seeds)
    increment = stream_high << 1 | stream_low >> 63, stream_low << 1 | 1
    state = _advanced(_sum(increment, (state_high, state_low)), increment)
    draws = []
    for _ in range(count):
        state = _advanced(state, increment)
        high, low = state
        bits, turn = high ^ low, high >> 58
        rotated = bits >> turn | bits << (-turn & 63)
        draws.append((rotated >> 11) * 2.0**-53)
    return np.stack(draws, -1)


def _generator_words(seeds: Array) -> list[Array]:
    """The four 64-bit words with which `SeedSequence(seed)` starts a generator."""
    hashed = _Hash(*MIXING)
    padding = [np.zeros(1, np.uint32)] * (POOL_SIZE - 1)
    pool = [hashed(word) for word in (seeds, *padding)]
    for source in range(POOL_SIZE):
        for target in range(POOL_SIZE):
            if source != target:
                pool[target] = _mixed(pool[target], hashed(pool[source]))
    drawn = _Hash(*DRAWING)
    halves = [drawn(word).astype(np.uint64) for word in pool * 2]
    return [low | high << 32 for low, high in zip(halves[::2], halves[1::2])]


Wide = tuple[Array, Array]
"""The high and low halves of 128-bit numbers."""


def _sum(first: Wide, second: Wide) -> Wide:
    low = first[1] + second[1]
    carry = low < first[1]
    return first[0] + second[0] + carry, low


def _advanced(state: Wide, increment: Wide) -> Wide:
    """A step of PCG64's linear congruence."""
    high, low = state
    factor_high, factor_low = PCG_FACTOR
    product_high = high * factor_low + low * factor_high + _overflow(low, factor_low)
    return _sum((product_high, low * factor_low), increment)


def _overflow(values: Array, factor: int) -> Array:
    """The high 64 bits of a product."""
    upper, lower = values >> 32, values & LOW_WORD
    middle = upper * (factor & LOW_WORD) + (lower * (factor & LOW_WORD) >> 32)
    other_middle = lower * (factor >> 32) + (middle & LOW_WORD)
    result: Array = upper * (factor >> 32) + (middle >> 32) + (other_middle >> 32)
    return result
