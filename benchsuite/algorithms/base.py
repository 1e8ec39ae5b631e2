"""What the training loop asks of an algorithm, and the tools that all algorithms have."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from numpy.typing import NDArray
from pydantic import ValidationError
from torch import Tensor

from benchsuite.compile import Compiler
from benchsuite.envs.vector import Transition
from benchsuite.errors import BadInput
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.settings import Network as NetworkSettings
from benchsuite.learning.computing import Computations
from benchsuite.learning.context import Context, Setup
from benchsuite.learning.learner import Learner, Trainable
from benchsuite.learning.metrics import Metrics
from benchsuite.learning.overrides import check_names
from benchsuite.learning.ownership import Ownership
from benchsuite.learning.randomness import same_on_all_ranks
from benchsuite.learning.rewards import RewardTransform
from benchsuite.learning.sharing import PerSample
from benchsuite.learning.sources.infos import check_info_fields
from benchsuite.learning.table import Table
from benchsuite.nn.batch import Batch
from benchsuite.nn.layers import Initializer
from benchsuite.nn.networks import Blueprint, Network
from benchsuite.nn.policy import Policy
from benchsuite.saving.state import Stateful, built_in_attributes, is_built_in, restore_values, save_values
from benchsuite.seeding import derive_seed, stream

SHAPE_OF_A_NETWORK = {"hidden_sizes", "activation", "dropout", "normalization", "module", "kwargs"}


class Algorithm(Stateful, ABC):
    Settings: ClassVar[type[AlgorithmSettings]]
    info_fields: Sequence[str] = ()
    """Keys of the env's `info` that become fields of the batch."""
    policy_class = Policy
    batch: Table
    segment_epochs = 0
    """How many epochs' segments, beside `state_dict`, make up the algorithm's state."""

    def __init__(self, setup: Setup, kind: str, network: NetworkSettings, **architecture: Any) -> None:
        """`kind`, `network` and `architecture` describe the actor."""
        self.settings = settings = setup.settings
        self.ranks = setup.ranks
        self.steps = 0
        """Env steps that all ranks have taken."""
        self.progress = 0.0
        """The share of the run that was over at the previous update."""
        self._setup = setup
        self._last_step = settings.epochs * settings.epoch_steps
        self._initializer = Initializer(settings.initialization, derive_seed(setup.seed, "weights"))
        check_info_fields(self.info_fields)
        check_names(type(self))

        has_users_code = not is_built_in(type(self)) or settings.has_users_modules
        self._is_on_gpu = settings.device != "cpu"
        exchanges_through_host = self._is_on_gpu and self.ranks.size > 1
        self.compiler = Compiler(settings.traced and not exchanges_through_host, has_users_code, settings.device)
        # Ranks must draw alike wherever that can steer them, or set their batch statistics apart.
        self._draws = self.ranks.size > 1 and (has_users_code or any(part.dropout for part in settings.networks))
        self._context = Context(setup, self.compiler, Metrics(settings.device))
        self._clock = self._context.clock
        self._metrics = self._context.metrics
        self._computations = Computations(self._context)
        self._learners: list[Learner] = []
        self.ownership = Ownership(self, self._learners)

        self.policy = self.policy_class(
            self.blueprint(network, kind=kind, **architecture), self.compiler, settings.device
        )
        self.actor: Any = self.policy.actor
        self.ownership.keep("actor")
        self.memory = self.policy.new_memory(self.ranks.local_envs)
        self.reward_transform = RewardTransform(settings, self.ranks)

    # What an algorithm's file defines, and what it may call.

    @abstractmethod
    def update(self) -> None:
        """Learn from `self.batch`."""

    def shape_rewards(self, batch: Batch) -> Tensor:
        """The rewards to learn from. It sees each step once, after `clip_rewards` and before `scale_rewards`."""
        return batch.rewards

    def make_network(self, settings: NetworkSettings, outputs: int, takes_actions: bool = False) -> Network:
        """A seeded network, which is called on observations and, if it takes them, actions."""
        blueprint = self.blueprint(settings, recurrent=None)
        return Network(blueprint, outputs, takes_actions=takes_actions).to(self.settings.device)

    def add_learner(
        self,
        name: str,
        loss: PerSample,
        trained: Trainable | Sequence[Trainable],
        settings: NetworkSettings | None = None,
        **changes: Any,
    ) -> Learner:
        """`settings` and `changes` to them, such as `lr`, describe its optimizer."""
        if any(learner.name == name for learner in self._learners):
            raise BadInput(f"There already is a learner called {name!r}. Choose another name.")
        settings = settings or NetworkSettings()
        try:
            settings = type(settings).model_validate(dict(settings) | changes) if changes else settings
        except ValidationError as error:
            raise BadInput(f"Bad settings for the {name} learner: {error}") from None
        inspect = self.ownership.check if self.compiler.checked else None
        parts = [trained] if isinstance(trained, Trainable) else list(trained)
        self._learners.append(Learner(name, loss, parts, settings, self._context, inspect))
        return self._learners[-1]

    def compute(self, function: PerSample, batch: Table | None = None) -> Tensor:
        """What `function` gives for each sample of `self.batch`, without gradients."""
        return self._computations(function, self.batch if batch is None else batch)

    def log(self, name: str, value: float | Tensor) -> None:
        """The epoch's row gets the mean of the values logged under each name."""
        self._metrics.log(name, value)

    def schedule(self, start: float, end: float, share: float = 1.0) -> Tensor:
        """The present value of one that moves evenly from `start` to `end` over this share of the run."""
        if not self._clock.has_started():
            raise BadInput("self.schedule gives the present value, so call it where that is used, not in __init__.")
        return self._clock.schedule(start, end, share)

    def every(self, updates: int) -> bool:
        """Whether this update's number, counted from 1, is a multiple of `updates`."""
        return self._clock.every(updates)

    # What the bases and the training loop call.

    def blueprint(self, network: NetworkSettings, **more: Any) -> Blueprint:
        shape = {name: value for name, value in network if name in SHAPE_OF_A_NETWORK}
        shared = {name: dict(value) for name, value in self.settings if name in ("encoder", "recurrent")}
        architecture = shape | shared | {"precision": self.settings.precision} | more
        return Blueprint(self._setup.observations, self._setup.actions, architecture, self._initializer)

    def _replaces(self, method: Callable[..., Any]) -> bool:
        return getattr(getattr(self, method.__name__), "__func__", None) is not method

    def _shaped_rewards(self, batch: Table) -> Tensor:
        rewards = self.compute(self.shape_rewards, batch)
        if rewards.numel() != len(batch):
            raise BadInput(
                f"shape_rewards must give a number for each of {len(batch)} samples, not {tuple(rewards.shape)}."
            )
        return rewards.reshape(-1).float()

    def start_epoch(self, epoch: int) -> None:
        self.compiler.epoch = epoch
        self._clock.set_progress(self.progress)
        self._initializer.generator.manual_seed(derive_seed(self._setup.seed, "weights", epoch))
        # Keyed by epoch, so checkpoints hold no generators. All ranks draw the same numbers and keep their share.
        self._exploration = stream(self._setup.seed, "exploration", epoch)
        self._sampling = stream(self._setup.seed, "sampling", epoch)

    @abstractmethod
    def act(self, observations: NDArray[Any]) -> NDArray[Any]:
        """Exploring actions for this rank's envs."""

    def observe(self, observations: NDArray[Any], actions: NDArray[Any], transition: Transition) -> None:
        """The bases store the step, and learn if it is time."""
        self.steps += self.ranks.num_envs
        if self.memory:
            self.memory.advance(actions, transition.rewards, transition.ended)

    def _learn(self, number: int) -> None:
        """One update, with all that goes before and after it."""
        self._clock.set_update(number)
        if self._draws:
            with same_on_all_ranks(self.ranks):
                self._prepare_and_update()
        else:
            self._prepare_and_update()
        if self.compiler.checked:
            self.ownership.check_networks()
        if not self._is_on_gpu:  # there it would wait for the update, so the loop asks once an epoch
            self.check_finite()

    def check_finite(self) -> None:
        for learner in self._learners:
            learner.check_finite(self.steps)

    @abstractmethod
    def _prepare_and_update(self) -> None: ...

    def advance_schedules(self) -> None:
        self.progress = self.steps / self._last_step
        self._clock.set_progress(self.progress)

    def end_epoch(self) -> dict[str, float]:
        return self._metrics.take()

    def doubts_at_end(self) -> list[str]:
        """What those who read the run's score should know."""
        return self.ownership.doubts()

    def forget_episodes(self, envs: list[int]) -> None:
        """These local envs could not be restored, and begin new episodes."""
        self.reward_transform.returns[envs] = 0
        if self.memory:
            self.memory.restart(envs)

    def segment(self) -> dict[str, Any]:
        """What this epoch added to state that is too large to save whole."""
        raise NotImplementedError

    def load_segment(self, segment: dict[str, Any]) -> None:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """The state of the built-in classes. What a subclass adds is saved beside it."""
        saved = {name for name in built_in_attributes(type(self)) if not name.startswith("_")}
        saved.remove("actor")  # the policy has it
        return save_values({name: value for name, value in vars(self).items() if name in saved})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        names = built_in_attributes(type(self))
        restore_values(vars(self), {name: saved for name, saved in state.items() if name in names})
