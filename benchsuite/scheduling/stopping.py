"""Ctrl-C and SIGTERM, held back until running tasks have saved their work."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_stop() -> Iterator[Callable[[], bool]]:
    """Hold back the first Ctrl-C or SIGTERM until the block is over. A second Ctrl-C ends it at once."""
    received: list[int] = []

    def receive(number: int, _: Any) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, receive) for number in numbers}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        if not callable(previous[signal.Signals(received[0])]):  # leave through `finally` blocks, not on the spot
            raise KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])
        signal.raise_signal(received[0])
