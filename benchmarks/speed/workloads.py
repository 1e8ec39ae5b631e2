"""Equal work, as benchsuite's settings and as those of its peers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.wrappers import FrameStackObservation, TransformObservation

HOPPER = "HopperBulletEnv-v0"


@dataclass(frozen=True)
class Workload:
    alg: str
    env: str | Callable[[], gymnasium.Env]
    epoch: int  # steps; the first epoch is the warm-up
    epochs: int  # that are timed
    ours: dict
    theirs: dict
    peer: str  # the name of the peers' class
    targets: dict[str, float] = field(default_factory=lambda: {"sb3": 1})
    num_envs: int = 8
    normalize: bool = False
    policy: str = "MlpPolicy"
    policy_kwargs: dict = field(default_factory=dict)

    @property
    def settings(self) -> dict:
        normalize = dict.fromkeys(("normalize_observations", "scale_rewards"), self.normalize)
        sizes = {"num_envs": self.num_envs, "steps_per_epoch": self.epoch, "eval_episodes": 1}
        return {"defaults": False, **sizes, **normalize, **self.ours}

    def but(self, ours: dict | None = None, theirs: dict | None = None, **changes) -> "Workload":
        return replace(self, ours=self.ours | (ours or {}), theirs=self.theirs | (theirs or {}), **changes)

    def network(self, sizes: list[int], activation: str = "", **changes) -> "Workload":
        """With other hidden layers. `activation` is torch's name, which the peers take."""
        network = {"hidden_sizes": sizes} | ({"activation": activation.lower()} if activation else {})
        ours = {name: self.ours[name] | network for name in ("actor", "critic") if name in self.ours}
        theirs = self.policy_kwargs | {"net_arch": sizes} | ({"activation_fn": activation} if activation else {})
        return self.but(ours, policy_kwargs=theirs, **changes)


def ppo(env="CartPole-v1", epochs=3, num_envs=8, epoch=2048, passes=10, batch=64, **more) -> Workload:
    network = {"passes": passes, "mini_batches": epoch // batch, "max_grad_norm": 0.5}
    ours = {"actor": network, "critic": network, "normalize_advantages": True}
    theirs = {"n_steps": epoch // num_envs, "batch_size": batch, "n_epochs": passes}
    return Workload("ppo", env, epoch, epochs, ours, theirs, "PPO", num_envs=num_envs, **more)


def natural(alg: str, env="CartPole-v1", epoch=2048, epochs=3, **more) -> Workload:
    ours = {"actor": {}, "critic": {"passes": 10, "mini_batches": epoch // 128}, "normalize_advantages": True}
    ours |= {"line_search_steps": 10} if alg == "trpo" else {}
    theirs = {"n_steps": epoch // 8, "batch_size": 128, "n_critic_updates": 10, "cg_max_steps": 10}
    theirs |= {"line_search_max_iter": 10 if alg == "trpo" else 1}
    return Workload(alg, env, epoch, epochs, ours, theirs, "TRPO", **more)


def a2c(epochs=4, num_envs=8, steps_each=5, **more) -> Workload:
    network = {"passes": 1, "optimizer": "rmsprop", "max_grad_norm": 0.5}
    ours = {"rollout_steps": num_envs * steps_each, "actor": network, "critic": network}
    return Workload("a2c", "CartPole-v1", 1920, epochs, ours, {"n_steps": steps_each}, "A2C", num_envs=num_envs, **more)


def continuous(alg: str, env="Pendulum-v1", epoch=100, epochs=2, num_envs=1, **more) -> Workload:
    ours = {"actor": {"activation": "relu"}, "critic": {"activation": "relu"}, "warmup_steps": epoch // 2}
    theirs = {"learning_starts": epoch // 2, "gradient_steps": num_envs}
    return Workload(alg, env, epoch, epochs, ours, theirs, alg.upper(), num_envs=num_envs, **more).network([256, 256])


def dqn(env="CartPole-v1", epoch=2048, epochs=2, num_envs=1, **more) -> Workload:
    sizes = {"batch_size": 32, "buffer_size": 20_000}
    ours = {**sizes, "train_every": 4, "warmup_steps": 64, "critic": {"activation": "relu", "max_grad_norm": 10}}
    # The peers count in steps of all envs together.
    rhythm = {"train_freq": max(1, 4 // num_envs), "gradient_steps": max(1, num_envs // 4)}
    theirs = {**sizes, **rhythm, "learning_starts": 64}
    return Workload("dqn", env, epoch, epochs, ours, theirs, "DQN", num_envs=num_envs, **more).network([64, 64])


def split_cartpole() -> gymnasium.Env:
    half = Box(-np.inf, np.inf, (2,))
    space = Dict(cart=half, pole=half)
    return TransformObservation(
        gymnasium.make("CartPole-v1"), lambda state: {"cart": state[:2], "pole": state[2:]}, space
    )


def drawn_cartpole() -> gymnasium.Env:
    """Observations of Atari's shape, at almost no cost: a bar for each of the four numbers."""

    def draw(state: np.ndarray) -> np.ndarray:
        return (np.uint8(255) * (np.linspace(-1, 1, 84) < state[:, None])).repeat(21, 0)

    env = TransformObservation(gymnasium.make("CartPole-v1"), draw, Box(0, 255, (84, 84), np.uint8))
    return FrameStackObservation(env, 4)


CNN = {"encoder": {"features": 512}}
SMALL_SAC = continuous("sac", epoch=500, epochs=4).network([64, 64]).but({"batch_size": 128}, {"batch_size": 128})
HEADLINE = {
    "ppo-cartpole": ppo(epochs=8, targets={"sb3": 6, "sbx": 2, "rejax": 1.5}),
    "ppo-acrobot": ppo("Acrobot-v1", 16, targets={"rejax": 1.3}),
    "ppo-pendulum": ppo("Pendulum-v1", 16, targets={"rejax": 1.3}),
    "ppo-mountaincar": ppo("MountainCar-v0", 16, targets={"rejax": 1.3}),
    "ppo-mountaincarcontinuous": ppo("MountainCarContinuous-v0", 16, targets={"rejax": 1.3}),
    "ppo-hopper": ppo(HOPPER, normalize=True, targets={"sb3": 6, "sbx": 2.5}),
    "ppo-halfcheetah": ppo("HalfCheetah-v5", normalize=True, targets={"sb3": 6.5, "sbx": 2}),
    "ppo-images": ppo(drawn_cartpole, 1, epoch=512, passes=4, batch=256, policy="CnnPolicy", targets={"sb3": 1.8})
    .network([])
    .but(CNN | {"shared_layers": True, "value_weight": 0.5}),
    "trpo-hopper": natural("trpo", HOPPER, normalize=True, targets={"sb3": 3}),
    "a2c-cartpole": a2c(epochs=8, targets={"sb3": 3}),
    "dqn-cartpole": dqn(epochs=6, num_envs=4, targets={"sb3": 5, "sbx": 2, "rejax": 2}),
    "dqn-images": dqn(drawn_cartpole, 128, 2, policy="CnnPolicy", targets={"sb3": 1.8}).network([]).but(CNN),
    "sac-small": SMALL_SAC.but(targets={"rejax": 1.5}),
    "sac-pendulum": continuous("sac", targets={"sb3": 2.5, "sbx": 1.5, "rejax": 1.1}),
    "td3-pendulum": continuous("td3", targets={"sb3": 2.5, "sbx": 1.5, "rejax": 1.1}),
}

SHORT = ppo(epochs=1)
LSTM = {"recurrent": {"cell": "lstm", "size": 64, "sequence_length": 16}}
SURVEY = {  # other sizes and kinds; none may be slower than Stable-Baselines3
    "ppo-1-env": ppo(epochs=1, num_envs=1),
    "ppo-64-envs": ppo(epochs=1, num_envs=64),
    "ppo-32-units": SHORT.network([32, 32]),
    "ppo-512-units": ppo(epochs=1, epoch=512).network([512, 512]),
    "ppo-3-layers": SHORT.network([128, 128, 128], "ReLU"),
    "ppo-elu": SHORT.network([64, 64], "ELU"),
    "ppo-silu": SHORT.network([64, 64], "SiLU"),
    "ppo-large-batches": ppo(epochs=1, epoch=8192, batch=4096),
    "ppo-dict": ppo(split_cartpole, 1, policy="MultiInputPolicy"),
    # The peer's cell comes before its hidden layers and ours after, so neither side has any.
    "ppo-lstm": ppo(epochs=1, epoch=1024, batch=256, policy="MlpLstmPolicy", policy_kwargs={"lstm_hidden_size": 64})
    .network([])
    .but(LSTM, peer="RecurrentPPO"),
    "iwpg": ppo(epochs=2, batch=2048).but(alg="iwpg", theirs={"clip_range": 1e9}),
    "npg": natural("npg", epochs=2),
    "trpo-512-units": natural("trpo", epoch=512, epochs=1).network([512, 512]),
    "vpg": a2c(steps_each=240).but(alg="vpg"),
    "a2c-1-env": a2c(1, num_envs=1),
    "a2c-64-envs": a2c(8, num_envs=64),
    "ddpg": continuous("ddpg", epochs=1),
    "sac-32-units": continuous("sac").network([32, 32]),
    "sac-512-units": continuous("sac", epoch=30, epochs=1).network([512, 512]),
    "td3-64-envs": continuous("td3", epoch=256, epochs=1, num_envs=64).network([64, 64]),
    "dqn-1-env": dqn(epochs=3),
    "dqn-64-envs": dqn(num_envs=64),
    "dqn-512-units": dqn(epoch=512, epochs=1).network([512, 512]),
    "dqn-dict": dqn(split_cartpole, epochs=1, policy="MultiInputPolicy"),
    "r2d1": dqn(num_envs=8).but({"train_every": 32, "batch_size": 16}, alg="r2d1", targets={}),  # no peer has it
}
