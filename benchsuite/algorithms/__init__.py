"""The algorithms and their bases. Subclass one to make your own."""

from benchsuite.algorithms.a2c import A2C
from benchsuite.algorithms.actor_critic import ActorCritic
from benchsuite.algorithms.apex import Apex
from benchsuite.algorithms.bc import BC
from benchsuite.algorithms.crossq import CrossQ
from benchsuite.algorithms.ddpg import DDPG
from benchsuite.algorithms.dqn import DQN
from benchsuite.algorithms.droq import DroQ
from benchsuite.algorithms.es import ES
from benchsuite.algorithms.ippo import IPPO
from benchsuite.algorithms.iql import IQL
from benchsuite.algorithms.iwpg import IWPG
from benchsuite.algorithms.mappo import MAPPO
from benchsuite.algorithms.npg import NPG
from benchsuite.algorithms.off_policy import OffPolicy
from benchsuite.algorithms.on_policy import OnPolicy
from benchsuite.algorithms.ppo import PPO
from benchsuite.algorithms.qmix import QMIX
from benchsuite.algorithms.r2d1 import R2D1
from benchsuite.algorithms.sac import SAC
from benchsuite.algorithms.td3 import TD3
from benchsuite.algorithms.td3bc import TD3BC
from benchsuite.algorithms.tqc import TQC
from benchsuite.algorithms.trpo import TRPO

__all__ = [
    "A2C", "BC", "DDPG", "DQN", "ES", "IPPO", "IQL", "IWPG", "MAPPO", "NPG", "PPO", "QMIX", "R2D1", "SAC", "TD3",
    "TD3BC", "TQC", "TRPO", "ActorCritic", "Apex", "CrossQ", "DroQ", "OffPolicy", "OnPolicy",
]  # fmt: skip
