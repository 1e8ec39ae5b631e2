"""A workload in Rejax, which compiles env and training into one XLA program. It neither logs nor evaluates."""

import time

from workloads import Workload

from benchsuite.experiment.algorithms import BUILT_IN


def make_rejax(work: Workload, steps: int):
    """Each call of its `train` takes `steps` env steps, with the work that benchsuite's settings describe."""
    import flax.linen
    import rejax

    options = {name: value for name, value in work.settings.items() if name != "defaults"}
    ours = BUILT_IN[work.alg].settings_class(**options)
    sizes, activation = ours.critic.hidden_sizes, ours.critic.activation
    config = {"env": work.env, "num_envs": ours.num_envs, "total_timesteps": steps, "eval_freq": steps}
    config |= {"skip_initial_evaluation": True, "max_grad_norm": ours.critic.max_grad_norm or float("inf")}
    if work.alg == "ppo":
        config |= {"num_steps": ours.update_steps // ours.num_envs, "ent_coef": 0.0}
        config |= {"num_epochs": ours.actor.passes, "num_minibatches": ours.actor.mini_batches}
        config |= {"agent_kwargs": {"hidden_layer_sizes": sizes, "activation": activation}}
    else:
        assert ours.num_envs % ours.train_every == 0, "Rejax updates after each step of all envs"
        config |= {"num_epochs": ours.num_envs // ours.train_every, "batch_size": ours.batch_size}
        config |= {"buffer_size": min(ours.buffer_size, (work.epochs + 2) * work.epoch)}
        config |= {"fill_buffer": ours.warmup_steps}
    if work.alg == "dqn":
        assert sizes == (64, 64), "Rejax's DQN has no other size"
        config |= {"agent_kwargs": {"activation": activation}, "ddqn": ours.double}
        config |= {"target_update_freq": ours.target_update_every * ours.train_every, "polyak": 0.0}
    if work.alg == "sac":
        config |= {"agent_kwargs": {"activation": activation}, "hidden_layer_sizes": sizes}
    algorithm = getattr(rejax, work.alg.upper()).create(**config).replace(eval_callback=lambda *_: None)
    if work.alg == "td3":  # its `create` takes no sizes
        shape = {"hidden_layer_sizes": sizes, "activation": getattr(flax.linen, activation)}
        algorithm = algorithm.replace(actor=algorithm.actor.clone(**shape), critic=algorithm.critic.clone(**shape))
    return algorithm


def time_rejax(work: Workload, seeds: int = 1) -> dict[str, float]:
    """Several seeds go through `vmap`, and their speeds are summed."""
    import jax

    began = time.perf_counter()
    algorithm = make_rejax(work, work.epoch)
    batched = jax.vmap if seeds > 1 else lambda function: function
    key = jax.random.split(jax.random.PRNGKey(0), seeds) if seeds > 1 else jax.random.PRNGKey(0)
    train = jax.jit(batched(lambda state: algorithm.train(train_state=state)[0]), donate_argnums=0)
    state = jax.tree.map(jax.numpy.array, batched(algorithm.init_state)(key))  # so that none is shared
    state = jax.block_until_ready(train(state))
    warm_up = time.perf_counter() - began
    state = jax.block_until_ready(train(state))  # it compiles again if the first call has changed a type

    began, before = time.perf_counter(), int(state.global_step.sum())
    for _ in range(work.epochs):
        state = train(state)
    steps = int(jax.block_until_ready(state).global_step.sum()) - before
    return {"speed": steps / (time.perf_counter() - began), "warm_up": warm_up}


def train_seeds(work: Workload, seeds: range, steps: int) -> None:
    """All at once, by `vmap`."""
    import jax

    algorithm = make_rejax(work, steps)
    keys = jax.vmap(jax.random.PRNGKey)(jax.numpy.array(seeds))
    jax.block_until_ready(jax.jit(jax.vmap(lambda key: algorithm.train(key)[0].actor_ts.params))(keys))
