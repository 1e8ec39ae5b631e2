"""Policies with random weights, without training."""

import numpy as np
from gymnasium import spaces
from toys import ACTIONS, Nested

from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.nn.layers import Initializer
from benchsuite.nn.networks import Blueprint
from benchsuite.nn.policy import Policy

OBSERVATIONS = {
    "vector": spaces.Box(-2, 2, (3,)),
    "scalar": spaces.Box(-2, 2, (), np.float64),
    "square": spaces.Box(-2, 2, (2, 2)),
    "image": spaces.Box(0, 255, (5, 5, 3), np.uint8),
    "discrete": spaces.Discrete(9, start=1),
    "multi": spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-1, 0]]),
    "binary": spaces.MultiBinary(3),
    "tuple": spaces.Tuple([spaces.Discrete(5), spaces.Discrete(5)]),
    "nested": Nested().observation_space,
}
LSTM = {"cell": "lstm", "size": 4, "feed_last": True}


def policy_for(observations=OBSERVATIONS["vector"], actions=ACTIONS["Box"], masked=False, encoder=None, **changes):
    architecture = {"kind": "stochastic", "hidden_sizes": [8], "activation": "tanh", "kwargs": {}, **changes}
    architecture["encoder"] = {"module": encoder, "kwargs": {}, "features": 8}
    layout = ObservationLayout(observations, mask_size=spaces.flatdim(actions) * masked)
    return Policy(Blueprint(layout, ActionLayout(actions), architecture, Initializer()))
