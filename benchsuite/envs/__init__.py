"""Making, vectorising and seeding envs. Importing it registers the PyBullet ids, if PyBullet is installed."""

from importlib import import_module
from importlib.util import find_spec

import gymnasium

HAS_BULLET = all(map(find_spec, ["pybullet", "pybullet_envs_gymnasium"]))

if HAS_BULLET:
    import_module("pybullet_envs_gymnasium")
    if "KukaBulletEnv-v0" not in gymnasium.registry:
        gymnasium.register(
            "KukaBulletEnv-v0", "benchsuite.envs.bullet.kuka:KukaEnv", max_episode_steps=1000, reward_threshold=5.0
        )
