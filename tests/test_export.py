"""ONNX models. An export checks itself against `act`, so these tests check that check, and what a user gets."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TransformObservation
from policies import LSTM, OBSERVATIONS, policy_for
from pytest import approx
from support import fit_here
from torch import nn
from toys import ACTIONS, Doors, Match

from benchsuite import BadInput, load_policy
from benchsuite.cli import main
from benchsuite.nn.portable import Portable

onnxruntime = pytest.importorskip("onnxruntime")

GREEDY = {"kind": "greedy", "actions": ACTIONS["Discrete"], "dueling": False, "atoms": 1, "value_range": (-1, 1)}


def runtime(path):
    return onnxruntime.InferenceSession(path)


def operators(path):
    return {node.op_type for node in pytest.importorskip("onnx").load(path).graph.node}


class Joined(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.convolution, self.mixing = nn.Conv2d(4, 2, 1), torch.randn(11, 5)

    def forward(self, observations):
        image, inner = observations["a"]
        return torch.cat([self.convolution(image).flatten(1), inner["sign"], observations["z"]], 1) @ self.mixing


def normalised(inputs, outputs):
    first = nn.utils.parametrizations.spectral_norm(nn.Linear(inputs, 6))
    return nn.Sequential(first, nn.BatchNorm1d(6), nn.Dropout(), nn.GELU(), nn.RMSNorm(6), nn.Linear(6, outputs))


def attention(space):
    return nn.TransformerEncoderLayer(2, 2, 4, batch_first=True)


CASES = {name: {"observations": space} for name, space in OBSERVATIONS.items()}
CASES |= {name: {"actions": space} for name, space in ACTIONS.items() if name != "Text"}
CASES |= {
    "squashed": {"kind": "squashed", "normalization": "batch", "activation": "elu"},
    "deterministic": {"kind": "deterministic", "exploration_std": 0.1, "normalization": "layer", "dropout": 0.5},
    "doubles": {"actions": spaces.Box(-0.1, 0.1, (2, 2), np.float64)},
    "one number": {"actions": spaces.Box(-1, 1, ())},
    "words": {"observations": spaces.Box(0, 9, (2,), np.uint16)},
    "attention": {"observations": spaces.Box(-1, 1, (3, 2)), "encoder": attention},
    "greedy": GREEDY,
    "rainbow": GREEDY | {"dueling": True, "streams": True, "atoms": 5, "masked": True, "recurrent": LSTM},
    "frames": GREEDY | {"observations": spaces.Box(0, 255, (2, 36, 36), np.uint8), "masked": True},
    "gru": {"recurrent": {"cell": "gru", "size": 3, "feed_last": False}},
    "masked choices": {"actions": ACTIONS["MultiDiscrete"], "masked": True, "recurrent": LSTM},
    "own modules": {"observations": OBSERVATIONS["nested"], "encoder": Joined, "module": normalised},
}


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_policy_is_exported_for_whole_batches(case):
    assert "Scan" not in operators(policy_for(**CASES[case]).export("models/policy.onnx"))


def test_the_model_normalises_scales_and_clips():
    policy = policy_for(spaces.Box(-99, 99, (2,)), hidden_sizes=[])
    policy.normalizer.load_state_dict({"count": 9, "mean": np.array([1.0, 2]), "variance": np.array([4.0, 1])})
    head = policy.actor.network.head
    head.weight.data[:], head.bias.data[:] = torch.tensor([[1, 0], [0, 0.05]]), 0
    (actions,) = runtime(policy.export("p.onnx")).run(None, {"observation": np.float32([[2, 0], [9, 50]])})
    assert actions.tolist() == [approx([5, -5.5]), approx([6, -2.5])]  # into [2, 6] and [-10, 0]


def test_a_recurrent_model_plays_masked_episodes_as_the_policy_does():
    options = {"action_masks": True, "env_kwargs": {"by": "observation"}, "normalize_observations": True}
    recurrent = LSTM | {"sequence_length": 2}
    run = fit_here("a2c", Doors, "runs", total_steps=64, recurrent=recurrent, traced=False, **options).runs.path[0]
    policy, env = load_policy(run), Doors("observation")
    session, reward, taken = runtime(policy.export("p.onnx")), 5.0, set()
    assert [end.shape for end in session.get_inputs()] == [["batch", 2], ["batch", 4], ["batch"], ["batch", 13]]
    for seed in range(4):
        policy.reset()
        (observation, _), state, ended = env.reset(seed=seed), np.zeros((1, 13), np.float32), [False]
        while not any(ended):
            inputs = {f"observation.{key}": part[None] for key, part in observation.items()}
            (action,), _, state = session.run(None, inputs | {"state": state, "reward": np.float32([reward])})
            assert action == policy.act(observation, reward)
            assert state[0, :8] == approx(policy._player.memory.state[0], abs=1e-5)
            observation, reward, *ended, _ = env.step(action)
            taken.add(action)
    assert len(taken) > 1


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.layer = function, nn.Linear(3, 3)

    def forward(self, observations):
        return self.function(self.layer(observations))


def applying(function, **changes):
    return policy_for(encoder=lambda space: Applying(function), **changes)


def test_a_module_that_fixes_the_batch_size_is_run_row_by_row():
    policy, observations = applying(lambda values: values + torch.ones(len(values), 1)), np.float32(np.eye(5, 3))
    (actions,) = runtime(policy.export("p.onnx")).run(None, {"observation": observations})
    assert actions == approx(policy.act(observations), abs=1e-5) and "Scan" in operators("p.onnx")


@pytest.mark.parametrize(
    ("function", "changes", "message"),
    [
        (lambda values: values if values.max() < 1e6 else -values, {}, "into a Python value"),
        (lambda values: values + torch.randn_like(values), {}, "where act gives"),
        (lambda values: values + 0.03 * torch.jit.is_tracing(), GREEDY, "other numbers|where act gives"),
        (lambda values: values - values.mean(0), {}, "mixes the rows"),
        (lambda values: values.cumsum(0), GREEDY, "mixes the rows"),
        (lambda values: values.digamma(), {}, "digamma"),
    ],
)
def test_what_would_act_otherwise_is_refused_and_an_earlier_file_stays(function, changes, message):
    Path("p.onnx").write_text("earlier")
    with pytest.raises(BadInput, match=message):
        applying(function, **changes).export("p.onnx")
    assert Path("p.onnx").read_text() == "earlier"


class Centring(nn.Module):
    """It learns a mean from all that it sees."""

    def __init__(self, space):
        super().__init__()
        self.register_buffer("mean", torch.zeros(3))

    def forward(self, observations):
        centred = observations - self.mean
        self.mean += 1e-7 * centred.detach().mean(0)
        return centred


def test_a_module_keeps_nothing_of_the_made_up_observations():
    policy = policy_for(encoder=Centring)
    policy.export("p.onnx")
    assert policy.actor.network.encoder.module.mean.tolist() == [0, 0, 0]


def test_the_check_is_against_act(monkeypatch):
    monkeypatch.setattr(Portable, "_for_env", lambda self, actions: actions[:, 0])  # it forgets the space's start
    with pytest.raises(BadInput, match="where act gives"):
        policy_for(actions=ACTIONS["Discrete"]).export("p.onnx")


def command(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(["export", *arguments])
    return ending.value.code


def test_the_command_folds_a_wrappers_statistics_in_if_it_comes_last():
    wrappers = [{"NormalizeObservation": {"epsilon": 0.5}}, "NormalizeReward"]
    run = fit_here("a2c", "Pendulum-v1", "runs", wrappers=wrappers, total_steps=64, max_episode_steps=5).runs.path[0]
    assert command(run) == 0
    raw = gymnasium.make("Pendulum-v1")
    env = NormalizeReward(NormalizeObservation(raw, epsilon=0.5))
    expected = load_policy(run, env=env).act(env.reset(seed=0)[0])
    (actions,) = runtime("policy.onnx").run(None, {"observation": raw.reset(seed=0)[0][None]})
    assert actions[0] == approx(expected, rel=1e-4)
    with pytest.raises(BadInput, match="last wrapper to change observations"):
        load_policy(run, env=TransformObservation(env, np.tanh, None)).export("p.onnx")


def test_the_command_takes_own_modules_and_explains_bad_input(capsys):
    run = fit_here("a2c", Match, "runs", actor={"module": normalised}, total_steps=64, traced=False).runs.path[0]
    network = ["--network", f"{__name__}:normalised"]
    assert command(run, *network, "-o", "own.onnx") == 0 and Path("own.onnx").exists()
    for arguments, message in (
        ([run], "your own network"),
        ([run, "--network", "absent:name"], "can't be loaded"),
        ([run, *network, "-o", "policy.pt"], "must end in .onnx"),
        ([run, *network, "-o", "own.onnx/inside.onnx"], "can't be written"),
        (["absent"], "no policy"),
    ):
        assert command(*arguments) == 2 and message in capsys.readouterr().err


def test_without_the_extra_it_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "benchsuite.nn.exporting", raising=False)
    with pytest.raises(BadInput, match=r'pip install "\.\[onnx\]"'):
        policy_for().export("p.onnx")
