"""What torch modules hold beyond their `state_dict`: plain attributes, modes, and buffers that are not persistent."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from benchsuite.saving.holdings import Holdings
from benchsuite.saving.state import built_in_attributes

TORCHS_OWN = vars(nn.Module()).keys() - {"training", "_buffers"}


class Extras:
    def __init__(self, modules: Mapping[str, nn.Module], foreign: Mapping[str, Any]) -> None:
        """`foreign` are other objects that the modules may refer to, and that something else saves."""
        loose = {
            id(module._buffers[name]) for module in modules.values() for name in module._non_persistent_buffers_set
        }
        saved = {path: part for path, part in {**foreign, **modules}.items() if id(part) not in loose}
        kinds: dict[str, type] = {path: type(module) for path, module in modules.items()}
        self.holdings = {
            path: Holdings(module, TORCHS_OWN | built_in_attributes(kinds[path]), saved)
            for path, module in modules.items()
        }

    @classmethod
    def of(cls, module: nn.Module) -> "Extras":
        return cls(dict(module.named_modules(prefix="module")), dict(module.state_dict(keep_vars=True)))

    def capture(self, for_any_start: bool = False) -> dict[str, Any]:
        return {path: holdings.capture(for_any_start=for_any_start) for path, holdings in self.holdings.items()}

    def restore(self, state: Mapping[str, Any]) -> list[str]:
        """Returns what is lost."""
        return [reason for path, holdings in self.holdings.items() for reason in holdings.restore(state[path])[0]]
