"""What a node says of itself. This module travels by value and imports none of ours, which the node may lack."""

import os
import socket
import tempfile
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from typing import Any


def survey(job_folders: list[str], project_folders: list[str], packages: list[str]) -> dict[str, Any]:
    import ray

    versions = {}
    for package in packages:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "id": ray.get_runtime_context().get_node_id(),
        "name": f"{socket.gethostname()} ({ray.util.get_node_ip_address()})",
        "gpu": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "has_benchsuite": find_spec("benchsuite") is not None,
        "versions": versions,
        "obstacles": [_obstacle(folder) for folder in job_folders],
        "stamps": [stamp(folder) for folder in project_folders],
    }


def _obstacle(job_folder: str) -> str | None:
    """The job's folder has a new name, so only the real log folder has it, and not one with the same path."""
    try:
        os.listdir(os.path.dirname(job_folder))  # NFS then shows what is new there
        tempfile.TemporaryFile(dir=job_folder).close()
    except (FileNotFoundError, NotADirectoryError):
        return "can't see"
    except OSError:
        return "can't write to"
    return None


def stamp(folder: str) -> int | None:
    """It tells a folder from its copies, since no copy can keep this time."""
    try:
        os.scandir(folder).close()
        return os.stat(folder).st_ctime_ns
    except OSError:
        return None
