"""How many cores, how much memory and which GPUs this process may use."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def allowed_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """The least of the affinity mask and every cgroup quota above this process."""
    cores = len(allowed_cpus())
    for folder in _cgroups("cpu"):
        with suppress(ValueError):  # no such files, or a quota of "max"
            quota, period = map(int, _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
            cores = min(cores, max(1, quota // period)) if quota > 0 else cores
    return cores


def available_memory() -> int:
    """Bytes that can still be taken, on the machine and in every cgroup above this process."""
    available: int = psutil.virtual_memory().available
    for folder in _cgroups("memory"):
        with suppress(ValueError):
            names = "memory.max", "memory.current", "memory.limit_in_bytes", "memory.usage_in_bytes"
            limit, used = map(int, _words(folder, *names))
            words = _words(folder, "memory.stat")
            statistics = dict(zip(words[::2], words[1::2]))
            cached = int(statistics.get("total_inactive_file") or statistics.get("inactive_file", "0"))
            available = min(available, limit - used + cached)
    return available


def visible_gpus() -> list[str]:
    """The GPUs, as `CUDA_VISIBLE_DEVICES` names them. It never loads CUDA, which would not survive a fork."""
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    present = listing.stdout.split() if listing.returncode == 0 else []
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(present)).replace(" ", "").split(",")

    def exists(name: str) -> bool:
        if name.isdecimal():
            return int(name) < len(present)
        return bool(name and present) and (name.startswith("MIG-") or any(uuid.startswith(name) for uuid in present))

    return list(takewhile(exists, chosen))  # CUDA too ignores all that follows a bad name


def _cgroups(controller: str) -> Iterator[Path]:
    with suppress(OSError):
        for line in CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (CGROUP_ROOT / controllers / folder for folder in (own, *own.parents))


def _words(folder: Path, *names: str) -> list[str]:
    return [word for name in names if (folder / name).exists() for word in (folder / name).read_text().split()]
