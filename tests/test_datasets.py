"""Reading datasets, refusing those that don't fit, and the batches that come of them."""

import json
import os
import shutil
import warnings
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import wrappers
from hypothesis import given
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer
from support import TINY, fit_here, record, status
from toys import Doors, Match, Nested, match_dataset

from benchsuite import BadInput, Model, RunsFailed
from benchsuite.algorithms import DQN, IQL
from benchsuite.datasets import store, trajectories
from benchsuite.datasets.source import DatasetSource, locate
from benchsuite.envs.spaces import ActionLayout, ObservationLayout
from benchsuite.envs.vector import Transition
from benchsuite.experiment.saved_config import SavedConfig
from benchsuite.learning import Setup
from benchsuite.playback import Saved
from benchsuite.ranks import Ranks
from benchsuite.training.evaluation import episode_seed
from benchsuite.training.playback import play_back

approx = pytest.approx
QUICK = {"total_steps": 8, "steps_per_epoch": 8, "batch_size": 8, "actor": {"hidden_sizes": [4]}}


def layouts(env):
    return ObservationLayout(env.observation_space), ActionLayout(env.action_space)


def opened(dataset, env):
    return store.open_dataset(DatasetSource.at(locate(dataset)), *layouts(env))


def learner(kind, dataset, env, **settings):
    settings = kind.Settings(dataset=str(dataset), num_envs=1, **settings)
    algorithm = kind(Setup(settings, *layouts(env), Ranks(), 0, dataset=opened(dataset, env)))
    algorithm.start_epoch(1)
    return algorithm


def sampled(algorithm):
    algorithm.replay.draw(np.random.default_rng(0))
    algorithm.replay.sample()
    return algorithm.batch


def counting(path, episodes, **changes):
    """Step `t` goes from [t, 0] to [t + 1, 0], or at an episode's end to [t, 1], and pays `t - 1`."""
    episode = np.repeat(np.arange(len(episodes)), [length for length, _ in episodes])
    steps = np.arange(len(episode))
    is_last = np.append(np.diff(episode), 1)
    arrays = {
        "episode": episode,
        "observations": np.stack([steps, 0 * steps], 1),
        "actions": np.stack([2 + 4 * (steps % 2), -2.5 + 0 * steps], 1),
        "rewards": steps - 1.0,
        "next_observations": np.stack([steps + 1 - is_last, is_last], 1),
        "ending": [ending for _, ending in episodes],
    }
    np.savez(path, **{name: values for name, values in (arrays | changes).items() if values is not None})
    return path


def compiled(alg="bc", env=Match, **settings):
    return Model(alg, env).compile(in_process=True, **{"env_kwargs": {"actions": "Box"}} | settings)


def recorded(path, env, **settings):
    """What `benchsuite eval --trajectories` writes for a new policy, and the score of that policy's run."""
    model = Model("ppo", env, "teacher").compile(in_process=True, **TINY | {"total_steps": 1} | settings)
    score = model.fit(quiet=True).runs.score[0]
    variant = model.tasks[0].variant
    policy = model.tasks[0].run.policy_file
    play_back(policy, variant.code.env, {}, variant.settings, 0, None, None, trajectories=Path(path))
    return path, score


def in_minari(env, episodes=8, tells_seeds=True, **options):
    """Returns each step's flat observation, action, reward, next observation and whether it terminated."""
    buffers, steps, layout = [], [], layouts(env)[0]
    env.action_space.seed(0)
    for seed in range(episodes):
        seen, taken = [env.reset(seed=seed)[0]], []
        while not taken or not any(taken[-1][2:]):
            action = env.action_space.sample()
            reached, reward, terminated, truncated, _ = env.step(action)
            before, after = layout.flatten([seen[-1], reached])
            steps.append((before, action, reward, after, terminated))
            taken.append((action, reward, terminated, truncated))
            seen.append(reached)
        columns = dict(zip(("actions", "rewards", "terminations", "truncations"), map(list, zip(*taken))))
        stacked = layout.nest(np.array([leaf.of(item) for item in seen]) for leaf in layout.leaves)
        buffers.append(EpisodeBuffer(seed=seed if tells_seeds else None, observations=stacked, **columns))
    with warnings.catch_warnings(action="ignore"):  # of its missing author and the like
        minari.create_dataset_from_buffers("test/made-v0", buffers, env, **options)
    return [np.array(column) for column in zip(*steps)]


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    (tmp_path / "benchsuite").mkdir()
    monkeypatch.setattr(store, "cache_folders", lambda: [tmp_path / "benchsuite"])


@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from(trajectories.ENDINGS)), min_size=1, max_size=4),
    st.integers(1, 3),
    st.booleans(),
)
def test_only_a_termination_stops_bootstrapping_and_no_target_crosses_an_episode(episodes, n_step, clips):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trajectories, "STRETCH_BYTES", 40)  # three steps
        options = {"n_step": n_step, "gamma": 0.5, "clip_rewards": clips, "batch_size": 40, "traced": False}
        batch = sampled(learner(IQL, counting("d.npz", episodes), Match("Box"), **options))
    ends = np.cumsum([length for length, _ in episodes])
    for row, step in enumerate(batch.observations[:, 0].int().tolist()):
        episode = np.searchsorted(ends, step, "right")
        stop = min(step + n_step, ends[episode])
        is_end = stop == ends[episode]
        rewards = np.arange(step, stop) - 1
        assert batch.rewards[row] == (np.sign(rewards) if clips else rewards) @ 0.5 ** np.arange(stop - step)
        assert batch.discounts[row] == (0 if is_end and episodes[episode][1] == "terminated" else 0.5 ** (stop - step))
        assert batch.next_observations[row].tolist() == ([stop - 1, 1] if is_end else [stop, 0])
        assert batch.actions[row].tolist() == [step % 2 * 2 - 1, 0.5]


def test_a_gap_in_an_episode_is_a_truncation():
    reached = np.array([[1, 0], [7, 7], [3, 0], [3, 1]])
    dataset = opened(counting("d.npz", [(4, "terminated")], next_observations=reached), Match("Box"))
    assert dataset.ended.tolist() == [0, 1, 0, 1] and dataset.terminated.tolist() == [0, 0, 0, 1]
    assert dataset.frames[dataset.rows + 1].tolist() == reached.tolist()


def test_observations_and_rewards_are_scaled_by_the_datasets_statistics():
    path = counting("d.npz", [(2, "cut"), (2, "cut")])
    algorithm = learner(IQL, path, Match("Box"), normalize_observations=True, scale_rewards=True, gamma=0.5)
    batch = sampled(algorithm)
    assert batch.observations[:, 0].unique().tolist() == approx((np.arange(4) - 1.5) / 1.25**0.5)
    assert batch.rewards.unique().tolist() == approx(np.array([-1, 0, 1, 2]) / np.std([-1, -0.5, 1, 2.5]))


@pytest.mark.parametrize("prioritized", [False, True])
def test_a_mixed_batch_has_its_share_from_each_side(prioritized):
    path = counting("d.npz", [(3, "cut")], actions=np.array([3, 4, 3]))
    algorithm = learner(DQN, path, Match(), batch_size=8, dataset_share=0.25, prioritized=prioritized)
    online, no = np.full((1, 2), -5, np.float32), np.zeros(1, bool)
    for _ in range(4):
        algorithm.observe(online, np.zeros((1, 1)), Transition(np.full(1, 9.0), no, no, online, online))
    batch = sampled(algorithm)
    assert (batch.rewards == 9).tolist() == (batch.observations[:, 0] == -5).tolist() == [True] * 6 + [False] * 2
    assert batch.actions[6:, 0].tolist() == (batch.observations[6:, 0] % 2).tolist()
    if prioritized:
        algorithm.replay.reprioritize(algorithm.batch.rewards)
        assert algorithm.replay.priorities.sums[:3].tolist() == approx([9**0.6] * 3)  # no row of the dataset's counts
        assert batch.importance[6:].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("make", "data_format"),
    [(lambda: Match("Box"), "hdf5"), (Nested, "arrow"), (lambda: Match("MultiDiscrete"), "hdf5")],
)
def test_a_minari_dataset_gives_the_steps_that_were_taken(make, data_format):
    env = make()
    observations, actions, rewards, reached, terminated = in_minari(env, data_format=data_format)
    dataset = opened("test/made-v0", env)
    assert dataset.frames[dataset.rows].tolist() == observations.tolist()
    assert dataset.frames[dataset.rows + 1].tolist() == reached.tolist()
    assert ActionLayout(env.action_space).to_env(dataset.actions) == approx(actions, abs=1e-5)
    assert dataset.rewards == approx(rewards) and dataset.terminated.tolist() == terminated.tolist()
    assert 0 < dataset.terminated.sum() < dataset.ended.sum() == 8


def test_a_dataset_of_another_task_is_flagged_and_one_through_other_wrappers_is_refused():
    in_minari(gymnasium.make("Pendulum-v1", max_episode_steps=5))
    options = QUICK | {"dataset": "test/made-v0", "critic": QUICK["actor"], "max_episode_steps": 5}
    with warnings.catch_warnings(action="error"):
        run = fit_here("iql", "Pendulum-v1", "runs", **options).runs.path[0]
    assert "notes" not in status(run) and not status(run)["inputs"]
    with pytest.warns(UserWarning, match="another task.*other observations|other env_kwargs: g"):
        run = fit_here("iql", "Pendulum-v1", "runs", env_kwargs={"g": 2}, **options).runs.path[0]
    assert "may be of another task" in status(run)["notes"][0]

    def wrapped(wrapper, alg="iql"):
        return Model(alg, "Pendulum-v1").compile(in_process=True, dataset="test/made-v0", wrappers=[wrapper])

    wrapped("NormalizeReward", "bc")
    for wrapper, message in [
        ("NormalizeReward", "NormalizeReward changes the env's rewards"),
        ("NormalizeObservation", "normalize_observations=True"),
        (lambda env: wrappers.TransformObservation(env, np.negative, None), "changes the env's observations"),
        (lambda env: wrappers.TransformAction(env, np.negative, None), "changes the env's actions"),
        (lambda env: wrappers.RescaleAction(env, np.float32(-1), np.float32(1)), "its actions are of Box"),
    ]:
        with pytest.raises(BadInput, match=message):
            wrapped(wrapper)


def test_trajectories_know_their_wrappers_and_masks():
    delay = [{"DelayObservation": {"delay": 1}}]
    path, _ = recorded("delayed.npz", Match, wrappers=[*delay, "NormalizeReward"])
    with warnings.catch_warnings(action="error"):
        compiled("iql", env_kwargs={}, dataset=path, wrappers=delay)  # it holds the task's rewards
    with pytest.raises(BadInput, match="recorded through DelayObservation"):
        compiled(env_kwargs={}, dataset=path)
    with pytest.raises(BadInput, match=r"NormalizeReward changes.*from beneath it"):
        compiled("iql", env_kwargs={}, dataset=path, wrappers=[*delay, "NormalizeReward"])

    path, _ = recorded("masked.npz", Doors, action_masks=True)
    fit_here("iql", Doors, "runs", dataset=path, action_masks=True, critic=QUICK["actor"], **QUICK)
    with pytest.raises(BadInput, match="action_masks must be"):
        compiled(env=Doors, env_kwargs={}, dataset=path)


class Bonus(gymnasium.Wrapper):
    pass


class Same(gymnasium.ObservationWrapper, gymnasium.utils.RecordConstructorArgs):
    """No replay shows it, as with one that acts only late in an episode."""

    def __init__(self, env):
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def observation(self, observation):
        return observation


def test_a_users_wrapper_and_other_arguments_are_noticed_without_a_replay():
    with pytest.raises(BadInput, match="observations were recorded through Same"):
        compiled(env_kwargs={}, dataset=recorded("d.npz", Match, wrappers=[Same])[0])

    in_minari(Same(gymnasium.make("Pendulum-v1", g=2, max_episode_steps=3)), tells_seeds=False)
    options = {"env": "Pendulum-v1", "dataset": "test/made-v0"}
    with warnings.catch_warnings(action="error"):
        compiled(env_kwargs={"g": 2.0}, wrappers=[Same], **options)
    with pytest.warns(UserWarning) as caught:
        compiled(env_kwargs={}, **options)
    assert [str(warning.message) for warning in caught] == [
        "The dataset made-v0 was recorded with other env_kwargs: g.",
        "The dataset made-v0 was recorded through Same, which this env lacks.",
    ]


def test_a_damaged_file_is_blamed_wherever_the_damage_is():
    whole = Path(counting("d.npz", [(2, "cut")])).read_bytes()
    directory = whole.index(b"PK\x01\x02")
    for place in (directory + 6, directory + 8, len(whole) - 3, 100):  # version, flags, offset and content
        Path("d.npz").write_bytes(whole[:place] + b"\x7f" + whole[place + 1 :])
        with pytest.raises(BadInput, match=r"The dataset \S+d.npz can't be used"):
            opened("d.npz", Match("Box"))


def test_what_cannot_be_checked_is_flagged():
    path, _ = recorded("d.npz", Match, wrappers=[Bonus])
    with pytest.warns(UserWarning, match="what Bonus does to rewards"):
        compiled("dqn", env_kwargs={}, dataset=path, wrappers=[Bonus])
    with pytest.warns(UserWarning, match="does not say how it was recorded"):
        compiled(dataset=counting("plain.npz", [(3, "cut")]), wrappers=[{"DelayObservation": {"delay": 1}}])
    with pytest.warns(UserWarning, match="long.npz has observations outside Box"):
        compiled(dataset=["plain.npz", counting("long.npz", [(30, "cut")])])


def test_a_run_is_not_scored_on_the_episodes_that_it_learned_from():
    starts = []

    class Watched(Match):
        def reset(self, *, seed=None, options=None):
            starts.append(seed)
            return super().reset(seed=seed)

    path, _ = recorded("d.npz", Watched)
    learned_from = set(starts[-2:])
    run = fit_here("bc", Watched, "runs", dataset=path, **QUICK).runs.path[0]
    assert len(learned_from | set(starts[-2:])) == 4
    assert episode_seed(Saved.at(run, "toys:Match").seed, 1) == starts[-1]  # `eval` plays the run's own episodes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": np.zeros((3, 5))}, r"observations have the shape \(5,\)"),
        ({"actions": np.zeros((3, 3))}, "actions have the shape"),
        ({"actions": np.array([[2, 0], [1, -1], [2, 0]])}, r"the action \[ 1 -1\], which is not one of Box"),
        ({"rewards": np.array([0, np.nan, 0])}, "rewards that are not finite"),
        ({"rewards": np.zeros(2)}, "a row for each of 3 steps"),
        ({"next_observations": np.full((3, 2), 1e300)}, "observations that are not finite"),
        ({"next_observations": None}, "lacks the arrays next_observations"),
        ({"ending": ["done", "cut"]}, "its ending must list"),
        ({"ending": np.array([None, None])}, "can't be read"),
        ({"episode": np.array([0, 1, 0])}, "must lie together"),
        ({"episode": np.array([1, 1, 2])}, "count its 2 endings from 0"),
        ({"origin": "mine"}, "`origin`"),
    ],
)
def test_compile_refuses_a_file_that_does_not_fit(changes, message):
    with pytest.raises(BadInput, match=message):
        compiled(dataset=counting("d.npz", [(2, "cut"), (1, "cut")], **changes))
    assert not Path("runs").exists() and not list(Path("benchsuite").glob("dataset_*"))


class Shaping(DQN):
    def shape_rewards(self, batch):
        return 2 * batch.rewards


def test_compile_refuses_what_a_dataset_cannot_serve():
    Path("text.npz").write_text("1,2,3")
    good = {"dataset": match_dataset("d.npz"), "env_kwargs": {}}
    for alg, settings, message in [
        ("bc", {}, "Set dataset to a file"),
        ("bc", {"dataset": "nothing.npz"}, "does not exist"),
        ("bc", {"dataset": "test/absent-v0"}, "minari download test/absent-v0"),
        ("bc", {"dataset": "."}, "is a folder"),
        ("bc", {"dataset": []}, "must be a path"),
        ("bc", {"dataset": "text.npz"}, "no whole .npz file"),
        ("bc", {"dataset": counting("empty.npz", [(1, "cut")], episode=np.zeros(0, int))}, "each of 0 steps"),
        ("bc", good | {"dataset": counting("low.npz", [(1, "cut")], actions=np.array([0]))}, "not one of Discrete"),
        ("bc", good | {"gradient_steps": 100}, "total_steps that counts"),
        ("bc", good | {"dataset_share": 0.5}, "dataset_share is 0.5"),
        ("dqn", good | {"dataset_share": 1}, "less than 1"),
        ("dqn", good | {"dataset_share": 0.001}, "0 of 64 samples"),
        ("r2d1", good, "no states of a recurrent cell"),
        ("dqn", good | {"hindsight": 0.5}, "can't relabel a dataset"),
        (Shaping, good, "Shaping.shape_rewards sees the env's steps"),
    ]:
        with pytest.raises(BadInput, match=message):
            compiled(alg, **settings)


def test_identity_follows_the_content_and_not_the_place():
    def identity(dataset):
        return compiled(dataset=dataset).tasks[0].variant.hash

    first = identity(counting("a.npz", [(3, "cut")]))
    assert identity(Path(shutil.copy("a.npz", "b.npz"))) == identity(["b.npz"]) == first
    assert len({first, identity(counting("a.npz", [(3, "terminated")])), identity(["a.npz", "b.npz"])}) == 3
    tasks = compiled(param_grid={"dataset": ["a.npz", ["a.npz", "b.npz"]]}).tasks
    assert [task.variant.label for task in tasks] == ["dataset=a.npz", "dataset=a.npz+b.npz"]
    assert opened(["a.npz", "b.npz"], Match("Box")).terminated.tolist() == [0, 0, 1, 0, 0, 0]


def test_runs_map_one_converted_copy_and_never_learn_from_other_content():
    model = compiled(dataset=match_dataset("d.npz", "Box"), **QUICK)
    (converted,) = (path for path in Path("benchsuite").iterdir() if not path.suffix)
    dataset = opened("d.npz", Match("Box"))
    mapping = dataset.frames
    while not isinstance(mapping, np.memmap):
        mapping = mapping.base
    assert Path(mapping.filename).samefile(converted) and np.shares_memory(mapping, dataset.actions)
    del dataset, mapping

    os.truncate(converted, 100)  # so the run converts it again
    run = model.fit(quiet=True).runs.path[0]
    assert record(run) and all(key.endswith("toys.py") for key in status(run)["inputs"])
    assert json.loads(Path(run, "config.json").read_text())["settings"]["dataset"] == str(Path("d.npz").absolute())

    model = compiled(dataset="d.npz", **QUICK | {"total_steps": 16})
    converted.unlink()
    counting("d.npz", [(3, "cut")])
    with pytest.raises(RunsFailed, match="has changed or gone since compile"):
        model.fit(quiet=True)
    config = SavedConfig.read(json.loads(Path(run, "config.json").read_text()), run)
    assert "d.npz has changed" in config.difference(compiled(dataset="d.npz", **QUICK).tasks[0].variant)
