"""Divide the work on a batch over ranks, and into chunks that stay in the processor's cache.

Every rank holds the whole batch. A function that is not shown to treat each row by itself gets all of it, on every
rank, and rank 0's result counts.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.compile import can_split, host
from benchsuite.nn.batch import Batch
from benchsuite.ranks import Ranks

CHUNK = 512  # samples
CHUNK_NUMBERS = 2**22  # of a wide field, such as images: larger tensors cost a page fault for each page

PerSample = Callable[[Batch], Tensor]
Rows = TypeVar("Rows", range, NDArray[Any])


def mean_over(batch: Batch, function: PerSample, per_sample: PerSample, ranks: Ranks) -> Tensor:
    """`function` gives a mean over a batch's samples. `per_sample` runs all of it that a user can replace."""
    parts = _own_parts(batch, per_sample, ranks)
    if parts is None:
        return exchanged(function(batch), ranks.spread_first, ranks)
    first, *others = (function(batch.part(rows)) * (len(rows) / batch.rows) for rows in parts)
    return exchanged(sum(others, first), ranks.sum, ranks)


def map_over(batch: Batch, function: PerSample, ranks: Ranks) -> Tensor:
    """`function` gives something for each sample."""
    parts = _own_parts(batch, function, ranks)
    if parts is None:
        return exchanged(function(batch), ranks.spread_first, ranks)
    own = torch.cat([function(batch.part(rows)) for rows in parts])
    if ranks.size == 1:
        return own
    whole = own.new_zeros(len(batch), *own.shape[1:])
    whole[parts[0].start * batch.length : parts[-1].stop * batch.length] = own
    return summed(whole, ranks)


def _own_parts(batch: Batch, per_sample: PerSample, ranks: Ranks) -> list[range] | None:
    """This rank's chunks of rows, if it pays to divide them and is shown to change nothing."""
    most = max(1, min(CHUNK, CHUNK_NUMBERS // batch.width()) // batch.length)
    if batch.rows < ranks.size or (ranks.size == 1 and batch.rows <= most):
        return None
    if batch.is_on_gpu():
        return None
    # As near to the real size as memory allows, since code may branch on it.
    probed = min(batch.rows, 4 * most)
    if not can_split(lambda rows: partial(per_sample, batch.stand_in(rows)), probed, batch.length):
        return None
    share = divided(range(batch.rows), ranks.size)[ranks.rank]
    return divided(share, -(-len(share) // most))


def divided(rows: Rows, count: int) -> list[Rows]:
    """Into `count` stretches that are as equal as can be."""
    return [rows[start:stop] for start, stop in pairwise(len(rows) * part // count for part in range(count + 1))]


def summed(values: Tensor, ranks: Ranks) -> Tensor:
    """Over ranks, of which one has each value and the others have zero."""
    if values.dtype == torch.bool:  # MPI can't add these
        return summed(values.to(torch.uint8), ranks) != 0
    return exchanged(values, ranks.sum, ranks)


def exchanged(values: Tensor, collective: Callable[[NDArray[Any]], Any], ranks: Ranks) -> Tensor:
    if ranks.size == 1:
        return values
    message = values.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
    host(collective, message)
    return message.to(values.device)
