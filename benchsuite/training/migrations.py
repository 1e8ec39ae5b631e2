"""Checkpoints and replay segments as the first version wrote them, in today's layout."""

from typing import Any

import numpy as np

from benchsuite.algorithms.base import Algorithm

LEARNERS = ("actor_learner", "critic_learner", "learner")


def upgraded_state(state: dict[str, Any]) -> dict[str, Any]:
    if "reward_scaler" not in state:
        return state
    state = dict(state)
    state["reward_transform"] = state.pop("reward_scaler")
    state.pop("traced", None)
    for name in state.keys() & LEARNERS:
        state[name] = {"optimizer": state[name]["optimizer"], "gradients": state[name]["optimizer"]["steps"]}
    if "buffer" in state:
        state["replay"] = {"ring": state.pop("buffer")}
    if "critic_state" in state:
        state["critic_bootstrap"] = {"critic_state": state.pop("critic_state")}
    tree = state.pop("priorities", None)
    if tree:
        state["replay"]["priorities"] = {"highest": tree["highest"], "sums": np.concatenate(tree["levels"])}
    return state


def upgraded_segment(segment: dict[str, Any], algorithm: Algorithm) -> dict[str, Any]:
    """It held the env's own rewards, and final frames only for truncations."""
    if "finals" not in segment:
        return segment
    fields = dict(segment["fields"])
    rewards = fields["rewards"]
    fields["rewards"] = algorithm.reward_transform.clipped(rewards)
    if algorithm.memory:
        contexts = algorithm.memory.context_after(fields["actions"].reshape(rewards.size, -1), rewards.ravel())
        fields["next_context"] = contexts.reshape(*rewards.shape, -1)
    blank = np.zeros(fields["pixels"].shape[2] + fields["numbers"].shape[2], np.uint8)
    ends = zip(*fields["ended"].nonzero())
    frames = [segment["finals"].get(segment["first"] + later, {}).get(env, blank) for later, env in ends]
    return {"first": segment["first"], "fields": fields, "final_frames": frames}
