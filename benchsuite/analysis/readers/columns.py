"""What other tools call their columns, and the curve and the score that a run's columns give."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from benchsuite.analysis.readers.hints import Hints
from benchsuite.analysis.readers.text import canonical, listed
from benchsuite.analysis.run import Curve

# Where a log has several of one kind, the first counts.
COLUMNS = {
    "steps": (
        "time/total_timesteps", "TotalEnvInteracts", "TotalEnvSteps", "num_env_steps_sampled_lifetime",
        "timesteps_total", "Diagnostics/CumSteps", "CumSteps", "train/steps", "global_step", "env_steps", "env_step",
        "frame", "frames", "steps", "step", "timesteps", "timestep", "num_timesteps", "total_env_steps",
        "environment_steps", "training_steps",
    ),
    "epoch": ("time/iterations", "Epoch", "training_iteration", "Diagnostics/Iteration", "Iteration", "train/epochs"),
    "wall_time": (
        "time/time_elapsed", "Time", "time_total_s", "Diagnostics/CumTime (s)", "CumTime (s)", "train/seconds",
        "wall_time",
    ),
    "train/return": (
        "rollout/ep_rew_mean", "AverageEpRet", "EpRet/Mean", "charts/episodic_return", "train/return",
        "env_runners/episode_return_mean", "env_runners/episode_reward_mean", "episode_reward_mean",
        "train/episode_score/mean", "ReturnAverage",
    ),
    "train/length": (
        "rollout/ep_len_mean", "EpLen", "EpLen/Mean", "charts/episodic_length", "train/length",
        "env_runners/episode_len_mean", "episode_len_mean", "train/episode_length/mean", "LengthAverage",
    ),
    "eval/return": (
        "eval/mean_reward", "AverageTestEpRet", "TestEpRet/Mean", "eval/episodic_return", "eval/return",
        "evaluation/env_runners/episode_return_mean", "evaluation/env_runners/episode_reward_mean",
        "evaluation/episode_reward_mean", "test/episode_score/mean",
    ),
    "eval/length": (
        "eval/mean_ep_length", "TestEpLen", "eval/length", "evaluation/env_runners/episode_len_mean",
        "evaluation/episode_len_mean", "test/episode_length/mean",
    ),
}  # fmt: skip
KNOWN = {canonical(name) for names in COLUMNS.values() for name in names}
RETURN_OF = {"evaluation": "eval/return", "training": "train/return"}
LAST_EPISODES = 100
NAME_THE_RETURN = "Name the one that holds the return with return_column=... (--return-column)."
NAME_THE_STEPS = "Name the one that counts env steps with step_column=... (--step-column)."


@dataclass
class Outcome:
    """How a run went."""

    curve: Curve = field(default_factory=dict)
    score: float = math.nan
    kind: str = "evaluation"
    status: str = "short"
    steps: float | None = None
    how: str = "none"
    """Where the score comes from, in words."""
    windows: dict[str, int] = field(default_factory=dict)
    """For returns that have a row per episode: how many rows a score averages."""
    error: str | None = None
    unread: str | None = None
    """A refusal, for when no other seed shows that this run merely ended before it logged a return."""
    notes: list[str] = field(default_factory=list)


def find(wanted: Iterable[str], names: Iterable[str]) -> str | None:
    """The first of `wanted` that is among `names`, as `names` spells it."""
    spelt = {canonical(name): name for name in names}
    return next((spelt[key] for key in map(canonical, wanted) if key in spelt), None)


def step_names(hints: Hints) -> tuple[str, ...]:
    return (hints.step_column,) if hints.step_column else COLUMNS["steps"]


def kind_of(column: str, otherwise: str) -> str:
    if re.search("eval|test", column, re.IGNORECASE):
        return "evaluation"
    if "train" in column.lower() or find(COLUMNS["train/return"], [column]):
        return "training"
    return otherwise


def is_single_episodes(column: str) -> bool:
    """Whether each value is one training episode's return, as in CleanRL's `charts/episodic_return`."""
    name = column.lower()
    return "episod" in name and not re.search("mean|avg|average", name) and kind_of(column, "training") == "training"


def read_log(columns: Curve, hints: Hints, source: object) -> Outcome:
    """A NaN in `columns` is a blank, and an infinity is a logged value that was not finite."""
    if not any(map(len, columns.values())):
        return Outcome()
    steps = find(step_names(hints), columns)
    if not steps:
        return Outcome(unread=f"{source} has no step count among its columns: {listed(columns)}. {NAME_THE_STEPS}")
    if hints.return_column:
        returns = find([hints.return_column], columns)
    else:
        logged = [name for name, values in columns.items() if not np.isnan(values).all()]
        returns = find(COLUMNS["eval/return"] + COLUMNS["train/return"], logged)
        returns = returns or find(COLUMNS["eval/return"] + COLUMNS["train/return"], columns)
    if not returns:
        wanted = repr(hints.return_column) if hints.return_column else "known return"
        return Outcome(unread=f"{source} has no {wanted} among its columns: {listed(columns)}. {NAME_THE_RETURN}")
    kind = kind_of(returns, "training")
    if find(["ReturnAverage"], [returns]) and find(["TrajsInEval", "Diagnostics/TrajsInEval"], columns):
        kind = "evaluation"  # rlpyt has one name for both kinds
    outcome = score_curve(columns, steps, returns, kind, LAST_EPISODES if is_single_episodes(returns) else 1)
    if (np.diff(columns[steps]) < 0).any():
        outcome.notes.append("The log's step count goes back, as after a restart. The score is from its highest step.")
    return outcome


def single_score(score: float, how: str, kind: str = "evaluation") -> Outcome:
    if math.isfinite(score):
        return Outcome(score=score, kind=kind, status="done", how=how)
    return Outcome(kind=kind, status="failed", how=how, error="There is no finite score.")


def score_curve(columns: Curve, steps: str, returns: str, kind: str, last: int = 1) -> Outcome:
    """The score is the mean of the `last` returns."""
    order = np.argsort(columns[steps], kind="stable")
    order = order[np.isfinite(columns[steps][order])]
    names = _our_names(columns, {"steps": steps, RETURN_OF[kind]: returns})
    logged = {names[name]: values[order] for name, values in columns.items()}

    values = logged[RETURN_OF[kind]]
    counts = ~np.isnan(values)
    lengths = logged.get(RETURN_OF[kind].replace("return", "length"), logged.get("train/length"))
    if lengths is not None:
        counts &= ~(np.isinf(values) & np.isinf(lengths))  # a mean over no episodes is no divergence
    counted = values[counts][-last:]

    curve = {name: np.where(np.isinf(column), np.nan, column) for name, column in logged.items()}
    outcome = Outcome(curve, kind=kind, steps=float(logged["steps"].max(initial=0)))
    outcome.windows = {
        ours: LAST_EPISODES for theirs, ours in names.items() if ours == "train/return" and is_single_episodes(theirs)
    }
    outcome.windows[RETURN_OF[kind]] = last
    outcome.how = f"the last {returns}" if last == 1 else f"the mean of the last {last} episodes of {returns}"
    diverged = [name for name in columns if "loss" in name.lower() and _ends_badly(logged[names[name]])]
    if np.isinf(counted).any():
        diverged = [returns]
    if diverged:
        outcome.status = "failed"
        outcome.error = f"The log ends with no finite value of {diverged[0]}."
    elif len(counted):
        outcome.status = "done"
        outcome.score = float(counted.mean())
    return outcome


def _ends_badly(values: np.ndarray) -> bool:
    return bool(np.isinf(values[~np.isnan(values)][-1:]).any())


def _our_names(columns: Curve, chosen: dict[str, str]) -> dict[str, str]:
    """For each of their columns, its name in our curves."""
    names = {theirs: ours for ours, theirs in chosen.items()}
    for ours, options in COLUMNS.items():
        theirs = find(options, (name for name in columns if name not in names))
        if theirs and ours not in chosen:
            names[theirs] = ours
    taken = set(names.values())
    # Stable-Baselines3 files its losses under train/, which here means training episodes.
    prefix = "loss/" if find(["time/total_timesteps", "rollout/ep_rew_mean"], columns) else "train/"
    for name in columns:
        if name not in names:
            names[name] = f"logged/{name}" if name in taken else re.sub("^train/", prefix, name)
    return names
