"""Stable-Baselines3's and SBX's algorithms, to train beside ours: `Model(["ppo", peers.sb3("ppo")], env)`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

from benchsuite.annotations import signature
from benchsuite.envs.wrappers import TaskReturns
from benchsuite.errors import BadInput, suggest
from benchsuite.experiment.budget import OFF_POLICY_EPOCH, ON_POLICY_EPOCH, most_steps, whole_epochs
from benchsuite.experiment.settings import Count, Fraction, RunSettings, Whole, round_up
from benchsuite.extras import needs_extra
from benchsuite.seeding import derive_seed

if TYPE_CHECKING:
    from benchsuite.training.function import RunContext

ALGORITHMS: dict[str, dict[str, tuple[str, ...]]] = {
    "sb3": {
        "stable_baselines3": ("A2C", "DDPG", "DQN", "PPO", "SAC", "TD3"),
        "sb3_contrib": ("CrossQ", "QRDQN", "TQC", "TRPO"),
    },
    "sbx": {"sbx": ("CrossQ", "DDPG", "DQN", "PPO", "SAC", "TD3", "TQC")},
}
EXTRAS = {"sb3": "bench", "sbx": "sbx"}
ROW_STEPS = 2048  # between log rows, without `steps_per_epoch`


class PeerSettings(RunSettings):
    """Those of our settings that mean the same to a peer. What is not given stays at the library's default."""

    total_steps: Count = Field(description="Env steps to train for. It has no default, since ours vary by env.")
    steps_per_epoch: Count | None = Field(None, description="Env steps per log row, and per on-policy update.")
    num_envs: Count = Field(1, description="Envs stepped together.")
    gamma: Fraction | None = Field(None, description="Discount.")
    eval_every: Whole = Field(0, description="Log rows between evaluations. 0 evaluates only at the end.")
    normalize_observations: bool = Field(False, description="With `VecNormalize`.")
    scale_rewards: bool = Field(False, description="With `VecNormalize`.")
    arguments: dict[str, Any] = Field({}, description="For the algorithm's constructor, such as `learning_rate`.")

    @model_validator(mode="after")
    def _one_discount(self) -> Self:
        if self.gamma is not None and "gamma" in self.arguments:
            raise ValueError("arguments.gamma would override gamma. Give only one of them")
        return self


def sb3(algorithm: str) -> "Peer":
    """An algorithm of Stable-Baselines3 or SB3-Contrib, named `sb3_<algorithm>`."""
    return _peer("sb3", algorithm)


def sbx(algorithm: str) -> "Peer":
    """An algorithm of SBX, named `sbx_<algorithm>`."""
    return _peer("sbx", algorithm)


def _peer(library: str, algorithm: str) -> "Peer":
    known = {name.lower(): (module, name) for module, names in ALGORITHMS[library].items() for name in names}
    if str(algorithm).lower() not in known:
        raise BadInput(f"{library} has no algorithm {algorithm!r} to offer. {suggest(str(algorithm), known)}")
    module, name = known[algorithm.lower()]
    if not find_spec(module):
        raise BadInput(f"{module} is not installed. It comes with {needs_extra(EXTRAS[library])}")
    return Peer(library, module, name)


@dataclass(frozen=True)
class Peer:
    """A training function. The library is imported only in the worker that calls it."""

    library: str
    module: str
    algorithm: str
    revision: int = 2
    """Raised when a change here changes results, so that older runs are not reused."""

    Settings = PeerSettings
    logs_raw_returns = True

    @property
    def __name__(self) -> str:
        return f"{self.library}_{self.algorithm.lower()}"

    def __call__(self, run: "RunContext") -> Callable[[Any], Any]:
        if run.ranks > 1:
            raise BadInput(f"{self.__name__} runs on one core. Leave cores_per_run out.")
        # Env number i gets the seed plus i, so with the run's own seed, runs 0 and 1 would share envs.
        seed = derive_seed(run.seed, "peer") // 2
        with self._device(run.settings.device), closing(_make_envs(run, seed)) as envs:
            model = self._make_model(run, envs, seed)

            def policy(observation: Any) -> Any:
                normalizer = model.get_vec_normalize_env()
                seen = normalizer.normalize_obs(observation) if normalizer else observation
                return model.predict(seen, deterministic=True)[0]

            model.learn(_budget(run, model), _logger(run, policy))
        return policy

    def _device(self, device: str) -> AbstractContextManager[Any]:
        if self.library != "sbx":
            return nullcontext()
        jax = import_module("jax")  # it would take a GPU unasked
        context: AbstractContextManager[Any] = jax.default_device(jax.devices(device)[0])
        return context

    def _make_model(self, run: "RunContext", envs: Any, seed: int) -> Any:
        settings = run.settings
        algorithm = getattr(import_module(self.module), self.algorithm)
        arguments: dict[str, Any] = {"policy": _policy_name(envs.observation_space)}
        if settings.gamma is not None:
            arguments["gamma"] = settings.gamma
        if settings.steps_per_epoch and self.algorithm in ("A2C", "PPO", "TRPO"):
            arguments["n_steps"] = round_up(settings.steps_per_epoch, settings.num_envs) // settings.num_envs
        arguments.update(settings.arguments.items())

        accepted = signature(algorithm).parameters.keys() - {"env", "seed", "device"}
        if unknown := arguments.keys() - accepted:
            raise BadInput(f"{self.__name__} takes no arguments.{min(unknown)}. {suggest(min(unknown), accepted)}")
        return algorithm(env=envs, seed=seed, device=settings.device, **arguments)


def _policy_name(space: spaces.Space[Any]) -> str:
    from stable_baselines3.common.preprocessing import is_image_space

    if isinstance(space, spaces.Dict):
        return "MultiInputPolicy"
    return "CnnPolicy" if is_image_space(space) else "MlpPolicy"


def _make_envs(run: "RunContext", seed: int) -> Any:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    settings = run.settings
    envs = make_vec_env(run.make_env, settings.num_envs, seed, wrapper_class=TaskReturns)
    observations, rewards = settings.normalize_observations, settings.scale_rewards
    if not (observations or rewards):
        return envs
    gamma = settings.arguments.get("gamma", 0.99 if settings.gamma is None else settings.gamma)
    return VecNormalize(envs, norm_obs=observations, norm_reward=rewards, gamma=gamma)


def _budget(run: "RunContext", model: Any) -> int:
    """Whole epochs, as for our algorithms. A library finishes its last rollout, so one that would overrun is left."""
    from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

    settings = run.settings
    is_on_policy = isinstance(model, OnPolicyAlgorithm)
    steps = whole_epochs(settings, ON_POLICY_EPOCH if is_on_policy else OFF_POLICY_EPOCH)
    if is_on_policy:
        rollout: int = model.n_steps * settings.num_envs
        if steps > rollout and round_up(steps, rollout) > most_steps(settings):
            return steps // rollout * rollout
    return steps


def _logger(run: "RunContext", policy: Callable[[Any], Any]) -> Any:
    """A callback that logs the raw returns of the episodes that ended since its last row."""
    from stable_baselines3.common.callbacks import BaseCallback

    row_steps = round_up(run.settings.steps_per_epoch or ROW_STEPS, run.settings.num_envs)
    eval_every = run.settings.eval_every

    class Logger(BaseCallback):
        def __init__(self) -> None:
            super().__init__()
            self.episodes: list[tuple[float, int]] = []
            self.rows = 0
            self.logged_at = 0

        def _on_step(self) -> bool:
            for info in self.locals["infos"]:
                if "episode" in info:
                    self.episodes.append((info["episode"]["r"], info["episode"]["l"]))
            return True

        def _on_rollout_start(self) -> None:  # the update on the steps so far is done
            if self.model.num_timesteps // row_steps > self.logged_at // row_steps:
                self.add_row(is_last=False)

        def _on_training_end(self) -> None:
            self.add_row(is_last=True)

        def add_row(self, is_last: bool) -> None:
            self.rows += 1
            self.logged_at = self.model.num_timesteps
            row: dict[str, float] = {}
            if self.episodes:
                row["train/return"], row["train/length"] = np.mean(self.episodes, 0)
                row["train/episodes"] = len(self.episodes)
                self.episodes.clear()
            if eval_every and (is_last or self.rows % eval_every == 0):
                row["eval/return"] = run.evaluate(policy)
            run.log(row, steps=self.logged_at)

    return Logger()
