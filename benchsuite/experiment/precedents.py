"""Which finished runs may spare a new run its training, or the first part of it.

This is what their configs and statuses tell. The worker then checks the rest, and trains from the start if in doubt.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchsuite.experiment import reliance
from benchsuite.experiment.defaults import class_defaults
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.variant import EVALUATION, Variant
from benchsuite.runs import provenance
from benchsuite.runs.directory import RunDirectory

KEPT_BUFFER_BYTES = 128_000_000
"""A finished run keeps no larger replay buffer, so a longer run then trains from the start."""


@dataclass(frozen=True)
class Precedent:
    run: RunDirectory
    config: dict[str, Any]
    status: dict[str, Any]
    is_whole: bool
    """Whether only the evaluation is left to do."""

    @property
    def steps(self) -> int:
        return int(self.status["steps"])

    @property
    def name(self) -> str:
        return "/".join(self.run.path.parts[-2:])


def precedents(variant: Variant, seed: int, ranks: int, relatives: Iterable[Path]) -> list[Precedent]:
    """Those that leave the least to do come first. `relatives` are the folders of variants with the same beginning."""
    found = []
    for folder in relatives:
        run = RunDirectory(folder / f"seed_{seed}")
        status = run.recorded_status()
        if status["status"] != "done" or status.get("exact_resume") is False or not status.get("steps"):
            continue
        config = run.config()
        if config and config.get("ranks") == ranks and _has_same_versions(config, variant):
            found += [Precedent(run, config, status, is_whole) for is_whole in _uses(variant, run, config, status)]
    if found and reliance.may_leave_files(variant.code.callbacks, variant.code.root):
        return []
    return sorted(found, key=lambda precedent: (precedent.is_whole, precedent.steps), reverse=True)


def _has_same_versions(config: dict[str, Any], variant: Variant) -> bool:
    """benchsuite's own aside, whose changes show in the hash, or else when an epoch is repeated."""
    now = provenance.machine_with(variant.code.packages)["versions"]
    versions = {name: version for name, version in config.get("versions", {}).items() if name != "benchsuite"}
    return bool(versions) and all(now.get(name) == version for name, version in versions.items())


def _uses(variant: Variant, run: RunDirectory, config: dict[str, Any], status: dict[str, Any]) -> list[bool]:
    """A value of `Precedent.is_whole` for each way in which the run may serve."""
    settings = variant.settings
    assert isinstance(settings, AlgorithmSettings)
    theirs = class_defaults(type(settings)) | config["settings"]
    epochs = status["steps"] // settings.epoch_steps
    if tuple(theirs["log_info"]) != settings.log_info:  # its rows have other columns
        return []
    affecting = [callback for callback in variant.code.callbacks if callback.affects_results]
    changed = {name for name in EVALUATION if _as_text(theirs.get(name)) != _as_text(variant.recorded.get(name))}
    if changed:
        was_evaluated_early = 0 < settings.eval_every < epochs
        was_steered = settings.eval_every and settings.target_return is not None
        may_explore_by_it = "eval_epsilon" in changed and variant.code.algorithm.is_users  # the policy holds it
        if was_evaluated_early or was_steered or may_explore_by_it:
            return []
        if reliance.may_read_evaluation_settings(variant, affecting):
            return []

    uses = []
    if changed and theirs["total_steps"] == settings.total_steps:
        is_on_record = "inputs" in status or not variant.code.reach.modules
        if is_on_record and not any(map(reliance.sees_evaluations, affecting)):
            uses.append(True)
    if epochs <= settings.epochs and run.continuation_file.exists():
        uses.append(False)
    return uses


def _as_text(value: Any) -> str:
    """In which 1 is neither 1.0 nor true, as in the hash."""
    return json.dumps(value, sort_keys=True)
