"""The file that hands runs to jobs. Secrets are cut out of it, and travel in the jobs' environment instead."""

import json
import os
import pickle
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchsuite import pickling
from benchsuite.errors import BadInput
from benchsuite.runs.files import write_whole
from benchsuite.runs.secrets import SHORTEST
from benchsuite.worklist import RunTask

VARIABLE = "BENCHSUITE_SECRETS"


def write_tasks(payload: Path, tasks: list[RunTask]) -> dict[str, str]:
    """Returns the secrets, by the marks that stand for them in the file."""
    content, cut = pickling.dumps(tasks), {}
    secrets = {secret for variant in {task.variant for task in tasks} for secret in variant.secrets}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST and _encoded(secret) in content:
            mark = uuid.uuid4().hex
            content = content.replace(_encoded(secret), mark.encode())
            cut[mark] = secret
    write_whole(payload, pickle.dumps((list(cut), content)))
    return cut


def load_tasks(payload: Path, search_path: list[str]) -> list[RunTask]:
    sys.path[:] = search_path
    marks, content = pickle.loads(payload.read_bytes())
    secrets = json.loads(os.environ.get(VARIABLE, "{}"))
    for mark in reversed(marks):
        if mark not in secrets:
            raise BadInput(f"The job did not inherit {VARIABLE}, which holds its runs' secrets. Let Slurm export it.")
        content = content.replace(mark.encode(), _encoded(secrets[mark]))
    return list(pickle.loads(content))


def _encoded(secret: str) -> bytes:
    return secret.encode(errors="surrogatepass")  # as pickle does


def export_option(secrets: Mapping[str, str], options: Mapping[str, Any]) -> dict[str, str]:
    """Where the user or the site limits what jobs inherit, sbatch's option that lets the secrets through."""
    limit = str(options.get("export", os.environ.get("SBATCH_EXPORT", "ALL")))
    if not secrets or limit.upper().startswith("ALL"):
        return {}
    return {"export": VARIABLE if limit.upper() in ("NONE", "NIL") else f"{limit},{VARIABLE}"}


@contextmanager
def inherited(secrets: Mapping[str, str]) -> Iterator[None]:
    """By the jobs that are submitted meanwhile."""
    earlier = os.environ.get(VARIABLE)  # a job may submit jobs
    os.environ[VARIABLE] = json.dumps(secrets)
    try:
        yield
    finally:
        if earlier is None:
            del os.environ[VARIABLE]
        else:
            os.environ[VARIABLE] = earlier
