"""Action masks. `Doors` raises at an illegal action, so every run on it shows that none was taken."""

import itertools
import math

import gymnasium
import numpy as np
import pytest
import torch
from goal_envs import BitFlip
from gymnasium import spaces
from policies import policy_for
from pytest import approx
from support import fit_here, record
from toys import Crash, Doors, Match

from benchsuite import BadInput, Model, RunsFailed, load_policy
from benchsuite.algorithms import DQN, NPG, PPO
from benchsuite.envs.making import make_simulator
from benchsuite.envs.masks import MaskLayout
from benchsuite.envs.source import resolve_env
from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.envs.vector import VectorEnv
from benchsuite.experiment.settings import PPOSettings, RunSettings
from benchsuite.learning import Setup
from benchsuite.nn.batch import Batch
from benchsuite.ranks import Ranks
from benchsuite.training.playback import play_back

OFF_POLICY = {"warmup_steps": 64, "batch_size": 8, "train_every": 8, "critic": {"hidden_sizes": [8]}}
RAINBOW = {"double": True, "dueling": True, "categorical": True, "prioritized": True, "n_step": 3}


def fit(alg, folder="runs", env=Doors, **options):
    shared = OFF_POLICY if alg in ("dqn", "r2d1") else {}
    return fit_here(alg, env, folder, action_masks=True, **shared | options).runs.path[0]


def linear(kind, actions, bias, **settings):
    """An algorithm whose actor gives `bias` at an observation of 0."""
    network = {"actor" if "actor" in kind.Settings.model_fields else "critic": {"hidden_sizes": []}}
    settings = kind.Settings(num_envs=2, steps_per_epoch=8, **network | settings)
    layout = ObservationLayout(spaces.Box(-1, 1, (1,)), mask_size=spaces.flatdim(actions))
    algorithm = kind(Setup(settings, layout, ActionLayout(actions), Ranks(1, 2), 0))
    algorithm.actor.network.head.bias.data[:] = torch.tensor(bias)
    return algorithm


@pytest.mark.parametrize(
    ("alg", "env", "options"),
    [
        ("ppo", {"by": "info"}, {"entropy_bonus": 0.1, "normalize_observations": True}),
        ("ppo", {"by": "method", "choices": 2}, {"recurrent": {"cell": "gru", "sequence_length": 2}}),
        ("a2c", {"by": "info", "sees": "image"}, {"shared_layers": True, "value_weight": 0.5}),
        ("trpo", {"by": "observation", "choices": 2}, {"normalize_observations": True}),
        ("dqn", {"by": "observation"}, {"normalize_observations": True, "rescale_values": True}),
        ("dqn", {"by": "method", "sees": "image"}, RAINBOW),
        ("r2d1", {"by": "info"}, {"recurrent": {"sequence_length": 2, "size": 4}, "burn_in": 1}),
    ],
)
def test_no_illegal_action_is_taken_in_training_evaluation_or_after_loading(alg, env, options):
    run = fit(alg, env_kwargs=env, eval_sample=True, total_steps=128, **options)
    losses = [float(cell) for name, cell in record(run)[-1].items() if name.startswith("loss/")]
    assert losses and all(abs(loss) < 1000 for loss in losses)
    policy, doors = load_policy(run), Doors(**env)
    for seed in range(10):
        observation, _ = doors.reset(seed=seed)
        mask = None if env["by"] == "observation" else doors.mask
        doors.step(policy.act(observation, mask=mask, sample=bool(seed % 2)))
    assert (
        len(play_back(run + "/policy.safetensors", resolve_env(Doors), {}, RunSettings(env_kwargs=env), 0, None, None))
        == 10
    )


class Corridor(gymnasium.Env):
    """Three of 40 doors are open, and the lowest pays. One that is shut ends the episode. Nothing shows which."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(40)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_open = self.np_random.permutation(40) < 3
        return 0, {"action_mask": self.is_open}

    def step(self, action):
        return 0, float(action == self.is_open.argmax()), True, False, {}


@pytest.mark.filterwarnings("ignore:.*action_masks=True")
@pytest.mark.parametrize("alg", ["ppo", "dqn"])
def test_masks_learn_what_cannot_be_learned_without(alg):
    """Chance among the open doors earns 1/3. Without masks, the best door pays 3/40."""
    if alg == "ppo":
        options = {"actor": {"hidden_sizes": [], "lr": 0.03}}
    else:
        options = {"critic": {"hidden_sizes": [], "lr": 0.002}, "exploration_fraction": 1}
        options |= {"batch_size": 64, "warmup_steps": 64, "train_every": 4, "gradient_steps": 1}
    options |= {"total_steps": 6000, "steps_per_epoch": 500, "eval_episodes": 100}
    masked, unmasked = (
        fit_here(alg, Corridor, str(on), action_masks=on, **options).runs.score[0] for on in (True, False)
    )
    assert masked > 0.7 and unmasked < 0.2


def test_probabilities_entropy_and_kl_are_those_of_the_legal_actions():
    actor = linear(PPO, spaces.MultiDiscrete([3, 2]), [math.log(3), 50, 0, 7, 9]).actor
    observation = torch.tensor([[0.0, 1, 0, 1, 0, 1]])
    policy = actor.distribution(actor.network(observation))
    assert policy.log_probs.exp().tolist() == [approx([0.75, 0, 0.25, 0, 1], abs=1e-7)]
    assert policy.log_prob(torch.tensor([[2.0, 1]])).item() == approx(math.log(0.25))
    assert policy.entropy().item() == approx(2 * math.log(2) - 0.75 * math.log(3))
    (slope,) = torch.autograd.grad(policy.entropy(), actor.network.head.bias)
    assert slope.tolist() == approx([-3 / 16 * math.log(3), 0, 3 / 16 * math.log(3), 0, 0])
    actor.network.head.bias.data.zero_()
    even = actor.distribution(actor.network(observation))
    assert policy.kl(even).item() == approx(0.75 * math.log(1.5) + 0.25 * math.log(0.5))


@pytest.mark.parametrize("traced", [True, False])
def test_the_fisher_matrix_is_that_of_the_legal_actions(traced):
    settings = NPG.Settings(num_envs=2, steps_per_epoch=16, actor={"hidden_sizes": []}, cg_damping=0, traced=traced)
    source = resolve_env(Doors).with_settings(PPOSettings(action_masks=True))
    envs = VectorEnv(make_simulator(source, 2, {}), 0)
    algorithm = NPG(Setup(settings, envs.simulator.observations, envs.simulator.actions, Ranks(1, 2), 0))
    algorithm.update = lambda: None
    algorithm.start_epoch(1)
    for _ in range(8):
        observations = envs.observations
        actions = algorithm.act(observations)
        algorithm.observe(observations, actions, envs.step(actions))
    weights, fisher = algorithm.actor_learner.weights().numpy(), 0
    for row in algorithm.batch.whole().observations.numpy():
        jacobian = np.hstack([np.kron(np.eye(4), row[:2]), np.eye(4)])
        odds = np.exp(jacobian @ weights) * row[2:]
        chances = odds / odds.sum()
        fisher += jacobian.T @ (np.diag(chances) - np.outer(chances, chances)) @ jacobian / 16
    direction = np.sin(np.arange(12))
    assert algorithm.fisher_product(direction) == approx(fisher @ direction, abs=1e-6)


def target_of(algorithm, mask):
    fields = {"next_observations": [[0.0, *mask]], "rewards": [1.0], "discounts": [0.5]}
    return algorithm.batch_targets(
        Batch({name: torch.tensor(rows) for name, rows in fields.items()}, range(1), 1)
    ).tolist()


@pytest.mark.parametrize(("double", "target"), [(False, 1 + 0.5 * -2), (True, 1 + 0.5 * -4)])
def test_targets_take_the_best_legal_action(double, target):
    algorithm = linear(DQN, spaces.Discrete(3), [9.0, 1, 2], double=double)
    algorithm.target.module.network.head.bias.data[:] = torch.tensor([9.0, -2, -4])
    assert target_of(algorithm, [0, 1, 1]) == [[target]]


def test_dueling_subtracts_the_mean_of_the_legal_advantages():
    actor = linear(DQN, spaces.Discrete(3), [100.0, 1, 3, 10], dueling=True).actor
    values = actor.values(actor.estimates(actor.network(torch.tensor([[0.0, 0, 1, 1]]))))
    assert values[0, 1:].tolist() == [9, 11] and values.argmax() == 2


def test_categorical_targets_take_the_best_legal_action_though_its_value_is_negative():
    algorithm = linear(DQN, spaces.Discrete(3), [0.0] * 6, categorical=True, atoms=2, value_range=(-8, 0))
    algorithm.target.module.network.head.bias.data[:] = torch.tensor([1, 99, 3, 1, 1, 1]).log()
    # The last action has half its mass on each atom. They move to -3 and 1, of which -3 gives 3/8 to the atom at -8.
    assert target_of(algorithm, [0, 1, 1]) == [approx([3 / 16, 13 / 16])]


def test_random_actions_are_even_among_the_legal_ones():
    algorithm = linear(DQN, spaces.Discrete(3), [9.0, 5, 0])
    noise = algorithm.actor.noise(np.random.default_rng(0), (2000, 3), np.ones(1))
    actions = algorithm.policy.decide(np.tile(np.float32([0, 0, 1, 1]), (2000, 1)), noise)
    assert set(actions.ravel()) == {1, 2} and actions.mean() == approx(1.5, abs=0.04)


class Counting(gymnasium.Wrapper):
    """Its state makes a run try it out with random actions, and makes a replayed episode go otherwise."""

    resets = 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        return self.env.reset(seed=seed + self.resets)


@pytest.mark.parametrize(("alg", "wrappers"), [("ppo", [Counting]), ("dqn", [])])
def test_a_masked_run_resumes_exactly(alg, wrappers):
    Doors.illegal.clear()
    with pytest.raises(RunsFailed, match="power cut"):
        fit(alg, "broken", callbacks=Crash(3), wrappers=wrappers)
    assert record(fit(alg, "whole", wrappers=wrappers)) == record(fit(alg, "broken", wrappers=wrappers))
    assert not Doors.illegal


class FirstBitStays(BitFlip):
    def action_masks(self):
        return [False, True, True]

    def step(self, action):
        assert action != 0
        return super().step(action)


def test_hindsight_obeys_masks_too():
    run = fit("dqn", env=FirstBitStays, env_kwargs={"bits": 3}, hindsight=0.8, max_episode_steps=4, total_steps=128)
    assert 0 < float(record(run)[-1]["loss/critic"]) < 10


def test_a_vector_envs_masks_are_obeyed():
    def copies(num_envs):
        return gymnasium.vector.SyncVectorEnv([Doors] * num_envs, autoreset_mode="SameStep")

    assert len(record(fit("ppo", env=copies))) == 4


def test_taxi_warns_by_the_settings_name_and_runs_with_it():
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi-"))
    with pytest.warns(UserWarning, match="Set action_masks=True"):
        Model("ppo", taxi).compile(in_process=True)
    run = fit("ppo", env=taxi, total_steps=64, eval_sample=True, max_episode_steps=20)
    assert float(record(run)[-1]["eval/return"]) == -20  # an illegal pick-up or drop-off costs 10


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 0, 1, 0, 0], "no legal action"),
        (([1, 0], [1, 0, 1]), r"need \[3, 2\] flags, in order"),
        ([1, 1], "needs 5 flags, but this has 2"),
        ([0, -math.inf, 0, 0, 0], "1 or True"),
        (["a"] * 5, "1 or True"),
        (None, "gave no mask"),
    ],
)
def test_a_bad_mask_is_refused(mask, message):
    with pytest.raises(BadInput, match=message):
        MaskLayout(spaces.MultiDiscrete([3, 2])).flatten(mask)


def test_any_action_can_be_made_legal():
    layout, mask = MaskLayout(spaces.MultiDiscrete([3, 2], start=[1, 5])), np.array([0, 1, 0, 1, 0], bool)
    for action in itertools.product([1, 2, 3], [5, 6]):
        assert layout.made_legal(mask, np.array(action)).tolist() == [2, 5]
        assert layout.allows(mask, np.array(action)) == (action == (2, 5))


def test_what_cannot_be_masked_is_refused_before_training():
    with pytest.raises(BadInput, match="gave no mask"):
        Model("ppo", "CartPole-v1").compile(action_masks=True, in_process=True)
    with pytest.raises(BadInput, match="needs Discrete or MultiDiscrete"):
        Model("ppo", Match).compile(action_masks=True, env_kwargs={"actions": "MultiBinary"}, in_process=True)


def test_a_loaded_policy_needs_a_mask_for_each_observation():
    policy = load_policy(fit("ppo", total_steps=64, env_kwargs={"choices": 2}))
    observations, eye = np.zeros((2, 2), np.float32), np.eye(4, dtype=np.int8)
    rows = [(eye[0], eye[1]), (eye[2], eye[3])]
    for masks in (rows, np.reshape(rows, (2, 8)), (eye[[0, 2]], eye[[1, 3]])):
        assert policy.act(observations, mask=masks, sample=True).tolist() == [[0, 1], [2, 3]]
    for mask, message in ((None, "mask=..."), (np.ones(8), "each of its 2"), (np.zeros((2, 8)), "no legal action")):
        with pytest.raises(BadInput, match=message):
            policy.act(observations, mask=mask)


def test_a_tuple_of_board_masks_has_one_for_each_observation():
    policy, boards = policy_for(actions=spaces.Discrete(4), masked=True), np.eye(4).reshape(4, 2, 2)
    assert policy.act(np.zeros((2, 3)), mask=(boards[3], boards[0])).tolist() == [3, 0]


def test_a_huge_observation_does_not_push_legal_actions_below_illegal_ones():
    policy = policy_for(actions=spaces.Discrete(2), masked=True, hidden_sizes=[])
    assert policy.act([[1e15] * 3, [-1e15] * 3], mask=[[0, 1]] * 2).tolist() == [1, 1]


class Mirrored(gymnasium.ActionWrapper):
    def action(self, action):
        return 7 - action


class Twice(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class MirroredWithMask(Mirrored):
    def action_masks(self):
        return self.unwrapped.mask[::-1]


@pytest.mark.parametrize("by", ["info", "method", "observation"])
@pytest.mark.parametrize("wrapper", [Mirrored, Twice, {"StickyAction": {"repeat_action_probability": 0.25}}])
def test_a_wrapper_that_makes_actions_illegal_is_refused(wrapper, by):
    with pytest.raises(BadInput, match=r"(Mirrored|Twice|StickyAction) passed on the action"):
        Model("ppo", Doors).compile(action_masks=True, wrappers=[wrapper], env_kwargs={"by": by}, in_process=True)


def test_a_wrapper_may_change_actions_along_with_their_mask():
    assert len(record(fit("ppo", wrappers=[MirroredWithMask], total_steps=64))) == 1


class Lives(gymnasium.Wrapper):
    """Each life takes one step, after one in its reset."""

    def reset(self, **options):
        _, info = self.env.reset(**options)
        observation, *_, info = self.env.step(2 + info["action_mask"].argmax())
        return observation, info

    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, True, truncated, info


class EndlessDoors(Doors):
    def draw(self, terminated=False):
        return super().draw()

    def step(self, action):
        observation, reward, _, _, info = super().step(action)
        return observation, reward, False, False, info


def test_evaluation_obeys_the_mask_after_a_wrapper_starts_anew():
    run = fit("ppo", env=EndlessDoors, wrappers=[Lives], max_episode_steps=21, total_steps=64)
    assert float(record(run)[-1]["eval/return"]) > 0
