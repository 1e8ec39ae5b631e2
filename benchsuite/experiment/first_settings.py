"""A user's settings class as a literal fingerprint must see it: without the built-in settings that came later."""

import operator
import types

from pydantic import BaseModel

from benchsuite.annotations import own_annotations

_FIRST = """
    activation actor advantage anneal_lr atoms batch_size buffer_size burn_in categorical cell cg_damping
    cg_iterations checkpoint_every clip_ratio clip_rewards critic device double dueling encoder entropy_bonus
    env_kwargs epsilon eval_env_kwargs eval_episodes eval_every eval_step_limit exploration_fraction exploration_std
    fast_envs features feed_last final_epsilon final_std fisher_stride gae_lambda gamma gradient_steps hidden_sizes
    importance_exponent init_from initial_std initialization keep_checkpoints kwargs learn_temperature
    line_search_decay line_search_steps log_info lr max_episode_steps max_grad_norm max_wall_time mini_batches
    module n_step noise normalize_advantages normalize_observations num_envs optimizer passes policy_delay
    prioritized priority_exponent recurrent rescale_values rollout_steps scale_rewards sequence_length shared_layers
    size steps_per_epoch target_entropy target_kl target_noise target_noise_clip target_return target_update_every
    tau temperature tensorboard total_steps traced train_every value_range value_weight warmup_steps
"""


def first_fields(kind: type[BaseModel]) -> list[str]:
    known = set(_FIRST.split())
    for base in kind.__mro__:
        if not base.__module__.startswith("benchsuite."):
            known.update(own_annotations(base))
    return [name for name in kind.model_fields if name in known]


def first_hash_method(kind: type[BaseModel], method: types.FunctionType) -> types.FunctionType:
    """Pydantic gives a frozen class a `__hash__` that holds the names of all its fields."""
    fields = first_fields(kind)
    if not fields or method.__code__.co_freevars != ("getter",):
        return method
    getter = types.CellType(operator.itemgetter(*fields))
    return types.FunctionType(method.__code__, method.__globals__, closure=(getter,))
