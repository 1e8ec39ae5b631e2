"""Reacher and Pusher, with batched pybullet calls and the maths once for all envs. The stock envs do the resets."""

from abc import abstractmethod
from itertools import groupby
from typing import Any

import numpy as np
import pybullet
from numpy.typing import NDArray

from benchsuite.envs.bullet.motors import clipped, drive
from benchsuite.envs.simulator import Result, Simulator
from benchsuite.envs.wrappers import Env

Array = NDArray[Any]
TORQUE = 0.05


class Manipulation(Simulator):
    motors: tuple[str, ...]
    parts: tuple[str, ...]

    def __init__(self, envs: list[Env], time_limit: int | None) -> None:
        super().__init__(envs, time_limit)
        self.stock: list[Any] = [env.unwrapped for env in envs]
        robot = self.stock[0].robot
        joints, parts = robot.ordered_joints, [robot.parts[name] for name in self.parts]
        self.column = {joint.joint_name: column for column, joint in enumerate(joints)}
        self.arm = robot.objects[robot.jdict[self.motors[0]].bodyIndex]
        self.driven = [robot.jdict[name].jointIndex for name in self.motors]
        by_body = groupby(joints, lambda joint: joint.bodies[joint.bodyIndex])
        self.joints = [(body, [joint.jointIndex for joint in group]) for body, group in by_body]
        self.links = [(part.bodies[part.bodyIndex], part.bodyPartIndex) for part in parts]
        self.lower = np.array([joint.lowerLimit for joint in joints])
        self.span = np.array([joint.upperLimit for joint in joints]) - self.lower
        self.potentials = np.zeros(len(envs))

    def reset(self, indices: list[int], seeds: list[int]) -> Array:
        observations = np.array([self.envs[index].reset(seed=seed)[0] for index, seed in zip(indices, seeds)])
        self.potentials[indices] = [self.stock[index].potential for index in indices]
        return observations

    def step(self, indices: list[int], actions: Array) -> Result:
        rows: list[list[float]] = []
        for index, torques in zip(indices, (TORQUE * clipped(actions, 1).astype(np.float64)).tolist()):
            client, row = self.stock[index].physicsClientId, []
            drive(self.arm, self.driven, torques, client)
            for body, joints in self.joints:
                for joint in pybullet.getJointStates(body, joints, client):
                    row += joint[:2]
            for body, link in self.links:
                row += pybullet.getLinkState(body, link, 0, 0, client)[0]
            rows.append(row)
        values, end = np.array(rows), 2 * len(self.lower)
        raw = values[:, :end].reshape(len(rows), -1, 2)
        scaled = np.stack([2 * (raw[..., 0] - self.lower) / self.span - 1, 0.1 * raw[..., 1]], -1)
        observations, rewards = self.task(indices, actions, raw, scaled, values[:, end:])
        never = np.zeros(len(rows), bool)
        return observations.astype(np.float32), rewards, never, never

    @abstractmethod
    def task(
        self, indices: list[int], actions: Array, raw: Array, scaled: Array, positions: Array
    ) -> tuple[Array, Array]:
        """Observations and rewards, from joints (envs, joints, angle and speed) and the positions of `parts`."""


class Reacher(Manipulation):
    motors, parts = ("joint0", "joint1"), ("fingertip", "target")

    def task(
        self, indices: list[int], actions: Array, raw: Array, scaled: Array, positions: Array
    ) -> tuple[Array, Array]:
        (shoulder, shoulder_speed), (elbow, elbow_speed) = (scaled[:, self.column[name]].T for name in self.motors)
        offset = positions[:, :3] - positions[:, 3:]
        target = (raw[:, self.column[name], 0] for name in ("target_x", "target_y"))
        observations = np.array(
            [*target, *offset.T[:2], np.cos(shoulder), np.sin(shoulder), shoulder_speed, elbow, elbow_speed]
        )
        potentials = -100 * np.sqrt(np.square(offset).sum(1))
        progress, self.potentials[indices] = potentials - self.potentials[indices], potentials
        effort = np.abs(actions)
        work = effort[:, 0] * np.abs(shoulder_speed) + effort[:, 1] * np.abs(elbow_speed)
        stuck = np.abs(np.abs(elbow) - 1) < 0.01
        return observations.T.copy(), progress - 0.1 * work - 0.01 * effort.sum(1) - 0.1 * stuck


class Pusher(Manipulation):
    """The stock task, faults included: see "Envs" in the manual."""

    parts = ("fingertip", "object", "target")
    motors = tuple(f"{name}_joint" for name in (
        "shoulder_pan", "shoulder_lift", "upper_arm_roll", "elbow_flex", "forearm_roll", "wrist_flex", "wrist_roll",
    ))  # fmt: skip

    def task(
        self, indices: list[int], actions: Array, raw: Array, scaled: Array, positions: Array
    ) -> tuple[Array, Array]:
        offsets = [self.stock[index].robot.to_target_vec for index in indices]  # fixed at the reset
        observations = np.hstack([raw.reshape(len(raw), -1), scaled.reshape(len(raw), -1), offsets, positions])
        charged = [self.column[name.replace("forearm", "upper_arm")] for name in self.motors]
        work = np.abs(actions * raw[:, charged, 1]).sum(1)
        stuck = (np.abs(scaled[..., 0]) - 1 < 0.01).sum(1)
        return observations, -0.1 * work - 0.01 * actions.sum(1) - 0.1 * stuck
