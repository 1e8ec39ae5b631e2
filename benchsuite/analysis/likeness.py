"""Make runs look alike where they were made alike, and different where they were not."""

import os
import re
from collections import Counter, defaultdict
from functools import cache
from typing import Any

from benchsuite.analysis.datasets import label_datasets
from benchsuite.analysis.groups import split
from benchsuite.analysis.run import Run
from benchsuite.envs.wrapping import CODE_DIGEST, STOCK_NAMES, describe_wrappers
from benchsuite.runs.digests import digest
from benchsuite.runs.ledgers import read_renewals

FIXED_SETTINGS = {
    "dueling streams": "dueling",
    "inner time limit": "max_episode_steps",
    "frameskip": "env_kwargs.frameskip",
}
"""Those of `Variant.fixes` that concern only runs with a certain setting."""
ALGORITHM_FIXES = {"dueling streams"}  # the others change what a score on the env means
NAMED_CODE = rf"[^\s(=]+{CODE_DIGEST.pattern}"


def tell_apart(runs: list[Run]) -> list[Run]:
    """It changes `settings` and the digests in `details` in place."""
    renew(runs)
    for same_env in split((run for run in runs if "settings_hash" in run.details), lambda run: run.env).values():
        without_code = [run for run in same_env if "code" not in run.details]
        if without_code:
            variants = list(split(without_code, lambda run: run.key).values())
            with_code = [run for run in same_env if "code" in run.details]
            _infer_code(variants, with_code)
            _mark_missed_fixes(without_code, with_code)
            _split_hidden(variants)
        _unite_moved_paths([run for run in same_env if "portable" in run.details])
        _split_by_inputs(same_env)
        label_datasets(same_env)
    _label_wrappers([run for run in runs if "settings_hash" in run.details and run.settings.get("wrappers")])
    return runs


def _label_wrappers(runs: list[Run]) -> None:
    """Each wrapper becomes a label, which shows a digest of its code only if a namesake has other code."""
    labels = {run: describe_wrappers(run.settings["wrappers"]) for run in runs}
    names = {name for listed in labels.values() for label in listed for name in re.findall(NAMED_CODE, label)}
    namesakes = Counter(CODE_DIGEST.sub("", name) for name in (*names, *STOCK_NAMES))

    def shortest(found: re.Match[str]) -> str:
        name = CODE_DIGEST.sub("", found[0])
        return name if namesakes[name] == 1 else found[0]

    for run, listed in labels.items():
        run.settings = run.settings | {"wrappers": [re.sub(NAMED_CODE, shortest, label) for label in listed]}


def renew(runs: list[Run]) -> None:
    """Bring runs whose config has no `code` up to date, as far as a fit has found out since."""
    renewals = cache(read_renewals)
    for run in runs:
        if "code" in run.details or "settings_hash" not in run.details:
            continue
        changes = dict(renewals(run.path.rsplit(os.sep, 2)[0]).get(run.details["hash"], ()))
        if changes:
            run.env, run.alg = changes.pop("env"), changes.pop("alg")
            run.settings |= changes.pop("settings")
            run.details |= changes


def _infer_code(variants: list[list[Run]], with_code: list[Run]) -> None:
    """A config without `code` has a hash that only its own code gives. If no known code gives it, another did."""
    spellings = {run.details["code"]: run.details["code"] for run in with_code}
    for run in with_code:
        spellings |= run.details.get("literal", {})
    algs = {run.alg for run in with_code}
    for runs in variants:
        first, found = runs[0], {}
        if first.alg in algs:
            found["code"] = digest("unrecorded")
        for literal, code in spellings.items():
            if digest([first.alg, first.env, literal, first.details["settings_hash"]])[:12] == first.details["hash"]:
                found["code"] = code
        if first.details.get("env_code") in spellings:
            found["env_code"] = spellings[first.details["env_code"]]
        for run in runs:
            run.details |= found


def _mark_missed_fixes(without_code: list[Run], with_code: list[Run]) -> None:
    """Runs from before a fix that later ones had are another version of the algorithm, or of the env."""
    fixes = {fix for run in with_code for fix in run.details.get("fixes", ())}
    for run in without_code if fixes else ():
        missed = {fix for fix in fixes if fix not in FIXED_SETTINGS or run.settings.get(FIXED_SETTINGS[fix])}
        if missed:
            run.details["code"] = digest([run.details.get("code"), sorted(missed)])
        if missed - ALGORITHM_FIXES:
            run.details["env_code"] = digest([run.details.get("env_code"), "before fixes"])


def _split_hidden(variants: list[list[Run]]) -> None:
    """Such a config shows every secret as "(hidden)". Variants that differ in nothing else must differ in these."""
    blank = [runs for runs in variants if "(hidden)" in repr(runs[0].settings)]
    alike = split((runs[0] for runs in blank), lambda run: (run.alg, repr(run.settings)))
    if all(len({run.details["settings_hash"] for run in firsts}) == 1 for firsts in alike.values()):
        return
    for run in (run for runs in blank for run in runs):
        mark = f"(hidden {run.details['settings_hash'][:8]})"
        texts = {key: value for key, value in run.settings.items() if isinstance(value, str)}
        run.settings |= {key: value.replace("(hidden)", mark) for key, value in texts.items()}


def _unite_moved_paths(runs: list[Run]) -> None:
    """A path inside the project is the same setting wherever the project was. Each run gets the latest spelling."""
    latest: dict[tuple[str, str], Any] = {}
    for run in sorted(runs, key=lambda run: run.details.get("created", 0)):
        latest |= {(key, str(path)): run.settings[key] for key, path in run.details["portable"].items()}
    for run in runs:
        run.settings |= {key: latest[key, str(path)] for key, path in run.details["portable"].items()}


def _split_by_inputs(runs: list[Run]) -> None:
    """Runs that found different things under one name are different versions.

    Data that several algorithms read is taken to be the env's, so there they were made on different envs.
    """
    values, readers = defaultdict(set), defaultdict(set)
    for run in runs:
        for key, value in run.details.get("inputs", {}).items():
            values[key].add(value)
            readers[key].add(run.alg)
    disputed = {key for key, found in values.items() if len(found) > 1}
    if not disputed:
        return
    of_env = {key for key in disputed if len(readers[key]) > 1 and not key.startswith(("module", "import"))}
    for seeds in split(runs, lambda run: (run.key, os.path.dirname(run.path))).values():
        # A run that did not read one of them, or has not finished, goes with the other runs of its folder.
        shared = {key: value for run in seeds for key, value in run.details.get("inputs", {}).items()}
        for run in seeds:
            read = shared | run.details.get("inputs", {})
            version = sorted((key, read[key]) for key in disputed & read.keys())
            if version:
                _mark(run, version, [pair for pair in version if pair[0] in of_env])


def _mark(run: Run, version: list[tuple[str, str]], env_version: list[tuple[str, str]]) -> None:
    details, mark = run.details, digest(version)[:6]
    details["code"] = digest([details.get("code"), mark])
    details["hash"] = f"{details['hash'].partition('.')[0]}.{mark}"
    if env_version:
        details["env_code"] = digest([details.get("env_code"), env_version])
