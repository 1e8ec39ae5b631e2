"""The arithmetic of DQN's targets."""

import torch
from torch import Tensor

SLOPE = 1e-3


def project(probabilities: Tensor, positions: Tensor, support: Tensor) -> Tensor:
    """Share each atom's probability between its two neighbours on an even `support` (https://arxiv.org/abs/1707.06887)."""
    atoms = len(support)
    spacing = (support[-1] - support[0]) / (atoms - 1)
    place = ((positions - support[0]) / spacing).clamp(0, atoms - 1)
    lower = place.long().clamp(0, atoms - 2)  # also where a NaN has no place
    upper_share = probabilities * (place - lower)
    shared = torch.zeros_like(probabilities).scatter_add(1, lower, probabilities - upper_share)
    return shared.scatter_add(1, lower + 1, upper_share)


def rescale(values: Tensor) -> Tensor:
    """Compress large values, so that rewards need no clipping (https://arxiv.org/abs/1805.11593)."""
    return values.sign() * ((values.abs() + 1).sqrt() - 1) + SLOPE * values


def unscale(values: Tensor) -> Tensor:
    """In float64, since it subtracts nearly equal numbers."""
    root = ((1 + 4 * SLOPE * (values.double().abs() + 1 + SLOPE)).sqrt() - 1) / (2 * SLOPE)
    return values.sign() * (root.square() - 1)
