"""The offline updates against hand-worked values, and what the analysis makes of offline runs."""

import math

import pytest
import torch
from agents import build
from matplotlib.text import Text
from support import fit_here, record, report_text, write_run
from test_papers import make_constant
from torch import nn
from toys import Match, match_dataset

from benchsuite import BadInput, Model, Range, load_results
from benchsuite.algorithms import BC, IQL, SAC, TD3BC
from benchsuite.experiment.offline_settings import OfflineSettings

approx = pytest.approx
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
BOX_ACTIONS = [[1.0, 0], [-0.5, 0.5]]


def agent(kind, actions, space="Box", **settings):
    """Two samples, with rewards 1 and 2, of which the second terminates. The actor's outputs are 0."""
    linear = {"hidden_sizes": [], "optimizer": "sgd", "lr": 1}
    algorithm = build(kind, Match(space), actor=linear, critic=linear, batch_size=2, **settings)
    for parameter in algorithm.actor.parameters():
        nn.init.zeros_(parameter)
    zeros = torch.zeros(2, 2)
    algorithm.batch.fill(observations=zeros, next_observations=zeros, next_noise=zeros, actions=torch.tensor(actions))
    algorithm.batch.fill(rewards=torch.tensor([1.0, 2]), discounts=torch.tensor([0.5, 0]))
    return algorithm


def biases(*networks):
    return [number for network in networks for number in network.head.bias.tolist()]


def test_bc_climbs_the_likelihood_of_the_datasets_actions():
    algorithm = agent(BC, BOX_ACTIONS)
    algorithm.update()
    assert algorithm.end_epoch()["loss/actor"] == approx(2 * LOG_ROOT_TWO_PI + (0.5 + 0.25) / 2)
    assert biases(algorithm.actor.network) == approx([0.25, 0.25])  # the mean action
    assert algorithm.actor.log_std.tolist() == approx([1.25 / 2 - 1, 0.25 / 2 - 1])  # the mean square, less 1

    algorithm = agent(BC, [[1.0], [1.0]], "Discrete")
    algorithm.update()
    assert algorithm.end_epoch()["loss/actor"] == approx(math.log(2))
    assert biases(algorithm.actor.network) == approx([-0.5, 0.5])


def test_td3_bc_divides_the_value_by_its_size_and_adds_the_distance_to_the_data():
    algorithm = agent(TD3BC, BOX_ACTIONS, value_weight=3)
    make_constant(algorithm.critics, [-6], [100])
    algorithm.critics[0].head.weight.detach().copy_(torch.tensor([[8.0, 0, 1, -2]]))
    algorithm.batch.fill(observations=torch.tensor([[0.0, 0], [1, 0]]))
    # The values are -6 and 2, so their weight is 3 / 4.
    assert algorithm.actor_loss(algorithm.batch.whole()).tolist() == approx([0.5 + 4.5, 0.25 - 1.5])
    algorithm.actor_learner.step(algorithm.batch)
    assert biases(algorithm.actor.network) == approx([0.25 + 0.75 * 1, 0.25 + 0.75 * -2])


def test_iql_learns_an_expectile_then_values_actions_by_it_and_clones_the_better_ones():
    algorithm = agent(IQL, BOX_ACTIONS, expectile=0.75, advantage_weight=2, max_weight=10, tau=0.5)
    make_constant([*algorithm.critics, *algorithm.target_critics.module, algorithm.value], [0], [1], [1], [9], [1])
    algorithm.target_critics.module[0].head.weight.detach()[0, 2] = 2  # the lower one, which gives 3 and 0
    algorithm.update()
    logged = algorithm.end_epoch()
    assert logged["loss/value"] == approx((0.75 * 2**2 + 0.25 * 1**2) / 2)
    value = 1 + (0.75 * 2 - 0.25 * 1)
    assert biases(algorithm.value) == approx([value])
    assert algorithm.batch.targets.tolist() == approx([1 + 0.5 * value, 2])
    assert biases(*algorithm.critics) == approx([2.125 + 2, 1 + 1.125 + 1])
    weights = math.exp(2 * (3 - value)), math.exp(2 * (0 - value))
    assert biases(algorithm.actor.network) == approx([(weights[0] - 0.5 * weights[1]) / 2, 0.5 * weights[1] / 2])
    assert biases(algorithm.target_critics.module[1]) == approx([(9 + 3.125) / 2])

    algorithm.batch.fill(advantages=torch.tensor([1000.0, 0]))
    losses = algorithm.actor_loss(algorithm.batch.whole())
    algorithm.batch.fill(advantages=torch.zeros(2))
    assert (losses / algorithm.actor_loss(algorithm.batch.whole())).tolist() == approx([10, 1])


def test_iql_values_the_discrete_action_that_was_taken():
    algorithm = agent(IQL, [[1.0], [0.0]], "Discrete")
    make_constant(algorithm.target_critics.module, [1, 5], [2, 4])
    assert algorithm.action_values(algorithm.batch.whole()).tolist() == [4, 1]


class OfflineSAC(SAC):
    class Settings(OfflineSettings, SAC.Settings):
        pass


def test_a_users_algorithm_goes_offline_by_its_settings(capsys):
    small = {"hidden_sizes": [4]}
    options = {"actor": small, "critic": small, "env_kwargs": {"actions": "Box"}, "total_steps": 20}
    results = fit_here(OfflineSAC, Match, "runs", dataset=match_dataset("d.npz", "Box"), steps_per_epoch=7, **options)
    rows = record(results.runs.path[0])
    assert [(row["steps"], row["train/gradient_steps"]) for row in rows] == [("7", "7"), ("14", "14"), ("21", "21")]
    assert all(row["eval/return"] and not row["train/return"] for row in rows)
    assert "eagerly" not in capsys.readouterr().err


def test_a_search_ranks_offline_trials_by_their_evaluations():
    options = {"total_steps": 60, "steps_per_epoch": 30, "actor": {"hidden_sizes": []}, "batch_size": 16}
    options |= {"dataset": match_dataset("d.npz"), "in_process": True}
    search = {"trials": 2, "rungs": 2, "reduction": 2, "confirm": 0, "quiet": True}
    found = Model("bc", Match).compile(**options).search({"actor.lr": [0.0, 0.1]}, **search)
    assert found.best == {"actor.lr": 0.1} and found.trials.value.min() > 0
    with pytest.raises(BadInput, match="eval_every"):
        Model("bc", Match).compile(eval_every=0, **options).search({"actor.lr": Range(0.01, 0.1)}, **search)


def write_runs(alg, score, dataset=None, digest=None, share=1):
    settings = {"dataset": dataset, "dataset_share": share if dataset else 0.5, "content": digest}
    for seed in range(4):
        details = {"dataset_digest": digest} if dataset else {}
        folder = write_run("runs", alg=alg, seed=seed, score=score + seed / 10, settings=settings, **details)
        config, progress = folder / "config.json", folder / "progress.csv"
        config.write_text(config.read_text().replace(f', "content": "{digest}"}}', "}"))  # only the hash has it
        progress.write_text(progress.read_text().replace("train/return", "eval/return"))


def test_datasets_are_labelled_by_name_and_told_apart_by_content():
    write_runs("bc", 1, "/a/data.npz", "aaaaaaaa")
    write_runs("bc", 5, "/a/data.npz", "bbbbbbbb")
    write_runs("iql", 9, "/moved/renamed.npz", "aaaaaaaa")
    results = load_results("runs")
    expected = ["bc, dataset=data.npz#aaaaaa", "bc, dataset=data.npz#bbbbbb", "iql"]
    assert [group.label for group in results.groups] == expected
    assert [group.label for group in load_results(results.export("all.zip")).groups] == expected
    notes = {frozenset((row.a, row.b)): row.note for row in results.compare().itertuples()}
    assert notes[frozenset(expected[::2])] == "" and notes[frozenset(expected[1:])] == "different datasets"
    assert "iql from data.npz#aaaaaa" in report_text(results)
    assert "Gradient steps" in [text.get_text() for text in results.plot().findobj(Text)]


def test_gradient_steps_are_not_ranked_against_env_steps():
    write_runs("iql", 9, "/data.npz", "aaaaaaaa")
    write_runs("sac", 3)
    results = load_results("runs")
    (final,) = results.compare().itertuples()
    assert (final.verdict, final.note) == ("better", "offline against online")
    for rescored in (results.rescore("steps_to", threshold=2.5), results.rescore("area"), results.rescore(until=300)):
        (pair,) = rescored.compare().itertuples()
        assert pair.verdict == "can't tell" and "gradient steps" in pair.note
    assert "Offline runs count gradient steps" in report_text(results)
