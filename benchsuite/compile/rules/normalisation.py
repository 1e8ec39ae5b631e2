"""Softmax, and normalisation over features and over the batch."""

from typing import Any

from benchsuite.compile.graph import Array, NoKernel, apply
from benchsuite.compile.rules.reductions import var_mean
from benchsuite.compile.rules.table import rule


@rule()
def softmax(values: Array, dim: int, half_to_float: bool) -> Array:
    weights = apply("exp", values - values.reduce("amax", dim, keepdim=True))
    return weights / weights.sum(dim, keepdim=True)


@rule()
def log_softmax(values: Array, dim: int, half_to_float: bool) -> Array:
    shifted = values - values.reduce("amax", dim, keepdim=True)
    return shifted - apply("log", apply("exp", shifted).sum(dim, keepdim=True))


@rule()
def softmax_backward_data(grad_output: Array, output: Array, dim: int, input_dtype: Any) -> Array:
    return output * (grad_output - (grad_output * output).sum(dim, keepdim=True))


@rule()
def log_softmax_backward_data(grad_output: Array, output: Array, dim: int, input_dtype: Any) -> Array:
    return grad_output - apply("exp", output) * grad_output.sum(dim, keepdim=True)


def _affine(values: Array, weight: Array | None, bias: Array | None) -> Array:
    if weight is not None and bias is not None:
        return apply("multiply_add", values, weight, bias)
    values = values if weight is None else values * weight
    return values if bias is None else values + bias


def _through_statistics(gradient: Array, normalised: Array, axes: list[int]) -> Array:
    """What is left of a gradient once the mean and the spread have followed the input."""
    along = (gradient * normalised).mean(axes, keepdim=True)
    return apply("multiply_add", normalised, -along, gradient - gradient.mean(axes, keepdim=True))


@rule()
def native_layer_norm(
    values: Array, normalized_shape: list[int], weight: Array | None, bias: Array | None, eps: float
) -> tuple[Array, Array, Array]:
    variance, mean = var_mean(values, range(-len(normalized_shape), 0), 0, keepdim=True)
    scale = 1 / apply("sqrt", variance + eps)
    return _affine((values - mean) * scale, weight, bias), mean, scale


@rule()
def native_layer_norm_backward(
    grad_out: Array, values: Array, normalized_shape: list[int], mean: Array, rstd: Array, weight: Array | None,
    bias: Array | None, output_mask: list[bool],
) -> tuple[Array, Array, Array]:  # fmt: skip
    first = values.ndim - len(normalized_shape)
    normalised, rows = (values - mean) * rstd, range(1 + first)
    gradient = _through_statistics(_affine(grad_out, weight, None), normalised, list(range(first, values.ndim)))
    return gradient * rstd, (grad_out * normalised).unsqueeze(0).sum(rows), grad_out.unsqueeze(0).sum(rows)


@rule()
def native_batch_norm(
    values: Array, weight: Array | None, bias: Array | None, running_mean: Array | None, running_var: Array | None,
    training: bool, momentum: float, eps: float,
) -> tuple[Array, Array, Array]:  # fmt: skip
    values, axes = values.moved(1, -1), range(values.ndim - 1)
    if training:
        variance, mean = var_mean(values, axes, 0, keepdim=False)
        count = values.count(axes)
        if running_mean is not None:
            running_mean.assign(apply("lerp", running_mean, mean, momentum))
        if running_var is not None:
            running_var.assign(apply("lerp", running_var, variance * count / (count - 1), momentum))
    elif running_mean is None or running_var is None:
        raise NoKernel
    else:
        variance, mean = running_var, running_mean
    scale = 1 / apply("sqrt", variance + eps)
    return _affine(values - mean, _affine(scale, weight, None), bias).moved(-1, 1), mean, scale


@rule()
def native_batch_norm_backward(
    grad_out: Array, values: Array, weight: Array | None, running_mean: Array | None, running_var: Array | None,
    save_mean: Array, save_invstd: Array, train: bool, eps: float, output_mask: list[bool],
) -> tuple[Array, Array, Array]:  # fmt: skip
    values, grad_out, axes = values.moved(1, -1), grad_out.moved(1, -1), list(range(values.ndim - 1))
    if train:
        mean, scale = save_mean, save_invstd
    elif running_mean is None or running_var is None:
        raise NoKernel
    else:
        mean, scale = running_mean, 1 / apply("sqrt", running_var + eps)
    normalised = (values - mean) * scale
    gradient = _through_statistics(grad_out, normalised, axes) if train else grad_out
    return (gradient * _affine(scale, weight, None)).moved(-1, 1), (grad_out * normalised).sum(axes), grad_out.sum(axes)
