"""Defaults, merging, grids and bad input."""

import copy
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import Counter, Match

from benchsuite import BadInput, Model, Slurm, get_defaults
from benchsuite.experiment.algorithms import BUILT_IN
from benchsuite.experiment.grid import Grid
from benchsuite.experiment.text import parse_assignment
from benchsuite.experiment.trees import dotted, merge, nest

leaves = st.integers() | st.lists(st.integers(), max_size=2)
# Upper-case keys hold dicts and lower-case ones values, as in settings, where a key keeps its kind.
trees = st.recursive(
    st.dictionaries(st.sampled_from("abc"), leaves, min_size=1),
    lambda inner: st.builds(
        dict.__or__,
        st.dictionaries(st.sampled_from("AB"), inner, min_size=1),
        st.dictionaries(st.sampled_from("abc"), leaves),
    ),
    max_leaves=4,
)


def plan(alg="ppo", env="CartPole-v1", seed=0, **options):
    return Model(alg, env, seed=seed).compile(**{"in_process": True, **options}).tasks


@given(trees, trees)
def test_merging_is_updating_dotted_keys_and_changes_no_layer(first, second):
    before = copy.deepcopy((first, second))
    assert dotted(merge(first, second)) == dotted(first) | dotted(second)
    assert nest(dotted(first)) == first
    assert (first, second) == before


@given(
    st.lists(
        st.dictionaries(st.sampled_from("abcd"), st.lists(st.integers(), min_size=1, max_size=3, unique=True)),
        min_size=1,
        max_size=3,
    )
)
def test_a_grid_is_the_union_of_crossed_axes(parts):
    points = list(Grid(parts))
    assert len(points) == Grid(parts).size() == sum(math.prod(map(len, part.values())) for part in parts)
    assert len({tuple(point.items()) for point in Grid(parts[0])}) == Grid(parts[0]).size()
    for point in points:
        assert any(point.keys() == part.keys() and all(point[key] in part[key] for key in part) for part in parts)


def test_dots_in_the_keys_of_an_envs_own_dict_are_left_alone():
    assert nest({"env_kwargs.files": {"maze.txt": 1}}) == {"env_kwargs": {"files": {"maze.txt": 1}}}


def test_tied_axes_move_together():
    points = list(Grid({("a", "b"): [(1, 2), (3, 4)], "c": {"d": np.array([5])}}))
    assert points == [{"a": 1, "b": 2, "c.d": 5}, {"a": 3, "b": 4, "c.d": 5}]


def test_an_override_of_one_nested_key_leaves_its_siblings_and_the_defaults():
    before = get_defaults("ppo", "CartPole-v1")
    tasks = plan(num_runs=2, actor={"hidden_sizes": [32, 16]}, param_grid={"actor.lr": [0.1, 0.2]})
    actors = [task.variant.settings.actor for task in tasks]
    assert [(actor.hidden_sizes, actor.lr, actor.passes) for actor in actors] == [
        ((32, 16), lr, before["actor"]["passes"]) for lr in (0.1, 0.2, 0.1, 0.2)
    ]
    assert [task.seed for task in tasks] == [0, 0, 1, 1]
    assert get_defaults("ppo", "CartPole-v1") == before


def test_defaults_name_their_layers_and_can_be_skipped():
    layers = get_defaults("ppo", "CartPole-v1").layers
    assert [layers[key] for key in ("gamma", "scale_rewards", "actor.lr", "total_steps")] == [
        "class", "ppo.yaml: base", "ppo.yaml: family classic_control", "ppo.yaml: env CartPole-v1",
    ]  # fmt: skip
    assert plan(defaults=False)[0].variant.settings.total_steps == 1_000_000


@pytest.mark.parametrize("alg", [alg for alg in BUILT_IN if alg not in ("ippo", "mappo", "qmix")])  # for one agent
def test_every_layer_is_valid_and_manipulation_leaves_rewards_alone(alg):
    for env in ("CartPole-v1", "Pendulum-v1", "HopperBulletEnv-v0", "Hopper-v5", "ALE/Pong-v5"):
        assert get_defaults(alg, env)["total_steps"] > 0
    assert not any(
        get_defaults(alg, f"{robot}BulletEnv-v0")["scale_rewards"] for robot in ("Reacher", "Pusher", "Kuka")
    )


def test_algorithms_envs_and_seeds_can_be_grid_keys():
    grid = [{"alg": "ppo", "clip_ratio": [0.1, 0.3]}, {"alg": ["trpo"], "env": ["Acrobot-v1"], "seed": [7]}]
    tasks = plan(["ppo", "trpo"], ["CartPole-v1", "Pendulum-v1"], param_grid=grid)
    assert [(*task.id.split("/")[:2], task.seed) for task in tasks] == [
        *[("CartPole-v1", "ppo", 0)] * 2, *[("Pendulum-v1", "ppo", 0)] * 2, ("Acrobot-v1", "trpo", 7),
    ]  # fmt: skip


def test_numbers_as_people_type_them():
    values = dict(
        map(parse_assignment, ["actor.lr=3e-4", "total_steps=1e6", "steps_per_epoch = 1_000", "target_kl=None"])
    )
    settings = plan(**values)[0].variant.settings
    assert (settings.actor.lr, settings.total_steps, settings.steps_per_epoch, settings.target_kl) == (
        0.0003,
        1_000_000,
        1000,
        None,
    )
    assert type(settings.total_steps) is int
    assert parse_assignment("actor.hidden_sizes=[8,8],[4]", as_list=True) == ("actor.hidden_sizes", [[8, 8], [4]])


@pytest.mark.parametrize(
    ("runs", "cores", "envs", "ranks"), [(2, 8, 8, 4), (2, 8, 6, 3), (4, 2, 8, 1), (1, None, 8, 1), (3, 8, 7, 1)]
)
def test_spare_cores_become_ranks_whatever_the_machine(runs, cores, envs, ranks):
    tasks = Model("ppo", Match).compile(runs, cores, num_envs=envs, cluster=Slurm()).tasks
    assert [task.ranks for task in tasks] == [ranks] * runs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alg": "pop"}, "Unknown algorithm 'pop'. Did you mean 'ppo'"),
        ({"env": "Cartpole-v1"}, "Did you mean 'CartPole-v1'"),
        ({"env": "nowhere:Thing-v0"}, "can't be imported"),
        ({"env": Counter()}, "class or function that makes an env"),
        ({"gama": 0.9}, "Unknown setting 'gama'. Did you mean 'gamma'"),
        ({"lr": 0.1}, "Did you mean 'actor.lr' or 'critic.lr'"),
        ({"gamma": 1.5}, "gamma is 1.5: Input should be less than or equal to 1"),
        ({"total_steps": "many"}, "total_steps is 'many'"),
        ({"num_envs": True}, "should be a number"),
        ({"actor.lr": math.nan}, "actor.lr is nan"),
        ({"param_grid": {"actor.hidden_sizes": [64, 64]}}, "a list of lists"),
        ({"param_grid": {"gamma": []}}, "axis 'gamma' is empty"),
        ({"param_grid": {("gamma", "gae_lambda"): [0.9]}}, "tuples of 2 values"),
        ({"env": Match, "env_kwargs": {"actions": "Text"}}, "ppo can't act in Text"),
        ({"alg": "sac"}, "sac can't act in Discrete"),
        ({"alg": "td3", "env": Match, "env_kwargs": {"actions": "Unbounded"}}, "td3 can't act in Box"),
        ({"env_kwargs": {"colour": 1}}, "can't be made.*colour"),
        ({"env": Match, "eval_env_kwargs": {"actions": "Box"}}, "eval_env_kwargs change the spaces"),
        ({"num_cores": 10_000}, "may use only"),
        ({"num_cores": 1, "cores_per_run": 2}, "only 1 cores for that many ranks"),
        ({"cores_per_run": 2, "num_envs": 3, "cluster": Slurm()}, "does not divide over 2 ranks"),
        ({"num_runs": 0}, "num_runs must be a whole number from 1"),
        ({"seed": -1}, "seed must be a whole number from 0"),
        ({"steps_per_epoch": 8}, "Use fewer mini-batches"),
        ({"env": [lambda: Match(), lambda: Counter()]}, "both called 'lambda'"),
        ({"init_from": "nowhere"}, "There is no policy at"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_nothing_is_written(options, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        plan(**options)
    assert not list(tmp_path.iterdir())


def test_an_unwritable_log_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match="can't be written"):
        Model("ppo", "CartPole-v1", tmp_path / "file" / "runs").compile()


def test_a_huge_grid_is_refused_without_being_expanded():
    with pytest.raises(BadInput, match="1,000,000,000,000 runs, and the limit is 100,000"):
        plan(param_grid={key: range(1, 1001) for key in ("num_envs", "total_steps", "eval_every", "eval_episodes")})


def test_names_and_values_stay_inside_the_log_folder(tmp_path):
    def train(run): ...

    train.__name__ = "../.."
    model = Model(train, Match, tmp_path / "runs", name="../../../x")
    for task in model.compile(
        in_process=True, param_grid={"../key": ["../../..", "/etc/passwd", "a\0b", "x" * 999]}
    ).tasks:
        parts = task.run.path.resolve().relative_to(tmp_path / "runs").parts
        assert len(parts) == 4 and max(map(len, parts)) < 100
