"""A device for torch that keeps a GPU's rules, on the CPU's memory and kernels.

Its tensors don't mix with the host's, and don't turn into arrays. A graph freezes addresses and the host's scalars,
refuses to wait or to copy from the host, and runs only when something waits for it. It has a generator of its own.
`install` can't be undone, so call it in a process of its own.
"""

import ctypes
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from types import SimpleNamespace

import torch

from benchsuite.compile import purity
from benchsuite.compile.recording import bytes_of, leaves
from benchsuite.experiment.algorithms import BUILT_IN
from benchsuite.scheduling import scheduler

NAME = "mock"
CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
EXTENSION_DEVICE = 12  # in DLPack's numbering
VIEWS = ("as_strided", "view", "_reshape_alias", "unfold", "set_.source_Storage_storage_offset", "set_.source_Tensor")
WAITING = ("_local_scalar_dense", "equal", "nonzero", "masked_select", "_unique2")
aten = torch.ops.aten

counts = Counter()  # of waits, kernels launched one by one, and replays
state = SimpleNamespace(capture=None, sync_mode="default", queue=[], memory=2**34, generator=torch.Generator())
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def retyped(tensor, kind):
    """The same memory, as another device's."""
    capsule = torch.utils.dlpack.to_dlpack(tensor)
    device = (ctypes.c_int32 * 2).from_address(capsule_pointer(capsule, b"dltensor") + 8)
    device[:] = kind, 0
    return torch._C._from_dlpack(capsule)


def on_host(tensor):
    return tensor if tensor.is_cpu else retyped(tensor.detach(), 1)


def empty_strided(size, stride, dtype=None, **_):
    length = 0 if 0 in size else 1 + sum((count - 1) * step for count, step in zip(size, stride))
    flat = torch.full((length,), 113, dtype=dtype or torch.float32)  # new memory is not zero
    return aten.as_strided.default.redispatch(CPU, retyped(flat, EXTENSION_DEVICE), size, stride, 0)


def empty(size, dtype=None, memory_format=None, **_):
    return empty_strided(size, torch.empty(size, device="meta", memory_format=memory_format).stride(), dtype)


def finish():
    while state.queue:
        state.queue.pop(0)()


def wait():
    if state.capture is not None:
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
    if state.sync_mode == "error":
        raise RuntimeError("called a synchronizing CUDA operation")
    counts["waits"] += 1
    finish()


def copy(target, source, non_blocking=False):
    work = partial(on_host(target).copy_, on_host(source))
    if target.is_cpu or (source.is_cpu and (state.capture is not None or not non_blocking)):
        wait()
        work()
    elif state.capture is not None:
        state.capture.append(work)
    else:
        state.queue.append(work)  # so a host that changes its source too early is found out
    return target


def drawing(work):
    """From the device's generator."""
    own = torch.get_rng_state()
    torch.set_rng_state(state.generator.get_state())
    result = work()
    state.generator.set_state(torch.get_rng_state())
    torch.set_rng_state(own)
    return result


def launch(operator, *arguments, **options):
    name, tags = operator.overloadpacket.__name__, operator.tags
    tensors = list(filter(torch.is_tensor, leaves([arguments, list(options.values())])))
    if any(tensor.is_cpu and tensor.dim() for tensor in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")
    if name in WAITING:
        wait()
    if not all(torch.is_tensor(arguments[place]) for place in tensor_places(operator) if place < len(arguments)):
        operator = operator.overloadpacket  # torch has turned a number into a tensor, and back
    options |= {"device": "cpu"} if "device" in options else {}
    if "out" in options and not options["out"].numel():  # the kernel would resize it
        options["out"].set_(moved(trial(operator, arguments, options)[0]))

    frozen = {id(tensor): tensor.clone() if tensor.is_cpu else on_host(tensor) for tensor in tensors}
    work = bound(operator, arguments, options, frozen)
    work = partial(drawing, work) if torch.Tag.nondeterministic_seeded in tags else work
    if state.capture is None:
        counts["launches"] += 1
        finish()
        results, stand_ins = work(), frozen
    else:
        results, stand_ins = trial(operator, arguments, options)
    given = {id(stand_ins[id(tensor)]): tensor for tensor in tensors}
    results = mapped(lambda result: given[id(result)] if id(result) in given else moved(result), results)
    if state.capture is not None:
        state.capture.append(partial(keep, work, leaves(mapped(on_host, results))))
    return results


@cache
def tensor_places(operator):
    return [place for place, parameter in enumerate(operator._schema.arguments) if str(parameter.type) == "Tensor"]


def mapped(change, value):
    if isinstance(value, list | tuple):
        return type(value)(mapped(change, item) for item in value)
    return change(value) if torch.is_tensor(value) else value


def bound(operator, arguments, options, stand_ins):
    swap = partial(mapped, lambda tensor: stand_ins[id(tensor)])
    return partial(operator, *swap(arguments), **{name: swap(value) for name, value in options.items()})


def trial(operator, arguments, options):
    """On zeros, to learn the results' shapes."""
    tensors = filter(torch.is_tensor, leaves([arguments, list(options.values())]))
    zeros = {id(tensor): torch.zeros_like(tensor, device="cpu") for tensor in tensors}
    with torch.random.fork_rng(devices=[], device_type="cpu"):
        return bound(operator, arguments, options, zeros)(), zeros


def moved(tensor):
    result = empty_strided(tensor.shape, tensor.stride(), tensor.dtype)
    on_host(result).copy_(tensor)
    return result


def keep(work, targets):
    for target, result in zip(targets, leaves(work())):
        if target is not None:
            target.copy_(result)


class Graph:
    def __init__(self):
        self.work = []

    def replay(self):
        counts["replays"] += 1
        state.queue += self.work

    def reset(self):
        self.work = None


@contextmanager
def graph(target, pool, stream, capture_error_mode):
    wait()
    state.capture = target.work
    try:
        yield
    finally:
        state.capture = None


class Generator:
    def __getattr__(self, name):
        finish()
        return getattr(state.generator, name)

    def set_state(self, saved):
        finish()
        state.generator.set_state(saved)

    def clone_state(self):
        return torch.Generator().set_state(self.get_state())

    def graphsafe_set_state(self, generator):
        finish()
        state.generator = generator


def install():
    """Returns the name of the device, which settings then accept."""
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(NAME)
    state.kernels = kernels = torch.library.Library("aten", "IMPL")
    kernels.impl("empty.memory_format", empty, "PrivateUse1")
    kernels.impl("empty_strided", empty_strided, "PrivateUse1")
    kernels.impl("resize_", lambda tensor, size, **_: tensor.set_(empty(size, tensor.dtype)), "PrivateUse1")
    kernels.impl("copy_", copy, "PrivateUse1")
    for name in VIEWS:
        packet, _, overload = name.partition(".")
        kernels.impl(
            name, partial(getattr(getattr(aten, packet), overload or "default").redispatch, CPU), "PrivateUse1"
        )
    for name in torch._C._dispatch_get_all_op_names():
        has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
        is_whole = has_kernel("CPU") or "::convolution" in name
        if name.startswith("aten::") and is_whole and not has_kernel("PrivateUse1"):
            packet, _, overload = name[6:].partition(".")
            operator = getattr(getattr(aten, packet), overload or "default")
            kernels.impl(operator, partial(launch, operator), "PrivateUse1")

    for settings in {source.settings_class for source in BUILT_IN.values()}:
        settings.model_fields["device"].annotation = str
        settings.model_rebuild(force=True)
    purity.BYSTANDERS += (__name__,)
    scheduler.limits.visible_gpus = lambda: ["0"]

    cuda = torch.cuda
    cuda.CUDAGraph, cuda.graph, cuda.default_generators = Graph, graph, (Generator(),)
    cuda.Stream, cuda.stream = lambda: SimpleNamespace(synchronize=wait), lambda stream: nullcontext()
    cuda.current_stream, cuda.current_device, cuda.init = cuda.Stream, lambda: 0, lambda: None
    cuda.is_initialized, cuda.manual_seed_all = lambda: True, lambda seed: cuda.default_generators[0].manual_seed(seed)
    cuda.get_device_properties = lambda: SimpleNamespace(total_memory=state.memory, name="Mock")
    cuda.empty_cache, cuda.is_available = lambda: None, lambda: True
    cuda.graph_pool_handle = tuple
    cuda.set_sync_debug_mode = partial(setattr, state, "sync_mode")
    torch.Tensor.pin_memory = torch.Tensor.clone
    torch.UntypedStorage.clone = lambda storage: bytes_of(storage).clone().untyped_storage()  # it has no allocator
    return NAME
