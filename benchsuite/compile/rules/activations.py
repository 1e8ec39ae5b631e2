"""Activations and their derivatives."""

import math

import torch

from benchsuite.compile.graph import Array, apply, floating, where
from benchsuite.compile.rules.arithmetic import clamp
from benchsuite.compile.rules.table import rule, rules

GELU_SLOPE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715  # of the approximation by tanh


@rule()
def sigmoid(values: Array) -> Array:
    if floating(values) == torch.float32:
        return apply("sigmoid", values)
    return 1 / (1 + apply("exp", -values.to(floating(values))))


@rule()
def silu_backward(grad_output: Array, values: Array) -> Array:
    gate = sigmoid(values)
    return grad_output * gate * apply("multiply_add", values, 1 - gate, 1)


@rule()
def softplus(values: Array, beta: float, threshold: float) -> Array:
    scaled = values if beta == 1 else values * beta
    soft = apply("log1p", apply("exp", scaled))
    return where(scaled > threshold, values, soft if beta == 1 else soft / beta)


@rule()
def softplus_backward(grad_output: Array, values: Array, beta: float, threshold: float) -> Array:
    scaled = values if beta == 1 else values * beta
    return where(scaled > threshold, grad_output, grad_output * sigmoid(scaled))


def log_sigmoid(values: Array) -> Array:
    return apply("minimum", values, 0) - apply("log1p", apply("exp", -abs(values)))


@rule()
def log_sigmoid_forward(values: Array) -> tuple[Array, Array]:
    return log_sigmoid(values), apply("exp", -abs(values))


@rule()
def log_sigmoid_backward(grad_output: Array, values: Array, buffer: Array) -> Array:
    return grad_output * sigmoid(-values)


def _times(values: Array, factor: float) -> Array:
    return values if factor == 1 else values * factor


@rule()
def elu(values: Array, alpha: float, scale: float, input_scale: float) -> Array:
    negative = _times(apply("expm1", _times(values, input_scale)), alpha * scale)
    return where(values > 0, _times(values, scale), negative)


@rule()
def elu_backward(
    grad_output: Array, alpha: float, scale: float, input_scale: float, is_result: bool, self_or_result: Array
) -> Array:
    if is_result:
        slope = _times(self_or_result + alpha * scale, input_scale)
    else:
        slope = _times(apply("exp", _times(self_or_result, input_scale)), alpha * scale * input_scale)
    return grad_output * where(self_or_result <= 0, slope, scale)


def _gelu_gate(values: Array, approximate: str) -> Array:
    """From -1 to 1."""
    if approximate == "tanh":
        return apply("tanh", GELU_SLOPE * (values + GELU_CUBIC * values * values * values))
    return apply("erf", values * math.sqrt(0.5))


@rule()
def gelu(values: Array, approximate: str) -> Array:
    return values * apply("multiply_add", _gelu_gate(values, approximate), 0.5, 0.5)


@rule()
def gelu_backward(grad_output: Array, values: Array, approximate: str) -> Array:
    gate, square = _gelu_gate(values, approximate), values * values
    if approximate == "tanh":
        density = (1 - gate * gate) * apply("multiply_add", square, 1.5 * GELU_CUBIC * GELU_SLOPE, 0.5 * GELU_SLOPE)
    else:
        density = apply("exp", square * -0.5) / math.sqrt(2 * math.pi)
    return grad_output * apply("multiply_add", values, density, apply("multiply_add", gate, 0.5, 0.5))


rules(
    relu=lambda values: apply("relu", values, dtype=values.dtype),
    threshold_backward=lambda grad_output, values, threshold: apply(
        "threshold_backward", grad_output, values, threshold, dtype=values.dtype
    ),
    tanh_backward=lambda grad_output, output: apply("tanh_backward", grad_output, output),
    sigmoid_backward=lambda grad_output, output: apply("sigmoid_backward", grad_output, output),
    leaky_relu=lambda values, negative_slope: where(values > 0, values, values * negative_slope),
    leaky_relu_backward=lambda grad_output, values, negative_slope, self_is_result: where(
        values > 0, grad_output, grad_output * negative_slope
    ),
    hardtanh=lambda values, min_val, max_val: clamp(values, min_val, max_val),
    hardtanh_backward=lambda grad_output, values, min_val, max_val: where(
        (values <= min_val) | (values >= max_val), 0, grad_output
    ),
    silu=lambda values: values * sigmoid(values),
    mish=lambda values: values * apply("tanh", softplus(values, 1, 20)),
)
