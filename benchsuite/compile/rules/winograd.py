"""Large convolutions with up to 3/8 fewer multiplications, by Winograd's method (https://arxiv.org/abs/1509.09308).

It works down an image alone, so that its transforms run along whole rows. A band is as many rows as the stride. A tile
of `m` rows of the result, under a filter of `r` bands, reads `m + r - 1` bands. Bands and filters are transformed to as
many points, each point is convolved along the row, and the points are transformed back to the tile.
"""

from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from benchsuite.compile.graph import Array, Block, aligned
from benchsuite.compile.rules.patches import Convolution
from benchsuite.compile.rules.products import add_product, contract

POINTS = (1, 0, -1, 0.5)  # and infinity. With more, results would lose a digit
FEWEST_PLACES = 512  # of a batch's result, which make up for transforming the filters
TRANSFORM_COST = 20  # multiplications that must be spared for each number that is transformed


class Transforms(NamedTuple):
    """Matrices with a row for each point. They are made once, so that a backward pass can share the forward's work."""

    of_bands: Block
    of_filters: Block
    of_tiles: Block
    of_bias: Block


@cache
def _transforms(tile: int, reach: int) -> Transforms:
    count = tile + reach - 1

    def powers(size: int) -> NDArray[Any]:
        return np.vstack([np.vander(POINTS[: count - 1], size, increasing=True), np.eye(size)[-1]])

    # All powers of the first point are 1, so a bias there reaches each row of the tile.
    matrices = np.linalg.inv(powers(count)).T.round(12), powers(reach), powers(tile), np.eye(count, 1)
    contents = [aligned(matrix.astype(np.float32)).reshape(-1).view(np.uint8) for matrix in matrices]
    return Transforms(*(Block(content.size, content) for content in contents))


class Winograd:
    """It has the three products of a `Convolution`."""

    def __init__(self, direct: Convolution, tile: int) -> None:
        self.weight = direct.weight
        self.band, self.hop = direct.stride
        self.tile = tile
        self.reach = self.weight.shape[2] // self.band
        self.points = tile + self.reach - 1
        self.transforms = _transforms(tile, self.reach)

    @classmethod
    def where_it_pays(cls, direct: Convolution, padded: Array) -> Self | None:
        if direct.dilation != [1, 1] or padded.dtype != torch.float32:
            return None
        filters, channels, height, width = direct.weight.shape
        band, hop = direct.stride
        batch, rows, columns = direct.patches(padded).shape[:3]
        reach, rest = divmod(height, band)
        tiles = [tile for tile in range(2, len(POINTS) + 3 - reach) if rows % tile == 0]
        if rest or not tiles or batch * rows * columns < FEWEST_PLACES:
            return None
        points_per_row = (tiles[-1] + reach - 1) / tiles[-1]
        spared = (reach - points_per_row) * filters * channels * band * width
        transformed = points_per_row * channels * band * hop + filters
        return cls(direct, tiles[-1]) if spared > TRANSFORM_COST * transformed else None

    def matrix(self, block: Block) -> Array:
        shape = self.points, block.size // 4 // self.points
        return Array(self.weight.graph, block, 0, shape, (4 * shape[1], 4), torch.float32)

    def bands(self, images: Array) -> Array:
        """As (batch, tiles, bands of a tile, rows of a band, columns, channels). Neighbouring tiles overlap."""
        batch, channels, height, width = images.shape
        tiles = (height // self.band - self.reach + 1) // self.tile
        per_image, per_channel, per_row, per_column = images.strides
        per_band = self.band * per_row
        shape = batch, tiles, self.points, self.band, width, channels
        return images.view(shape, (per_image, self.tile * per_band, per_band, per_row, per_column, per_channel))

    def patches(self, points: Array) -> Array:
        """As (batch, tiles, points, columns of the result, rows of a band, columns of a filter, channels)."""
        taps = self.weight.shape[3]
        *outer, band, width, channels = points.shape
        shape = *outer, (width - taps) // self.hop + 1, band, taps, channels
        return points.view(shape, (*points.strides[:3], self.hop * points.strides[4], *points.strides[3:]))

    def image_points(self, padded: Array) -> Array:
        return _mixed(self.matrix(self.transforms.of_bands), self.bands(padded), 2, is_outermost=True)

    def filter_points(self, weight: Array) -> Array:
        """The first axis of `weight` is its height, which becomes points and rows of a band."""
        bands = weight.reshape([self.reach, self.band, *weight.shape[1:]])
        return _mixed(self.matrix(self.transforms.of_filters), bands, 0)

    def gradient_points(self, gradient: Array) -> Array:
        """As (batch, tiles, points, columns, filters)."""
        batch, rows, columns, filters = gradient.shape
        tiles = gradient.reshape([batch, rows // self.tile, self.tile, columns, filters])
        return _mixed(self.matrix(self.transforms.of_tiles), tiles, 2, is_outermost=True)

    def result(self, padded: Array, bias: Array | None) -> Array:
        filters = self.filter_points(self.weight.arranged(2, 3, 1, 0)).arranged(0, None, 4, 1, 2, 3)
        if bias is not None:
            bias = (self.matrix(self.transforms.of_bias) * bias).unsqueeze(1)
        points = contract(self.patches(self.image_points(padded)).unsqueeze(4), filters, 3, bias)
        tiles = _mixed(self.matrix(self.transforms.of_tiles).moved(0, 1), points, 2)
        return tiles.reshape([tiles.shape[0], tiles.shape[1] * self.tile, *tiles.shape[3:]])

    def weight_gradient(self, padded: Array, gradient: Array) -> Array:
        patches = self.patches(self.image_points(padded)).arranged(2, 4, 5, 6, None, 0, 1, 3)
        by_filter = self.gradient_points(gradient).arranged(2, None, None, None, 4, 0, 1, 3)
        bands = _mixed(self.matrix(self.transforms.of_filters).moved(0, 1), contract(patches, by_filter, 3), 0)
        return bands.reshape([self.weight.shape[2], *bands.shape[2:]]).arranged(3, 2, 0, 1)

    def add_image_gradient(self, canvas: Array, gradient: Array) -> None:
        filters = self.filter_points(self.weight.arranged(2, 0, 3, 1)).arranged(0, None, 1, 3, 4, 2)
        by_filter = self.gradient_points(gradient).arranged(0, 1, 2, 3, None, None, None, 4)
        bands = self.bands(canvas)
        points = bands.graph.empty(bands.shape, bands.dtype).assign(0)
        add_product(self.patches(points), by_filter, filters)
        back = self.matrix(self.transforms.of_bands).arranged(1, None, None, None, 0)
        add_product(bands, back, points.arranged(0, 1, None, 3, 4, 5, 2))


def _mixed(matrix: Array, array: Array, axis: int, is_outermost: bool = False) -> Array:
    """The matrix times one axis of the array. The other axes keep their order in memory."""
    order = sorted(range(array.ndim), key=lambda other: -array.strides[other])
    if is_outermost:  # so that each point's product reads one stretch of memory
        order.remove(axis)
        order.insert(0, axis)
    spread = matrix.arranged(*(0 if other == axis else None for other in order), 1)
    lines = array.arranged(*(None if other == axis else other for other in order), axis)
    return contract(spread, lines).arranged(*map(order.index, range(array.ndim)))
