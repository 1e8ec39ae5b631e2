"""What the steps of one run share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType

from benchsuite.compile.internals import MISSING
from benchsuite.compile.purity import Proof
from benchsuite.errors import BadInput
from benchsuite.saving.state import Stateful
from benchsuite.scheduling.worker import announce


@cache
def _can_record() -> bool:
    if MISSING:
        announce(f"This version of torch has no {MISSING[0]}, so all runs in eager torch, which is much slower.")
    return not MISSING


class Compiler(Stateful):
    """Only code that nothing of a user's can enter may go without being `checked`."""

    def __init__(self, traced: bool = True, checked: bool = True, device: str = "cpu") -> None:
        self.eager: list[str] = []
        """The steps that have left the fast path. It is saved, since that changes their last bits."""
        self.forms: dict[str, list[list[int]]] = {}
        """By step, the sizes and branches for which it has been recorded."""
        self.epoch = 0
        self._traced = traced and _can_record()
        self._checked = checked
        self._device = device
        self._proven: set[CodeType] = set()
        self._unproven: set[CodeType | None] = {None}  # what may run between steps
        self._settled: dict[int, Proof] = {}  # whose structure nothing can have changed since it was checked

    @property
    def checked(self) -> bool:
        return self._checked

    @property
    def traced(self) -> bool:
        return self._traced

    @property
    def device(self) -> str:
        return self._device

    @contextmanager
    def untraced(self) -> Iterator[None]:
        """Within it, every step runs eagerly."""
        traced, self._traced = self._traced, False
        try:
            yield
        finally:
            self._traced = traced

    def runs_eagerly(self, name: str) -> bool:
        return not self._traced or name in self.eager

    def has_recorded(self, proof: Proof | None) -> None:
        """Recording runs Python code, as does the eager torch that may follow it."""
        self._settled.clear()
        if proof:
            self._proven |= proof.codes
            self._unproven -= proof.codes

    def holds(self, proof: Proof) -> bool:
        if id(proof) not in self._settled:
            if not proof.structure.hold():
                return False
            if not self._unproven and not self.eager:
                self._settled[id(proof)] = proof
        return proof.values.hold()

    @contextmanager
    def running(self, methods: Iterable[CodeType | None]) -> Iterator[None]:
        """Within it, only these methods of a user's algorithm can run. None stands for one without Python code.

        Checking every layer takes as long as a small update. If all the methods are shown to be pure, it is done at
        the start and at the end alone.
        """
        self._unproven = set(methods) - self._proven
        try:
            yield
            if not all(proof.structure.hold() for proof in self._settled.values()):
                raise BadInput(
                    "A network or a learner was changed in mid-epoch, from outside the algorithm's own methods. "
                    "Make the change in update(), or set traced=False."
                )
        finally:
            self._unproven = {None}
            self._settled.clear()
