"""Making, vectorising and seeding envs. Importing it registers the PyBullet ids."""

import gymnasium
import pybullet_envs_gymnasium  # noqa: F401

if "KukaBulletEnv-v0" not in gymnasium.registry:
    gymnasium.register(
        "KukaBulletEnv-v0", "benchsuite.envs.bullet.kuka:KukaEnv", max_episode_steps=1000, reward_threshold=5.0
    )
