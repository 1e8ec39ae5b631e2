"""All of torch's private names that recording needs. A new version of torch should break nothing but this file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter, methodcaller
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

Operator = Any  # one overload of an ATen operator


class DispatchMode(TorchDispatchMode):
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


def bound(operator: Operator, arguments: dict[str, Any]) -> Callable[[], Any]:
    """The cheapest way to call it, on the CPU."""
    parameters = operator._schema.arguments
    positional = [arguments[item.name] for item in parameters if not item.kwarg_only]
    named = [item for item in parameters if item.kwarg_only and item.name not in ("device", "layout", "pin_memory")]
    return partial(operator._op, *positional, **{item.name: arguments[item.name] for item in named})


def is_plain(tensor: Tensor) -> bool:
    """Whether its numbers are just what its strides find in its memory."""
    is_lazy = tensor._is_zerotensor() or tensor.is_conj() or tensor.is_neg()
    return tensor.is_cpu and tensor.layout == torch.strided and not (is_lazy or tensor.is_nested or tensor.is_quantized)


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


dict_version = torch._C._dynamo.guards.dict_version  # it changes whenever the dict does
backward_hooks = attrgetter("_backward_hooks")
fused_adam = torch._fused_adam_
fused_adamw = torch._fused_adamw_
HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()
is_all_true = torch._is_all_true
next_node_number = torch._C._autograd._get_sequence_nr  # autograd numbers its nodes as it makes them
node_number = methodcaller("_sequence_nr")
