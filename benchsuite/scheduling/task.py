"""What the scheduler is given, and what it gives back."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

LARGEST_PACK = 32  # torch has that many CUDA streams


@dataclass(eq=False)
class Task:
    """A call of `target_function(**kwargs)`.

    With `ranks > 1` it runs once on each MPI rank, and rank 0's value counts.
    """

    id: Any
    target_function: Callable[..., Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    ranks: int = 1
    _: KW_ONLY
    retries: int = 0
    """Further attempts after a death (a signal, no memory, a stall). An exception is never retried."""
    time_limit: float | None = None
    """Seconds that one attempt may take."""
    stall_limit: float | None = None
    """Seconds that may pass without a call of `report`."""
    memory: int = 0
    """Bytes that the task is expected to need. The scheduler also learns this from other tasks."""
    gpu: bool = False
    """Whether to hand the task the least busy GPU."""
    output: str | Path | None = None
    """A file to which all that the task prints is appended."""
    preload: tuple[str, ...] = ()
    """Installed modules to import once, before workers are forked."""
    pack: int = 1
    """How many tasks of its `kin` may share its process and core. They take turns where they call `report`."""
    kin: Hashable = None

    def __post_init__(self) -> None:
        if not callable(self.target_function):
            raise ValueError(f"Task {self.id!r}: target_function must be a function, not {self.target_function!r}.")
        if not isinstance(self.kwargs, Mapping):
            raise ValueError(f"Task {self.id!r}: kwargs must be a dict, not {self.kwargs!r}.")
        if type(self.ranks) is not int or self.ranks < 1:
            raise ValueError(f"Task {self.id!r}: ranks must be a whole number from 1, not {self.ranks!r}.")
        if type(self.pack) is not int or not 1 <= self.pack <= LARGEST_PACK:
            raise ValueError(f"Task {self.id!r}: pack must be from 1 to {LARGEST_PACK}, not {self.pack!r}.")

    def look(self) -> "Outcome | None":
        """Called in the scheduler's process before the first attempt.

        A subclass may return the outcome, or raise TryLater.
        """
        return None


@dataclass
class Outcome:
    """How a task ended. It is `stopped` if it was cancelled, or the scheduler was interrupted."""

    id: Any
    status: Literal["done", "failed", "stopped"]
    value: Any = None
    error: str | None = None
    cores: tuple[int, ...] = ()
    attempts: int = 0
    raised: tuple[str, ...] = ()
    """If an exception ended it, the full names of its class and of that class's bases."""

    def ended_by(self, kind: type[BaseException]) -> bool:
        """Whether the task raised such an exception."""
        return full_name(kind) in self.raised


def full_name(kind: type) -> str:
    """Classes go by name between processes, since the scheduler's may be unable to import them."""
    return f"{kind.__module__}.{kind.__qualname__}"


class Retold(Exception):
    """A task raises this in place of `error`, to choose the text that is passed on. It counts as that error."""

    def __init__(self, error: BaseException, text: str) -> None:
        super().__init__(text)
        self.error = error


class TryLater(Exception):
    """A task raises this to give up its cores and go to the back of the queue."""


class GPUFault(Exception):
    """The GPU has failed the task in a way that other tasks may have caused. It counts as a death."""


class OutOfGPUMemory(GPUFault):
    """A task that shared its GPU is tried again beside fewer others."""


@dataclass(frozen=True)
class Deferred:
    """A function named as `module:name`, which only the process that calls it imports."""

    name: str

    def __call__(self, **kwargs: Any) -> Any:
        return resolve_name(self.name)(**kwargs)
