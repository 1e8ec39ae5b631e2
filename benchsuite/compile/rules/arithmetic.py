"""Copies, arithmetic, comparisons, and Adam's step."""

import math
from collections.abc import Callable
from typing import Any

import torch

from benchsuite.compile.graph import Array, NoKernel, Operand, Step, apply, as_array, floating, promoted, where
from benchsuite.compile.rules.table import rule, rules


def _unary(name: str) -> Callable[[Array], Array]:
    return lambda values: apply(name, values)


def _binary(name: str) -> Callable[[Operand, Operand], Array]:
    return lambda values, other: apply(name, values, other)


def _rounding(name: str) -> Callable[[Array], Array]:
    return lambda values: apply(name, values) if values.dtype.is_floating_point else values


def _logical(name: str) -> Callable[[Array, Array], Array]:
    return lambda values, other: apply(name, values, other, dtype=torch.bool)


UNARY = ("neg", "abs", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "atan", "tanh", "atanh", "erf")
BINARY = ("mul", "eq", "ne", "lt", "le", "maximum", "minimum", "atan2", "bitwise_and", "bitwise_or", "bitwise_xor")
rules(**{name: _unary(name) for name in UNARY}, **{name: _binary(name) for name in BINARY})
rules(floor=_rounding("floor"), ceil=_rounding("ceil"), trunc=_rounding("trunc"), round=_rounding("roundeven"))
rules(logical_and=_logical("bitwise_and"), logical_or=_logical("bitwise_or"), logical_xor=_logical("bitwise_xor"))
rule("lshift", "ilshift", "bitwise_left_shift")(_binary("shift_left"))
rule("rshift", "irshift", "bitwise_right_shift")(_binary("shift_right"))


@rule()
def add(values: Operand, other: Operand, alpha: float) -> Array:
    dtype = promoted(values, other)
    if alpha == 1:
        return apply("add", values, other)
    if not isinstance(other, Array):
        return apply("add", values, other * alpha, dtype=dtype)
    if dtype.is_floating_point:
        return apply("multiply_add", other, alpha, values, dtype=dtype)
    return apply("add", values, other * alpha, dtype=dtype)


@rule()
def sub(values: Operand, other: Operand, alpha: float) -> Array:
    return apply("sub", values, other) if alpha == 1 else add(values, other, -alpha)


@rule()
def addcmul(values: Array, tensor1: Array, tensor2: Array, value: float) -> Array:
    dtype = promoted(values, tensor1, tensor2)
    scaled = tensor1 if value == 1 else tensor1.to(dtype) * value
    return apply("multiply_add", scaled, tensor2, values, dtype=dtype)


@rule()
def addcdiv(values: Array, tensor1: Array, tensor2: Array, value: float) -> Array:
    dtype = promoted(values, tensor1, tensor2)
    return apply("multiply_add", apply("div", tensor1, tensor2, dtype=dtype), value, values, dtype=dtype)


@rule()
def fmod(values: Operand, other: Operand) -> Array:
    if promoted(values, other).is_floating_point:
        return apply("fmod", values, other)
    return values - apply("quotient", values, other) * other


def _is_past_zero(rest: Array, divisor: Operand) -> Array:
    """Whether a division that rounds down leaves another rest than this, from one that rounds towards zero."""
    return rest.differs(0) & ((rest < 0) ^ (as_array(rest.graph, divisor, rest.dtype) < 0))


@rule()
def remainder(values: Operand, other: Operand) -> Array:
    rest = fmod(values, other)
    return where(_is_past_zero(rest, other), apply("add", rest, other, dtype=rest.dtype), rest)


@rule()
def div(values: Operand, other: Operand, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return apply("div", values, other)
    if not promoted(values, other).is_floating_point:
        quotient = apply("quotient", values, other)
        return quotient if rounding_mode == "trunc" else quotient - _lost(values - quotient * other, other)
    if rounding_mode == "trunc":
        return apply("trunc", apply("div", values, other))
    rest = fmod(values, other)
    divisor = as_array(rest.graph, other, rest.dtype)
    nearly_whole = (as_array(rest.graph, values, rest.dtype) - rest) / divisor - _lost(rest, other)
    return where(divisor.equals(0), values / divisor, apply("roundeven", nearly_whole))


def _lost(rest: Array, divisor: Operand) -> Array:
    return _is_past_zero(rest, divisor).to(rest.dtype)


@rule("pow")
def power(values: Operand, exponent: Operand) -> Array:
    dtype = promoted(values, exponent)
    if isinstance(values, Array) and not isinstance(exponent, Array):
        base = values.to(dtype)
        simple: dict[float, Callable[[], Array]] = {
            0: lambda: base.graph.number(1, dtype).expand(base.shape),
            1: lambda: base,
            2: lambda: base * base,
            3: lambda: base * base * base,
            0.5: lambda: apply("sqrt", base),
            -0.5: lambda: 1 / apply("sqrt", base),
            -1: lambda: 1 / base,
            -2: lambda: 1 / (base * base),
        }
        if exponent in simple:
            return simple[exponent]()
    return apply("pow", values, exponent, dtype=dtype)


@rule("sign", "sgn")
def sign(values: Array) -> Array:
    return (values > 0).to(values.dtype) - (values < 0).to(values.dtype)


@rule()
def clamp(values: Array, min: Operand | None, max: Operand | None) -> Array:
    dtype = promoted(values, *(limit for limit in (min, max) if limit is not None))
    if min is not None:
        values = apply("maximum", values, min, dtype=dtype)
    if max is not None:
        values = apply("minimum", values, max, dtype=dtype)
    return values


@rule()
def nan_to_num(values: Array, nan: float | None, posinf: float | None, neginf: float | None) -> Array:
    if not values.dtype.is_floating_point:
        return values
    highest = torch.finfo(values.dtype).max
    result = where(values.equals(math.inf), highest if posinf is None else posinf, values)
    result = where(values.equals(-math.inf), -highest if neginf is None else neginf, result)
    return where(values.differs(values), nan or 0, result)


@rule()
def logaddexp(values: Array, other: Array) -> Array:
    dtype = floating(values, other)
    values, other = values.to(dtype), other.to(dtype)
    gap = where(values.equals(other), 0, abs(values - other))  # also between equal infinities
    return apply("maximum", values, other) + apply("log1p", apply("exp", -gap))


def _adam(
    is_decoupled: bool, values: list[Array], grads: list[Array], exp_avgs: list[Array], exp_avg_sqs: list[Array],
    max_exp_avg_sqs: list[Array], state_steps: list[Array], lr: Operand, beta1: float, beta2: float,
    weight_decay: float, eps: float, amsgrad: bool, maximize: bool, grad_scale: Array | None, found_inf: Array | None,
) -> None:  # fmt: skip
    if amsgrad or maximize or found_inf is not None:
        raise NoKernel
    for weight, gradient, mean, square, count in zip(values, grads, exp_avgs, exp_avg_sqs, state_steps):
        graph, dtype = weight.graph, weight.dtype
        steps, rate, *decays = (as_array(graph, item, torch.float64).arranged() for item in (count, lr, beta1, beta2))
        step_size, root_factor = graph.empty((), dtype), graph.empty((), dtype)
        graph.add(Step("map", "adam_factors", dtype, [step_size, root_factor], [steps, rate, *decays]))
        scale = None if grad_scale is None else grad_scale.arranged().to(dtype)
        slope, slope_factor = gradient, 1 if scale is None else 1 / scale
        weight_factor = 1 - rate * weight_decay if weight_decay and is_decoupled else 1
        if weight_decay and not is_decoupled:
            slope, slope_factor = add(gradient * slope_factor, weight, weight_decay), 1
        uniform = slope_factor, 1 - beta1, beta2, 1 - beta2, root_factor, eps, step_size, weight_factor
        inputs = [weight, slope, mean, square, *(as_array(graph, item, dtype).expand(weight.shape) for item in uniform)]
        if any(array.shape != weight.shape or array.dtype != dtype for array in inputs):
            raise NoKernel
        graph.add(Step("map", "adam", dtype, [weight, mean, square], inputs))
        if scale is not None:
            gradient.assign(gradient / scale)


@rule(in_place=True)
def fused_adam(values: list[Array], **arguments: Any) -> None:
    _adam(False, values, **arguments)


@rule(in_place=True)
def fused_adamw(values: list[Array], **arguments: Any) -> None:
    _adam(True, values, **arguments)


rules(
    clone=lambda values, memory_format: values,
    copy=lambda values, src, non_blocking: src.expand(values.shape),
    to_copy=lambda values, dtype, **placement: values.to(dtype or values.dtype),
    fill=lambda values, value: as_array(values.graph, value, values.dtype).expand(values.shape),
    zero=lambda values: values.graph.number(0, values.dtype).expand(values.shape),
    gt=lambda values, other: apply("lt", other, values),
    ge=lambda values, other: apply("le", other, values),
    logical_not=lambda values: values.equals(False),
    bitwise_not=lambda values: values ^ (True if values.dtype == torch.bool else -1),
    isnan=lambda values: values.differs(values),
    isinf=lambda values: abs(values).equals(math.inf),
    reciprocal=lambda values: 1 / values,
    rsqrt=lambda values: 1 / apply("sqrt", values),
    log2=lambda values: apply("log", values) / math.log(2),
    log10=lambda values: apply("log", values) / math.log(10),
    where=lambda condition, values, other: where(condition, values, other),
    masked_fill=lambda values, mask, value: apply("where", mask, value, values, dtype=values.dtype),
    lerp=lambda values, end, weight: apply("lerp", values, end, weight),
    rsub=lambda values, other, alpha: sub(other, values, alpha),
    floor_divide=lambda values, other: div(values, other, "floor"),
    clamp_min=lambda values, min: clamp(values, min, None),
    clamp_max=lambda values, max: clamp(values, None, max),
)
