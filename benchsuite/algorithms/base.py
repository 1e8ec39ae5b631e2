"""What the training loop asks of an algorithm, and the parts that all of them share."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from benchsuite.algorithms.ownership import Ownership
from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.envs.vector import Transition
from benchsuite.errors import BadInput, NotFinite
from benchsuite.experiment.settings import AlgorithmSettings, Network
from benchsuite.learning.batches import Batch
from benchsuite.learning.losses import LossGradient
from benchsuite.learning.optimizers import OPTIMIZERS
from benchsuite.learning.rewards import RewardScaler
from benchsuite.learning.tables import Rows, Scrutiny, Table
from benchsuite.nn.layers import Initializer
from benchsuite.nn.networks import Blueprint, Target, Weights
from benchsuite.nn.policy import Policy
from benchsuite.ranks import Ranks
from benchsuite.saving.state import EXTRA_STATE, Stateful, built_in_attributes, is_built_in, restore_values, save_values
from benchsuite.seeding import derive_seed, stream


@dataclass(frozen=True)
class Setup:
    settings: Any
    observations: ObservationLayout
    actions: ActionLayout
    ranks: Ranks
    seed: int


class Algorithm(Stateful, ABC):
    Settings: ClassVar[type[AlgorithmSettings]]
    table: Table
    segment_epochs = 0
    """How many epochs' segments, beside `state_dict`, make up the algorithm's state."""

    def __init__(self, setup: Setup, kind: str, network: Network, **architecture: Any) -> None:
        """`kind`, `network` and `architecture` describe the actor."""
        self.settings, self.ranks, self._setup = setup.settings, setup.ranks, setup
        self.traced: bool = self.settings.traced and self.settings.device == "cpu"
        self.steps = 0
        """Env steps that all ranks have taken."""
        self.progress = 0.0
        """The share of the run that was over at the previous update. Schedules follow it."""
        self._last_step = self.settings.epochs * self.settings.epoch_steps
        self._initializer = Initializer(self.settings.initialization, derive_seed(setup.seed, "weights"))
        has_users_code = not is_built_in(type(self)) or self.settings.encoder.module is not None
        self.scrutiny = Scrutiny() if has_users_code else None
        self.ownership = Ownership(self)
        blueprint = self.blueprint(network, kind=kind, **architecture)
        self.policy = Policy(blueprint, self.traced, self.settings.device, checked=has_users_code)
        self._actor: Any = self.policy.actor
        self.memory = self.policy.new_memory(self.ranks.local_envs)
        self.reward_scaler = RewardScaler(self.ranks.local_envs, self.settings.gamma)
        self._metrics: dict[str, list[float]] = defaultdict(list)

    def blueprint(self, network: Network, **more: Any) -> Blueprint:
        shared = {name: dict(value) for name, value in self.settings if name in ("encoder", "recurrent")}
        architecture = {"hidden_sizes": network.hidden_sizes, "activation": network.activation, **shared, **more}
        return Blueprint(self._setup.observations, self._setup.actions, architecture, self._initializer)

    def new_table(self, length: int = 1, kind: type[Table] = Table) -> Table:
        return kind(self.ranks, self.traced, self.settings.device, length, scrutiny=self.scrutiny)

    def advance_schedules(self) -> None:
        self.progress = self.steps / self._last_step

    def start_epoch(self, epoch: int) -> None:
        if self.scrutiny:
            self.scrutiny.epoch = epoch
        # Keyed by epoch, so checkpoints hold no generators. All ranks draw the same numbers and keep their share.
        self._exploration, self._sampling = (
            stream(self._setup.seed, purpose, epoch) for purpose in ("exploration", "sampling")
        )

    @abstractmethod
    def act(self, observations: NDArray[Any]) -> NDArray[Any]:
        """Exploring actions for this rank's envs."""

    def observe(self, observations: NDArray[Any], actions: NDArray[Any], transition: Transition) -> None:
        """Subclasses store the step, and learn if it is time."""
        self.steps += self.ranks.num_envs
        if self.memory:
            self.memory.advance(actions, transition.rewards, transition.ended)

    def log(self, name: str, value: float) -> None:
        """The epoch's row gets the mean of the values logged under each name."""
        self._metrics[name].append(value)

    def end_epoch(self) -> dict[str, float]:
        metrics, self._metrics = self._metrics, defaultdict(list)
        return {name: math.fsum(values) / len(values) for name, values in metrics.items()}

    def forget_episodes(self, envs: list[int]) -> None:
        """These local envs could not be restored, and begin new episodes."""
        self.reward_scaler.returns[envs] = 0
        if self.memory:
            self.memory.restart(envs)

    def other_networks(self) -> dict[str, Any]:
        """The weights that are not the policy's, such as a critic's."""
        return save_values(
            {
                name: value
                for name, value in vars(self).items()
                if isinstance(value, nn.Module) and not name.startswith("_")
            }
        )

    def take_weights(self, policy: dict[str, Any], networks: dict[str, Any]) -> None:
        """Start from another run's exported policy and, with `init_critics`, its other networks."""
        theirs, ours = _shapes(policy["state"]["actor"]), _shapes(self.policy.state_dict()["actor"])
        if theirs != ours:
            raise BadInput(f"init_from has a policy of {theirs}, but this run needs {ours}.")
        architecture = self.policy.export()["architecture"]
        for name in ("kind", "activation", "dueling", "atoms"):
            theirs, ours = policy["architecture"].get(name), architecture.get(name)
            if theirs != ours:
                raise BadInput(f"init_from has a policy whose {name} is {theirs}, but this run's is {ours}.")
        self.policy.load_state_dict(policy["state"])
        for name, own in self.other_networks().items() if self.settings.init_critics else ():
            if _shapes(networks.get(name, {})) != _shapes(own):
                raise BadInput(
                    f"init_from has {_shapes(networks.get(name, {})) or 'nothing'} for `{name}`, but this run needs "
                    f"{_shapes(own)}. To take the policy alone, set init_critics to false."
                )
            restore_values(vars(self), {name: networks.get(name, {})})
        for part in vars(self).values():
            if isinstance(part, Target):
                part.follow(1)

    def segment(self) -> dict[str, Any]:
        """What this epoch added to state that is too large to save whole."""
        raise NotImplementedError

    def load_segment(self, segment: dict[str, Any]) -> None:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """The state of the built-in classes. What a subclass adds is saved beside it."""
        public = {name for name in built_in_attributes(type(self)) if not name.startswith("_")}
        return save_values({name: value for name, value in vars(self).items() if name in public})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        names = built_in_attributes(type(self))
        restore_values(vars(self), {name: saved for name, saved in state.items() if name in names})


def _shapes(weights: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in weights.items() if not name.endswith(EXTRA_STATE)}


class Learner(Stateful):
    """Lowers one per-sample loss by moving one network's weights."""

    def __init__(
        self, algorithm: Algorithm, name: str, loss: Callable[[Batch], Tensor], weights: Weights, network: Network
    ) -> None:
        check = algorithm.ownership.check if algorithm.scrutiny else None
        self.gradient = LossGradient(loss, weights, algorithm.table, check)
        algorithm.ownership.trained.append(weights)
        self.optimizer = OPTIMIZERS[network.optimizer](weights.vector, network.epsilon, network.max_grad_norm)
        self.weights, self._algorithm, self._name, self._network = weights, algorithm, name, network

    def evaluate(self, rows: Rows) -> tuple[NDArray[np.float32], float]:
        """The gradient and the loss on these global rows."""
        result = self.gradient(rows)
        gradient, loss = result[:-1], float(result[-1])
        if not math.isfinite(result.dot(result)) and not np.isfinite(result).all():
            what = "gradient of the " if math.isfinite(loss) else ""
            raise NotFinite(f"The {what}{self._name} loss is not finite ({loss}) at step {self._algorithm.steps}.")
        self._algorithm.log(f"loss/{self._name}", loss)
        return gradient, loss

    def step(self, rows: Rows) -> None:
        network = self._network
        self.optimizer.step(
            self.evaluate(rows)[0], network.lr * (1 - self._algorithm.progress if network.anneal_lr else 1)
        )
