"""Convolutions, by the direct products or by Winograd's."""

from typing import Any

from benchsuite.compile.graph import Array
from benchsuite.compile.rules.patches import Convolution
from benchsuite.compile.rules.table import rule
from benchsuite.compile.rules.winograd import Winograd


@rule()
def convolution(values: Array, weight: Array, bias: Array | None, **settings: Any) -> Array:
    direct = Convolution(weight, **settings)
    padded = direct.padded(values)
    method = Winograd.where_it_pays(direct, padded) or direct
    return method.result(padded, bias).moved(-1, 1)


@rule()
def convolution_backward(
    grad_output: Array, values: Array, weight: Array, bias_sizes: Any, output_mask: list[bool], **settings: Any
) -> tuple[Array, Array, Array]:
    direct = Convolution(weight, **settings)
    padded = direct.padded(values)
    method = Winograd.where_it_pays(direct, padded) or direct
    gradient = grad_output.moved(1, -1).contiguous()
    of_weight = method.weight_gradient(padded, gradient)
    canvas = direct.canvas(values)
    method.add_image_gradient(canvas, gradient)
    return direct.inside(canvas), of_weight, gradient.sum(range(direct.half))
