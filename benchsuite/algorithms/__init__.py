"""The algorithms. Subclass one to make your own."""

from benchsuite.algorithms.a2c import A2C
from benchsuite.algorithms.ddpg import DDPG
from benchsuite.algorithms.dqn import DQN
from benchsuite.algorithms.iwpg import IWPG
from benchsuite.algorithms.npg import NPG
from benchsuite.algorithms.ppo import PPO
from benchsuite.algorithms.r2d1 import R2D1
from benchsuite.algorithms.sac import SAC
from benchsuite.algorithms.td3 import TD3
from benchsuite.algorithms.trpo import TRPO

__all__ = ["A2C", "DDPG", "DQN", "IWPG", "NPG", "PPO", "R2D1", "SAC", "TD3", "TRPO"]
