"""What making an env once, and taking a step in it, shows about it."""

import copy
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from benchsuite.datasets.fitting import fitting_dataset
from benchsuite.envs.atari import FRAMES_PER_STEP, frames_per_step
from benchsuite.envs.goals import Goals
from benchsuite.envs.mask_trial import try_masks_beneath_wrappers
from benchsuite.envs.masks import KEY, METHOD, MaskReader
from benchsuite.envs.native.batched import choose_stepping
from benchsuite.envs.native.single import OneOfVector
from benchsuite.envs.simulator import check_reward, observation_layout
from benchsuite.envs.source import EnvSource
from benchsuite.envs.spaces import ObservationLayout, action_kind
from benchsuite.envs.statistics import moments_of
from benchsuite.envs.teams.env import TeamEnv
from benchsuite.envs.teams.layout import AgentSpaces
from benchsuite.envs.wrappers import (
    LEARNING_AIDS,
    Env,
    all_layers,
    doubts_about_scores,
    inner_time_limits,
    is_a,
    layers,
    meter_of,
)
from benchsuite.envs.wrapping import Wrapper, wrap
from benchsuite.errors import BadInput, Unserved
from benchsuite.experiment.team_facts import check_pairing, try_team
from benchsuite.experiment.trees import Tree
from benchsuite.experiment.variant import Code, Variant
from benchsuite.saving.state import is_built_in

CLIPPING = " ClipAction hides the bounds. Leave it out, since actions are clipped anyway."
MASKS = (KEY, METHOD)


@dataclass(frozen=True)
class EnvFacts:
    observations: Any  # the spaces' shapes
    actions: Any
    observation_bytes: int
    stack: int
    fixes: tuple[str, ...] = ()  # see `Variant.fixes`
    warnings: tuple[str, ...] = ()
    has_inner_limit: bool = False
    normalisers: tuple[str, ...] = ()
    agents: AgentSpaces | None = None


def look_at(
    code: Code,
    kwargs: Tree,
    wrappers: tuple[Wrapper, ...] = (),
    is_masked: bool = False,
    time_limit: int | None = None,
    reads_state: bool = False,
) -> EnvFacts:
    code.enter()
    source = replace(code.env, wrappers=wrappers, is_masked=is_masked, reads_state=reads_state)
    task, limit = source.make_task(kwargs)
    check_pairing(code.algorithm, task)
    env = source.wrap(task, time_limit or limit)
    if isinstance(env, TeamEnv):
        return _look_at_team(code, env, reads_state)
    size, stack = 0, 1
    warnings = [*doubts_about_scores(env), *_advice_on_wrapping(code.env, task)]
    if not code.algorithm.is_function:
        layout = observation_layout(env)
        size = _bytes(layout)
        stack = 1 if is_masked else layout.stack
        assert code.algorithm.actions is not None
        if action_kind(env.action_space) not in code.algorithm.actions:
            is_clipped = any(is_a(layer, {"ClipAction"}) for layer in all_layers(env))
            raise Unserved(
                f"{code.algorithm.name} can't act in {env.action_space}. It serves these action spaces: "
                f"{', '.join(code.algorithm.actions)}.{CLIPPING if is_clipped else ''}"
            )
        _refuse_old_normalisers(env)
        if is_masked:
            _try_a_legal_step(env)
            try_masks_beneath_wrappers(env)
        elif wrappers or not code.env.is_stock or code.env.family == "classic_control":  # which has Taxi and its mask
            warnings += _try_a_step(env)
        if code.env.family == "atari" and not layout.image_columns.any():
            warnings.append("The Atari defaults are for pixels. For the console's memory, set hidden_sizes.")
        if isinstance(env, OneOfVector) and not is_masked:
            warnings += choose_stepping(env, limit).doubts
    fixes = {
        "frozen statistics": bool(moments_of(task)),
        "raw returns": meter_of(task) is not None,
        "frameskip": code.env.family == "atari" and _has_own_timing(code.env.maker, kwargs),
    }
    facts = EnvFacts(
        _shapes(env.observation_space),
        _shapes(env.action_space),
        size,
        stack,
        fixes=tuple(name for name, applies in fixes.items() if applies),
        warnings=tuple(f"{code.env.name}: {warning}" for warning in warnings),
        has_inner_limit=bool(inner_time_limits(task)),
        normalisers=tuple(moments_of(env)),
    )
    env.close()
    return facts


def _look_at_team(code: Code, env: TeamEnv, reads_state: bool) -> EnvFacts:
    with closing(env):
        warnings = tuple(f"{code.env.name}: {warning}" for warning in try_team(code.algorithm, env, reads_state))
    layout = env.layout
    actions = {agent.name: _shapes(agent.actions.space) for agent in layout.agents}
    return EnvFacts(_shapes(layout.space), actions, _bytes(layout), 1, warnings=warnings, agents=layout.agent_spaces)


def _bytes(layout: ObservationLayout) -> int:
    return layout.size * 4 - int(layout.image_columns.sum()) * 3


def check_hindsight(code: Code, kwargs: Tree, wrappers: tuple[Wrapper, ...], is_masked: bool) -> None:
    _refuse_shaping(code, "hindsight would drop what {} does to the rewards that it replaces.")
    with closing(wrap(*code.env.make_task(kwargs), wrappers)) as env:
        Goals(env, is_masked)


def check_dataset(variant: Variant) -> list[str]:
    """Converts it, unless that has been done, and returns the doubts about it."""
    assert variant.dataset is not None
    variant.enter()
    _refuse_shaping(variant.code, "{} sees the env's steps, but not the dataset's.")
    if getattr(variant.code.algorithm.target, "info_fields", ()):
        raise BadInput(f"{variant.code.algorithm.name} has info_fields, but a dataset's steps have no info.")
    return fitting_dataset(variant.dataset, variant.env, variant.settings)[1]


def _refuse_shaping(code: Code, reason: str) -> None:
    for kind in getattr(code.algorithm.target, "__mro__", ()):
        if "shape_rewards" in vars(kind) and not is_built_in(kind):
            method = f"{kind.__name__}.shape_rewards"
            raise BadInput(f"{reason.format(method)} Change batch.rewards in update() instead.")


def _advice_on_wrapping(source: EnvSource, task: Env) -> list[str]:
    """For a function that only puts wrappers around a stock env."""
    spec = task.unwrapped.spec
    if spec is None or not callable(source.maker) or EnvSource(spec.id, spec).family is None:
        return []
    if all(type(layer).__module__.startswith("benchsuite.") for layer in layers(task)[:-1]):
        return []
    return [
        f"It wraps {spec.id}, but counts as another env: it gets none of that one's tuned defaults, and is not "
        f"compared with it. If the task is the same, use the env {spec.id!r} with the setting wrappers=[...]."
    ]


def _has_own_timing(spec: Any, kwargs: Tree) -> bool:
    return bool(spec.max_episode_steps or frames_per_step(spec, kwargs) != FRAMES_PER_STEP)


def _refuse_old_normalisers(env: Env) -> None:
    for layer in all_layers(env.unwrapped)[1:]:
        if is_a(layer, {"NormalizeObservation", *LEARNING_AIDS}):
            raise BadInput(
                f"{type(layer).__name__} lies inside the env, where evaluation can't reach it. Use the settings "
                "normalize_observations, scale_rewards and clip_rewards, or Gymnasium's wrappers around the env."
            )


def _try_a_step(env: Env) -> list[str]:
    """Refuses a reward that is not a number, and warns of an action mask."""
    keys = list(getattr(env.observation_space, "keys", list)())
    reward: Any = 0
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    with suppress(Exception):  # the env may reject this action; the run tells of real errors
        keys += env.reset(seed=0)[1]
        _, reward, _, _, info = env.step(actions.sample())
        keys += info
    check_reward(reward)
    if meter := meter_of(env):
        check_reward(meter.take())
    has_method = any(hasattr(layer, name) for layer in all_layers(env) for name in MASKS)
    if has_method or any(name in keys for name in MASKS):
        return ["The env publishes an action mask. Set action_masks=True, or the algorithms will take illegal actions."]
    return []


def _try_a_legal_step(env: Env) -> None:
    """Refuses a missing or bad mask, and a reward that is not a number."""
    read_mask = MaskReader(env)
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    action = read_mask.made_legal(actions.sample(), *env.reset(seed=0))
    observation, reward, terminated, _, info = env.step(action)
    read_mask(observation, info, terminated)
    check_reward(reward)


def _shapes(space: Any) -> Any:
    parts = getattr(space, "spaces", None)
    if parts is None:
        return space.shape or str(space)
    return {key: _shapes(part) for key, part in (parts.items() if isinstance(parts, dict) else enumerate(parts))}
