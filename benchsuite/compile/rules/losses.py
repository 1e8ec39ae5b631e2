"""The usual losses and their derivatives."""

import torch

from benchsuite.compile.graph import Array, NoKernel, apply, where
from benchsuite.compile.rules.activations import log_sigmoid
from benchsuite.compile.rules.arithmetic import clamp
from benchsuite.compile.rules.indexing import gather, scatter
from benchsuite.compile.rules.table import rule

NONE, MEAN, SUM = range(3)  # torch's reductions


def _reduced(losses: Array, reduction: int) -> Array:
    return losses if reduction == NONE else losses.mean() if reduction == MEAN else losses.sum()


def _chained(grad_output: Array, slopes: Array, reduction: int, factor: float = 1) -> Array:
    return slopes * (grad_output * (factor / slopes.size if reduction == MEAN else factor))


@rule()
def mse_loss(values: Array, target: Array, reduction: int) -> Array:
    error = values - target
    return _reduced(error * error, reduction)


@rule()
def mse_loss_backward(grad_output: Array, values: Array, target: Array, reduction: int) -> Array:
    return _chained(grad_output, values - target, reduction, 2)


def _huber(error: Array, delta: float) -> Array:
    inside = clamp(error, -delta, delta)
    return inside * apply("multiply_add", inside, -0.5, error)


@rule()
def huber_loss(values: Array, target: Array, reduction: int, delta: float) -> Array:
    return _reduced(_huber(values - target, delta), reduction)


@rule()
def huber_loss_backward(grad_output: Array, values: Array, target: Array, reduction: int, delta: float) -> Array:
    return _chained(grad_output, clamp(values - target, -delta, delta), reduction)


@rule()
def smooth_l1_loss(values: Array, target: Array, reduction: int, beta: float) -> Array:
    if beta == 0:
        raise NoKernel
    return _reduced(_huber(values - target, beta) / beta, reduction)


@rule()
def smooth_l1_loss_backward(grad_output: Array, values: Array, target: Array, reduction: int, beta: float) -> Array:
    if beta == 0:
        raise NoKernel
    return _chained(grad_output, clamp(values - target, -beta, beta), reduction, 1 / beta)


@rule()
def binary_cross_entropy_with_logits(
    values: Array, target: Array, weight: Array | None, pos_weight: Array | None, reduction: int
) -> Array:
    if weight is not None or pos_weight is not None:
        raise NoKernel
    return _reduced((1 - target) * values - log_sigmoid(values), reduction)


def _classes(values: Array, target: Array, weight: Array | None, ignore_index: int) -> tuple[Array, Array]:
    """Which rows count, and a column of their classes."""
    if weight is not None or values.ndim != 2 or target.dtype != torch.int64:
        raise NoKernel
    counts = target.differs(ignore_index)
    return counts, where(counts, target, 0).unsqueeze(1)


@rule()
def nll_loss_forward(
    values: Array, target: Array, weight: Array | None, reduction: int, ignore_index: int
) -> tuple[Array, Array]:
    counts, classes = _classes(values, target, weight, ignore_index)
    losses = where(counts, -gather(values, 1, classes).arranged(0), 0)
    if reduction == NONE:
        return losses, values.graph.number(0, values.dtype)
    total = counts.to(values.dtype).sum()
    return losses.sum() / total if reduction == MEAN else losses.sum(), total


@rule()
def nll_loss_backward(
    grad_output: Array, values: Array, target: Array, weight: Array | None, reduction: int, ignore_index: int,
    total_weight: Array,
) -> Array:  # fmt: skip
    counts, classes = _classes(values, target, weight, ignore_index)
    slopes = where(counts, -grad_output / total_weight if reduction == MEAN else -grad_output, 0)
    out = values.graph.empty(values.shape, values.dtype).assign(0)
    scatter(out, 1, classes, slopes.unsqueeze(1))
    return out
