"""Many agents."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from support import TINY, fit_here, last_checkpoint, record, run_on_ranks, status, two_cores
from team_envs import Centred, Diary, Party, Scripted, Tenfold
from toys import Crash

from benchsuite import BadInput, Model, RunsFailed, load_policy
from benchsuite.algorithms import IPPO, MAPPO, QMIX
from benchsuite.analysis.directions import is_cost
from benchsuite.envs.making import make_simulator, vectorize
from benchsuite.envs.source import resolve_env
from benchsuite.envs.teams.policies import assign_policies
from benchsuite.envs.teams.two_step import TwoStepGame
from benchsuite.experiment.trees import dotted, merge
from benchsuite.learning import Setup
from benchsuite.ranks import Ranks
from benchsuite.seeding import derive_seed
from benchsuite.training.stepping import stepper

SMALL = {"hidden_sizes": [16], "lr": 1e-2}
ON = {"actor": SMALL | {"passes": 3}, "critic": SMALL | {"passes": 3}, "gamma": 0.5}
OFF = {"critic": SMALL, "warmup_steps": 40, "batch_size": 21, "gamma": 0.5, "normalize_observations": True}
CASES = {
    "ippo": ON | {"env_kwargs": {"blue": "Box"}, "target_kl": 0.05},
    "mappo": ON | {"env_kwargs": {"masks": "info"}, "action_masks": True},
    "qmix": OFF | {"env_kwargs": {"masks": "observation"}, "action_masks": True, "target_update_every": 10},
}
every_case = pytest.mark.parametrize("alg", CASES)


def fit(alg, folder, **changes):
    return fit_here(alg, Party, folder, **merge(CASES[alg], changes)).runs.path[0]


def arrays(state):
    return {name: value for name, value in dotted(state).items() if isinstance(value, np.ndarray)}


def play(policy, env, episode, is_masked=False):
    """Each agent's return and number of steps in an episode of the run's evaluation."""
    observations, infos = env.reset(seed=derive_seed(0, "evaluation episode", episode))
    returns, steps = dict.fromkeys(env.possible_agents, 0.0), 0
    while env.agents:
        mask = {agent: infos[agent]["action_mask"] for agent in env.agents} if is_masked else None
        actions = policy.act({agent: observations[agent] for agent in env.agents}, mask=mask)
        observations, rewards, _, _, infos = env.step(actions)
        steps += len(actions)
        for agent, reward in rewards.items():
            returns[agent] += reward
    return returns | {"steps": steps}


@every_case
def test_it_learns_on_the_fast_path_and_a_loaded_policy_earns_what_was_logged(alg, capsys):
    run = fit(alg, "runs", total_steps=1536, steps_per_epoch=128, eval_episodes=5, log_info=["steps"])
    assert "eagerly" not in capsys.readouterr().err and "notes" not in status(run)
    policy = load_policy(run)
    env = Party(**CASES[alg]["env_kwargs"])
    played = pd.DataFrame([play(policy, env, episode, alg == "mappo") for episode in range(5)]).mean()
    last, team = record(run)[-1], played.red_0 + played.red_1 + played.blue
    assert team / played.steps > 0.9  # chance is at most 0.5
    assert policy.policies == {"red_0": "red", "blue": "blue", "red_1": "red"}
    assert status(run)["score"] == pytest.approx(team, abs=1e-4)
    assert float(last["eval/return/red"]) == pytest.approx((played.red_0 + played.red_1) / 2, abs=1e-4)
    assert float(last["eval/return/blue"]) == pytest.approx(played.blue, abs=1e-4)
    parts = 2 * float(last["train/return/red"]) + float(last["train/return/blue"])
    assert float(last["train/return"]) == pytest.approx(parts, abs=1e-3)
    assert last["info/steps"] == last["train/length"]


@pytest.mark.parametrize(
    "alg, env, settings",
    [("mappo", "mpe/simple_spread-v4", ON), ("qmix", Party, OFF | {"wrappers": [Centred], "prioritized": True})],
)
def test_it_resumes_exactly(alg, env, settings):
    expected = record(fit_here(alg, env, "whole", **settings).runs.path[0])
    with pytest.raises(RunsFailed, match="power cut"):
        fit_here(alg, env, "broken", callbacks=Crash(3), **settings)
    resumed = fit_here(alg, env, "broken", **settings).runs.path[0]
    assert record(resumed) == expected
    assert status(resumed)["attempts"] == 2 and "exact_resume" not in status(resumed)


@two_cores
def test_two_ranks_give_the_eager_update_of_one():
    sgd, tasks = {"optimizer": "sgd", "lr": 0.05}, {}
    short = {alg: {"total_steps": 128, "critic": sgd} | ({} if alg == "qmix" else {"actor": sgd}) for alg in CASES}
    for alg, settings in CASES.items():
        tasks[alg] = Model(alg, Party, "two").compile(in_process=True, **merge(TINY, settings, short[alg])).tasks[0]
        tasks[alg].kwargs |= {"ranks": 2}
    run_on_ranks(list(tasks.values()))
    for alg, task in tasks.items():
        one, two = last_checkpoint(fit(alg, "one", traced=False, **short[alg])), last_checkpoint(task.run.path)
        assert len(two["ranks"]) == 2
        for part in ("policy", "networks"):
            for name, values in arrays(one[part]).items():
                assert values == pytest.approx(arrays(two[part])[name], abs=2e-4), name


# Updates, worked out from the env's own dicts


def build(kind, env, **values):
    settings = kind.Settings(num_envs=1, **values)
    simulator = make_simulator(resolve_env(env).with_settings(settings), 1, {})
    algorithm = kind(Setup(settings, simulator.observations, simulator.actions, Ranks(), 0))
    algorithm.start_epoch(1)
    return algorithm, vectorize(simulator, 0)


def head_of(network):
    return [part.detach().double().numpy().copy() for part in (network.head.weight, network.head.bias)]


def local(agent, moment):
    observations, _, _ = moment
    return np.array([*observations[agent], *{"red_0": [1, 0], "red_1": [0, 1], "blue": []}[agent]])


def central(agent, moment):
    _, state, shown = moment
    return np.array([*state, *(name in shown for name in Party.possible_agents)])


def advantages_of(agent, entries, value):
    """By GAE with a discount of 0.9 and a decay of 0.5, for the steps at which it acted."""
    following, found = 0.0, []
    for before, actions, rewards, terminations, truncations, after in reversed(entries):
        if agent in actions:
            error = rewards[agent] + (0 if terminations[agent] else 0.9 * value(after)) - value(before)
            following = error + (0 if terminations[agent] or truncations[agent] else 0.45 * following)
            found.append((agent, before, actions[agent], following))
    return found


@pytest.mark.parametrize("kind, critic_sees", [(IPPO, local), (MAPPO, central)])
def test_a_ppo_update_is_the_one_worked_out_from_each_agents_own_steps(kind, critic_sees):
    linear = {"hidden_sizes": (), "optimizer": "sgd", "lr": 0.1, "passes": 1}
    options = {"gamma": 0.9, "gae_lambda": 0.5, "normalize_advantages": True, "actor": linear, "critic": linear}
    algorithm, envs = build(kind, lambda: Diary(Party()), steps_per_epoch=60, **options)
    networks = [(actor.network, critic) for actor, critic in zip(algorithm.actor.actors, algorithm.critic.networks)]
    starts = [[head_of(network) for network in pair] for pair in networks]
    stepper(algorithm, envs)()
    entries = envs.simulator.envs[0].env.entries
    assert all(any(entry[place].get("red_1") for entry in entries) for place in (3, 4))  # it left in both ways

    for agents, first_action, start, trained in zip((["red_0", "red_1"], ["blue"]), (5, 0), starts, networks):
        (weights, biases), (value_weights, value_biases) = start
        output = {agent: place if kind is MAPPO else 0 for place, agent in enumerate(agents)}

        def value(agent, moment, weights=value_weights, biases=value_biases, output=output):
            return (weights @ critic_sees(agent, moment) + biases)[output[agent]]

        samples = [sample for agent in agents for sample in advantages_of(agent, entries, partial(value, agent))]
        advantages = np.array([sample[3] for sample in samples])
        expected = [part.copy() for pair in start for part in pair]
        for agent, moment, action, advantage in samples:
            odds = np.exp(weights @ local(agent, moment) + biases)
            score = np.eye(len(odds))[action - first_action] - odds / odds.sum()
            step = 0.1 / len(samples) * score * (advantage - advantages.mean()) / advantages.std()
            expected[0] += np.outer(step, local(agent, moment))
            expected[1] += step
            expected[2][output[agent]] += 0.1 / len(samples) * 2 * advantage * critic_sees(agent, moment)
            expected[3][output[agent]] += 0.1 / len(samples) * 2 * advantage
        for found, wanted in zip([part for network in trained for part in head_of(network)], expected):
            assert found == pytest.approx(wanted, abs=1e-5)


def test_a_policy_learns_the_same_whatever_another_one_earns():
    policies = []
    for pay in (1.0, -300.0):
        clipped = {"max_grad_norm": 0.1, "passes": 2}
        options = {"scale_rewards": True, "normalize_advantages": True, "actor": clipped, "critic": clipped}
        algorithm, envs = build(IPPO, partial(Party, blue_pay=pay), steps_per_epoch=40, traced=False, **options)
        stepper(algorithm, envs)()
        policies.append([head_of(actor.network)[0] for actor in algorithm.actor.actors])
    (red, blue), (same_red, other_blue) = policies
    assert (red == same_red).all() and (blue != other_blue).any()


def test_shared_statistics_leave_out_absent_agents():
    algorithm, envs = build(IPPO, lambda: Diary(Party()), steps_per_epoch=40, normalize_observations=True, traced=False)
    stepper(algorithm, envs)()
    moments = [entry[0] for entry in envs.simulator.envs[0].env.entries]
    for name in ("red", "blue"):
        seen = [observations[agent] for observations, _, shown in moments for agent in shown if name in agent]
        normalizer = algorithm.policy.part(name).normalizer
        assert normalizer.mean == pytest.approx(np.mean(seen, 0), abs=1e-5)
        assert normalizer.variance == pytest.approx(np.var(seen, 0), abs=1e-4)


@pytest.mark.parametrize(
    "leaving, steps, first_reward, is_lost",
    [("terminations", 6, 1 + 0.25 * 8, False), ("truncations", 6, 1, True), ("terminations", 2, 1, True)],
)
def test_an_agent_learns_from_what_it_is_paid_after_leaving_or_the_run_says_so(leaving, steps, first_reward, is_lost):
    env = partial(Scripted, leaving, {3: {"rewards": {"scout": 8.0, "base": 1.0}}})
    algorithm, envs = build(IPPO, env, steps_per_epoch=6, rollout_steps=steps, gamma=0.5, traced=False)
    seen, update = [], algorithm.update
    algorithm.update = lambda: seen.extend(algorithm.batch.agent_rewards.tolist()) or update()
    stepper(algorithm, envs)()
    assert seen == [[first_reward, 1], [0, 1], [0, 1]] * 2
    assert [episode.info["return/scout"] for episode in envs.take_finished()] == [9, 9]
    assert ["scout were paid" in doubt for doubt in algorithm.doubts_at_end()] == [True] * is_lost


class Thrifty(IPPO):
    info_fields = ("cost",)

    def shape_rewards(self, batch):
        return batch.rewards - batch.cost[:, 1]


def test_each_agent_has_the_fields_of_its_own_info():
    algorithm, envs = build(Thrifty, Scripted, steps_per_epoch=3, traced=False)
    stepper(algorithm, envs)()
    assert algorithm.batch.agent_rewards.tolist() == [[-19, -39], [0, -39], [0, -39]]


def test_only_qmix_needs_the_mask_of_a_truncated_agent():
    options = {"action_masks": True, "steps_per_epoch": 3, "traced": False}
    stepper(*build(IPPO, partial(Scripted, "truncations"), **options))()
    with pytest.raises(BadInput, match="'scout' was truncated without"):
        stepper(*build(QMIX, partial(Scripted, "truncations"), **options))()


def test_an_agent_that_never_acted_has_no_return():
    _, envs = build(IPPO, Party, traced=False)
    envs.time_limit = 2  # the step at which blue joins
    for _ in range(2):
        envs.step(np.zeros((1, 3)))
    assert [name for name in envs.take_finished()[0].info if "return" in name] == ["return/red_0", "return/red_1"]


def set_weights(module, *values):
    for parameter, value in zip(module.parameters(), values, strict=True):
        parameter.detach().copy_(torch.tensor(value, dtype=torch.float32).expand_as(parameter))


@pytest.mark.parametrize("mixer", ["sum", "monotonic"])
def test_qmix_has_the_hand_worked_errors_and_step(mixer):
    linear = {"hidden_sizes": (), "optimizer": "sgd", "lr": 0.01}
    options = {"mixer": mixer, "mixer_size": 1, "hypernetwork_size": 1, "double": True, "policies": "separate"}
    algorithm, _ = build(QMIX, TwoStepGame, batch_size=2, critic=linear, **options)
    first, second = (actor.network for actor in algorithm.actor.actors)
    set_weights(first, [[1, 0, 4], [2, 0, 3]], 0)  # a row for each action, and a column for each stage
    set_weights(second, [[0, 0, 1], [1, 0, 2]], 0)
    for actor in algorithm.target.module.actors:
        set_weights(actor.network, [[0, 0, 5], [0, 0, 7]], 0)
    if mixer == "monotonic":  # 2 * elu(1 * first + 3 * second + 1) + 4, and for targets, elu(first + second) - 3
        set_weights(algorithm.mixer, 0, 0, 0, [-1, 3], 0, 1, 0, 0, 0, -2, 0, 0, 0, 4)
        set_weights(algorithm.target_mixer.module, 0, 0, 0, [1, -1], 0, 0, 0, 0, 0, 1, 0, 0, 0, -3)
    start, risky = [1, 0, 0] * 3 + [1, 1], [0, 0, 1] * 3 + [1, 1]
    alone = [0, 0, 1] * 3 + [1, 0]  # the second agent has left, whatever its columns hold
    rows = {"observations": [start, alone], "next_observations": [risky, alone], "actions": [[1, 1], [0, 1]]}
    rows |= {"rewards": [-1.5, 8], "discounts": [0.5, 0.2]}
    algorithm.batch.fill(**{name: torch.tensor(values, dtype=torch.float32) for name, values in rows.items()})
    # The trained networks pick 0 and 1, which the targets value at 5 and 7. The actions taken have 2 and 1, then 4.
    # Summed: 3 - (-1.5 + 0.5 * 12), and 4 - (8 + 0.2 * 5). Mixed: 16 - (-1.5 + 0.5 * 9), and 14 - (8 + 0.2 * 2).
    errors, slopes = {"sum": ([-1.5, -5], [1, 1]), "monotonic": ([13, 5.6], [2, 6])}[mixer]
    algorithm._clock.set_update(1)
    algorithm.update()
    assert float(algorithm.end_epoch()["loss/critic"]) == pytest.approx(np.mean(np.square(errors)))
    steps = 0.01 * np.outer(slopes, errors)  # the mean of two squares has the slope of the error
    assert head_of(first)[0] == pytest.approx(np.array([[1, 0, 4 - steps[0, 1]], [2 - steps[0, 0], 0, 3]]))
    assert head_of(second)[0] == pytest.approx(np.array([[0, 0, 1], [1 - steps[1, 0], 0, 2]]))
    if mixer == "monotonic":
        assert algorithm.mixer.second_bias[2].bias.item() == pytest.approx(4 - 0.01 * sum(errors))


# What users bring


def test_returns_are_measured_beneath_wrappers_whose_statistics_go_with_the_policy():
    run = fit_here("ippo", Party, "runs", wrappers=[Tenfold, Centred], max_episode_steps=4, **ON).runs.path[0]
    assert all(float(row["train/length"]) == 4 and float(row["train/return"]) <= 10 for row in record(run))
    with pytest.raises(BadInput, match="Centred"):
        load_policy(run)
    env = Centred(Party())
    load_policy(run, env=env)
    assert env.count > 100


class Encoder(torch.nn.Linear):
    def __init__(self, space):
        super().__init__(space.shape[0], 5)


class Contrary(MAPPO):
    def shape_rewards(self, batch):
        return -batch.rewards

    def actor_loss(self, policy, batch):
        return super().actor_loss(policy, batch) + 0.01 * self.old_policy(batch).kl(policy)


def test_a_subclass_and_an_encoder_are_written_as_for_one_agent(capsys):
    results = fit_here(Contrary, Party, "runs", total_steps=768, encoder={"module": Encoder}, **ON)
    assert "eagerly" not in capsys.readouterr().err
    played = play(load_policy(results.runs.path[0], encoder=Encoder), Party(), 0)
    assert played.pop("steps") > 10 and sum(played.values()) <= 1


def test_a_saved_team_keeps_to_its_agents_and_each_exported_policy_acts_as_in_it():
    import onnxruntime

    run = fit("mappo", "runs")
    with pytest.raises(RunsFailed, match="a policy for the agents"):
        fit("mappo", "runs", init_from=run, env_kwargs={"order": -1})
    policy = load_policy(run)
    red = onnxruntime.InferenceSession(policy.export("team.onnx") / "red.onnx")
    seen, mask = np.random.default_rng(0).normal(2, 4, (20, 2)).astype(np.float32), np.array([True, False, True])
    inputs = {
        "observation.observation": seen,
        "observation.agent": np.ones(20, int),
        "action_mask": np.tile(mask, (20, 1)),
    }
    expected = [policy.act({"red_1": row}, mask={"red_1": mask})["red_1"] for row in seen]
    assert red.run(["action"], inputs)[0].tolist() == expected and set(expected) == {5, 7}


def test_every_name_of_a_stock_env_is_the_same_env():
    from mpe2 import simple_spread_v4, simple_tag_v4

    names = "mpe/simple_spread-v4", "mpe2:simple_spread_v4", simple_spread_v4, simple_spread_v4.parallel_env
    assert len({(source.name, source.maker, source.family) for source in map(resolve_env, names)}) == 1
    assert resolve_env(simple_tag_v4.parallel_env).name == "mpe/simple_tag-v4"
    assert resolve_env(partial(simple_spread_v4.parallel_env, N=2)).name == "mpe/simple_spread-v4-2"


@pytest.mark.parametrize("continuous", [False, True])
def test_a_fast_episode_of_any_mpe_env_is_the_stock_one_whatever_came_before(continuous):
    from mpe2.all_modules import mpe_environments

    def episode(env, seed):
        env.action_space.seed(seed)
        env.reset(seed=seed)
        steps = [env.step(env.action_space.sample()) for _ in range(3)]
        return [(row.tolist(), *rest) for row, *rest in steps]

    for name in mpe_environments:
        kwargs = {"max_cycles": 3, "continuous_actions": continuous}
        fast, stock = (make_simulator(resolve_env(name), 1, kwargs, fast=fast).envs[0] for fast in (True, False))
        episode(fast, 1)
        assert type(fast.env).__name__ == "Direct" and episode(fast, 2) == episode(stock, 2), name


TWO, THREE = (spaces.Discrete(2),) * 2, (spaces.Discrete(3),) * 2
AGENTS = {"cat_0": TWO, "cat_1": TWO, "dog-1": TWO, "fish1": TWO, "fish2": THREE}


@pytest.mark.parametrize(
    "choice, expected",
    [
        ("by_kind", "cat cat dog fish1 fish2"),
        ("separate", " ".join(AGENTS)),
        ({"[cd]*": "land", "cat_1": "tree", "fish1": "land", "f*": "sea"}, "land tree land land sea"),
        (lambda name: name[-1], "0 1 1 1 2"),
    ],
)
def test_agents_are_mapped_to_policies(choice, expected):
    assert assign_policies(IPPO.Settings(policies=choice).policies, AGENTS) == expected.split()


def test_agents_whose_observations_flatten_in_another_order_share_no_policy():
    parts = [("x", TWO[0]), ("y", TWO[0])]
    agents = {"a_0": (spaces.Dict(parts), TWO[1]), "a_1": (spaces.Dict(parts[::-1]), TWO[1])}
    assert assign_policies("by_kind", agents) == ["a_0", "a_1"]


def test_a_mapping_is_one_setting_of_a_grid_and_a_policys_return_can_be_the_score():
    grid = {"policies": ["by_kind", {"red_*": "red", "blue": "loss"}]}
    results = fit_here("ippo", Party, "runs", param_grid=grid, total_steps=64, traced=False, **ON)
    assert "policies" in results.varying and len(results.varying) == 1
    mapped = results.runs.path[results.runs.policies != "by_kind"].item()
    assert "policies=blue=loss+red" in mapped
    scores = results.rescore(metric="eval/return/red").runs.score
    assert scores.tolist() == pytest.approx([float(record(mapped)[-1]["eval/return/red"])] * 2)
    assert not is_cost("eval/return/loss")


class Vanishing(Party):
    def step(self, actions):
        result = super().step(actions)
        self.agents = self.agents[:1]
        return result


class Impatient(Tenfold):
    def step(self, actions):
        observations, rewards, terminations, _, infos = self.env.step(actions)
        return observations, rewards, terminations, dict.fromkeys(actions, True), infos


class Restarting(Tenfold):
    def step(self, actions):
        result = self.env.step(actions)
        self.env.reset(seed=0)
        return result


@pytest.mark.parametrize(
    "alg, env, settings, message",
    [
        ("ppo", Party, {}, "many agents, but ppo is for one"),
        ("qmix", "CartPole-v1", {}, "this env has one agent"),
        ("qmix", Party, {"env_kwargs": {"blue": "Box"}}, "the space of blue"),
        ("ippo", "mpe2.simple_v3:env", {}, "take turns"),
        ("ippo", Party, {"eval_env_kwargs": {"order": -1}}, "or their order"),
        ("ippo", Scripted, {"env_kwargs": {"stays": True}}, "'scout' was terminated or truncated, but is still"),
        ("ippo", partial(Scripted, changes={1: {"rewards": {0: 1.0}}}), {}, "gave a reward to 0"),
        ("ippo", Vanishing, {}, "'red_1' left"),
        ("ippo", Party, {"policies": "shared"}, "red_0 and blue can't share"),
        ("ippo", Party, {"policies": "seperate"}, "Give one of by_kind"),
        ("ippo", Party, {"policies": {"red_*": "a"}}, "give blue one policy, but gives it none"),
        ("ippo", Party, {"policies": {"*": "a", "red*": "b"}}, "gives it a and b"),
        ("ippo", Party, {"policies": {"*": "a", "green": "b"}}, "matches none"),
        ("ippo", Party, {"action_masks": True}, "gave no mask"),
        ("ippo", Party, {"recurrent": {"cell": "gru"}}, "not supported with many agents"),
        ("ippo", Party, {"wrappers": [Impatient]}, "ended or restarted"),
        ("ippo", Party, {"wrappers": [Restarting]}, "ended or restarted"),
        ("ippo", Party, {"wrappers": ["NormalizeReward"]}, "wrappers for parallel envs"),
    ],
)
def test_compile_refuses(alg, env, settings, message):
    with pytest.raises(BadInput, match=message):
        Model(alg, env, "runs").compile(in_process=True, **settings)
