"""A convolution as products that read the patches of an image where they lie. Results have channels last."""

from dataclasses import dataclass

from benchsuite.compile.graph import Array, NoKernel
from benchsuite.compile.rules.products import add_product, contract


@dataclass
class Convolution:
    """Images are (batch, channels, *places), and weights (filters, channels, *taps).

    A gradient is that of the result, as (batch, *places, filters).
    """

    weight: Array
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    transposed: bool
    output_padding: list[int]
    groups: int

    def __post_init__(self) -> None:
        self.rank = self.weight.ndim - 2
        self.half = 1 + self.rank  # so many axes of the patches tell the sample, and as many the tap
        is_spelled_out = len(self.stride) == len(self.padding) == len(self.dilation) == self.rank
        if self.transposed or self.groups != 1 or not is_spelled_out:
            raise NoKernel

    def canvas(self, images: Array) -> Array:
        """Zeros for the images and their padding, with channels last in memory."""
        batch, channels, *places = images.shape
        places = [size + 2 * margin for size, margin in zip(places, self.padding)]
        return images.graph.empty([batch, *places, channels], images.dtype).assign(0).moved(-1, 1)

    def inside(self, canvas: Array) -> Array:
        for axis, margin in enumerate(self.padding, 2):
            canvas = canvas.narrow(axis, margin, canvas.shape[axis] - 2 * margin)
        return canvas

    def padded(self, images: Array) -> Array:
        if not any(self.padding):
            return images
        canvas = self.canvas(images)
        self.inside(canvas).assign(images)
        return canvas

    def patches(self, images: Array) -> Array:
        """As (batch, *places of the result, channels, *taps)."""
        taps, steps = self.weight.shape[2:], images.strides[2:]
        spans = [(size - 1) * gap + 1 for size, gap in zip(taps, self.dilation)]
        places = [(size - span) // hop + 1 for size, span, hop in zip(images.shape[2:], spans, self.stride)]
        between = [step * hop for step, hop in zip(steps, self.stride)]
        within = [step * gap for step, gap in zip(steps, self.dilation)]
        shape = images.shape[0], *places, images.shape[1], *taps
        return images.view(shape, (images.strides[0], *between, images.strides[1], *within))

    def result(self, padded: Array, bias: Array | None) -> Array:
        return contract(self.patches(padded).unsqueeze(self.half), self.weight, self.half, bias)

    def weight_gradient(self, padded: Array, gradient: Array) -> Array:
        half = self.half
        samples, taps = range(half), range(half, 2 * half)
        by_filter = gradient.arranged(half, *[None] * half, *samples)
        return contract(self.patches(padded).arranged(*taps, *samples), by_filter, half)

    def add_image_gradient(self, canvas: Array, gradient: Array) -> None:
        half = self.half
        filters = self.weight.moved(1, -1).contiguous().moved(-1, 1).moved(0, -1)  # as a patch of the canvas lies
        add_product(self.patches(canvas), gradient.arranged(*range(half), *[None] * half, half), filters)
