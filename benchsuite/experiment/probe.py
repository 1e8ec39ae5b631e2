"""Check envs before any training. A worker makes them, so they can't print in, change or crash the user's process."""

from dataclasses import dataclass
from typing import Any

from benchsuite.envs.simulator import observation_layout
from benchsuite.envs.spaces import action_kind
from benchsuite.errors import BadInput, last_line
from benchsuite.experiment.trees import Tree
from benchsuite.experiment.variant import Code, Variant, plain
from benchsuite.scheduling import Scheduler, Task


@dataclass(frozen=True)
class EnvFacts:
    observations: Any  # the spaces' shapes
    actions: Any
    observation_bytes: int
    stack: int
    fixes: tuple[str, ...] = ()  # see `Variant.fixes`
    warnings: tuple[str, ...] = ()


def _look(code: Code, kwargs: Tree) -> EnvFacts:
    code.enter()
    env, _ = code.env.make(kwargs)
    size, stack = 0, 1
    if not code.algorithm.is_function:
        layout = observation_layout(env)
        size, stack = layout.size * 4 - int(layout.image_columns.sum()) * 3, layout.stack
        assert code.algorithm.actions is not None
        if action_kind(env.action_space) not in code.algorithm.actions:
            raise BadInput(
                f"{code.algorithm.name} can't act in {env.action_space}. It serves these action spaces: "
                f"{', '.join(code.algorithm.actions)}."
            )
    facts = EnvFacts(_shapes(env.observation_space), _shapes(env.action_space), size, stack)
    env.close()
    return facts


def _shapes(space: Any) -> Any:
    parts = getattr(space, "spaces", None)
    if parts is None:
        return space.shape or str(space)
    return {key: _shapes(part) for key, part in (parts.items() if isinstance(parts, dict) else enumerate(parts))}


def _look_or_explain(code: Code, kwargs: Tree) -> EnvFacts | str:
    try:
        return _look(code, kwargs)
    except BadInput as error:
        return str(error)


def probe(variants: list[Variant], num_cores: int | None, in_process: bool) -> dict[Variant, EnvFacts]:
    """Make each distinct env once. Raises BadInput if one can't be made or does not suit its algorithm."""
    tasks: dict[tuple[Code, str], Task] = {}

    def task_for(code: Code, kwargs: Tree) -> Task:
        key = code, repr(plain(kwargs))
        if key not in tasks:
            name = f"{code.env.name} with {plain(kwargs, redact=True)}" if kwargs else code.env.name
            tasks[key] = Task(
                name,
                _look_or_explain,
                {"code": code, "kwargs": kwargs},
                output="/dev/null",
                retries=1,
                preload=(__name__,),
            )
        return tasks[key]

    wanted = {
        item: (task_for(item.code, item.settings.env_kwargs), task_for(item.code, item.eval_env_kwargs))
        for item in variants
    }
    scheduler = Scheduler(num_cores, in_process=in_process).fill(tasks.values())
    outcomes = dict(zip(tasks.values(), scheduler.run()))
    for outcome in outcomes.values():
        if outcome.error:
            raise BadInput(f"The env {outcome.id} can't be made: {last_line(outcome.error)}\n\n{outcome.error}")
        if isinstance(outcome.value, str):
            raise BadInput(f"{outcome.id}: {outcome.value}")
    for training, evaluation in wanted.values():
        if outcomes[training].value != outcomes[evaluation].value:
            raise BadInput(
                f"eval_env_kwargs change the spaces of {training.id}, so the policy would not fit. "
                "Leave such arguments to env_kwargs."
            )
    return {variant: outcomes[training].value for variant, (training, _) in wanted.items()}
