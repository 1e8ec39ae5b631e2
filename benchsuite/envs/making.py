"""Choose and build the simulator for an env."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from benchsuite.envs.simulator import GymnasiumSimulator, Simulator
from benchsuite.envs.source import EnvSource

# By the stock env's entry point. They are named, not imported, because importing pybullet prints a banner.
FAST_SIMULATORS = {
    **{
        f"pybullet_envs_gymnasium.gym_locomotion_envs:{robot}BulletEnv": f"benchsuite.envs.bullet.locomotion:{robot}"
        for robot in ("Hopper", "Walker2D", "HalfCheetah", "Ant", "Humanoid")
    },
    **{
        f"pybullet_envs_gymnasium.gym_manipulator_envs:{robot}BulletEnv": f"benchsuite.envs.bullet.manipulation:{robot}"
        for robot in ("Reacher", "Pusher")
    },
}


def make_simulator(
    source: EnvSource, count: int, kwargs: Mapping[str, Any], time_limit: int | None = None, fast: bool = True
) -> Simulator:
    made = [source.make(kwargs, time_limit) for _ in range(count)]
    envs = [env for env, _ in made]
    if len({id(env.unwrapped) for env in envs}) < count:
        raise ValueError(f"{source.name} returned the same env twice. It must make a new one at each call.")
    kind: type[Simulator] = GymnasiumSimulator
    plain = source.is_stock and envs[0].render_mode is None
    if fast and plain and source.entry_point in FAST_SIMULATORS:
        kind = resolve_name(FAST_SIMULATORS[source.entry_point])
    return kind(envs, made[0][1])
