"""All that benchsuite asks of CUDA."""

import gc
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from benchsuite.errors import BadInput
from benchsuite.scheduling.task import GPUFault, OutOfGPUMemory
from benchsuite.scheduling.turns import current_player, give_way, kept_apart

NO_MEMORY = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")  # as CUDA, cuBLAS and cuDNN say it
SWITCHED_OFF = (
    (torch.backends.cudnn, "allow_tf32"),
    (torch.backends.cudnn, "benchmark"),  # which would choose kernels by their timings
    (torch.utils.deterministic, "fill_uninitialized_memory"),
)
ADVICE = (
    "The GPU's memory is too small for this run. Free it of other programs, and the run will resume. "
    "Or use smaller batches or networks or, for a replay buffer, buffer_on_host=True."
)


class _Run(threading.local):
    graphs: list[torch.cuda.CUDAGraph] | None = None
    pool: Any = None  # their memory. Nothing in it outlasts a replay, so they can share it


_run = _Run()


@contextmanager
def repeatable() -> Iterator[None]:
    """Within it, torch sums in a fixed order. The GPU's errors become those that the scheduler knows."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    try:
        with _setting(torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode, "warn"):
            yield
    except RuntimeError as error:
        if fault := fault_of(error):
            raise fault from error
        raise


@contextmanager
def _setting(read: Callable[[], Any], write: Callable[[Any], None], value: Any) -> Iterator[None]:
    """The user's process gets its own back. In a pack, the other runs still need this one."""
    before = read()
    write(value)
    try:
        yield
    finally:
        if not current_player():
            write(before)


def fault_of(error: RuntimeError) -> GPUFault | None:
    text = str(error)
    if any(words in text for words in NO_MEMORY):
        return OutOfGPUMemory(ADVICE)
    if text.startswith("CUDA error"):  # most of these stick, so all runs of the process meet them
        return GPUFault(f"{text.splitlines()[0]}. If it comes again, try traced=False, which uses no graphs.")
    return None


@contextmanager
def using_gpu() -> Iterator[None]:
    """For one run of an algorithm, which gets a stream and a generator of its own, and computes in float32."""
    with repeatable(), ExitStack() as stack:
        if not torch.cuda.is_available():
            raise BadInput(f"device is cuda, but torch {torch.__version__} finds no GPU. Install its CUDA build.")
        stack.enter_context(_setting(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"))
        for switch in SWITCHED_OFF:
            stack.enter_context(_setting(partial(getattr, *switch), partial(setattr, *switch), False))
        with torch.cuda.stream(torch.cuda.Stream()), _own_generator(), _own_graphs():
            yield


def _generator() -> torch.Generator:
    return torch.cuda.default_generators[torch.cuda.current_device()]


@contextmanager
def _own_generator() -> Iterator[None]:
    """A graph draws from the state that was the default one when it was captured."""
    generator = _generator()
    take_over = partial(generator.graphsafe_set_state, generator.clone_state())
    take_over()
    with kept_apart(lambda: take_over):
        yield


@contextmanager
def _own_graphs() -> Iterator[None]:
    """They end together, because freeing one frees the workspace of cuBLAS that the others on its stream use."""
    graphs: list[torch.cuda.CUDAGraph] = []
    _run.graphs = graphs
    _run.pool = torch.cuda.graph_pool_handle()
    try:
        yield
    finally:
        _run.graphs = None
        torch.cuda.current_stream().synchronize()
        for graph in graphs:
            graph.reset()
        gc.collect()
        torch.cuda.empty_cache()  # for the other processes on this GPU


@contextmanager
def generators_kept() -> Iterator[None]:
    """What is drawn within it will be drawn again."""
    with ExitStack() as stack:
        for generator in [torch.default_generator, *([_generator()] if torch.cuda.is_initialized() else [])]:
            stack.callback(generator.set_state, generator.get_state())
        yield


def total_memory() -> int:
    return int(torch.cuda.get_device_properties().total_memory)


def upload(target: Tensor, source: Tensor) -> None:
    """It does not wait, and `source` may change at once: torch keeps the pinned copy until the GPU has read it."""
    target.copy_(source.pin_memory(), non_blocking=True)


def download(values: Tensor) -> NDArray[Any]:
    """It has to wait for the GPU, so the other runs of a pack go first."""
    give_way()
    return values.numpy(force=True)


def captured(launch: Callable[[], None]) -> Callable[[], None]:
    """What replays the kernels of `launch`. They run once, since libraries can't set themselves up in a capture."""
    graphs = _run.graphs
    if graphs is None:
        raise RuntimeError("it is not a part of a run")
    with _never_waiting():  # a wait in the capture itself would leave CUDA unusable
        launch()
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph, _run.pool, torch.cuda.current_stream(), capture_error_mode="thread_local"):
            launch()
    finally:
        graphs.append(graph)
    return graph.replay


@contextmanager
def _never_waiting() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
