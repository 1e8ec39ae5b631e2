"""Matrix products.

`tiled` keeps a tile of the result in registers while it runs through the inner axis. It finds the rows and the inner
axis through tables of offsets, so a transposed matrix or the patches of an image are read where they lie.
`dots` is for thin results, whose operands both lie along the inner axis.
"""

import operator
from functools import partial

from benchsuite.compile.kernels.language import (
    WORD,
    Address,
    Kind,
    Value,
    Variable,
    across_lanes,
    at_least,
    at_most,
    call,
    constant,
    either,
    first_lanes,
    loop,
    multiply_add,
    scratch,
    select,
    shuffle,
    size_of,
    strips,
    when,
)
from benchsuite.machine_code.processor import HAS_AVX512, VECTOR

HEIGHTS = (8, 4, 2, 1) if HAS_AVX512 else (6, 4, 2, 1)  # of tiles, which are two vectors wide
PANEL = 2 * VECTOR  # bytes in a row of a tile
DEPTH = 256  # rows of a panel of the right operand, which stays in the first cache
ADDS, RECTIFIES, GATES = 1, 2, 4  # flags: add to the result; then apply relu, or its derivative at `gate`


def _tiles(
    kind: Kind, is_edge: bool, out: Address, out_rows: Address, left: Address, left_rows: Address, rows: Value,
    left_inner: Address, depth: Value, panel: Address, panel_step: Value, columns: Value, bias: Address,
    gate: Address, flags: Value,
) -> None:  # fmt: skip
    """A column of tiles. At the edge they are one vector wide, of which `columns` count."""
    lanes = VECTOR // size_of(kind)
    offsets, mask = ([0], first_lanes(columns, lanes)) if is_edge else ([0, VECTOR], None)
    for first, height in strips(rows, HEIGHTS):
        starts = [left + left_rows[first + row] for row in range(height)]
        biases = [(bias + offset).load(kind, lanes, mask) for offset in offsets]
        totals = [[Variable(start) for start in biases] for _ in starts]
        for index, count in strips(depth, (4, 1) if height > 2 and not is_edge else (1,)):
            for inner in (index + extra for extra in range(count)):
                shift = left_inner[inner]
                vectors = [(panel + inner * panel_step + offset).load(kind, lanes) for offset in offsets]
                for start, row_totals in zip(starts, totals):
                    factor = (start + shift).load(kind).spread(lanes)
                    for total, vector in zip(row_totals, vectors):
                        total.value = multiply_add(factor, vector, total.value)
        places = [out_rows[first + row] for row in range(height)]
        cells = [(place + offset, total) for place, row in zip(places, totals) for offset, total in zip(offsets, row)]
        with when((flags & ADDS).differs(0)):
            for place, total in cells:  # one at a time, since rows may overlap
                total.value += (out + place).load(kind, lanes, mask)
                (out + place).store(total.value, mask)
        with when((flags & RECTIFIES).differs(0)):
            for _, total in cells:
                total.value = at_least(total.value, 0)
        with when((flags & GATES).differs(0)):
            for place, total in cells:
                total.value = select((gate + place).load(kind, lanes, mask) <= 0, 0, total.value)
        with when(flags.differs(ADDS)):
            for place, total in cells:
                (out + place).store(total.value, mask)


def _interleave(first: Value, second: Value, run: int) -> tuple[Value, Value]:
    """Swap the odd runs of lanes of the first vector with the even runs of the second."""
    lanes = first.lanes
    evens = [lane if lane & run == 0 else lanes + lane - run for lane in range(lanes)]
    return shuffle(first, second, evens), shuffle(first, second, [lane + run for lane in evens])


def _transposed(vectors: list[Value]) -> list[Value]:
    vectors, run = vectors.copy(), len(vectors) // 2
    while run:
        for row in range(len(vectors)):
            if row & run == 0:
                vectors[row], vectors[row + run] = _interleave(vectors[row], vectors[row + run], run)
        run //= 2
    return vectors


def pack(
    kind: Kind, line_bytes: int, panel: Address, right: Address, inner: Address, depth: Value, step: Value,
    columns: Value, is_transposed: Value,
) -> None:  # fmt: skip
    """Copy some columns of the right operand into a panel, and fill it up with zeros."""
    size = size_of(kind)
    width, side, done = line_bytes // size, 32 // size, Variable(0)
    with when(columns.equals(width) & step.equals(size)):
        for row, _ in strips(depth, (1,), done):
            (panel + row * line_bytes).store((right + inner[row]).load(kind, width))
    with when(columns.equals(width) & is_transposed.differs(0)):
        for row, _ in strips(depth, (side,), done):
            for column in loop(width, step=side):
                corner = right + inner[row] + column * step
                square = _transposed([(corner + step * line).load(kind, side) for line in range(side)])
                for line, vector in enumerate(square):
                    (panel + (row + line) * line_bytes + column * size).store(vector)
    for row in loop(depth, done.value):
        (panel + row * line_bytes).store(constant(0, kind, width))
        start = right + inner[row]
        for column in loop(columns):
            (panel + row * line_bytes + column * size).store((start + column * step).load(kind))


def tiled(
    kind: Kind, out: Address, left: Address, right: Address, bias: Address, gate: Address, out_rows: Address,
    left_rows: Address, left_inner: Address, right_inner: Address, rows: Value, inner: Value, columns: Value,
    column_step: Value, bias_step: Value, is_transposed: Value, unpacked_step: Value, rows_at_once: Value,
    depth_at_once: Value, flags: Value,
) -> None:  # fmt: skip
    """A `bias_step` of 0 means no bias. With an `unpacked_step`, whole panels are read where they lie."""
    size = size_of(kind)
    lanes, width = VECTOR // size, PANEL // size
    packed, zeros = scratch(DEPTH * PANEL), scratch(PANEL)
    zeros.store(constant(0, kind, width))
    for row in loop(rows, step=rows_at_once):
        height = at_most(rows - row, rows_at_once)
        for start in loop(inner, step=depth_at_once):
            depth = at_most(inner - start, depth_at_once)
            now = select(start + depth < inner, flags & ADDS, flags) | select(start > 0, ADDS, 0)
            for column in loop(columns, step=width):
                count, source = at_most(columns - column, width), right + column * column_step
                is_in_place = count.equals(width) & unpacked_step.differs(0)
                with when(~is_in_place):
                    arguments = packed, source, right_inner + start * WORD, depth, column_step, count, is_transposed
                    call(f"pack {kind}", partial(pack, kind, PANEL), *arguments)
                panel = packed.unless(is_in_place, source + right_inner[start])
                panel_step = select(is_in_place, unpacked_step, PANEL)
                biases = (bias + column * size).unless(bias_step.equals(0) | (start > 0), zeros)
                for is_edge in either(count < width):
                    for part in loop(count, step=lanes if is_edge else width):
                        shift = (column + part) * size
                        call(
                            f"tiles {kind} {is_edge}", partial(_tiles, kind, is_edge), out + shift,
                            out_rows + row * WORD, left, left_rows + row * WORD, height, left_inner + start * WORD,
                            depth, panel + part * size, panel_step, count - part, biases + part * size, gate + shift,
                            now,
                        )  # fmt: skip


def _sums(vectors: list[Value]) -> Value:
    """The sum of each vector's lanes. There is one vector, or as many as lanes."""
    if len(vectors) == 1:
        return across_lanes(operator.add, vectors[0])
    run = 1
    while len(vectors) > 1:
        vectors = [operator.add(*_interleave(*pair, run)) for pair in zip(vectors[::2], vectors[1::2])]
        run *= 2
    return vectors[0]


def dots(
    kind: Kind, out: Address, left: Address, right: Address, bias: Address, out_row: Value, left_row: Value,
    bias_row: Value, rows: Value, out_column: Value, right_column: Value, bias_column: Value, columns: Value,
    inner: Value,
) -> None:  # fmt: skip
    size = size_of(kind)
    lanes = 32 // size
    whole = inner & -lanes
    mask = first_lanes(inner - whole, lanes)
    for first, width in strips(columns, (lanes, 1)):
        starts = [right + (first + column) * right_column for column in range(width)]
        for row in loop(rows):
            totals = [Variable(constant(0, kind, lanes)) for _ in starts]
            for is_tail in (False, True):
                for index in loop(inner, whole, lanes) if is_tail else loop(whole, step=lanes):
                    vector = (left + row * left_row + index * size).load(kind, lanes, mask if is_tail else None)
                    for start, total in zip(starts, totals):
                        other = (start + index * size).load(kind, lanes, mask if is_tail else None)
                        total.value = multiply_add(vector, other, total.value)
            sums = _sums([total.value for total in totals])
            for column in range(width):
                addend = (bias + row * bias_row + (first + column) * bias_column).load(kind)
                (out + row * out_row + (first + column) * out_column).store(sums[column] + addend)
