"""The five locomotion tasks, with a few batched pybullet calls per env and the maths once for all envs.

The stock envs load the scene; after that only pybullet is called. Their quirks are the task, so they
stay: foot contacts lag a step, the floor counts in the robot's mean position, and costs round in float32.
"""

import math
from typing import Any

import numpy as np
import pybullet
from numpy.typing import NDArray

from benchsuite.envs.simulator import Result, Simulator
from benchsuite.envs.wrappers import Env

TARGET_X = 1000.0
Array = NDArray[Any]


class Locomotion(Simulator):
    terminates = True
    fixed_height: float | None = None  # what heights are measured from, if not the episode's first

    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        super().__init__(envs, time_limit)
        stock: Any = envs[0].unwrapped
        robot, joints = stock.robot, stock.robot.ordered_joints
        self.clients: list[int] = [env.unwrapped.physicsClientId for env in envs]  # type: ignore[attr-defined]
        self.body, self.torso = robot.objects[0], robot.robot_body.bodyPartIndex
        self.joints = [joint.jointIndex for joint in joints]
        self.links = [part.bodyPartIndex for part in robot.parts.values() if part.bodyPartIndex >= 0]
        self.part_count = len(robot.parts)  # the floor is one of them, and lies at the origin
        self.feet = {foot.bodyPartIndex: column for column, foot in enumerate(robot.feet)}
        ((self.floor, _),) = stock.ground_ids
        self.lower = np.array([joint.lowerLimit for joint in joints])
        self.span = np.array([joint.upperLimit for joint in joints]) - self.lower
        self.gains = self.motor_gains(robot)
        self.costs = stock.electricity_cost, stock.stall_torque_cost, stock.joints_at_limit_cost
        self.duration = stock.scene.dt
        self.heights, self.distances = [0.0] * len(envs), [0.0] * len(envs)
        self.contacts = [[0.0] * len(self.feet) for _ in envs]

    def motor_gains(self, robot: Any) -> Array:
        return np.array([robot.power * joint.power_coef for joint in robot.ordered_joints])

    def alive_bonus(self, height: float, pitch: float, contacts: list[float]) -> float:
        return 1.0 if height > 0.8 and abs(pitch) < 1.0 else -1.0

    def reset(self, indices: list[int], seeds: list[int]) -> Array:
        for index, seed in zip(indices, seeds):
            client = self.clients[index]
            self.envs[index].forget()  # type: ignore[attr-defined]
            for joint, angle in zip(
                self.joints, np.random.default_rng(seed).uniform(-0.1, 0.1, len(self.joints)).tolist()
            ):
                pybullet.resetJointState(self.body, joint, angle, 0, client)
            self.contacts[index] = [0.0] * len(self.feet)
        return self._observations([self._read(index, first=True) for index in indices])[0]

    def step(self, indices: list[int], actions: Array) -> Result:
        body, joints, feet, floor = self.body, self.joints, self.feet, self.floor
        rows, alive, progress = [], [], []
        for index, torques in zip(indices, (actions.clip(-1, 1) * self.gains).tolist()):
            client, distance = self.clients[index], self.distances[index]
            pybullet.setJointMotorControlArray(
                body, joints, pybullet.TORQUE_CONTROL, forces=torques, physicsClientId=client
            )
            pybullet.stepSimulation(client)
            rows.append(row := self._read(index))
            alive.append(self.alive_bonus(row[0] + self.heights[index], row[7], self.contacts[index]))
            progress.append(distance - self.distances[index])
            contacts = self.contacts[index] = [0.0] * len(feet)
            for point in pybullet.getContactPoints(body, floor, physicsClientId=client):
                if point[3] in feet:
                    contacts[feet[point[3]]] = 1.0

        observations, angles, speeds = self._observations(rows)
        electricity, stall, at_limit = self.costs
        motors = (electricity * np.abs(actions * speeds) + stall * np.square(actions)).sum(1) / len(joints)
        bonus = np.array(alive)
        rewards = bonus + np.array(progress) / self.duration + motors + at_limit * (np.abs(angles) > 0.99).sum(1)
        return observations, rewards, (bonus < 0) & self.terminates, np.zeros(len(indices), bool)

    def _read(self, index: int, first: bool = False) -> list[float]:
        """One env's observation, with its joints not yet scaled. For so few numbers, `math` beats NumPy."""
        body, client = self.body, self.clients[index]
        links = pybullet.getLinkStates(body, self.links, 0, 0, client)
        if self.torso < 0:
            (x, y, z), orientation = pybullet.getBasePositionAndOrientation(body, client)
            forward, sideways, upward = pybullet.getBaseVelocity(body, client)[0]
        else:
            torso = pybullet.getLinkState(body, self.torso, 1, 0, client)
            x, y, z, orientation, (forward, sideways, upward) = 0.0, 0.0, torso[0][2], torso[1], torso[6]
        for link in links:
            position = link[0]
            x += position[0]
            y += position[1]
        ahead, aside = TARGET_X - x / self.part_count, -y / self.part_count
        self.distances[index] = math.hypot(ahead, aside)
        if first:
            self.heights[index] = self.fixed_height or z
        roll, pitch, yaw = pybullet.getEulerFromQuaternion(orientation)
        bearing, cosine, sine = math.atan2(aside, ahead) - yaw, math.cos(yaw), math.sin(yaw)
        row = [
            z - self.heights[index], math.sin(bearing), math.cos(bearing),
            0.3 * (cosine * forward + sine * sideways), 0.3 * (cosine * sideways - sine * forward), 0.3 * upward,
            roll, pitch,
        ]  # fmt: skip
        for joint in pybullet.getJointStates(body, self.joints, client):
            row += joint[:2]
        return row + self.contacts[index]

    def _observations(self, rows: list[list[float]]) -> tuple[Array, Array, Array]:
        """The observations, and the joints' scaled angles and speeds before they are clipped."""
        values, end = np.array(rows), 8 + 2 * len(self.joints)
        values[:, 8:end:2] = 2 * (values[:, 8:end:2] - self.lower) / self.span - 1
        values[:, 9:end:2] *= 0.1
        single = values.astype(np.float32)
        return single.clip(-5, 5), single[:, 8:end:2], single[:, 9:end:2]


class Hopper(Locomotion):
    pass


class Walker2D(Locomotion):
    pass


class HalfCheetah(Locomotion):
    terminates = False

    def alive_bonus(self, height: float, pitch: float, contacts: list[float]) -> float:
        kneeling = contacts[1] or contacts[2] or contacts[4] or contacts[5]
        return 1.0 if abs(pitch) < 1.0 and not kneeling else -1.0


class Ant(Locomotion):
    def alive_bonus(self, height: float, pitch: float, contacts: list[float]) -> float:
        return 1.0 if height > 0.26 else -1.0


class Humanoid(Locomotion):
    fixed_height = 0.8

    def motor_gains(self, robot: Any) -> Array:
        # The stock env multiplies in float32 here, and the last bit of a torque changes a trajectory.
        return np.array([power * robot.power for power in robot.motor_power], np.float32)

    def alive_bonus(self, height: float, pitch: float, contacts: list[float]) -> float:
        return 2.0 if height > 0.78 else -1.0
