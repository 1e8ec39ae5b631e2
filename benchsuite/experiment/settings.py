"""The settings of the built-in algorithms.

A value at its class default is left out of a run's identity, so these defaults never change. Tuned values live in YAML.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from benchsuite.annotations import signature
from benchsuite.envs.wrapping import as_wrappers


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


Number = Annotated[float, BeforeValidator(_not_a_switch)]
Whole = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=1)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
BelowOne = Annotated[Number, Field(ge=0, lt=1)]


ANY_ACTIONS = ("Box", "unbounded Box", "Discrete", "MultiDiscrete", "MultiBinary")
Kind = TypeVar("Kind", bound=type)


class Declaration(NamedTuple):
    target: str  # as `module:Class`
    settings_class: type[Any]
    actions: tuple[str, ...]
    revision: int


DECLARED: dict[str, Declaration] = {}


def built_in(name: str, kind: str, actions: tuple[str, ...] = ANY_ACTIONS, revision: int = 1) -> Callable[[Kind], Kind]:
    """Declares an algorithm by its settings, so that planning need not import it, and torch with it.

    The class `kind` is in the file of that name. Raise `revision` when a fix changes its results.
    """

    def declare(settings_class: Kind) -> Kind:
        DECLARED[name] = Declaration(f"benchsuite.algorithms.{kind.lower()}:{kind}", settings_class, actions, revision)
        return settings_class

    return declare


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def _check_call(module: Callable[..., Any] | None, kwargs: dict[str, Any], group: str, *arguments: str) -> None:
    if module is None:
        if kwargs:
            raise ValueError(f"{group}kwargs are for {group}module, which is not set")
        return
    try:
        signature(module).bind(*arguments, **kwargs)
    except TypeError as error:
        call = f"module({', '.join(arguments)}, **{group}kwargs)"
        raise ValueError(f"{group}module is made as {call}, which fails: {error}") from None


class Group(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class RunSettings(Group):
    """What every run has, a training function's included."""

    LOGGING: ClassVar[tuple[str, ...]] = ("tensorboard", "checkpoint_every", "keep_checkpoints", "log_info")
    """These change no result, so they are no part of a run's identity."""

    total_steps: Count = Field(1_000_000, description="Env steps to train for, rounded up to whole epochs.")
    max_episode_steps: Count | None = Field(None, description="Replaces the env's own time limit.")
    env_kwargs: dict[str, Any] = Field({}, description="Arguments of the env.")
    eval_env_kwargs: dict[str, Any] = Field({}, description="Merged over `env_kwargs` for evaluation.")
    wrappers: Annotated[tuple[Any, ...], BeforeValidator(as_wrappers)] = Field(
        (), description="Put around the env, the first innermost. Returns are measured beneath them."
    )
    eval_episodes: Count = Field(10, description="Episodes per evaluation.")
    eval_step_limit: Count = Field(10_000, description="Cuts an evaluation episode of an env with no known time limit.")
    fast_envs: bool = Field(True, description="Batched stepping, where an env has it. `false` selects the stock envs.")
    device: Literal["cpu", "cuda"] = Field("cpu", description="Where the networks run. See [GPUs](gpu.md).")
    tensorboard: bool = Field(True, description="Write TensorBoard events.")


class FunctionSettings(RunSettings):
    """A training function takes any further settings."""

    model_config = ConfigDict(extra="allow")


class Network(Group):
    hidden_sizes: tuple[Annotated[Count, Field(le=65_536)], ...] = Field(
        (64, 64), description="Units per hidden layer."
    )
    activation: Literal["tanh", "relu", "leaky_relu", "elu", "silu"] = Field(
        "tanh", description="After each hidden layer."
    )
    lr: NonNegative = Field(3e-4, description="Learning rate.")
    optimizer: Literal["adam", "adamw", "rmsprop", "sgd"] = Field("adam", description="Steps as in `torch.optim`.")
    epsilon: Positive = Field(1e-8, description="Of Adam and RMSprop.")
    anneal_lr: bool = Field(False, description="Lower the rate linearly to 0 over the run.")
    max_grad_norm: Positive | None = Field(None, description="Clip the gradient to this norm.")
    betas: tuple[BelowOne, BelowOne] = Field((0.9, 0.999), description="Of Adam and AdamW.")
    weight_decay: NonNegative | None = Field(None, description="By default torch's: 0.01 for `adamw`, else 0.")
    dropout: BelowOne = Field(0, description="The share of each hidden layer's units that is dropped in learning.")
    normalization: Literal["layer", "batch"] | None = Field(
        None, description="Before each activation, or batch renormalisation of the inputs and after each activation."
    )
    module: Callable[..., Any] | None = Field(
        None, description="Your own `torch.nn.Module` in place of the layers: `module(inputs, outputs, **kwargs)`."
    )
    kwargs: dict[str, Any] = Field({}, description="Its arguments.")

    @model_validator(mode="after")
    def _module_is_alone(self) -> Self:
        _check_call(self.module, self.kwargs, "", "inputs", "outputs")
        if self.module and (self.dropout or self.normalization):
            raise ValueError("dropout and normalization are for the built-in layers, so set them to 0 and null")
        return self


class Encoder(Group):
    module: Callable[..., Any] | None = Field(
        None, description="Your own `torch.nn.Module`, made as `module(observation_space, **kwargs)`."
    )
    kwargs: dict[str, Any] = Field({}, description="Its arguments.")
    features: Count = Field(256, description="Outputs of the built-in CNN, per image.")


class Recurrence(Group):
    cell: Literal["lstm", "gru"] | None = Field(None, description="A recurrent cell after the hidden layers.")
    size: Count = Field(64, description="Its units.")
    feed_last: bool = Field(False, description="Also feed it the last action and reward.")
    sequence_length: Count = Field(16, description="Steps through which gradients flow.")


class AlgorithmSettings(RunSettings):
    """What the training loop needs."""

    steps_per_epoch: Count = Field(
        2048, description="Env steps per log row, rounded up so that every env takes equally many."
    )
    num_envs: Annotated[Count, Field(le=16_384)] = Field(8, description="Envs stepped together, over all ranks.")
    gamma: Fraction = Field(0.99, description="Discount.")
    eval_every: Whole = Field(0, description="Epochs between evaluations. 0 evaluates only at the end.")
    normalize_observations: bool = Field(False, description="Standardise observations by running statistics.")
    scale_rewards: bool = Field(False, description="Divide rewards by the running deviation of the discounted return.")
    clip_rewards: bool = Field(False, description="Learn from the sign of each reward. Logged returns stay raw.")
    action_masks: bool = Field(False, description="Take only the actions that the env's [mask](masks.md) allows.")
    encoder: Encoder = Encoder()
    eval_sample: bool = Field(False, description="Evaluate with sampled actions, in place of the most likely ones.")
    initialization: Literal["kaiming", "glorot", "orthogonal"] = Field("kaiming", description="Of the weights.")
    init_from: str | None = Field(None, description="A run folder or checkpoint whose weights this run starts from.")
    init_critics: bool = Field(True, description="`init_from` also takes the critics, which must fit.")
    target_return: Number | None = Field(
        None, description="Stop at this `eval/return` or, if `eval_every` is 0, `train/return`."
    )
    max_wall_time: Positive | None = Field(None, description="Stop after the epoch that passes this many seconds.")
    precision: Literal["float32", "bfloat16"] = Field(
        "float32", description="Of the products in hidden layers with at least 64 inputs. Weights stay float32."
    )
    traced: bool = Field(True, description="Use the fast path. `false` runs everything in eager torch.")
    log_info: tuple[str, ...] = Field((), description="Keys of the env's `info` to log, per episode and per step.")
    checkpoint_every: NonNegative = Field(60, description="Seconds between checkpoints.")
    keep_checkpoints: Count = Field(2, description="How many of the newest checkpoints stay.")

    @property
    def epoch_steps(self) -> int:
        return round_up(self.steps_per_epoch, self.num_envs)

    @property
    def epochs(self) -> int:
        return -(-self.total_steps // self.epoch_steps)

    @property
    def follows_budget(self) -> bool:
        """Whether anything that is learned depends on `total_steps`. If not, a longer run can continue a shorter."""
        return any(network.anneal_lr for network in self.networks)

    @property
    def episodes_per_seed(self) -> int:
        """How many of an env's training episodes in a row start alike."""
        return 1

    @property
    def sequence_length(self) -> int:
        return int(self.recurrent.sequence_length) if self.cell else 1  # type: ignore[attr-defined]

    @property
    def cell(self) -> str | None:
        return getattr(getattr(self, "recurrent", None), "cell", None)

    @property
    def networks(self) -> list[Network]:
        return [value for _, value in self if isinstance(value, Network)]

    @property
    def has_users_modules(self) -> bool:
        return bool(self.encoder.module) or any(network.module for network in self.networks)

    def memory(self, observation_bytes: int, stack: int) -> int:
        """Roughly the bytes that the stored steps take."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _modules_fit(self) -> Self:
        _check_call(self.encoder.module, self.encoder.kwargs, "encoder.", "observation_space")
        if self.cell and any(network.module for network in self.networks):
            raise ValueError("a recurrent cell can't lie inside a module of your own. Give that as encoder.module")
        return self


class OnPolicyNetwork(Network):
    passes: Count = Field(10, description="Passes over a rollout per update.")
    mini_batches: Count = Field(1, description="Gradient steps per pass.")


@built_in("vpg", "A2C")
@built_in("a2c", "A2C")
@built_in("iwpg", "IWPG")
class OnPolicySettings(AlgorithmSettings):
    actor: OnPolicyNetwork = OnPolicyNetwork()
    critic: OnPolicyNetwork = OnPolicyNetwork()
    recurrent: Recurrence = Recurrence()
    shared_layers: bool = Field(False, description="The critic uses, and also trains, the actor's hidden layers.")
    value_weight: NonNegative = Field(
        0,
        description=(
            "Above 0, the critic's loss joins the actor's with this weight, and `actor` says how both are trained."
        ),
    )
    rollout_steps: Count | None = Field(
        None, description="Env steps per update; by default an epoch. Epochs are rounded up to whole rollouts."
    )
    advantage: Literal["gae", "one_step", "vtrace"] = Field("gae", description="The advantage estimator.")
    gae_lambda: Fraction = Field(0.95, description="The decay of GAE.")
    critic_targets: Literal["estimator", "rewards_to_go"] = Field(
        "estimator", description="The critic learns value plus advantage, or the discounted rewards that followed."
    )
    normalize_advantages: bool = Field(False, description="Standardise each rollout's advantages.")
    entropy_bonus: NonNegative = Field(0, description="Weight of the entropy in the actor's objective.")
    target_kl: Positive | None = Field(
        None, description="End the actor's passes once the mean KL divergence is above this."
    )
    noise: Literal["learned", "fixed", "annealed"] = Field(
        "learned", description="How the deviation of Box actions changes."
    )
    initial_std: Positive = Field(1.0, description="That deviation at the start. Action bounds are at -1 and 1.")
    final_std: Positive = Field(0.2, description="Where annealed noise ends.")
    noise_hold: Count = Field(
        1, description="An env keeps its exploration noise for so many steps of a rollout. Above 1 it biases gradients."
    )

    @property
    def update_steps(self) -> int:
        return round_up(self.rollout_steps or self.steps_per_epoch, self.num_envs * self.sequence_length)

    @property
    def epoch_steps(self) -> int:
        return round_up(self.steps_per_epoch, self.update_steps)

    @property
    def follows_budget(self) -> bool:
        return super().follows_budget or self.noise == "annealed"

    def memory(self, observation_bytes: int, stack: int) -> int:
        return 4 * self.update_steps * observation_bytes

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, network in (("actor", self.actor), ("critic", self.critic)):
            if network.mini_batches > (rows := self.update_steps // self.sequence_length):
                raise ValueError(
                    f"{name}.mini_batches is {network.mini_batches}, but an update has only {rows} "
                    f"{'steps' if self.sequence_length == 1 else 'sequences'}. Use fewer mini-batches"
                )
        if self.shared_layers and (self.actor.module or self.critic.module):
            raise ValueError("shared_layers can't split a module of your own. Share it as encoder.module")
        for name in ("hidden_sizes", "activation", "dropout", "normalization") if self.shared_layers else ():
            if getattr(self.actor, name) != getattr(self.critic, name):
                raise ValueError(f"shared_layers needs the same {name} for actor and critic")
        return self


@built_in("ppo", "PPO")
class PPOSettings(OnPolicySettings):
    clip_ratio: Positive = Field(0.2, description="How far the probability ratio may leave 1.")


@built_in("npg", "NPG")
class NPGSettings(OnPolicySettings):
    target_kl: Positive = Field(0.01, description="A step's size, as a KL divergence summed over the actions.")
    cg_iterations: Count = Field(10, description="Of the conjugate gradient method.")
    cg_damping: NonNegative = Field(0.1, description="Added to the diagonal of the Fisher matrix.")
    fisher_stride: Count = Field(1, description="Estimate the Fisher matrix on every n-th step.")

    @model_validator(mode="after")
    def _critic_is_apart(self) -> Self:
        if self.value_weight:
            raise ValueError("value_weight must be 0, since a natural gradient step can't train the critic")
        return self


@built_in("trpo", "TRPO")
class TRPOSettings(NPGSettings):
    line_search_steps: Count = Field(15, description="Step sizes to try.")
    line_search_decay: Annotated[Number, Field(gt=0, lt=1)] = Field(0.8, description="The factor between them.")
    kl_tolerance: Positive = Field(1.0, description="A step is accepted up to this multiple of `target_kl`.")


class OffPolicySettings(AlgorithmSettings):
    uses_rewards: ClassVar[bool] = True
    steps_per_epoch: Count = Field(
        1000, description="Env steps per log row, rounded up so that every env takes equally many."
    )
    critic: Network = Network()
    batch_size: Count = Field(256, description="Samples per gradient step; for `r2d1`, sequences.")
    buffer_size: Count = Field(1_000_000, description="The newest env steps that can be sampled.")
    buffer_on_host: bool = Field(False, description="Keep the buffer off the [GPU](gpu.md), even if it fits there.")
    warmup_steps: Whole = Field(1000, description="Env steps with random actions, before learning starts.")
    noise_hold: Count = Field(1, description="An env keeps its random action or noise for so many steps of an epoch.")
    train_every: Count = Field(1, description="Env steps between rounds of learning.")
    gradient_steps: Count = Field(1, description="Per round.")
    n_step: Count = Field(1, description="Rewards in each target.")
    hindsight: Fraction = Field(
        0, description="The share of samples that get a [goal](goals.md) which their episode went on to achieve."
    )
    dataset: str | tuple[str, ...] | None = Field(
        None, description="[Recorded steps](offline.md) to learn from: trajectories, a Minari dataset, or a list."
    )
    dataset_share: BelowOne = Field(0.5, description="The share of each batch that comes from `dataset`, if any.")

    @property
    def dataset_rows(self) -> int:
        return round(self.dataset_share * self.batch_size) if self.dataset else 0

    @property
    def is_offline(self) -> bool:
        return self.dataset_share == 1

    def memory(self, observation_bytes: int, stack: int) -> int:
        return min(self.buffer_size, self.total_steps) * (observation_bytes // stack + 32)

    @model_validator(mode="after")
    def _hindsight_is_alone(self) -> Self:
        if self.hindsight and self.cell:
            raise ValueError("hindsight can't relabel a recurrent cell's stored states. Use dqn, or hindsight=0")
        if self.hindsight and getattr(self, "prioritized", False):
            raise ValueError("hindsight needs prioritized=False, since a step's error differs from goal to goal")
        return self

    @model_validator(mode="after")
    def _dataset_fits(self) -> Self:
        if self.dataset and self.cell:
            raise ValueError("a dataset holds no states of a recurrent cell. Use dqn")
        if self.dataset and self.hindsight:
            raise ValueError("hindsight can't relabel a dataset's steps, so set it to 0")
        if self.dataset and 0 < self.dataset_share < 1 and self.dataset_rows in (0, self.batch_size):
            raise ValueError(f"dataset_share gives the dataset {self.dataset_rows} of {self.batch_size} samples")
        return self


class ActorCriticSettings(OffPolicySettings):
    actor: Network = Network()
    tau: Annotated[Positive, Field(le=1)] = Field(
        0.005, description="How far target networks move towards the trained ones."
    )
    policy_delay: Count = Field(1, description="Critic steps per step of the actor and the targets.")


@built_in("ddpg", "DDPG", actions=("Box",))
class DDPGSettings(ActorCriticSettings):
    exploration_std: NonNegative = Field(0.1, description="Of the noise on actions, whose bounds are at -1 and 1.")


@built_in("td3", "TD3", actions=("Box",))
class TD3Settings(DDPGSettings):
    policy_delay: Count = Field(2, description="Critic steps per step of the actor and the targets.")
    target_noise: NonNegative = Field(0.2, description="Deviation of the noise on target actions.")
    target_noise_clip: NonNegative = Field(0.5, description="The limit of that noise.")


@built_in("sac", "SAC", actions=("Box",))
class SACSettings(ActorCriticSettings):
    temperature: Positive = Field(1.0, description="Weight of the entropy at the start.")
    learn_temperature: bool = Field(True, description="Adapt it, with the actor's optimizer.")
    target_entropy: Number | None = Field(
        None, description="What it aims at; by default minus the number of action dimensions."
    )


@built_in("tqc", "TQC", actions=("Box",))
class TQCSettings(SACSettings):
    critics: Count = Field(5, description="How many there are.")
    quantiles: Count = Field(25, description="Of each critic.")
    dropped_quantiles: Whole = Field(2, description="Per critic: targets leave out this many of the highest.")

    @model_validator(mode="after")
    def _some_are_kept(self) -> Self:
        if self.dropped_quantiles >= self.quantiles:
            raise ValueError("dropped_quantiles must be fewer than quantiles")
        return self


@built_in("droq", "DroQ", actions=("Box",))
class DroQSettings(SACSettings):
    critic: Network = Network(dropout=0.01, normalization="layer")
    gradient_steps: Count = Field(20, description="Per round.")
    policy_delay: Count = Field(20, description="Critic steps per step of the actor. Targets move at each.")


@built_in("crossq", "CrossQ", actions=("Box",))
class CrossQSettings(SACSettings):
    actor: Network = Network(normalization="batch", betas=(0.5, 0.999))
    critic: Network = Network(normalization="batch", betas=(0.5, 0.999))
    policy_delay: Count = Field(3, description="Critic steps per step of the actor.")
    tau: None = Field(None, description="There are no target networks.")  # type: ignore[assignment]


@built_in("dqn", "DQN", actions=("Discrete",))
class DQNSettings(OffPolicySettings):
    final_epsilon: Fraction = Field(0.05, description="The share of random actions, once it has fallen from 1.")
    eval_epsilon: Fraction = Field(0.05, description="The share of random actions under `eval_sample`.")
    exploration_fraction: Positive = Field(0.1, description="The share of the run over which it falls.")
    target_update_every: Count = Field(100, description="Gradient steps between moves of the target network.")
    tau: Annotated[Positive, Field(le=1)] = Field(1.0, description="How far it moves towards the trained network.")
    double: bool = Field(
        False, description="The trained network picks the next action, and the target network values it."
    )
    dueling: bool = Field(False, description="Separate streams for the state's value and the actions' advantages.")
    prioritized: bool = Field(False, description="Sample by error. Each rank samples its own buffer.")
    priority_exponent: Fraction = Field(0.6, description="0 is uniform.")
    importance_exponent: Fraction = Field(0.4, description="Of the correcting weights at the start. It rises to 1.")
    categorical: bool = Field(False, description="C51: learn a distribution of returns.")
    atoms: Annotated[Count, Field(ge=2)] = Field(51, description="Of that distribution.")
    value_range: tuple[Number, Number] = Field((-10.0, 10.0), description="Its lowest and highest discounted return.")
    rescale_values: bool = Field(False, description="Learn values on a square-root scale.")

    @property
    def follows_budget(self) -> bool:
        return True  # exploration falls over a share of the run

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.value_range[0] >= self.value_range[1]:
            raise ValueError("value_range must be the lowest return, then the highest")
        if self.categorical and self.rescale_values:
            raise ValueError("categorical and rescale_values can't both be on")
        return self


class R2D1Recurrence(Recurrence):
    cell: Literal["lstm", "gru"] = Field("lstm", description="The recurrent cell after the hidden layers.")


@built_in("r2d1", "R2D1", actions=("Discrete",))
class R2D1Settings(DQNSettings):
    recurrent: R2D1Recurrence = R2D1Recurrence()
    burn_in: Whole = Field(8, description="Steps that refresh a stored state before the sequence that is learned.")

    def memory(self, observation_bytes: int, stack: int) -> int:
        return super().memory(observation_bytes + 8 * self.recurrent.size * stack, stack)


@built_in("apex", "Apex", actions=("Discrete",))
class ApexSettings(DQNSettings):
    n_step: Count = Field(3, description="Rewards in each target.")
    double: bool = Field(
        True, description="The trained network picks the next action, and the target network values it."
    )
    dueling: bool = Field(True, description="Separate streams for the state's value and the actions' advantages.")
    prioritized: bool = Field(True, description="Sample by error, which a step's actor first computes.")
    highest_epsilon: Fraction = Field(0.4, description="The first env's share of random actions.")
    epsilon_spread: NonNegative = Field(
        7, description="The last env's is that to the power of 1 plus this. The powers between are evenly spaced."
    )
    final_epsilon: None = Field(None, description="Exploration does not fall.")  # type: ignore[assignment]
    exploration_fraction: None = Field(None, description="Exploration does not fall.")  # type: ignore[assignment]

    @field_validator("final_epsilon", "exploration_fraction", mode="before")
    @classmethod
    def _nothing_falls(cls, value: Any) -> Any:
        if value is not None:
            raise ValueError("each env's exploration is fixed. Set highest_epsilon and epsilon_spread")
        return value


@built_in("es", "ES")
class ESSettings(AlgorithmSettings):
    actor: Network = Network()
    gamma: Fraction = Field(1.0, description="Discount of the returns that are ranked.")
    population: Annotated[Count, Field(multiple_of=2)] = Field(
        32, description="Episodes per update, in mirrored pairs. Keep it at twice `num_envs` or more."
    )
    noise_std: Positive = Field(0.1, description="Of the noise on the weights.")
    exchange_every: Count = Field(
        25, description="Steps of each env between the ranks' exchanges of returns, which the due updates follow."
    )

    @property
    def exchange_steps(self) -> int:
        return self.exchange_every * self.num_envs

    @property
    def epoch_steps(self) -> int:
        return round_up(self.steps_per_epoch, self.exchange_steps)

    @property
    def episodes_per_seed(self) -> int:
        return 2  # so that a pair's returns differ by their weights, and not by luck

    def memory(self, observation_bytes: int, stack: int) -> int:
        return 4 * self.exchange_steps * observation_bytes

    @model_validator(mode="after")
    def _needs_no_batches(self) -> Self:
        if self.actor.dropout or self.actor.normalization == "batch":
            raise ValueError("actor.dropout and batch normalization work on batches, and es learns from none")
        return self
