"""Users' modules as parts of a network, and how a policy file names them."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from benchsuite.envs.naming import callable_name
from benchsuite.errors import BadInput
from benchsuite.nn.extras import Extras
from benchsuite.runs import archive
from benchsuite.runs.secrets import HIDDEN, conceal, environment_secrets, redacted, reveal, secrets_in


class UsersModule(nn.Module):
    """It saves what the module holds beyond its `state_dict`, but for the secrets that it has from its start."""

    not_saved = ("extras", "secrets")

    def __init__(self, module: nn.Module, setting: str, made_from: Mapping[str, Any]) -> None:
        """`made_from` are the settings with its `module` and `kwargs`."""
        super().__init__()
        if not isinstance(module, nn.Module):
            raise BadInput(f"{setting} must make a torch.nn.Module, but it made {module!r}.")
        self.module = module.eval()
        self._given_secrets = secrets_in([made_from["kwargs"], getattr(made_from["module"], "keywords", {})])

    @cached_property
    def extras(self) -> Extras:
        return Extras.of(self.module)

    @cached_property
    def secrets(self) -> set[str]:
        return self._given_secrets | environment_secrets() | secrets_in(self.extras.capture(for_any_start=True))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "extras"}  # it knows ids

    def get_extra_state(self) -> dict[str, Any]:
        """Such as random features in a plain attribute, which a policy that is loaded would draw anew."""
        return dict(conceal(self.extras.capture(for_any_start=True), self.secrets))

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.extras.restore(reveal(state, self.secrets))

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.module(inputs)
        return outputs


def has_spectral_norm(module: nn.Module) -> bool:
    hooks = [hook for part in module.modules() for hook in part._forward_pre_hooks.values()]
    return any(type(part).__name__.endswith("SpectralNorm") for part in (*module.modules(), *hooks))


def described(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings with a `module` and `kwargs` as plain data: the module's name, and the arguments that are plain."""
    kwargs = {name: value for name, value in settings["kwargs"].items() if archive.storable(value)}
    kwargs |= {name: redacted(value, name) for name, value in kwargs.items() if secrets_in(value, name)}
    return {**settings, "module": settings["module"] and callable_name(settings["module"]), "kwargs": kwargs}


def passed_back(description: dict[str, Any], module: Callable[..., nn.Module] | None, role: str) -> dict[str, Any]:
    """The settings again. `role` is the argument of `load_policy` that gave `module`."""
    name = description.get("module")
    if not name:
        return description
    if module is None:
        raise BadInput(
            f"This policy has your own {role}. Pass it back: load_policy(path, {role}={name}), or use Model.eval()."
        )
    hidden = [key for key, value in description["kwargs"].items() if HIDDEN.search(repr(value))]
    for key in hidden:
        if key not in getattr(module, "keywords", ()):
            raise BadInput(f"The file does not hold the {role}'s {key}. Pass {role}=partial({name}, {key}=...).")
    kwargs = {key: value for key, value in description["kwargs"].items() if key not in hidden}
    return description | {"module": module, "kwargs": kwargs}
