"""KukaBulletEnv-v0: steer a descending gripper to a block in a tray. The task and its assets are PyBullet's."""

import math
import os
from typing import Any

import gymnasium
import numpy as np
import pybullet
import pybullet_data
from numpy.typing import NDArray
from pybullet_utils.bullet_client import BulletClient

from benchsuite.envs.bullet.stock import forget_contacts

Array = NDArray[np.float32]

FLANGE, GRIPPER = 6, 7
REST_ANGLES = (
    0.006418, 0.413184, -0.011401, -1.589317, 0.005379, 1.137684, -0.006539,
    0.000048, -0.299912, 0.0, -0.000043, 0.299960, 0.0, -0.000200,
)  # fmt: skip
ARM_FORCE, OPEN = 200.0, 0.3
WIDTH, HEIGHT = 480, 360


class KukaEnv(gymnasium.Env[Array, Array]):
    """Actions move the gripper in x and y and turn it.

    When it reaches the tray it closes and lifts, which ends the episode.

    A step costs ten times the flange's distance to the block plus ten times the turn; a lifted block pays 10,000.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 240}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Box(-1, 1, (3,), np.float32)
        self.observation_space = gymnasium.spaces.Box(-100, 100, (9,), np.float32)
        self.world = world = BulletClient(pybullet.GUI if render_mode == "human" else pybullet.DIRECT)
        # The scene is loaded once and restored at each reset, since every load leaks memory.
        world.setPhysicsEngineParameter(numSolverIterations=150, fixedTimeStep=1 / 240, deterministicOverlappingPairs=1)
        world.setGravity(0, 0, -10)
        assets = pybullet_data.getDataPath()
        world.loadURDF(os.path.join(assets, "plane.urdf"), (0, 0, -1))
        world.loadURDF(os.path.join(assets, "table/table.urdf"), (0.5, 0, -0.82))
        self.block = world.loadURDF(os.path.join(assets, "block.urdf"), (0.55, 0, -0.15))
        (self.arm,) = world.loadSDF(os.path.join(assets, "kuka_iiwa/kuka_with_gripper2.sdf"))
        world.resetBasePositionAndOrientation(self.arm, (-0.1, 0, 0.07), (0, 0, 0, 1))
        for joint, angle in enumerate(REST_ANGLES):
            world.resetJointState(self.arm, joint, angle)
        self.tray = world.loadURDF(os.path.join(assets, "tray/tray.urdf"), (0.64, 0.075, -0.19), (0, 0, 1, 0))
        self.start = world.saveState()
        self.downward = pybullet.getQuaternionFromEuler((0, -math.pi, 0))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.world.restoreState(self.start)
        forget_contacts(self.world._client, (self.block, self.arm))
        for joint, angle in enumerate(REST_ANGLES):
            self._drive(joint, angle, ARM_FORCE, maxVelocity=1e6)
        across, along, turn = self.np_random.random(3)
        orientation = pybullet.getQuaternionFromEuler((0, 0, 1.57 + math.pi * turn))
        self.world.resetBasePositionAndOrientation(self.block, (0.55 + 0.12 * across, 0.2 * along, -0.15), orientation)
        self.goal, self.turn = [0.537, 0.0, 0.5], 0.0
        self.world.stepSimulation()
        return self._observe(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        across, along, turn = map(float, action)
        self._move(0.005 * across, 0.005 * along, -0.002, 0.05 * turn, OPEN)
        if landed := bool(self.world.getClosestPoints(self.tray, self.arm, 0.005)):
            self._grasp()
        nearest = self.world.getClosestPoints(self.block, self.arm, 1000, -1, FLANGE)
        lifted = self._block_height() > 0.2
        reward = (-10 * nearest[0][8] if nearest else -1000) + 10_000 * lifted - 10 * abs(0.05 * turn)
        return self._observe(), reward, landed, False, {"is_success": lifted}

    def _grasp(self) -> None:
        for step in range(100):
            self._move(0, 0, 0.0001, 0, OPEN * (1 - step / 100))
        for _ in range(1000):
            self._move(0, 0, 0.001, 0, 0)
            if self._block_height() > 0.23 or self.world.getLinkState(self.arm, FLANGE)[0][2] > 0.5:
                break

    def _move(self, across: float, along: float, up: float, turn: float, fingers: float) -> None:
        x, y, z = self.goal
        self.goal = [min(max(x + across, 0.5), 0.65), min(max(y + along, -0.17), 0.22), z + up]
        self.turn += turn
        angles = self.world.calculateInverseKinematics(
            self.arm, FLANGE, self.goal, self.downward, jointDamping=[1e-5] * len(REST_ANGLES)
        )
        for joint in range(FLANGE + 1):
            self._drive(joint, angles[joint], ARM_FORCE, maxVelocity=0.35, positionGain=0.3, velocityGain=1)
        for joint, angle, force in (
            (GRIPPER, self.turn, ARM_FORCE),
            (8, -fingers, 2),
            (11, fingers, 2.5),
            (10, 0, 2),
            (13, 0, 2),
        ):
            self._drive(joint, angle, force)
        self.world.stepSimulation()

    def _drive(self, joint: int, angle: float, force: float, **options: float) -> None:
        self.world.setJointMotorControl2(self.arm, joint, pybullet.POSITION_CONTROL, angle, force=force, **options)

    def _block_height(self) -> float:
        return float(self.world.getBasePositionAndOrientation(self.block)[0][2])

    def _observe(self) -> Array:
        """The gripper's position and Euler angles, then the block's x, y and yaw as the gripper sees them."""
        position, orientation = self.world.getLinkState(self.arm, GRIPPER)[:2]
        inverse = pybullet.invertTransform(position, orientation)
        offset, twist = pybullet.multiplyTransforms(*inverse, *self.world.getBasePositionAndOrientation(self.block))
        angles, yaw = pybullet.getEulerFromQuaternion(orientation), pybullet.getEulerFromQuaternion(twist)[2]
        return np.array([*position, *angles, *offset[:2], yaw], np.float32)

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return None
        view = pybullet.computeViewMatrixFromYawPitchRoll((0.4, 0, 0.1), 1.3, 180, -40, 0, 2)
        projection = pybullet.computeProjectionMatrixFOV(60, WIDTH / HEIGHT, 0.1, 100)
        pixels = self.world.getCameraImage(WIDTH, HEIGHT, view, projection)[2]
        return np.array(pixels, np.uint8).reshape(HEIGHT, WIDTH, 4)[..., :3]

    def close(self) -> None:
        if self.world._client >= 0:
            self.world.disconnect()
