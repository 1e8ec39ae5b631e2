"""Modules rest in evaluation mode. This lends them training mode, in which dropout and batch statistics act."""

from torch import nn

from benchsuite.compile import Live, watch
from benchsuite.nn.encoders import UsersEncoder
from benchsuite.nn.layers import BatchRenorm
from benchsuite.nn.modules import has_spectral_norm


def depends_on_mode(module: nn.Module) -> bool:
    """Whether it has one of the usual layers that act otherwise in training mode. Encoders never are in that mode."""
    if isinstance(module, UsersEncoder):
        return False
    if isinstance(module, nn.modules.dropout._DropoutNd | nn.modules.batchnorm._BatchNorm | BatchRenorm):
        return True
    return has_spectral_norm(module) or any(map(depends_on_mode, module.children()))


class training(Live):
    """`with training(module, ...):` A learner does this for its own modules while its loss runs."""

    def __init__(self, *modules: nn.Module) -> None:
        self._modules = modules

    def __enter__(self) -> None:
        self._before = {part: part.training for module in self._modules for part in module.modules()}
        if not all(type(part).__module__.startswith(("torch.nn.", "benchsuite.")) for part in self._before):
            for part in self._before:  # a user's code will read the lent modes, but those at rest must be guarded
                watch(vars(part), "training")
        for module in self._modules:
            module.train()

    def __exit__(self, *error: object) -> None:
        for part, mode in self._before.items():
            part.training = mode
