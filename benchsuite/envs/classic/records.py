"""All that compiled code knows of one env."""

from collections.abc import Iterable
from typing import Any

import numpy as np

STARTS = 128  # episodes whose first states are drawn ahead
TAPE = 1024  # actions that are kept until Python takes them
ENDED, FULL, NOT_FINITE, BAD_ACTION = 1, 2, 4, 8  # the flags that a step may raise


def record_type(state_size: int, observation_size: int, constants: Iterable[str]) -> np.dtype[Any]:
    physics = [
        *((name, "f8") for name in (*constants, "two")),
        ("choices", "i8"),  # how many discrete actions there are, or 0
        ("bound", "f8"),  # of a continuous action
        ("is_active", "?"),
        ("action", "f8"),
        ("state", "f8", state_size),
        ("steps", "i8"),  # of the open episode
        ("reached", "f4", observation_size),
        ("reward", "f8"),
        ("terminated", "?"),
    ]
    training = [
        ("choice", "f8"),  # a network's action
        ("time_limit", "f8"),
        ("total", "f8"),
        ("ended", "?"),
        ("observation", "f4", observation_size),
        ("flags", "i8"),  # in the first record: all that were raised in a program
        ("taped", "i8"),
        ("used", "i8"),  # of the starts, each after an episode's end
        ("tape", "f4", TAPE),
        ("start_states", "f8", (STARTS, state_size)),
        ("start_observations", "f4", (STARTS, observation_size)),
        ("end_times", "i8", STARTS),  # `taped` at that end
        ("end_totals", "f8", STARTS),
        ("end_steps", "i8", STARTS),
    ]
    fields: list[Any] = [*physics, *training]
    return np.dtype(fields, align=True)
