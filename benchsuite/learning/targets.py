"""Target networks."""

import copy
from typing import Any

from torch import nn

from benchsuite.saving.state import Stateful


class Target(Stateful):
    """A frozen copy of a module, in evaluation mode, that trails it."""

    def __init__(self, module: nn.Module) -> None:
        self.module: Any = copy.deepcopy(module).requires_grad_(False).eval()
        self._followed = module

    def __call__(self, *arguments: Any) -> Any:
        return self.module(*arguments)

    def follow(self, rate: float) -> None:
        """Move the parameters this share of the way, and copy the buffers."""
        for own, followed in zip(self.module.parameters(), self._followed.parameters()):
            own.detach().lerp_(followed.detach(), rate)
        for own, buffer in zip(self.module.buffers(), self._followed.buffers()):
            own.copy_(buffer)
