"""Which stock envs have a faster simulator, and the trial that it must pass."""

from pkgutil import resolve_name

import numpy as np

from benchsuite.envs.simulator import GymnasiumSimulator, Simulator, first_steps
from benchsuite.envs.wrappers import Env

_BULLET = "pybullet_envs_gymnasium.gym_"
_CLASSIC = "gymnasium.envs.classic_control"
_MUJOCO = "gymnasium.envs.mujoco"

# By the stock env's entry point. They are named, not imported: pybullet prints a banner, and MuJoCo is an extra.
FAST_SIMULATORS = {
    f"{_BULLET}locomotion_envs:HopperBulletEnv": "bullet.locomotion:Hopper",
    f"{_BULLET}locomotion_envs:Walker2DBulletEnv": "bullet.locomotion:Walker2D",
    f"{_BULLET}locomotion_envs:HalfCheetahBulletEnv": "bullet.locomotion:HalfCheetah",
    f"{_BULLET}locomotion_envs:AntBulletEnv": "bullet.locomotion:Ant",
    f"{_BULLET}locomotion_envs:HumanoidBulletEnv": "bullet.locomotion:Humanoid",
    f"{_BULLET}manipulator_envs:ReacherBulletEnv": "bullet.manipulation:Reacher",
    f"{_BULLET}manipulator_envs:PusherBulletEnv": "bullet.manipulation:Pusher",
    f"{_CLASSIC}.cartpole:CartPoleEnv": "classic.simulators:CartPole",
    f"{_CLASSIC}.pendulum:PendulumEnv": "classic.simulators:Pendulum",
    f"{_CLASSIC}.acrobot:AcrobotEnv": "classic.simulators:Acrobot",
    f"{_CLASSIC}.mountain_car:MountainCarEnv": "classic.simulators:MountainCar",
    f"{_CLASSIC}.continuous_mountain_car:Continuous_MountainCarEnv": "classic.simulators:ContinuousMountainCar",
    f"{_MUJOCO}.half_cheetah_v5:HalfCheetahEnv": "mujoco:HalfCheetah",
    f"{_MUJOCO}.hopper_v5:HopperEnv": "mujoco:Hopper",
    f"{_MUJOCO}.walker2d_v5:Walker2dEnv": "mujoco:Walker2d",
    f"{_MUJOCO}.ant_v5:AntEnv": "mujoco:Ant",
    f"{_MUJOCO}.swimmer_v5:SwimmerEnv": "mujoco:Swimmer",
}


def fast_simulator(entry_point: str, envs: list[Env], time_limit: int | None) -> Simulator | None:
    if entry_point not in FAST_SIMULATORS:
        return None
    kind: type[Simulator] = resolve_name(f"benchsuite.envs.{FAST_SIMULATORS[entry_point]}")
    if not kind.needs_trial:
        return kind(envs, time_limit)
    if _is_patched(envs[0].unwrapped):
        return None
    simulator = kind(envs, time_limit)
    expected, found = (first_steps(each) for each in (GymnasiumSimulator(envs, time_limit), simulator))
    is_alike = expected.shape == found.shape and np.allclose(expected, found, rtol=1e-6, atol=1e-9)
    return simulator if is_alike else None


def _is_patched(stock: Env) -> bool:
    """Whether somebody has replaced a method, which may matter only late in an episode."""
    members = [member for kind in type(stock).__mro__ for member in vars(kind).values()]
    functions = (getattr(member, "fget", member) for member in members)
    modules = {function.__globals__.get("__name__", "") for function in functions if hasattr(function, "__globals__")}
    return not all(module.startswith(("gymnasium.", "typing")) for module in modules)
