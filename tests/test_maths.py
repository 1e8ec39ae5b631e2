"""Each ingredient against a value that was worked out another way."""

import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from agents import box_agent, build, collect
from hypothesis import given
from hypothesis import strategies as st
from toys import Counter, Match, Nested, Picture

from benchsuite.algorithms import A2C, DQN, IWPG, NPG, PPO, SAC, TRPO
from benchsuite.algorithms.npg import conjugate_gradient
from benchsuite.envs.vector import Transition
from benchsuite.learning import NetworkSettings
from benchsuite.learning.advantages import Steps, generalized, vtrace
from benchsuite.learning.optimizers import OPTIMIZERS
from benchsuite.learning.rewards import RewardTransform
from benchsuite.nn.distributions import Bernoulli, Categorical, Gaussian
from benchsuite.nn.layers import ACTIVATIONS, Initializer, Recurrent
from benchsuite.nn.normalizers import ObservationNormalizer
from benchsuite.ranks import Ranks

approx = pytest.approx


@pytest.mark.parametrize(("ending", "target"), [("truncated", 10), ("terminated", 1)])
@pytest.mark.parametrize("advantage", ["gae", "one_step", "vtrace"])
def test_only_termination_stops_bootstrapping_and_from_the_final_observation(ending, target, advantage):
    algorithm = build(PPO, Counter(), gamma=0.9, steps_per_epoch=8, advantage=advantage, critic={"hidden_sizes": []})
    algorithm.critic.head.weight.data.fill_(10)  # so the final observation, 1, is worth 10, and the reset one 0
    algorithm.critic.head.bias.data.zero_()
    assert collect(algorithm, Counter, length=1, ending=ending).returns.tolist() == approx([target] * 8)


def test_advantages_by_hand():
    never = np.zeros((2, 1), bool)
    steps = Steps(np.array([[1.0], [2.0]]), np.array([[3.0], [4.0]]), np.array([[4.0], [6.0]]), never, never)
    # The errors are 1 + 0.5 * 4 - 3 = 0 and 2 + 0.5 * 6 - 4 = 1.
    assert generalized(steps, 0.5, 0)[0].ravel() == approx([0, 1])
    assert generalized(steps, 0.5, 0.8)[1].ravel() == approx([3.4, 5])
    # Weights 0.5 and 1: v1 = 4 + 1, v0 = 3 + 0 + 0.5 * 0.5 * 1, and the first advantage is 0.5 * (1 + 0.5 * 5 - 3).
    advantages, targets = vtrace(steps, 0.5, np.array([[0.5], [3.0]]))
    assert (advantages.ravel(), targets.ravel()) == (approx([0.25, 1]), approx([3.25, 5]))


@given(st.integers(0, 999), st.integers(1, 8), st.floats(0, 1), st.floats(0, 1))
def test_gae_is_the_discounted_sum_of_errors_within_an_episode(seed, length, gamma, decay):
    generator = np.random.default_rng(seed)
    rewards, values, next_values = generator.normal(size=(3, length, 2))
    kinds = generator.integers(4, size=(length, 2))
    advantages, _ = generalized(Steps(rewards, values, next_values, kinds == 0, kinds <= 1), gamma, decay)
    for start, env in np.ndindex(length, 2):
        total = 0
        for step in range(start, length):
            bootstrap = 0 if kinds[step, env] == 0 else gamma * next_values[step, env]
            total += (gamma * decay) ** (step - start) * (rewards[step, env] + bootstrap - values[step, env])
            if kinds[step, env] <= 1:
                break
        assert advantages[start, env] == approx(total)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4))
def test_observations_are_standardised_by_all_that_was_seen(sizes):
    data = np.random.default_rng(0).normal(5, 3, (sum(sizes), 2)).astype(np.float32)
    normalizer = ObservationNormalizer(2)
    for part in np.split(data, np.cumsum(sizes)[:-1]):
        normalizer.update(part, Ranks())
    assert normalizer(torch.tensor(data)).numpy() == approx((data - data.mean(0)) / data.std(0), abs=1e-3)


def test_rewards_are_divided_by_the_deviation_of_the_discounted_return():
    transform = RewardTransform(PPO.Settings(gamma=0.5, scale_rewards=True), Ranks())
    transform.observe(np.array([[2.0], [2.0], [4.0]]), np.array([[False], [True], [False]]))
    transform.observe(np.array([[1.0]]), np.array([[False]]))
    assert transform.scaled(torch.ones(1)).item() == approx(1 / np.std([2, 3, 4, 3]))


def test_the_switches_reach_the_batch():
    plain, switched = (
        collect(
            box_agent(advantage="one_step", gamma=0, normalize_advantages=on, scale_rewards=on), Match, actions="Box"
        )
        for on in (False, True)
    )
    rewards = plain.returns.numpy()
    assert switched.returns.numpy() == approx(rewards / rewards.std(), rel=1e-4)
    raw = (switched.returns - switched.values).numpy()
    assert switched.advantages.numpy() == approx((raw - raw.mean()) / raw.std(), abs=1e-4)
    algorithm = box_agent(normalize_observations=True)
    seen = collect(algorithm, Match, update=True, actions="Box").observations
    assert algorithm.policy.normalizer.mean == approx(seen.mean(0).numpy())


@pytest.mark.parametrize("options", [{}, {"max_grad_norm": 0.5, "weight_decay": 0.3, "betas": (0.5, 0.9)}])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_step_as_torchs_do_also_around_a_frozen_parameter(name, options):
    ours, theirs = ([torch.ones(size, requires_grad=True) for size in (2, 3)] for _ in range(2))
    settings = NetworkSettings(optimizer=name, epsilon=0.01, **options)
    optimizer = OPTIMIZERS[name](ours, settings)
    kind, arguments = {
        "sgd": (torch.optim.SGD, {}),
        "rmsprop": (torch.optim.RMSprop, {"eps": 0.01}),
        "adam": (torch.optim.Adam, {"eps": 0.01, "betas": settings.betas}),
        "adamw": (torch.optim.AdamW, {"eps": 0.01, "betas": settings.betas}),
    }[name]
    reference = kind(theirs, 0.1, **arguments, **{"weight_decay": 0.3} if options else {})
    gradients = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32) * np.float32([[1], [0.01]] * 3)
    for step, gradient in enumerate(torch.tensor(gradients)):
        is_frozen = step in (0, 3)
        ours[0].requires_grad_(not is_frozen)
        gradient[:2] *= not is_frozen
        theirs[0].grad, theirs[1].grad = None if is_frozen else gradient[:2].clone(), gradient[2:].clone()
        torch.nn.utils.clip_grad_norm_(theirs, settings.max_grad_norm or math.inf)
        reference.step()
        optimizer.step(gradient, torch.tensor(0.1))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("name", ["gaussian", "categorical", "bernoulli"])
def test_distributions_equal_torchs(name):
    torch.manual_seed(0)
    distributions = torch.distributions
    outputs = torch.randn(2, 1, 5).expand(2, 20_000, 5)
    log_stds = torch.randn(2, 5) / 2
    ours, theirs = {
        "gaussian": (
            Gaussian,
            lambda out, log_std: [distributions.Normal(out[:, i], log_std[i].exp()) for i in range(5)],
        ),
        "categorical": (
            lambda out, _: Categorical(out, [2, 3]),
            lambda out, _: [distributions.Categorical(logits=part) for part in out.split([2, 3], 1)],
        ),
        "bernoulli": (
            lambda out, _: Bernoulli(out),
            lambda out, _: [distributions.Bernoulli(logits=out[:, i]) for i in range(5)],
        ),
    }[name]
    (first, second), (parts, others) = (map(make, outputs, log_stds) for make in (ours, theirs))
    actions = first.sample(torch.tensor(first.noise(np.random.default_rng(0), (20_000, 5)), dtype=torch.float32))
    torch.testing.assert_close(
        first.log_prob(actions), sum(part.log_prob(action) for part, action in zip(parts, actions.T))
    )
    torch.testing.assert_close(first.entropy(), sum(part.entropy() for part in parts))
    torch.testing.assert_close(first.kl(second), sum(map(distributions.kl_divergence, parts, others)))
    assert -first.log_prob(actions).mean().item() == approx(
        first.entropy()[0].item(), abs=0.03
    )  # so the samples follow it


def test_initialisations():
    kaiming, glorot, orthogonal = (
        Initializer(kind).linear(200, 100).weight.detach() for kind in ("kaiming", "glorot", "orthogonal")
    )
    for weights, bound in ((kaiming, 200**-0.5), (glorot, (6 / 300) ** 0.5)):
        assert (weights.abs().max(), weights.std()) == (approx(bound, rel=0.01), approx(bound / 3**0.5, rel=0.02))
    torch.testing.assert_close(orthogonal @ orthogonal.T, 2 * torch.eye(100), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_equal_torchs(name):
    values = torch.linspace(-5, 5, 21)
    torch.testing.assert_close(ACTIVATIONS[name]()(values), getattr(torch.nn.functional, name)(values))


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_cells_equal_torchs_and_forget_where_episodes_start(kind):
    ours, theirs = Recurrent(kind, 3, 4, Initializer()), getattr(torch.nn, kind.upper())(3, 4, batch_first=True)
    theirs.weight_ih_l0.data, theirs.bias_ih_l0.data = ours.from_input.parameters()
    theirs.weight_hh_l0.data, theirs.bias_hh_l0.data = ours.from_state.parameters()
    inputs, starts = torch.randn(2, 6, 3), torch.tensor([1.0, 0, 0, 1, 0, 0]).view(1, 6, 1)
    expected = torch.cat([theirs(half)[0] for half in inputs.split(3, 1)], 1)
    torch.testing.assert_close(ours(inputs, starts, torch.randn(2, ours.state_size))[..., :4], expected)


@pytest.mark.parametrize("kind", [IWPG, PPO, A2C])
def test_a_step_follows_the_papers_loss_with_entropy_bonus_and_annealed_rate(kind):
    algorithm = box_agent(kind, entropy_bonus=0.3, actor={"optimizer": "sgd", "lr": 0.1, "anneal_lr": True})
    batch = collect(algorithm, Match, actions="Box")
    actor = algorithm.policy.actor
    learner = algorithm.actor_learner
    vector = learner.weights()
    vector += 0.05 * torch.randn(len(vector), generator=torch.Generator().manual_seed(0))
    learner.set_weights(vector)
    normal = torch.distributions.Normal(actor.network(batch.observations), actor.log_std.exp())
    log_probs = normal.log_prob(batch.actions).sum(1)
    ratio = (log_probs - batch.log_probs).exp()
    assert (ratio < 0.8).any() and (ratio > 1.2).any()
    gain = {
        IWPG: ratio * batch.advantages,
        PPO: torch.min(ratio * batch.advantages, ratio.clamp(0.8, 1.2) * batch.advantages),
        A2C: log_probs * batch.advantages,
    }[kind]
    gradient = torch.autograd.grad(gain.mean() + 0.3 * normal.entropy().sum(1).mean(), list(actor.parameters()))
    expected, algorithm.progress = vector + 0.025 * torch.nn.utils.parameters_to_vector(gradient), 0.75
    algorithm.start_epoch(2)
    learner.step(algorithm.batch)
    torch.testing.assert_close(learner.weights(), expected)


@pytest.mark.parametrize(("noise", "expected"), [("fixed", 0.5), ("annealed", 0.425), ("learned", None)])
def test_exploration_noise(noise, expected):
    algorithm = box_agent(noise=noise, initial_std=0.5, final_std=0.2, total_steps=256)
    collect(algorithm, Match, update=True, actions="Box")
    algorithm.act(np.zeros((2, 2), np.float32))
    std = algorithm.policy.actor.log_std.exp().tolist()
    assert std == approx([expected] * 2) if expected else std != approx([0.5] * 2)


@pytest.mark.parametrize(
    ("kind", "actions", "settings"),
    [
        (PPO, "Box", {}),
        (SAC, "Box", {"warmup_steps": 0, "train_every": 1000}),
        (SAC, "Box", {"warmup_steps": 1000}),
        (DQN, "Discrete", {"warmup_steps": 1000}),
    ],
)
def test_held_noise_changes_only_every_so_many_steps(kind, actions, settings):
    algorithm = build(kind, Match(actions=actions), noise_hold=3, num_envs=32, steps_per_epoch=256, **settings)
    observations, never = np.zeros((32, 2), np.float32), np.zeros(32, bool)
    algorithm.start_epoch(1)
    taken = []
    for _ in range(7):
        taken.append(algorithm.act(observations).copy())
        algorithm.observe(observations, taken[-1], Transition(np.zeros(32), never, never, observations, observations))
    changes = [not np.array_equal(first, second) for first, second in pairwise(taken)]
    assert changes == [False, False, True, False, False, True]


def test_early_stopping_ends_after_the_first_pass_beyond_the_target():
    def after(passes, **settings):
        algorithm = box_agent(actor={"passes": passes, "lr": 1e-3}, **settings)
        collect(algorithm, Match, update=True, actions="Box")
        return algorithm.end_epoch()

    needed = next(passes for passes in range(1, 30) if after(passes)["loss/kl"] > 0.05)
    assert needed > 1 and after(30, target_kl=0.05)["loss/actor_passes"] == needed


@pytest.mark.parametrize("shared", [False, True])
def test_the_critic_trains_the_actors_layers_only_if_they_are_shared(shared):
    algorithm = box_agent(shared_layers=shared, actor={"lr": 0})
    network = algorithm.policy.actor.network
    body, head = network.body[0].weight.clone(), network.head.weight.clone()
    collect(algorithm, Match, update=True, actions="Box")
    assert torch.equal(head, network.head.weight) and torch.equal(body, network.body[0].weight) != shared


def test_the_natural_step_solves_the_fisher_system_at_the_given_size():
    algorithm = box_agent(
        NPG, noise="fixed", initial_std=0.5, actor={"hidden_sizes": []}, cg_damping=0.1, target_kl=0.02
    )
    batch, weights = collect(algorithm, Match, actions="Box"), algorithm.actor_learner.weights
    # For a linear Gaussian policy, the mean's Jacobian gives the Fisher matrix and the gradient in closed form.
    inputs = batch.observations.double().numpy()
    jacobians = np.array([np.hstack([np.kron(np.eye(2), row), np.eye(2)]) for row in inputs])
    fisher = np.einsum("nai,naj->ij", jacobians, jacobians) / 64 / 0.25 + 0.1 * np.eye(6)
    gradient = (
        np.einsum("nai,na,n->i", jacobians, (batch.actions - batch.outputs).numpy(), batch.advantages.numpy())
        / 64
        / 0.25
    )
    direction, before = np.linalg.solve(fisher, gradient), weights()
    algorithm.update_actor()
    assert (weights() - before).numpy() == approx(direction * math.sqrt(0.04 / (direction @ gradient)), abs=1e-4)


@pytest.mark.parametrize("actions", ["Box", "MultiDiscrete", "MultiBinary"])
def test_the_fisher_product_is_that_of_the_kl_divergences_hessian(actions):
    algorithm = build(NPG, Match(actions), steps_per_epoch=64, cg_damping=0, actor={"hidden_sizes": [5, 4]})
    learner = algorithm.actor_learner
    learner.set_weights(learner.weights().normal_(0, 0.5, generator=torch.Generator().manual_seed(0)))
    batch, direction = collect(algorithm, Match, actions=actions), np.sin(np.arange(len(learner.weights())))
    kl = algorithm.old_policy(batch).kl(algorithm.current_policy(batch)).mean()
    slope = learner.slope(kl, create_graph=True).dot(torch.tensor(direction).float())
    assert algorithm.fisher_product(direction) == approx(learner.slope(slope).numpy(), abs=1e-5)


@pytest.mark.parametrize("shared", [False, True])
def test_a_joint_step_descends_the_weighted_sum_of_both_losses(shared):
    actor = {"optimizer": "sgd", "lr": 0.1, "passes": 1}
    algorithm = box_agent(A2C, shared_layers=shared, value_weight=0.3, actor=actor)
    batch, learner = collect(algorithm, Match, actions="Box"), algorithm.actor_learner
    log_probs, values = algorithm.current_policy(batch).log_prob(batch.actions), algorithm.critic(batch.observations)
    loss = -(log_probs * batch.advantages).mean() + 0.3 * (values[:, 0] - batch.returns).square().mean()
    expected, head = learner.weights() - 0.1 * learner.slope(loss), algorithm.critic.head.weight.clone()
    A2C.update(algorithm)
    torch.testing.assert_close(learner.weights(), expected)
    assert not torch.equal(head, algorithm.critic.head.weight)


def test_the_line_search_shrinks_a_step_into_the_trust_region_or_gives_up():
    algorithm = box_agent(
        TRPO, noise="fixed", initial_std=1, actor={"hidden_sizes": []}, target_kl=0.01, line_search_decay=0.5
    )
    collect(algorithm, Match, actions="Box")
    gradient, loss = algorithm.actor_learner.gradient(algorithm.batch)
    step, weights = torch.zeros(6), algorithm.actor_learner.weights
    step[-1], before = -gradient[-1].sign(), weights()
    assert not algorithm.take_step(-0.01 * step, loss) and torch.equal(weights(), before)
    assert algorithm.take_step(step, loss)  # shifting a mean by s costs s^2 / 2, so 1/8 is the first to fit
    torch.testing.assert_close(weights() - before, step / 8)


@pytest.mark.parametrize(("tolerance", "fraction"), [(1, 1 / 16), (1.5, 1 / 8)])
def test_the_line_search_accepts_a_multiple_of_the_target(tolerance, fraction):
    search = {"target_kl": 0.006, "kl_tolerance": tolerance, "line_search_decay": 0.5}
    algorithm = box_agent(TRPO, noise="fixed", initial_std=1, actor={"hidden_sizes": []}, **search)
    collect(algorithm, Match, actions="Box")
    gradient, loss = algorithm.actor_learner.gradient(algorithm.batch)
    step = torch.zeros(6)
    step[-1] = -gradient[-1].sign()
    assert algorithm.take_step(step, loss)  # an eighth of it costs 0.0078
    assert algorithm.end_epoch()["loss/step_fraction"] == fraction


def test_the_critic_can_learn_rewards_to_go_beside_one_step_advantages():
    options = {"advantage": "one_step", "gamma": 0.5, "steps_per_epoch": 3, "num_envs": 1}
    usual = collect(build(PPO, Counter(), **options), Counter, length=3)
    to_go = collect(build(PPO, Counter(), critic_targets="rewards_to_go", **options), Counter, length=3)
    assert to_go.returns.tolist() == pytest.approx([1.75, 1.5, 1])
    assert torch.equal(to_go.advantages, usual.advantages)


@pytest.mark.parametrize("kind", [NPG, TRPO])
def test_negative_curvature_skips_the_step_and_is_logged(kind):
    assert conjugate_gradient(lambda vector: -vector, np.ones(3), 10)[1] == 0
    algorithm = box_agent(kind)
    algorithm.fisher_product, before = lambda vector: -vector, algorithm.actor_learner.weights()
    collect(algorithm, Match, update=True, actions="Box")
    assert torch.equal(algorithm.actor_learner.weights(), before) and algorithm.end_epoch()["loss/skipped_steps"] == 1


@pytest.mark.parametrize("kind", [PPO, TRPO])
@pytest.mark.parametrize("steps", [1, 8])
def test_one_row_mini_batches_leave_finite_weights(kind, steps):
    algorithm = box_agent(
        kind,
        num_envs=1,
        steps_per_epoch=steps,
        normalize_advantages=True,
        scale_rewards=True,
        actor={"mini_batches": steps},
        critic={"mini_batches": steps},
    )
    collect(algorithm, Match, update=True, actions="Box")
    assert all(learner.weights().isfinite().all() for learner in (algorithm.actor_learner, algorithm.critic_learner))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_replayed_sequences_give_the_probabilities_and_values_of_single_steps(cell):
    algorithm = box_agent(PPO, recurrent={"cell": cell, "feed_last": True, "sequence_length": 8})
    batch = collect(algorithm, Match, actions="Box")
    torch.testing.assert_close(algorithm.current_policy(batch).log_prob(batch.actions), batch.log_probs)
    torch.testing.assert_close(algorithm.critic.on(batch, "critic_state").squeeze(1), batch.values)


def test_a_shared_cell_gives_the_critic_the_states_that_it_would_compute():
    recurrent = {"cell": "lstm", "feed_last": True, "sequence_length": 8}
    algorithm = box_agent(PPO, recurrent=recurrent, shared_layers=True)
    batch = collect(algorithm, Match, actions="Box")
    torch.testing.assert_close(algorithm.critic.on(batch, "critic_state").squeeze(1), batch.values)
    states = algorithm.critic.features(batch, "critic_state").detach().numpy()
    after = algorithm._rollout.by_sample(algorithm.critic_bootstrap._states_after).numpy()
    assert after == pytest.approx(states, abs=1e-6) and states.std() > 0.01


@pytest.mark.parametrize("shared_layers", [False, True])
@pytest.mark.parametrize("env", [Picture, Nested])
def test_features_kept_from_acting_give_what_the_networks_compute_from_the_images(env, shared_layers):
    algorithm = build(PPO, env(), steps_per_epoch=64, shared_layers=shared_layers, normalize_observations=True)
    collect(algorithm, env, update=True)
    batch = collect(algorithm, env)
    torch.testing.assert_close(algorithm.policy.actor.network.on(batch), batch.outputs)
    torch.testing.assert_close(algorithm.critic.on(batch).squeeze(1), batch.values)
    assert batch.outputs.std(0).min() > 1e-3


@pytest.mark.parametrize("has_instructions", [False, True])
def test_bfloat16_rounds_the_operands_and_results_of_wide_products_and_keeps_float32_weights(
    has_instructions, monkeypatch
):
    monkeypatch.setattr("benchsuite.nn.layers.HAS_BFLOAT16", has_instructions)
    options = {"critic": {"hidden_sizes": [64, 64], "optimizer": "sgd", "passes": 1}}
    rounded, exact = (box_agent(PPO, precision=name, **options) for name in ("bfloat16", "float32"))
    gradients = []
    for algorithm in (rounded, exact):
        collect(algorithm, Match, actions="Box")
        gradients.append(algorithm.critic_learner.gradient(algorithm.batch)[0])
    assert 1e-4 < (gradients[0] - gradients[1]).norm() / gradients[1].norm() < 2e-2
    layer = rounded.critic.body[2]
    layer.weight.detach().fill_(1 + 2**-10), layer.bias.detach().fill_(2**-10)  # bfloat16 has 8 bits
    assert layer.weight.dtype == torch.float32 and layer(torch.ones(1, 64))[0, 0] == 64 + 2**-10
