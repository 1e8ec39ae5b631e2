"""What algorithms are made of: learners, targets, and the sources of their batches."""

from benchsuite.experiment.settings import Network as NetworkSettings
from benchsuite.learning.context import Setup
from benchsuite.learning.learner import Learner
from benchsuite.learning.targets import Target
from benchsuite.nn.batch import Batch
from benchsuite.nn.distributions import Distribution
from benchsuite.nn.modes import training

__all__ = ["Batch", "Distribution", "Learner", "NetworkSettings", "Setup", "Target", "training"]
