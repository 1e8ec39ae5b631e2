"""From actions to a step of the physics."""

from typing import Any

import numpy as np
import pybullet
from numpy.typing import NDArray


def clipped(values: NDArray[Any], limit: float) -> NDArray[Any]:
    """On few numbers, this takes half the time of `clip`."""
    result: NDArray[Any] = np.minimum(np.maximum(values, -limit), limit)
    return result


def drive(body: int, joints: list[int], torques: list[float], client: int) -> None:
    pybullet.setJointMotorControlArray(body, joints, pybullet.TORQUE_CONTROL, forces=torques, physicsClientId=client)
    pybullet.stepSimulation(client)
