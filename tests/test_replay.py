"""The replay buffer, priorities, and the targets of the off-policy algorithms."""

import math
from unittest import mock

import gymnasium
import numpy as np
import pytest
import torch
from agents import build
from hypothesis import given
from hypothesis import strategies as st
from toys import Counter, Match, Nested, Picture

from benchsuite.algorithms import DDPG, DQN, R2D1, SAC, TD3
from benchsuite.envs.making import make_simulator
from benchsuite.envs.source import resolve_env
from benchsuite.envs.vector import VectorEnv
from benchsuite.learning.sources import finals
from benchsuite.learning.sources.priorities import Priorities
from benchsuite.learning.sources.ring import Ring
from benchsuite.learning.values import project, rescale, unscale

approx = pytest.approx


def stacked():
    return gymnasium.wrappers.FrameStackObservation(Picture(), 3)


@given(
    st.sampled_from([Match, Nested, stacked]),
    st.integers(1, 20),
    st.integers(1, 50),
    st.integers(1, 4),
    st.integers(1, 9),
)
def test_the_ring_gives_back_what_happened_and_so_does_a_copy_made_from_segments(env, capacity, steps, n, epoch):
    simulator = make_simulator(resolve_env(env), 2, {})
    envs, layout, history, segments = VectorEnv(simulator, 0), simulator.observations, [], []
    with mock.patch.object(finals, "FIRST_BYTES", 0):  # so that their ring must grow
        buffer, restored = (Ring(capacity, 2, layout.image_columns, 1, layout.stack, n) for _ in range(2))
    for step in range(1, steps + 1):
        observations, actions = envs.observations, np.array([[step % 2], [1]])
        history.append((observations, actions, envs.step(actions)))
        buffer.add(observations, actions, history[-1][2].rewards, history[-1][2])
        segments += [buffer.segment(epoch)] if step % epoch == 0 or step == steps else []
    restored.load_state_dict(buffer.state_dict())
    for segment in segments:
        restored.load_segment(segment)

    assert buffer.sampleable() == range(max(0, steps - n - capacity), max(0, steps - n))
    for ring in (buffer, restored):
        for step in buffer.sampleable():
            at = torch.tensor([step, step]), torch.arange(2)
            assert np.array_equal(ring.observations(*at), history[step][0]) and np.array_equal(
                ring.get("actions", ring.places(*at)), history[step][1]
            )
            outcomes = ring.outcomes(*at, 0.9, n)
            for index in range(2):
                total = 0
                for ahead, (_, _, transition) in enumerate(history[step : step + n]):
                    total += 0.9**ahead * transition.rewards[index]
                    if transition.ended[index]:
                        break
                assert outcomes.rewards[index].item() == approx(total)
                assert outcomes.discounts[index].item() == approx(
                    0 if transition.terminated[index] else 0.9 ** (ahead + 1)
                )
                assert np.array_equal(outcomes.observations[index], transition.reached[index])


def test_a_million_atari_frames_fit_in_8_gb():
    assert Ring(250_000, 4, np.ones(4 * 84 * 84, bool), 1, stack=4, reach=3).nbytes < 7.2e9


@given(st.integers(1, 3000), st.integers(0, 99))
def test_priorities_are_sampled_by_their_cumulative_sum(size, seed):
    generator, tree = np.random.default_rng(seed), Priorities(size)
    values = generator.integers(0, 4, size) + 1.0 * (np.arange(size) == seed % size)
    tree.set(torch.arange(size), torch.tensor(generator.random(size)))
    tree.set(torch.arange(size), torch.tensor(values))
    fractions = np.append(generator.random(20), [0, np.nextafter(1, 0)])
    places, priorities = tree.sample(torch.tensor(fractions))
    assert (
        np.array_equal(places[:-1], np.searchsorted(values.cumsum(), fractions[:-1] * values.sum(), "right"))
        and priorities.min() > 0
    )


def test_projection_and_rescaling_by_hand():
    tensor = torch.tensor
    projected = project(tensor([[0.5, 0.3, 0.2]]), tensor([[-4, 0.25, 2]]), tensor([0.0, 1, 2]))
    assert projected[0].tolist() == approx([0.725, 0.075, 0.2])
    assert rescale(tensor([-8.0, 0, 99])).tolist() == approx([-2.008, 0, 9.099])
    assert unscale(tensor([-2.008, 0, 9.099])).tolist() == approx([-8, 0, 99], abs=1e-4)


def played(kind, env, steps=40, kwargs=None, **settings):
    """An algorithm that has filled its buffer and then made one update that moves nothing, with a target network unlike
    its own.
    """
    networks = {
        name: {"lr": 0, "hidden_sizes": settings.get("hidden", [8])}
        for name in ("actor", "critic")
        if name in kind.Settings.model_fields
    }
    settings.pop("hidden", None)
    algorithm = build(kind, env(**kwargs or {}), batch_size=16, gamma=0.9, **networks | settings)
    envs = VectorEnv(make_simulator(resolve_env(env), 2, kwargs or {}), 0)
    algorithm.start_epoch(1)
    for _ in range(steps):
        observations = envs.observations
        actions = algorithm.act(observations)
        algorithm.observe(observations, actions, envs.step(actions))
    torch.manual_seed(0)
    for name in ("target", "target_critics", "target_actor"):
        for parameter in getattr(algorithm, name).module.parameters() if hasattr(algorithm, name) else ():
            parameter.data += 0.3 * torch.randn_like(parameter)
    return algorithm


def update(algorithm):
    algorithm.follow = lambda: None
    algorithm._learn(1)
    return algorithm.batch.whole()


@pytest.mark.parametrize(("ending", "target"), [("truncated", 10), ("terminated", 1)])
def test_only_termination_stops_bootstrapping_and_from_the_final_observation(ending, target):
    algorithm = played(DQN, Counter, kwargs={"length": 1, "ending": ending}, hidden=[])
    head = algorithm.target.module.network.head
    head.weight.data.fill_(10), head.bias.data.zero_()
    assert update(algorithm).targets.ravel().tolist() == approx([target] * 16)


@pytest.mark.parametrize("double", [False, True])
def test_dqn_targets_and_loss_with_a_dueling_head(double):
    algorithm = played(DQN, Match, double=double, dueling=True)
    batch = update(algorithm)

    def values(actor, observations):
        outputs = actor.network(observations)
        return outputs[:, 2:] + outputs[:, :2] - outputs[:, :2].mean(1, keepdim=True)

    online, target = (
        values(actor, batch.next_observations) for actor in (algorithm.policy.actor, algorithm.target.module)
    )
    assert (online.argmax(1) != target.argmax(1)).any()
    expected = (
        batch.rewards + batch.discounts * target.gather(1, (online if double else target).argmax(1, keepdim=True))[:, 0]
    )
    torch.testing.assert_close(batch.targets[:, 0], expected)
    chosen = values(algorithm.policy.actor, batch.observations).gather(1, batch.actions.long())[:, 0]
    losses = algorithm.critic_loss(batch), torch.nn.functional.huber_loss(chosen, expected.detach(), reduction="none")
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), algorithm.learner.parameters) for loss in losses))


@pytest.mark.parametrize(
    ("env", "hidden", "shapes"),
    [
        (Match, [5, 7], [(5, 2), (14, 5), (2, 7), (1, 7)]),
        (Picture, [], [(512, 800), (2, 256), (1, 256)]),
    ],
)
def test_a_dueling_network_has_a_hidden_stream_for_the_value_and_one_for_the_advantages(env, hidden, shapes):
    network = build(DQN, env(), dueling=True, critic={"hidden_sizes": hidden}).policy.actor.network
    assert [tuple(weight.shape) for weight in network.parameters() if weight.ndim == 2] == shapes
    outputs = network(torch.rand(3, 300 if env is Picture else 2))
    reached = [
        torch.autograd.grad(part.sum(), network.head.hidden.bias, retain_graph=True)[0] != 0
        for part in outputs.split(2, 1)
    ]
    assert reached[0].any() and reached[1].any() and not (reached[0] & reached[1]).any()


def test_prioritised_samples_are_weighted_and_get_their_errors_as_priorities():
    algorithm = played(DQN, Match, prioritized=True, buffer_size=20, priority_exponent=0.5, importance_exponent=1)
    replay = algorithm.replay
    leaves = replay.priorities.sums.numpy()  # 22 places need no further level
    assert np.count_nonzero(leaves) == 20
    batch = update(algorithm)
    expected = algorithm.errors(batch).abs().sqrt().tolist()
    assert all(np.isclose(leaves, value, atol=1e-3).any() for value in expected)
    steps, envs = replay.pick()
    priorities = leaves[steps % 11 * 2 + envs]
    assert set(steps.tolist()) <= set(replay.ring.sampleable())
    assert algorithm.batch.importance.numpy() == approx(priorities.min() / priorities)


@pytest.mark.parametrize("kind", [DDPG, TD3, SAC])
def test_continuous_targets(kind):
    algorithm = played(kind, Match, kwargs={"actions": "Box"}, **({"temperature": 0.3} if kind is SAC else {}))
    batch, bonus = update(algorithm), 0
    if kind is SAC:
        mean, log_std = algorithm.policy.actor.network(batch.next_observations).chunk(2, 1)
        actions = (mean + log_std.exp() * batch.next_noise).tanh()
        squashed = torch.distributions.TransformedDistribution(
            torch.distributions.Normal(mean, log_std.exp()), torch.distributions.TanhTransform()
        )
        bonus = -0.3 * squashed.log_prob(actions).sum(1)
    else:
        actions = algorithm.target_actor.module.network(batch.next_observations).tanh()
        actions = (actions + (0.2 * batch.next_noise).clamp(-0.5, 0.5)).clamp(-1, 1) if kind is TD3 else actions
    values = torch.cat([critic(batch.next_observations, actions) for critic in algorithm.target_critics.module], 1)
    assert values.shape[1] == (1 if kind is DDPG else 2)
    torch.testing.assert_close(
        batch.targets, batch.rewards + batch.discounts * (values.amin(1) + bonus), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize(("target_entropy", "direction"), [(5, 1), (-5, -1)])
def test_the_temperature_moves_towards_the_target_entropy(target_entropy, direction):
    algorithm = played(SAC, Match, kwargs={"actions": "Box"}, target_entropy=target_entropy, actor={"lr": 0.01})
    update(algorithm)
    assert algorithm.end_epoch()["loss/temperature"] == approx(
        math.exp(0.01 * direction)
    )  # Adam's first step is its rate


def test_target_networks_trail_by_tau():
    algorithm = played(DDPG, Match, kwargs={"actions": "Box"}, tau=0.25)
    trained, trailing = algorithm.critics[0].head.weight, algorithm.target_critics.module[0].head.weight
    expected = 0.25 * trained + 0.75 * trailing
    algorithm.follow()
    torch.testing.assert_close(trailing, expected)


def test_r2d1_unrolls_from_stored_states_as_acting_did():
    """No weights have moved, so after the burn-in its states are those that were stored, and so are those of its
    targets.
    """
    algorithm = played(R2D1, Match, recurrent={"sequence_length": 4, "feed_last": True}, burn_in=3, n_step=2)
    steps, envs = torch.arange(16), torch.arange(16) % 2
    algorithm.replay.load(steps, envs)
    algorithm.update()
    batch, ring = algorithm.batch, algorithm.replay.ring
    torch.testing.assert_close(batch.state[::4], ring.get("state", ring.places(steps + 3, envs)))
    learned, envs = (steps[:, None] + 3 + torch.arange(4)).ravel(), envs.repeat_interleave(4)
    ahead = torch.where(ring.get("ended", ring.places(learned, envs)), 1, 2)
    torch.testing.assert_close(batch.next_state, ring.get("state", ring.places(learned + ahead, envs)))
    assert set(ahead.tolist()) == {1, 2} and not batch.next_context[:, 0].any()


def test_the_share_of_random_actions_falls_on_schedule():
    schedule = {"total_steps": 600_000, "warmup_steps": 100_000, "exploration_fraction": 0.75, "final_epsilon": 0.1}
    algorithm = build(DQN, Match(), num_envs=2000, steps_per_epoch=2000, buffer_size=1, **schedule)
    observations, shares = np.ones((2000, 2), np.float32), []
    algorithm.start_epoch(1)
    greedy = algorithm.policy.decide(observations).copy()
    for algorithm.steps in range(0, 600_000, 2000):
        shares.append(2 * (algorithm.act(observations) != greedy).mean())  # half the random actions are the greedy one
    expected = [1 if step < 50 else max(0.1, 1 - 0.9 * step / 225) for step in range(300)]
    assert np.reshape(shares, (30, 10)).mean(1) == approx(np.reshape(expected, (30, 10)).mean(1), abs=0.03)
