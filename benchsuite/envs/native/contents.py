"""What lies inside a vector env is out of reach, so nothing there may bend a score or a transition."""

from contextlib import closing, suppress
from copy import deepcopy
from typing import Any

import gymnasium
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorRewardWrapper

from benchsuite.envs.wrappers import LEARNING_AIDS, RECORDERS, all_layers, is_a
from benchsuite.errors import BadInput

CLIPPED = "Scores would be sums of clipped rewards. Pass {}=False, and use the setting clip_rewards."
ONE_LIFE = "Scores would be those of one life. Pass {}=False."


def examine_contents(vector: Any, mode: AutoresetMode) -> list[str]:
    """Refuse what can't be right. Returns doubts for the user."""
    layers = all_layers(vector)
    core = layers[-1]
    _refuse_options(core)
    for make_part in getattr(core, "env_fns", ())[:1]:
        with closing(make_part()) as part:
            layers += all_layers(part)
            if mode is AutoresetMode.SAME_STEP and _reset_overwrites_observation(part):
                raise BadInput(
                    "The env's reset overwrites the array that its step returned, so the same-step mode loses each "
                    "final observation. Return a copy, or use another autoreset mode."
                )
    _refuse_wrappers(layers)
    return _doubts_about_scores(layers)


def _refuse_options(core: Any) -> None:
    if is_a(core, {"EnvPoolMixin"}):
        options, clipping = core.config, "reward_clip"
    elif is_a(core, {"AtariVectorEnv"}):
        if core.spec is None:  # nothing else keeps its options
            raise BadInput("Make Atari's vector env with gymnasium.make_vec, and with reward_clipping=False.")
        clipping = "reward_clipping"
        options = {clipping: True} | core.spec.kwargs
    else:
        return
    if options.get(clipping):
        raise BadInput(CLIPPED.format(clipping))
    if options.get("episodic_life"):
        raise BadInput(ONE_LIFE.format("episodic_life"))


def _reset_overwrites_observation(env: Any) -> bool:
    with suppress(Exception):  # it may reject a random action, and the run tells of real errors
        space = deepcopy(env.action_space)
        space.seed(0)
        env.reset(seed=0)
        observation = env.step(space.sample())[0]
        before = deepcopy(observation)
        env.reset(seed=1)
        return not data_equivalence(observation, before, exact=True)
    return False


def _refuse_wrappers(layers: list[Any]) -> None:
    for index, layer in enumerate(layers):
        name = type(layer).__name__
        if is_a(layer, {"NormalizeObservation", *LEARNING_AIDS}):
            raise BadInput(
                f"{name} lies inside the vector env, where evaluation can't reach it. "
                "Use the settings normalize_observations, scale_rewards and clip_rewards."
            )
        if _is_for_rewards(layer) and any(is_a(inner, RECORDERS) for inner in layers[index + 1 :]):
            raise BadInput(
                f"Returns can't be measured beneath {name}, since it lies inside the vector env. "
                "Give it in the setting wrappers or, if it is part of the task, put the recorder of episodes above it."
            )
        if is_a(layer, {"DictInfoToList"}):
            raise BadInput("A vector env's info must be a dict. Leave DictInfoToList out.")


def _doubts_about_scores(layers: list[Any]) -> list[str]:
    doubts = []
    for layer in layers:
        name = type(layer).__name__
        if _is_for_rewards(layer):
            doubts.append(f"Returns are those that {name} gives. If it only helps learning, give it in `wrappers`.")
        if is_a(layer, {"EpisodicLifeEnv"}) or getattr(layer, "terminal_on_life_loss", False):
            doubts.append(f"Returns are those of one life, since {name} ends episodes there, in evaluation too.")
    return doubts


def _is_for_rewards(layer: Any) -> bool:
    return isinstance(layer, gymnasium.RewardWrapper | VectorRewardWrapper)
