"""The settings of the algorithms that learn from a dataset alone."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from benchsuite.experiment.settings import (
    ActorCriticSettings,
    Count,
    Network,
    NonNegative,
    Number,
    OffPolicySettings,
    Positive,
    TD3Settings,
    Whole,
    built_in,
)


class OfflineSettings(OffPolicySettings):
    """With these, an off-policy algorithm takes no env steps. Its steps are gradient steps."""

    total_steps: Count = Field(1_000_000, description="Gradient steps to train for, rounded up to whole epochs.")
    steps_per_epoch: Count = Field(1000, description="Gradient steps per log row.")
    eval_every: Whole = Field(1, description="Epochs between evaluations. 0 evaluates only at the end.")
    dataset_share: Literal[1] = Field(1, description="All of each batch comes from the dataset.")

    @property
    def epoch_steps(self) -> int:
        return self.steps_per_epoch

    def memory(self, observation_bytes: int, stack: int) -> int:
        return 0  # runs share the dataset

    @model_validator(mode="after")
    def _takes_no_env_steps(self) -> Self:
        if self.gradient_steps != 1:
            raise ValueError("gradient_steps must be 1, since offline it is total_steps that counts gradient steps")
        if self.target_return is not None and not self.eval_every:
            raise ValueError("target_return needs eval_every above 0, since offline there is no training return")
        return self


@built_in("bc", "BC")
class BCSettings(OfflineSettings):
    uses_rewards: ClassVar[bool] = False
    actor: Network = Network()


@built_in("td3_bc", "TD3BC", actions=("Box",))
class TD3BCSettings(OfflineSettings, TD3Settings):
    value_weight: NonNegative = Field(2.5, description="The paper's alpha: of the critic's value, against cloning.")


@built_in("iql", "IQL", actions=("Box", "Discrete"))
class IQLSettings(OfflineSettings, ActorCriticSettings):
    expectile: Annotated[Number, Field(gt=0, lt=1)] = Field(
        0.7, description="Of the actions' values that a state's value learns. 0.5 is their mean, and near 1 the best."
    )
    advantage_weight: NonNegative = Field(
        3.0, description="The paper's beta: an action is cloned with the weight exp(beta * advantage)."
    )
    max_weight: Positive = Field(100.0, description="The limit of that weight.")
