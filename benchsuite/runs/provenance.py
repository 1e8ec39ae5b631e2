"""What a run was made with. It holds no environment variables, remotes or user names."""

import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGES = (
    "benchsuite", "torch", "numpy", "gymnasium", "pybullet", "pybullet-envs-gymnasium", "mpi4py", "mpich",
    "mujoco", "ale-py", "gym", "stable-baselines3", "sb3-contrib", "sbx-rl", "jax",
)  # fmt: skip


@cache
def machine() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    processor = platform.machine()
    with suppress(OSError), open("/proc/cpuinfo") as file:
        processor = next((re.sub(r".*:\s*", "", line.strip()) for line in file if "model name" in line), processor)
    return {"versions": versions, "cpu": processor}


def machine_with(packages: dict[str, str]) -> dict[str, Any]:
    return machine() | {"versions": packages | machine()["versions"]}


def differs(config: dict[str, Any], now: dict[str, Any]) -> bool:
    """Whether a run began on another processor, or with another version of a package."""
    versions = config["versions"].items()
    return config["cpu"] != now["cpu"] or any(now["versions"].get(name) != version for name, version in versions)


def git_state() -> dict[str, Any] | None:
    """The commit of the user's script (or of the working folder), and whether tracked files differ from it."""
    if not shutil.which("git"):
        return None
    script = Path(sys.argv[0] if sys.argv else "")
    is_users = script.suffix == ".py" and script.name != "__main__.py" and not script.is_relative_to(sys.prefix)
    folder = script.resolve().parent if is_users and script.is_file() else None
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    lines = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace").stdout.splitlines()
    return {"commit": lines[0].split()[-1], "dirty": any(not line.startswith("#") for line in lines)} if lines else None
