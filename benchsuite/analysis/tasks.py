"""A task: an env as it was set up. Only scores on one task may be ranked."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from benchsuite.analysis.groups import split, varying
from benchsuite.analysis.measures import Measure
from benchsuite.analysis.run import Run
from benchsuite.errors import BadInput
from benchsuite.experiment.trees import short


class Published(NamedTuple):
    random: float
    best: float
    time_limit: int


# A random policy's score, and the best algorithm's after 10M steps. Gronauer, Gottwald and Diepold,
# "The Successful Ingredients of Policy Gradient Algorithms", IJCAI 2021, technical appendix, tables 1 to 4.
PUBLISHED = {
    "HalfCheetahBulletEnv-v0": Published(-1266, 3158, 1000),
    "AntBulletEnv-v0": Published(369, 3609, 1000),
    "HopperBulletEnv-v0": Published(20, 2729, 1000),
    "Walker2DBulletEnv-v0": Published(17, 2614, 1000),
    "HumanoidBulletEnv-v0": Published(-33, 2376, 1000),
    "ReacherBulletEnv-v0": Published(-12.8, 22.6, 150),
    "PusherBulletEnv-v0": Published(-210, -134.5, 150),
    "KukaBulletEnv-v0": Published(-2627, -1833, 1000),
}


def alterations(run: Run, score_kind: str) -> dict[str, Any]:
    """The arguments and time limit that a run gave the env on which it trained, or was evaluated."""
    prefixes = ("env_kwargs.", "eval_env_kwargs.") if score_kind == "evaluation" else ("env_kwargs.",)
    keys = [key for key in run.settings if "env_kwargs." in key]
    facts = {
        key.removeprefix(prefix): run.settings[key] for prefix in prefixes for key in keys if key.startswith(prefix)
    }
    if run.settings.get("max_episode_steps") is not None:
        facts["max_episode_steps"] = run.settings["max_episode_steps"]
    return facts


def published_scale(task: str, run: Run, measure: Measure) -> tuple[float, float] | None:
    """The random and the best published score, if these are returns on the very task that was published."""
    published = PUBLISHED.get(task)
    if published is None or not measure.is_return:
        return None
    facts = alterations(run, "training" if measure.metric == "train/return" else run.score_kind)
    if facts not in ({}, {"max_episode_steps": published.time_limit}):
        return None
    return published.random, published.best


def suite_scale(runs: Iterable[Run], measure: Measure) -> tuple[float, float] | None:
    """The random and the reference score that a suite gives the task of these runs."""
    scales = {}
    for run in runs if measure.is_return else ():
        scores = run.details.get("suite", {}).get("scores")
        if not scores:
            continue
        if measure.metric != "train/return" or alterations(run, "training") == alterations(run, "evaluation"):
            scales[scores[0], scores[1]] = run
    if len(scales) > 1:
        names = [f"{run.details['suite']['name']} {scale}" for scale, run in scales.items()]
        env = next(iter(scales.values())).env
        raise BadInput(f"Suites give {env} different scores: {' and '.join(names)}. Choose with references=.")
    return next(iter(scales), None)


def name_tasks(firsts: list[Run], measure: Measure) -> dict[Run, str]:
    """For a run of each variant: its env, with what sets it apart from the other variants' env of that name."""
    tasks = {}
    for env, runs in split(firsts, lambda run: run.env).items():
        facts = [alterations(run, run.score_kind) for run in runs]
        keys = varying(facts)
        codes = {run.details.get("env_code") for run in runs} - {None}
        for run, fact in zip(runs, facts):
            marks = [f"{key}={short(fact[key])}" for key in keys if fact.get(key) is not None]
            if len(codes) > 1 and "env_code" in run.details:
                marks.append(f"code {run.details['env_code'][:6]}")
            if run.score_kind == "training" and not measure.metric:
                marks.append("training return")
            tasks[run] = f"{env} ({', '.join(marks)})" if marks else env
    return tasks
