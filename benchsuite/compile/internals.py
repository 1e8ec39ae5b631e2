"""All of torch's private names that we use. If one is gone, it has a stand-in, or else all runs in eager torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.adamw import adamw

Operator = Any  # one overload of an ATen operator

# What recording can't do without.
NEEDED = (
    "_C.DispatchKey.CPU", "_C.DispatchKeySet", "_C._len_torch_dispatch_stack", "_C._len_torch_function_stack",
    "_C._pop_torch_dispatch_stack", "_C._pop_torch_function_stack", "_C._push_on_torch_dispatch_stack",
    "_C._push_on_torch_function_stack", "_fused_adam_", "_fused_adamw_", "_is_all_true", "Tensor._backward_hooks",
    "Tensor._is_zerotensor", "ops.aten.add.Tensor._op", "ops.aten.add.Tensor._schema", "ops.aten.add.Tensor.redispatch",
    "utils._python_dispatch.TorchDispatchMode",
)  # fmt: skip


def _find(name: str, stand_in: Any = None) -> Any:
    try:
        return attrgetter(name)(torch)
    except AttributeError:
        return stand_in


MISSING = [f"torch.{name}" for name in NEEDED if _find(name) is None]


class DispatchMode(_find("utils._python_dispatch.TorchDispatchMode", object)):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import torch._dynamo, which takes longer than many whole runs


@dataclass(frozen=True)
class Signature:
    name: str  # without underscores around it, so the same for the variant that works in place
    defaults: dict[str, Any]  # of all parameters, in order
    written: tuple[str, ...]  # the parameters that it writes into
    outs: tuple[str, ...]  # those of them that it does not read
    returns_tensors: bool  # and nothing else
    is_aten: bool


@cache
def signature(operator: Operator) -> Signature:
    schema = operator._schema
    written = [item for item in schema.arguments if item.alias_info and item.alias_info.is_write]
    return Signature(
        name=operator.overloadpacket.__name__.strip("_"),
        defaults={item.name: item.default_value for item in schema.arguments},
        written=tuple(item.name for item in written),
        outs=tuple(item.name for item in written if item.is_out),
        returns_tensors=all("Tensor" in str(item.type) for item in schema.returns),
        is_aten=operator.namespace == "aten",
    )


def bound(operator: Operator, arguments: dict[str, Any], on_cpu: bool = True) -> Callable[[], Any]:
    """The cheapest way to call it."""
    parameters = operator._schema.arguments
    positional = [arguments[item.name] for item in parameters if not item.kwarg_only]
    needless = ("device", "layout", "pin_memory") if on_cpu else ()
    named = [item for item in parameters if item.kwarg_only and item.name not in needless]
    return partial(operator._op, *positional, **{item.name: arguments[item.name] for item in named})


def is_plain(tensor: Tensor) -> bool:
    """Whether its numbers are just what its strides find in its memory."""
    is_lazy = tensor._is_zerotensor() or tensor.is_conj() or tensor.is_neg()
    return tensor.layout == torch.strided and not (is_lazy or tensor.is_nested or tensor.is_quantized or tensor.is_meta)


def run_own_kernel(operator: Operator, *arguments: Any, **options: Any) -> Any:
    """Past the active mode, which then sees the operators that the kernel calls."""
    return operator.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *arguments, **options)


def suspend_modes() -> Callable[[], None]:
    """Returns what brings them back."""
    dispatching = [torch._C._pop_torch_dispatch_stack(None) for _ in range(torch._C._len_torch_dispatch_stack())]
    overriding = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())]

    def resume() -> None:
        for mode in reversed(overriding):
            torch._C._push_on_torch_function_stack(mode)
        for mode in reversed(dispatching):
            torch._C._push_on_torch_dispatch_stack(mode)

    return resume


def _working_dict_version() -> Callable[[dict[Any, Any]], int]:
    """Torch's, unless it misses an attribute's change, as on Python 3.13.0. Then every dict seems to change always."""
    version: Callable[[dict[Any, Any]], int] = _find("_C._dynamo.guards.dict_version", lambda mapping: 0)

    class Sample:
        def __init__(self) -> None:
            self.value = 0

    sample = Sample()
    before = version(vars(sample))
    sample.value = 1
    if version(vars(sample)) != before:
        return version
    versions = count()
    return lambda mapping: next(versions)


def _unfused(
    step: Callable[..., None],
    weights: list[Tensor],
    gradients: list[Tensor],
    *state: list[Tensor],
    grad_scale: Tensor | None,
    **options: Any,
) -> None:
    """A fused kernel's work, by torch's public function, which counts the step itself."""
    *moments, steps = state
    if grad_scale is not None:
        gradients = [gradient / grad_scale for gradient in gradients]
    step(weights, gradients, *moments, [number - 1 for number in steps], foreach=False, **options)


def node_number(node: Any) -> int:
    """Autograd numbers its nodes as it makes them. Without those numbers, every node counts as new."""
    return int(node._sequence_nr()) if hasattr(node, "_sequence_nr") else next_node_number()


dict_version = _working_dict_version()  # it changes whenever a dict that has entries does
backward_hooks = attrgetter("_backward_hooks")
fused_adam = _find("_fused_adam_", partial(_unfused, adam))
fused_adamw = _find("_fused_adamw_", partial(_unfused, adamw))
HAS_BFLOAT16: bool = _find("cpu._is_avx512_bf16_supported", lambda: False)()
is_all_true = _find("_is_all_true")
next_node_number: Callable[[], int] = _find("_C._autograd._get_sequence_nr", lambda: 0)
