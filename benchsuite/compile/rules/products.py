"""Matrix products."""

from dataclasses import dataclass

from benchsuite.compile.graph import Array, NoKernel, Step, broadcast
from benchsuite.compile.rules.arithmetic import add
from benchsuite.compile.rules.table import rule, rules


@dataclass(frozen=True)
class Finish:
    """What a product does beside multiplying. Its inputs are left, right and bias, and then what this needs."""

    adds: bool = False  # to its output, which is its last input
    rectifies: bool = False
    gates: bool = False  # it gives 0 where its last input is not positive


def contract(left: Array, right: Array, inner: int = 1, bias: Array | None = None) -> Array:
    """The sum of `left * right` over the last `inner` axes."""
    graph, dtype = left.graph, left.dtype
    if not dtype.is_floating_point or right.dtype != dtype or (bias is not None and bias.dtype != dtype):
        raise NoKernel
    left, right = broadcast(left, right)
    out = graph.empty(left.shape[:-inner], dtype)
    bias = graph.number(0, dtype) if bias is None else bias
    spread = [array.arranged(*range(array.ndim), *[None] * inner).expand(left.shape) for array in (out, bias)]
    graph.add(Step("product", "product", dtype, spread[:1], [left, right, spread[1]], inner, Finish()))
    return out


def add_product(target: Array, left: Array, right: Array) -> None:
    """Add the sum of `left * right` over the last axis. Elements of `target` may share memory, and get all parts."""
    zero = target.graph.number(0, target.dtype)
    left, right, zero, out = broadcast(left, right, zero, target.unsqueeze(-1))
    target.graph.add(Step("product", "product", out.dtype, [out], [left, right, zero, out], 1, Finish(adds=True)))


def _matrices(left: Array, right: Array, bias: Array | None = None) -> Array:
    return contract(left.unsqueeze(-2), right.moved(-1, -2).unsqueeze(-3), bias=bias)


@rule()
def addmm(values: Array, mat1: Array, mat2: Array, beta: float, alpha: float) -> Array:
    if beta == 0:  # then NaN in `values` does not count
        return _matrices(mat1, mat2) * alpha
    bias = values if beta == 1 else values * beta
    return _matrices(mat1, mat2, bias) if alpha == 1 else add(bias, _matrices(mat1, mat2), alpha)


@rule()
def dot(values: Array, tensor: Array) -> Array:
    """Through a sum, which keeps more digits of a long one than a product does."""
    return values.reduce("sum_of_squares") if values.layout == tensor.layout else (values * tensor).sum()


rule("mm", "bmm")(lambda values, mat2: _matrices(values, mat2))
rules(
    baddbmm=lambda values, batch1, batch2, beta, alpha: addmm(values, batch1, batch2, beta, alpha),
    addmv=lambda values, mat, vec, beta, alpha: addmm(
        values.unsqueeze(-1), mat, vec.unsqueeze(1), beta, alpha
    ).arranged(0),
    mv=lambda values, vec: contract(values, vec),
)
