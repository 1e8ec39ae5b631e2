"""Make an episode of a stock PyBullet env depend on its seed alone."""

from collections.abc import Iterable
from typing import Any
from unittest.mock import patch

import gymnasium
import pybullet


def forget_contacts(client: int, bodies: Iterable[int]) -> None:
    """Drop the collision pairs that earlier episodes left, which `restoreState` keeps and which change later contacts.

    Setting a collision filter is the one call that rebuilds the broad-phase entries of all of a body's links. This one
    changes nothing else, since the base never meets itself.
    """
    for body in bodies:
        pybullet.setCollisionFilterPair(body, body, -1, -1, 1, client)


class FreshEpisodes(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Every episode is the one that a new env gives after one throwaway reset."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        # A stock env joins a shared-memory physics server if the machine runs one, and all envs would share its world.
        with patch.object(pybullet, "SHARED_MEMORY", pybullet.DIRECT):
            env.reset(seed=0)  # the very first episode leaves the floor out of the robot's mean position

    def forget(self) -> None:
        stock: Any = self.unwrapped
        if hasattr(stock, "stateId"):
            pybullet.restoreState(stock.stateId, physicsClientId=stock.physicsClientId)
        forget_contacts(stock.physicsClientId, stock.robot.objects)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.forget()
        return self.env.reset(seed=seed, options=options)
