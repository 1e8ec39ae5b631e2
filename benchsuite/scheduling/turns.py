"""Several functions in one process, each in a thread, of which only one runs at a time.

A turn ends only where the function gives way, so they need no locks.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

SetAside = Callable[[], Callable[[], object]]
SIGNAL_TICK = 0.1  # a signal that reaches another thread does not wake the main one


class _Player(threading.Thread):
    def __init__(self, function: Callable[[], None], game: "_Game") -> None:
        super().__init__(daemon=True)
        self.function = function
        self.game = game
        self.keepers: list[SetAside] = []
        self.was_stopped = False
        self.holds = 0  # on its turn
        self.turn = threading.Lock()
        self.turn.acquire()

    def run(self) -> None:
        self.turn.acquire()
        try:
            if not self.game.is_stopping:
                self.function()
        except KeyboardInterrupt:
            pass
        finally:
            self.game.next_turn()

    def give_way(self) -> None:
        game = self.game
        if game.waiting and not (game.is_stopping or self.holds):
            restorers = [set_aside() for set_aside in self.keepers]
            game.waiting.append(self)
            game.next_turn()
            self.turn.acquire()
            for restore in restorers:
                restore()
        if game.is_stopping and not self.was_stopped:
            self.was_stopped = True  # nothing may interrupt the cleaning up
            raise KeyboardInterrupt


class _Game:
    def __init__(self, functions: Sequence[Callable[[], None]]) -> None:
        self.waiting = deque(_Player(function, self) for function in functions)
        self.is_stopping = False
        self.over = threading.Event()

    def next_turn(self) -> None:
        if self.waiting:
            self.waiting.popleft().turn.release()
        else:
            self.over.set()

    def wait(self) -> None:
        while not self.over.wait(SIGNAL_TICK):
            pass


def take_turns(functions: Sequence[Callable[[], None]]) -> None:
    """Run them all. A KeyboardInterrupt reaches each one where it next gives way, and then the caller."""
    game = _Game(functions)
    for player in game.waiting:
        player.start()
    game.next_turn()
    try:
        game.wait()
    except KeyboardInterrupt:
        game.is_stopping = True
        game.wait()
        raise


def current_player() -> _Player | None:
    thread = threading.current_thread()
    return thread if isinstance(thread, _Player) else None


def give_way() -> None:
    """Let the others have a turn, if there are any."""
    if player := current_player():
        player.give_way()


@contextmanager
def keeping_turn() -> Iterator[None]:
    """For whoever holds a lock. Another that asked for it would wait for ever, and keep the turn meanwhile."""
    player = current_player()
    if player:
        player.holds += 1
    try:
        yield
    finally:
        if player:
            player.holds -= 1


@contextmanager
def kept_apart(set_aside: SetAside) -> Iterator[None]:
    """For state that a process has once. `set_aside` is called as a turn ends, and its result as the next begins."""
    keepers = player.keepers if (player := current_player()) else []
    keepers.append(set_aside)
    try:
        yield
    finally:
        keepers.remove(set_aside)
