"""Multi-agent PPO (https://arxiv.org/abs/2103.01955): independent PPO whose critics see the whole team."""

from benchsuite.algorithms.ippo import IPPO
from benchsuite.experiment.team_settings import MAPPOSettings


class MAPPO(IPPO):
    Settings = MAPPOSettings
    settings: MAPPOSettings
    has_central_critic = True
