"""From flat observations to features: vectors as they are, images through a CNN, or all through a user's module."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import torch
from gymnasium import spaces
from torch import Tensor, nn

from benchsuite.envs.spaces import Leaf, ObservationLayout
from benchsuite.errors import BadInput
from benchsuite.nn.layers import Initializer
from benchsuite.nn.modules import UsersModule, has_spectral_norm

# Channels, kernel and stride. The first is that of Mnih et al. (2015), which needs 36 pixels a side.
LARGE_IMAGES, SMALL_IMAGES = ((32, 8, 4), (64, 4, 2), (64, 3, 1)), ((16, 3, 1), (32, 3, 2))


def part_of(observations: Tensor, leaf: Leaf) -> Tensor:
    """Boxes keep their shape, and discrete parts stay one-hot."""
    part = observations[:, leaf.columns]
    return part.reshape(part.shape[0], *leaf.space.shape) if isinstance(leaf.space, spaces.Box) else part


class ImageEncoder(nn.Module):
    def __init__(self, shape: tuple[int, ...], features: int | None, initializer: Initializer) -> None:
        """Without a number of `features`, it ends with its convolutions."""
        super().__init__()
        self.channels_last = len(shape) > 2 and shape[-1] < shape[-3]
        sample = self.channels_first(torch.zeros(1, *shape))
        large, inputs, layers = min(sample.shape[2:]) >= 36, sample.shape[1], []
        for channels, kernel, stride in LARGE_IMAGES if large else SMALL_IMAGES:
            layers += [
                initializer.layer(partial(nn.Conv2d, inputs, channels, kernel, stride, 0 if large else 1)),
                nn.ReLU(),
            ]
            inputs = channels
        self.layers = nn.Sequential(*layers, nn.Flatten())
        if features:
            self.layers.extend([initializer.linear(self.layers(sample).shape[1], features), nn.ReLU()])

    def channels_first(self, images: Tensor) -> Tensor:
        """Stacked frames count as channels."""
        images = images.movedim(-1, -3) if self.channels_last else images
        return images.reshape(images.shape[0], -1, *images.shape[-2:])

    def forward(self, images: Tensor) -> Tensor:
        # With channels last in memory, the backward pass of a convolution takes a quarter less time.
        pixels = self.channels_first(images).to(torch.float32, copy=True, memory_format=torch.channels_last)
        features: Tensor = self.layers(pixels.div_(255))
        return features


class StandardEncoder(nn.Module):
    def __init__(self, layout: ObservationLayout, features: int | None, initializer: Initializer) -> None:
        super().__init__()
        self.leaves = layout.leaves
        parts = (
            ImageEncoder(leaf.space.shape or (), features, initializer) if leaf.is_image else nn.Flatten()
            for leaf in self.leaves
        )
        self.parts = nn.ModuleList(parts)

    def forward(self, observations: Tensor) -> Tensor:
        return torch.cat([encode(part_of(observations, leaf)) for leaf, encode in zip(self.leaves, self.parts)], 1)


class UsersEncoder(UsersModule):
    """Hands the module a batch in the observation's own structure, with images scaled to 0 to 1."""

    def __init__(self, layout: ObservationLayout, module: nn.Module, settings: Mapping[str, Any]) -> None:
        super().__init__(module, "encoder.module", settings)
        self.layout = layout
        if has_spectral_norm(module):
            raise BadInput(
                "An encoder runs in evaluation mode, in which spectral normalisation stops working. "
                "Use it in actor.module or critic.module."
            )

    def train(self, mode: bool = True) -> Self:
        """Learning reuses the features from acting, so both must compute the same."""
        return super().train(False)

    def forward(self, observations: Tensor) -> Tensor:
        parts = ((part_of(observations, leaf), leaf.is_image) for leaf in self.layout.leaves)
        features: Tensor = self.module(self.layout.nest(part / 255 if is_image else part for part, is_image in parts))
        return features.reshape(observations.shape[0], -1)


def make_encoder(
    layout: ObservationLayout, settings: Mapping[str, Any], initializer: Initializer
) -> tuple[nn.Module, int]:
    """The encoder, and how many features it gives."""
    encoder: nn.Module = nn.Identity()
    if settings["module"] is not None:
        module = initializer.seeded(lambda: settings["module"](layout.space, **settings["kwargs"]))
        encoder = UsersEncoder(layout, module, settings)
    elif any(leaf.is_image for leaf in layout.leaves):
        encoder = StandardEncoder(layout, settings["features"], initializer)
    sample = torch.from_numpy(layout.zeros(2))
    features = initializer.seeded(lambda: encoder(sample).shape[1])  # lazy layers get their weights here
    if isinstance(encoder, UsersEncoder):
        encoder.get_extra_state()  # this is its start
    return encoder, features
