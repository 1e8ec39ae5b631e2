"""The algorithms. Subclass one to make your own."""

from benchsuite.algorithms.a2c import A2C
from benchsuite.algorithms.iwpg import IWPG
from benchsuite.algorithms.npg import NPG
from benchsuite.algorithms.ppo import PPO
from benchsuite.algorithms.trpo import TRPO

__all__ = ["A2C", "IWPG", "NPG", "PPO", "TRPO"]
