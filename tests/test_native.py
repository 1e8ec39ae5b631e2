"""Native vector envs give only true transitions, in every autoreset mode."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support import fit_here, record, status
from test_resume import broken
from test_wrappers import Centring
from toys import Match, Nested

from benchsuite import BadInput, Model
from benchsuite.envs.making import make_simulator
from benchsuite.envs.native.batched import NativeSimulator
from benchsuite.envs.source import resolve_env
from benchsuite.envs.vector import VectorEnv

pytestmark = pytest.mark.filterwarnings("ignore:.*The vector env")


def cartpole():
    return gymnasium.make("CartPole-v1", max_episode_steps=15)


def copies(num_envs, mode="NextStep", make=cartpole):
    return SyncVectorEnv([make] * num_envs, autoreset_mode=mode, copy=False)


class Counters(gymnasium.vector.VectorEnv):
    """Each counts its steps, and is truncated at 3 or 4. It has one generator, and may ignore masks."""

    single_observation_space, single_action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, num_envs, mode="NextStep", masks=False, final=True):
        self.num_envs, self.masks, self.final = num_envs, masks, final
        self.metadata = {"autoreset_mode": AutoresetMode(mode)} if mode else {}
        self.counts, self.ends, self.pending = np.zeros(num_envs), np.zeros(num_envs), np.zeros(num_envs, bool)

    def begin(self, mask):
        self.counts[mask], self.ends[mask] = 0, self.np_random.integers(3, 5, mask.sum())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.begin(options["reset_mask"] if options and self.masks else np.ones(self.num_envs, bool))
        self.pending[:] = False
        return self.counts[:, None], {}

    def step(self, actions):
        self.counts += 1
        rewards, info = 1.0 - self.pending, {}
        self.begin(self.pending)
        truncated = self.counts >= self.ends
        if self.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP:
            self.pending = truncated
        elif self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP:
            info = {"final_obs": self.counts[:, None].copy()} if self.final else {}
            self.begin(truncated)
        return self.counts[:, None], rewards, np.zeros(self.num_envs, bool), truncated, info


class DeafToMasks(SyncVectorEnv):
    """It resets by masks and seeds, but still spends the next step on a reset."""

    def __init__(self, num_envs):
        super().__init__([cartpole] * num_envs)

    def reset(self, *, seed=None, options=None):
        pending = self._autoreset_envs.copy()
        result = super().reset(seed=seed, options=dict(options) if options else None)
        if options:
            self._autoreset_envs = pending
        return result


def transitions(env, kwargs=None, limit=None, count=3, first=0, steps=40):
    envs = VectorEnv(make_simulator(resolve_env(env), count, kwargs or {}, limit), 0, first, 4)
    rows = []
    for step in range(steps):
        before = envs.observations.copy()
        result = envs.step(np.full((count, 1), step // 3 % 2))
        rows.append(np.column_stack([before, result.reached, result.rewards, result.terminated, result.ended]))
    envs.simulator.close()
    return np.array(rows), envs.simulator


@pytest.mark.parametrize("limit", [None, 7])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_env_gives_the_transitions_of_its_envs(mode, limit):
    rows, simulator = transitions(copies, {"mode": mode}, limit)
    assert isinstance(simulator, NativeSimulator) and not simulator.doubts
    assert np.array_equal(rows, transitions(cartpole, limit=limit)[0])
    assert rows[..., -1].sum() > rows[..., -2].sum()  # some were truncated


def test_so_does_one_in_other_processes_and_one_with_nested_observations():
    in_processes = partial(gymnasium.make_vec, "CartPole-v1", vectorization_mode="async", max_episode_steps=15)
    assert np.array_equal(transitions(in_processes)[0], transitions(cartpole)[0])
    assert np.array_equal(transitions(copies, {"mode": "SameStep", "make": Nested})[0], transitions(Nested)[0])


def test_one_that_only_seems_to_reset_by_masks_is_found_out():
    rows, simulator = transitions(DeafToMasks)
    assert not isinstance(simulator, NativeSimulator) and np.array_equal(rows, transitions(cartpole)[0])


@pytest.mark.parametrize(
    ("kwargs", "limit", "is_batched"),
    [
        ({"mode": "NextStep"}, None, False),
        ({"mode": "SameStep"}, None, True),
        ({"mode": "SameStep"}, 3, False),
        ({"mode": "Disabled", "masks": True}, None, True),
    ],
)
def test_with_one_generator_too_no_step_is_a_reset_and_truncation_shows_the_final_observation(
    kwargs, limit, is_batched
):
    rows, simulator = transitions(Counters, kwargs, limit)
    before, reached, rewards, terminated, ended = rows.T
    assert isinstance(simulator, NativeSimulator) == is_batched and len(simulator.doubts) == 1
    assert (reached == before + 1).all() and (rewards == 1).all() and not terminated.any()
    assert set(reached[ended == 1]) == ({3} if limit else {3, 4})
    assert np.array_equal(before[:, 1:], (reached * (1 - ended))[:, :-1])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_run_is_that_on_the_plain_env_and_resumes_exactly(mode):
    def with_statistics():
        return gymnasium.wrappers.RecordEpisodeStatistics(cartpole())

    env = partial(copies, mode=mode, make=with_statistics)
    run = broken("ppo", env)
    fit_here("ppo", env, "runs")
    assert record(run) == record(fit_here("ppo", cartpole, "plain").runs.path[0]) and "exact_resume" not in status(run)


def test_a_resume_is_flagged_if_the_envs_may_hold_more_than_their_episodes():
    env = partial(copies, mode="SameStep", make=Match)
    run = broken("ppo", env)
    fit_here("ppo", env, "runs")
    assert "may keep across episodes" in status(run)["inexact_because"][0]


def test_each_env_gets_its_own_info_from_before_the_reset():
    envs = VectorEnv(make_simulator(resolve_env(copies), 2, {"mode": "SameStep", "make": Telling}), 0)
    assert list(envs.step(np.array([[0], [1]])).infos) == [{"cost": 0}, {"cost": 1, "won": True}]


class Telling(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {"cost": -1}

    def step(self, action):
        return 0, 0.0, action == 1, False, {"cost": action} | ({"won": True} if action else {})


def test_a_resume_that_cannot_be_replayed_is_flagged():
    options = {"env_kwargs": {"mode": "SameStep"}}
    run = broken("ppo", Counters, **options)
    fit_here("ppo", Counters, "runs", **options)
    assert status(run)["restarted_episodes"] == 4 and "depend on the number of ranks" in status(run)["notes"][0]


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        (lambda: copies(4), {}, "must take num_envs"),
        (lambda num_envs: copies(4), {}, "it made 4 envs"),
        (copies, {"num_envs": 4}, "Leave it out of env_kwargs"),
        (Counters, {"mode": None}, "does not say when it resets"),
        (lambda num_envs: gymnasium.wrappers.vector.NormalizeReward(copies(num_envs)), {}, "NormalizeReward lies"),
        (copies, {"make": lambda: gymnasium.wrappers.NormalizeObservation(cartpole())}, "NormalizeObservation lies"),
    ],
)
def test_what_cannot_be_right_is_refused(env, kwargs, message):
    with pytest.raises(BadInput, match=message):
        Model("ppo", env).compile(env_kwargs=kwargs, in_process=True)


def test_state_across_episodes_inside_it_is_flagged():
    (doubt,) = make_simulator(resolve_env(copies), 2, {"make": Centring}).doubts
    assert "evaluation starts without that" in doubt


def test_ataris_own_vector_env_takes_our_seeds():
    env = resolve_env(partial(gymnasium.make_vec, "ale_py:ALE/Pong-v5", reward_clipping=False)).make({})[0]
    assert env.reset(seed=2**32 - 1)[0].shape == (4, 84, 84)


def test_atari_scores_are_never_clipped_or_those_of_one_life():
    ale = resolve_env(partial(gymnasium.make_vec, "ale_py:ALE/Pong-v5"))
    with pytest.raises(BadInput, match="reward_clipping=False"):  # which is on by default
        ale.make({})
    with pytest.raises(BadInput, match="one life"):
        ale.make({"reward_clipping": False, "episodic_life": True})
    pool = resolve_env(partial(pytest.importorskip("envpool").make_gymnasium, "Pong-v5"))
    for option in ("reward_clip", "episodic_life"):
        with pytest.raises(BadInput, match=f"{option}=False"):
            pool.make({option: True})


def halved(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward / 2)


def test_changed_rewards_inside_it_are_refused_or_flagged_as_for_a_plain_env():
    with pytest.raises(BadInput, match="can't be measured beneath TransformReward"):
        resolve_env(copies).make({"make": lambda: halved(gymnasium.wrappers.RecordEpisodeStatistics(cartpole()))})
    (doubt,) = make_simulator(resolve_env(copies), 2, {"make": lambda: halved(cartpole())}).doubts
    assert "Returns are those that TransformReward gives" in doubt


def in_one_array():
    array = np.zeros(4, np.float32)
    return gymnasium.wrappers.TransformObservation(cartpole(), lambda seen: np.positive(seen, out=array), None)


def test_a_final_observation_that_the_reset_overwrites_is_refused():
    with pytest.raises(BadInput, match="loses each final observation"):
        resolve_env(copies).make({"make": in_one_array, "mode": "SameStep"})
    assert np.array_equal(transitions(copies, {"make": in_one_array})[0], transitions(copies)[0])


def test_a_list_of_infos_is_refused():
    with pytest.raises(BadInput, match="DictInfoToList"):
        resolve_env(lambda num_envs: gymnasium.wrappers.vector.DictInfoToList(copies(num_envs))).make({})


def test_a_missing_final_observation_is_an_error():
    with pytest.raises(BadInput, match="final_obs"):
        transitions(Counters, {"mode": "SameStep", "final": False})


def test_envpool_is_seeded_by_env_and_gives_no_reset_steps():
    envpool = pytest.importorskip("envpool")
    pool = partial(envpool.make_gymnasium, "CartPole-v1", max_episode_steps=15)
    rows, simulator = transitions(pool, count=4)
    assert isinstance(simulator, NativeSimulator)
    position, speed, reached = rows[..., 0], rows[..., 1], rows[..., 4]
    assert reached == pytest.approx(position + 0.02 * speed, abs=1e-6) and (rows[..., 8] == 1).all()
    assert rows[..., -1].sum() > rows[..., -2].sum() and len(np.unique(position[0])) == 4
    assert np.array_equal(transitions(pool, count=2, first=2)[0], rows[:, 2:])  # as the second of two ranks

    first, again, other = (fit_here("ppo", pool, name, seed).runs.path[0] for name, seed in zip("abc", (0, 0, 1)))
    assert record(first) == record(again) != record(other)
    run = broken("ppo", pool)
    fit_here("ppo", pool, "runs")
    assert status(run)["exact_resume"] is False
    assert fit_here("ppo", pool, "runs", wrappers="NormalizeObservation").runs.score[0] <= 15

    for unseeded in (lambda num_envs: pool(num_envs=num_envs), lambda num_envs, seed: pool(num_envs=num_envs)):
        with pytest.raises(BadInput, match="seed"):
            Model("ppo", unseeded).compile(in_process=True)
