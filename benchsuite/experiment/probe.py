"""Check envs before any training. A worker makes them, so they can't print in, change or crash the user's process."""

from dataclasses import replace

from benchsuite.envs.teams.policies import assign_policies
from benchsuite.envs.wrapping import Wrapper, describe_wrappers
from benchsuite.errors import BadInput, Unserved, last_line
from benchsuite.experiment.env_facts import EnvFacts, check_dataset, check_hindsight, look_at
from benchsuite.experiment.settings import DQNSettings, OffPolicySettings
from benchsuite.experiment.team_settings import TeamSettings
from benchsuite.experiment.trees import Tree
from benchsuite.experiment.variant import Code, Variant, plain
from benchsuite.scheduling import Scheduler, Task


def _for_variant(facts: EnvFacts, variant: Variant) -> EnvFacts:
    """With the fixes that depend on settings."""
    fixes = list(facts.fixes)
    if facts.has_inner_limit and variant.settings.max_episode_steps:
        fixes.append("inner time limit")
    if isinstance(variant.settings, DQNSettings) and variant.settings.dueling:
        fixes.append("dueling streams")
    return replace(facts, fixes=tuple(fixes))


def _look_or_explain(
    code: Code,
    kwargs: Tree,
    wrappers: tuple[Wrapper, ...],
    is_masked: bool,
    relabels: bool,
    limit: int | None,
    reads_state: bool,
    with_dataset: Variant | None,
) -> EnvFacts | BadInput:
    try:
        facts = look_at(code, kwargs, wrappers, is_masked, limit, reads_state)
        if relabels:
            check_hindsight(code, kwargs, wrappers, is_masked)
        if with_dataset:
            facts = replace(facts, warnings=(*facts.warnings, *check_dataset(with_dataset)))
        return facts
    except BadInput as error:
        return error


def probe(variants: list[Variant], num_cores: int | None, in_process: bool) -> dict[Variant, EnvFacts]:
    """Make each distinct env once. Raises BadInput if one can't be made or does not suit its algorithm.

    Of a suite, the envs that an algorithm does not serve are left out, as long as it serves some env.
    """
    tasks: dict[tuple[Code, str], Task] = {}

    def task_for(variant: Variant, kwargs: Tree) -> Task:
        code, wrappers = variant.code, variant.settings.wrappers
        is_trained_on = plain(kwargs) == plain(variant.settings.env_kwargs)
        relabels = is_trained_on and isinstance(variant.settings, OffPolicySettings) and variant.settings.hindsight > 0
        dataset = variant.dataset if is_trained_on else None
        is_masked = variant.env.is_masked
        limit = variant.settings.max_episode_steps if wrappers else None  # a wrapper may read it
        options = {"kwargs": kwargs, "wrappers": wrappers, "is_masked": is_masked, "relabels": relabels, "limit": limit}
        options["reads_state"] = variant.env.reads_state
        key = code, repr([plain(options), dataset])
        if key not in tasks:
            name = f"{code.env.name} with {plain(kwargs, redact=True)}" if kwargs else code.env.name
            if wrappers:
                name += f" in {'+'.join(describe_wrappers(variant.recorded['wrappers']))}"
            tasks[key] = Task(
                name,
                _look_or_explain,
                {"code": code, "with_dataset": variant if dataset else None, **options},
                output="/dev/null",
                retries=1,
                preload=(__name__,),
            )
        return tasks[key]

    wanted = {
        item: (task_for(item, item.settings.env_kwargs), task_for(item, item.eval_env_kwargs)) for item in variants
    }
    scheduler = Scheduler(num_cores, in_process=in_process).fill(tasks.values())
    outcomes = dict(zip(tasks.values(), scheduler.run()))
    unserved = {item for item, (task, _) in wanted.items() if isinstance(outcomes[task].value, Unserved)}
    working = {item.code.algorithm.name for item in wanted.keys() - unserved}
    for item in unserved:
        if item.suite and item.code.algorithm.name in working:
            del wanted[item]
    for outcome in (outcomes[task] for pair in wanted.values() for task in pair):
        if outcome.error:
            raise BadInput(f"The env {outcome.id} can't be made: {last_line(outcome.error)}\n\n{outcome.error}")
        if isinstance(outcome.value, BadInput):
            raise BadInput(f"{outcome.id}: {outcome.value}")
    for variant, (training, evaluation) in wanted.items():
        trained, scored = outcomes[training].value, outcomes[evaluation].value
        if isinstance(variant.settings, TeamSettings):
            assign_policies(variant.settings.policies, trained.agents)
        if list(trained.agents or ()) != list(scored.agents or ()):
            raise BadInput(f"eval_env_kwargs change the possible_agents of {training.id}, or their order.")
        if (trained.observations, trained.actions) != (scored.observations, scored.actions):
            raise BadInput(
                f"eval_env_kwargs change the spaces of {training.id}, so the policy would not fit. "
                "Leave such arguments to env_kwargs."
            )
        if trained.normalisers != scored.normalisers:
            raise BadInput(
                f"eval_env_kwargs add or drop NormalizeObservation on {training.id}, which the policy needs."
            )
    return {variant: _for_variant(outcomes[training].value, variant) for variant, (training, _) in wanted.items()}
