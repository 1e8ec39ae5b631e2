"""Exponentials and logarithms of float32 vectors, within a few units of the last place.

Each moves its argument near zero by a power of two, and sums a polynomial there.
"""

import math

from benchsuite.compile.kernels.language import FLOAT, INT, Value, at_least, at_most, multiply_add, select

MANTISSA, BIAS = 23, 127
ROUNDER = 1.5 * 2**MANTISSA  # adding it leaves a small number's nearest integer in the lowest bits
LOG_2_HEAD = round(math.log(2) * 2**12) / 2**12  # so short that its multiples are exact
LOG_2_TAIL = math.log(2) - LOG_2_HEAD
# (2^r - 1) / r from -1/2 to 1/2, through Chebyshev's points
GROWTH = [0.6931472, 0.2402265, 0.05550357, 0.009618083, 0.0013390863, 0.00015453163]


def _polynomial(x: Value, coefficients: list[float]) -> Value:
    """Lowest power first."""
    total = multiply_add(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = multiply_add(total, x, coefficient)
    return total


def _power_of_two(exponent: Value) -> Value:
    return ((exponent + BIAS) << MANTISSA).bits_as(FLOAT)


def _split_exp(x: Value) -> tuple[Value, Value]:
    """An integer n and a small f such that exp(x) = 2^n (1 + f)."""
    shifted = multiply_add(x, 1 / math.log(2), ROUNDER)
    whole = shifted - ROUNDER
    rest = multiply_add(whole, -LOG_2_TAIL, multiply_add(whole, -LOG_2_HEAD, x))
    series = _polynomial(rest, [1 / math.factorial(power) for power in range(2, 8)])
    return (shifted.bits_as(INT) << 16) >> 16, multiply_add(series, rest * rest, rest)


def exp(x: Value) -> Value:
    exponent, fraction = _split_exp(at_most(at_least(x, -105), 89))
    half = exponent >> 1  # in two factors, so that the result overflows and underflows where it should
    return (fraction + 1) * _power_of_two(half) * _power_of_two(exponent - half)


def expm1(x: Value) -> Value:
    exponent, fraction = _split_exp(at_most(at_least(x, -20), 89))
    half = _power_of_two(exponent - 1)  # the whole may overflow where the result does not
    return select(exponent.equals(0), fraction, multiply_add(fraction, half, half - 0.5) * 2)


def tanh(x: Value) -> Value:
    """As g / (g + 2) with g = 2^t - 1. Networks spend much of their time here, so it takes no avoidable step."""
    x, factor = at_most(at_least(x, -10), 10), 2 / math.log(2)
    shifted = multiply_add(x, factor, ROUNDER + BIAS)
    rest = multiply_add(x, factor, ROUNDER + BIAS - shifted)
    scale = (shifted.bits_as(INT) << MANTISSA).bits_as(FLOAT)
    grown = multiply_add(rest * _polynomial(rest, GROWTH), scale, scale - 1)
    return grown / (grown + 2)


def log(x: Value) -> Value:
    is_subnormal = x < 2.0 ** (1 - BIAS)
    bits = select(is_subnormal, x * 2.0**MANTISSA, x).bits_as(INT)
    exponent = (bits - 0x3F3504F3) >> MANTISSA  # the bits of sqrt(1/2), so the mantissa lies around 1
    mantissa = (bits - (exponent << MANTISSA)).bits_as(FLOAT)
    whole = select(is_subnormal, exponent - MANTISSA, exponent).to(FLOAT)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / power for power in range(1, 11, 2)])
    result = multiply_add(whole, LOG_2_HEAD, multiply_add(whole, LOG_2_TAIL, series))
    result = select(x < math.inf, result, x)
    return select(x < 0, math.nan, select(x.equals(0), -math.inf, result))


def log1p(x: Value) -> Value:
    """The quotient undoes the rounding of 1 + x."""
    rounded = x + 1
    return select(rounded.equals(1) | x.equals(math.inf), x, log(rounded) * (x / (rounded - 1)))
