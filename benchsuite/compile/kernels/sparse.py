"""A product that skips the zeros of its left operand, of which a relu leaves half or more.

It takes one row at a time, and adds up the rows of the right operand that the row's other numbers choose.
"""

from functools import partial

from benchsuite.compile.kernels.language import (
    FLOAT,
    WORD,
    Address,
    Value,
    Variable,
    as_bits,
    at_least,
    at_most,
    call,
    constant,
    loop,
    lowest_bit,
    multiply_add,
    scratch,
    select,
    when,
    while_,
)
from benchsuite.compile.kernels.products import ADDS, GATES, RECTIFIES, pack

SIDE = 64  # of a square of the right operand, which stays in the first cache. A word has a bit for each of its rows
LINE = 4 * SIDE  # bytes
LANES = 8
VECTORS = range(0, LINE, 4 * LANES)  # as offsets in a line
ROWS_AT_ONCE = 256


def _rows(
    out: Address, out_rows: Address, left: Address, left_rows: Address, masks: Address, rows: Value, square: Address,
    bias: Address, gate: Address, flags: Value,
) -> None:  # fmt: skip
    # Zero times infinity is NaN, so beside that nothing is skipped.
    forced = select(_is_finite(square), 0, -1)
    for row in loop(rows):
        place, factors = out_rows[row], left + left_rows[row]
        starts = bias.unless((flags & ADDS).differs(0), out + place)
        totals = [Variable((starts + offset).load(FLOAT, LANES)) for offset in VECTORS]
        mask = Variable(masks[row] | forced)
        for _ in while_(lambda: mask.value.differs(0)):  # noqa: B023
            inner = lowest_bit(mask.value)
            mask.value &= mask.value - 1
            factor, line = (factors + 4 * inner).load(FLOAT).spread(LANES), square + inner * LINE
            for offset, total in zip(VECTORS, totals):
                total.value = multiply_add(factor, (line + offset).load(FLOAT, LANES), total.value)
        with when((flags & RECTIFIES).differs(0)):
            for total in totals:
                total.value = at_least(total.value, 0)
        with when((flags & GATES).differs(0)):
            for offset, total in zip(VECTORS, totals):
                total.value = select((gate + place + offset).load(FLOAT, LANES) <= 0, 0, total.value)
        for offset, total in zip(VECTORS, totals):
            (out + place + offset).store(total.value)


def _is_finite(square: Address) -> Value:
    zeros = Variable(constant(0, FLOAT, SIDE))
    for row in loop(SIDE):
        zeros.value = multiply_add((square + row * LINE).load(FLOAT, SIDE), 0, zeros.value)
    return as_bits(zeros.value.is_nan()).equals(0)


def sparse(
    out: Address, left: Address, right: Address, bias: Address, gate: Address, out_rows: Address, left_rows: Address,
    left_inner: Address, right_inner: Address, rows: Value, inner: Value, columns: Value, column_step: Value,
    bias_step: Value, is_transposed: Value, left_step: Value, flags: Value,
) -> None:  # fmt: skip
    """`inner` and `columns` are multiples of `SIDE`. Unless `left_step` is 4, the left operand lies along its rows."""
    square, zeros, masks = scratch(SIDE * LINE), scratch(LINE), scratch(ROWS_AT_ONCE * WORD)
    turned, turned_rows = scratch(ROWS_AT_ONCE * LINE), scratch(ROWS_AT_ONCE * WORD)
    zeros.store(constant(0, FLOAT, SIDE))
    is_turned, side = left_step.differs(4), constant(SIDE)
    pack_square = partial(call, "pack square", partial(pack, FLOAT, LINE))
    with when(is_turned):
        for row in loop(ROWS_AT_ONCE):
            (turned_rows + row * WORD).store(row * LINE)
    for first in loop(rows, step=ROWS_AT_ONCE):
        height = at_most(rows - first, ROWS_AT_ONCE)
        for start in loop(inner, step=SIDE):
            factors, factor_rows = left + left_inner[start], left_rows + first * WORD
            with when(is_turned):
                pack_square(turned, factors, factor_rows, height, left_step, side, constant(1))
            factors, factor_rows = factors.unless(is_turned, turned), factor_rows.unless(is_turned, turned_rows)
            for row in loop(height):
                (masks + row * WORD).store(as_bits((factors + factor_rows[row]).load(FLOAT, SIDE).differs(0)))
            now = select(start + SIDE < inner, flags & ADDS, flags) | select(start > 0, ADDS, 0)
            for column in loop(columns, step=SIDE):
                source = right + column * column_step
                pack_square(square, source, right_inner + start * WORD, side, column_step, side, is_transposed)
                biases = (bias + 4 * column).unless(bias_step.equals(0), zeros)
                call(
                    "sparse rows", _rows, out + 4 * column, out_rows + first * WORD, factors, factor_rows, masks,
                    height, square, biases, gate + 4 * column, now,
                )  # fmt: skip
