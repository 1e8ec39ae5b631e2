"""Take over the folders of runs whose config has no `code`, without changing them. Their names hold a literal hash."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchsuite.experiment.fingerprint import SCRIPTS, Fingerprint
from benchsuite.experiment.sources import module_file
from benchsuite.experiment.trees import dotted
from benchsuite.experiment.variant import Variant
from benchsuite.runs.directory import RunDirectory, hash_of, seed_folders
from benchsuite.runs.ledgers import log_renewal

RENEWED = ("env", "alg", "code", "env_code", "settings_hash", "portable", "literal")


def belongs_to(folder: Path, variant: Variant, renewals: Mapping[str, Any]) -> bool:
    """Given that the folder has the variant's literal hash, which leaves out all that a second pass sees."""
    configs, identity = _configs(folder), (variant.code.digest, variant.settings_hash)
    for config in (renewals.get(hash_of(folder), {}), *configs):
        if "code" in config and (config["code"], config["settings_hash"]) != identity:
            return False
    fingerprint = Fingerprint([variant.code.subject, variant.values], variant.code.root)
    if fingerprint.value == fingerprint.named:
        return True
    if fingerprint.reach.unreadable:
        return False
    # There is more to this code than the hash says, so its files must be older than the runs.
    files = [module_file(name) for name in fingerprint.reach.modules.difference(SCRIPTS)]
    if not fingerprint.reach.modules.isdisjoint(SCRIPTS):
        files.append(variant.code.script or "")  # a notebook has no file to go by
    made = min((config["created"] for config in configs if "created" in config), default=0)
    return all(os.path.isfile(path) and os.path.getmtime(path) <= made for path in files if path is not None)


def renew(folder: Path, variant: Variant) -> None:
    """Note how a new run's config differs, so that analysis takes old and new runs for the same."""
    old = next((config for config in _configs(folder) if "code" not in config), None)
    if old is None:
        return
    new, old_settings = variant.config(old["seed"], old["ranks"]), dotted(old["settings"])
    settings = {
        key: value
        for key, value in dotted(new["settings"]).items()
        if value != old_settings.get(key) and key not in variant.settings.LOGGING
    }
    log_renewal(
        folder.parent, hash_of(folder), {key: new[key] for key in RENEWED if key in new} | {"settings": settings}
    )


def _configs(folder: Path) -> list[dict[str, Any]]:
    return list(filter(None, (RunDirectory(folder / name).config() for name in seed_folders(folder))))
