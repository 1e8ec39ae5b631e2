"""TorchRL's multi-agent PPO and QMIX on simple_spread. Each function returns one that trains for an epoch."""

import logging
import warnings

import torch
from mpe2 import simple_spread_v4
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, TensorDictReplayBuffer
from torchrl.envs import PettingZooWrapper, SerialEnv
from torchrl.modules import EGreedyModule, MultiAgentMLP, ProbabilisticActor, QMixer, QValueModule
from torchrl.objectives import ClipPPOLoss, HardUpdate, QMixerLoss, ValueEstimators

AGENTS, INPUTS, ACTIONS = 3, 18, 5
OBSERVATION, ACTION = ("agent", "observation"), ("agent", "action")
warnings.filterwarnings("ignore", "PettingZoo in TorchRL is tested")
logging.getLogger("torchrl").setLevel(logging.WARNING)


def envs(count):
    return SerialEnv(count, lambda: PettingZooWrapper(simple_spread_v4.parallel_env()))


def network(outputs, name, activation, is_central=False):
    shape = {"depth": 2, "num_cells": 64, "activation_class": activation}
    layers = MultiAgentMLP(INPUTS, outputs, AGENTS, centralized=is_central, share_params=True, **shape)
    return TensorDictModule(layers, [OBSERVATION], [("agent", name)])


def descend(optimizer, loss, parameters):
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(parameters, 10)
    optimizer.step()


def ppo(work, is_central):
    env, steps = envs(work["num_envs"]), work["steps_per_epoch"]
    actor = ProbabilisticActor(
        network(ACTIONS, "logits", torch.nn.Tanh),
        in_keys={"logits": ("agent", "logits")},
        out_keys=[ACTION],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    losses = ClipPPOLoss(actor, network(1, "state_value", torch.nn.Tanh, is_central), entropy_coeff=0.01)
    by_agent = {name: ("agent", name) for name in ("reward", "done", "terminated")}
    losses.set_keys(action=ACTION, value=("agent", "state_value"), **by_agent)
    losses.make_value_estimator(ValueEstimators.GAE, gamma=0.9, lmbda=0.95)
    parameters = list(losses.parameters())
    optimizer = torch.optim.Adam(parameters, 1e-3)
    rollouts = iter(
        Collector(env, actor, frames_per_batch=steps, total_frames=-1, auto_register_policy_transforms=False)
    )

    def epoch():
        rollout = next(rollouts)
        with torch.no_grad():
            losses.value_estimator(rollout)
        rollout = rollout.reshape(-1)
        for _ in range(work["actor"]["passes"]):
            for rows in torch.randperm(steps).chunk(work["actor"]["mini_batches"]):
                parts = losses(rollout[rows])
                descend(optimizer, parts["loss_objective"] + parts["loss_critic"] + parts["loss_entropy"], parameters)

    return epoch


def qmix(work):
    env, steps, chosen = envs(work["num_envs"]), work["steps_per_epoch"], ("agent", "chosen_action_value")
    values, spec = ("agent", "action_value"), env.full_action_spec_unbatched
    greedy = QValueModule("categorical", values, out_keys=[ACTION, values, chosen])
    actor = TensorDictSequential(network(ACTIONS, "action_value", torch.nn.ReLU), greedy)
    exploring = TensorDictSequential(actor, EGreedyModule(spec, action_key=ACTION, eps_init=0.5))
    mixer = TensorDictModule(
        QMixer((AGENTS, INPUTS), 32, AGENTS, "cpu"), [chosen, OBSERVATION], ["chosen_action_value"]
    )
    losses = QMixerLoss(actor, mixer, action_space="categorical")
    losses.set_keys(action_value=values, local_value=chosen, global_value="chosen_action_value", action=ACTION)
    losses.make_value_estimator(ValueEstimators.TD0, gamma=0.9)
    targets, parameters = HardUpdate(losses, value_network_update_interval=100), list(losses.parameters())
    optimizer = torch.optim.Adam(parameters, 1e-3)
    replay = TensorDictReplayBuffer(storage=LazyTensorStorage(100_000), batch_size=work["batch_size"])
    stretch = 256  # steps that are collected at once, which spares TorchRL time that we spend
    rollouts = iter(
        Collector(env, exploring, frames_per_batch=stretch, total_frames=-1, auto_register_policy_transforms=False)
    )

    def epoch():
        for _ in range(steps // stretch):
            rollout = next(rollouts).reshape(-1)
            rollout["next", "reward"] = rollout["next", "agent", "reward"].sum(-2)
            replay.extend(rollout.exclude(("next", "agent", "reward")))
            for _ in range(stretch // work["train_every"]):
                descend(optimizer, losses(replay.sample())["loss"], parameters)
                targets.step()

    return epoch
