"""The five locomotion tasks, with a few batched pybullet calls per env and the maths once for all envs.

The stock envs load the scene; after that only pybullet is called. Their quirks are the task, so they
stay: foot contacts lag a step, the floor counts in the robot's mean position, and costs round in float32.
"""

import math
from typing import Any

import numpy as np
import pybullet
from numpy.typing import NDArray

from benchsuite.envs.bullet.motors import clipped, drive
from benchsuite.envs.simulator import Result, Simulator
from benchsuite.envs.wrappers import Env

TARGET_X = 1000.0
BODY_COLUMNS = 8  # of an observation, before the joints'
ANY_LINK = -2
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
        self.ranges = [(joint.lowerLimit, (joint.upperLimit - joint.lowerLimit) / 2) for joint in joints]
        end = BODY_COLUMNS + 2 * len(joints)
        self.angle_columns, self.speed_columns = slice(BODY_COLUMNS, end, 2), slice(BODY_COLUMNS + 1, end, 2)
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
        rows: list[float] = []
        for index, seed in zip(indices, seeds):
            client = self.clients[index]
            self.envs[index].forget()  # type: ignore[attr-defined]
            angles = np.random.default_rng(seed).uniform(-0.1, 0.1, len(self.joints))
            for joint, angle in zip(self.joints, angles.tolist()):
                pybullet.resetJointState(self.body, joint, angle, 0, client)
            self.contacts[index] = [0.0] * len(self.feet)
            rows += self._read(index, first=True)
        return clipped(np.array(rows, np.float32).reshape(len(indices), -1), 5)

    def step(self, indices: list[int], actions: Array) -> Result:
        body, joints, feet, floor = self.body, self.joints, self.feet, self.floor
        rows, earnings, fallen = [], [], []
        for index, torques in zip(indices, (clipped(actions, 1) * self.gains).tolist()):
            client, distance = self.clients[index], self.distances[index]
            drive(body, joints, torques, client)
            row = self._read(index)
            rows += row
            bonus = self.alive_bonus(row[0] + self.heights[index], row[7], self.contacts[index])
            earnings.append(bonus + (distance - self.distances[index]) / self.duration)
            fallen.append(bonus < 0 and self.terminates)
            contacts = self.contacts[index] = [0.0] * len(feet)
            for point in pybullet.getContactPoints(body, floor, ANY_LINK, ANY_LINK, client):
                if point[3] in feet:
                    contacts[feet[point[3]]] = 1.0

        values = np.array(rows, np.float32).reshape(len(indices), -1)
        angles, speeds = values[:, self.angle_columns], values[:, self.speed_columns]
        electricity, stall, at_limit = self.costs
        efforts = electricity * np.abs(actions * speeds) + stall * (actions * actions)
        motors = np.add.reduce(efforts, 1) / len(joints)
        stuck = np.add.reduce(np.abs(angles) > 0.99, 1)
        rewards = np.array(earnings) + motors + at_limit * stuck
        return clipped(values, 5), rewards, np.array(fallen), np.zeros(len(indices), bool)

    def _read(self, index: int, first: bool = False) -> list[float]:
        """One env's observation, not yet clipped. For so few numbers, `math` beats NumPy."""
        body, client = self.body, self.clients[index]
        if self.torso < 0:
            (x, y, z), orientation = pybullet.getBasePositionAndOrientation(body, client)
            forward, sideways, upward = pybullet.getBaseVelocity(body, client)[0]
        else:
            torso = pybullet.getLinkState(body, self.torso, 1, 0, client)
            x = y = 0.0
            z, orientation = torso[0][2], torso[1]
            forward, sideways, upward = torso[6]
        for link in pybullet.getLinkStates(body, self.links, 0, 0, client):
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
        for joint, (lower, radius) in zip(pybullet.getJointStates(body, self.joints, client), self.ranges):
            row += (joint[0] - lower) / radius - 1, 0.1 * joint[1]
        return row + self.contacts[index]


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
