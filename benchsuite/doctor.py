"""Try each part of an installation. Whatever may crash or hang is tried in a worker."""

import fcntl
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, Literal, NamedTuple

from benchsuite.errors import last_line
from benchsuite.extras import extras
from benchsuite.runs import provenance
from benchsuite.runs.claims import NO_LOCKS, Claim, is_claimed
from benchsuite.scheduling import Scheduler, Task, limits, mpi

TIME_LIMIT = 180.0  # seconds for a trial, with its imports from a slow file system
ERROR_LINES = 6
ALSO_MATTER = ("cloudpickle", "llvmlite", "numba", "pandas", "pydantic")


class Finding(NamedTuple):
    part: str
    state: Literal["ok", "absent", "FAILED"]
    detail: str


class Absent(Exception):
    """A part is not there, and need not be."""


class Failed(Exception):
    """Its text is all that there is to say."""


def facts() -> dict[str, str]:
    """What a bug report needs. It holds no environment variables."""
    machine = provenance.machine()
    versions = machine["versions"] | {name: _version(name) for name in ALSO_MATTER}
    return {
        "Python": f"{versions.pop('python')} at {sys.executable}",
        "System": platform.platform(),
        "Processor": machine["cpu"],
        "Packages": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }


def findings(log_dir: Path) -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {
        "Cores": _cores,
        "MPI": _mpi,
        "Compiled back end": partial(_in_worker, _compiled_step),
        "Compiled envs": partial(_in_worker, _compiled_env),
        "GPU": _gpu,
        "Locks": partial(_locks, log_dir),
    }
    modules = metadata.packages_distributions()
    for extra, requirements in sorted(extras().items()):
        if extra != "dev":
            checks[f"Extra {extra}"] = partial(_extra, requirements, modules)
    for part, check in checks.items():
        try:
            yield Finding(part, "ok", check())
        except Absent as reason:
            yield Finding(part, "absent", str(reason))
        except Exception as error:
            yield Finding(part, "FAILED", str(error) if isinstance(error, Failed) else repr(error))


def _in_worker(function: Callable[[], Any], ranks: int = 1, gpu: bool = False) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output.log")
        task = Task("trial", function, ranks=ranks, gpu=gpu, time_limit=TIME_LIMIT, output=output)
        try:
            (outcome,) = Scheduler(ranks).fill([task]).run()
        except ValueError as refusal:
            raise Failed(refusal) from None
    if outcome.raised and ranks == 1:  # else the cause may be in what MPI or the system printed
        raise Failed(last_line(str(outcome.error)))
    if outcome.status != "done":
        raise Failed("\n".join(str(outcome.error).strip().splitlines()[-ERROR_LINES:]))
    return outcome.value


def _version(package: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None


def _cores() -> str:
    allowed, usable = len(limits.allowed_cpus()), limits.usable_cores()
    quota = f"a quota of {usable}" if usable < allowed else "no lower quota"
    pinning = "workers are pinned" if len(_in_worker(limits.allowed_cpus)) == 1 else "workers can't be pinned here"
    memory = limits.available_memory() / 2**30
    return f"{usable} usable ({os.cpu_count()} in all, {allowed} allowed, {quota}); {pinning}; {memory:.1f} GiB free"


def _mpi() -> str:
    if limits.usable_cores() < 2:
        raise Absent("two ranks need two cores")
    library = _in_worker(_sum_over_ranks, ranks=2)
    return f"two ranks of {library}, started by {Path(mpi.launcher()[0][0]).name}"


def _sum_over_ranks() -> str:
    from mpi4py import MPI

    total = MPI.COMM_WORLD.allreduce(MPI.COMM_WORLD.rank + 1)
    if total != 3:
        raise RuntimeError(f"1 + 2 came to {total}")
    return mpi.library_name()


def _compiled_step() -> str:
    import torch

    from benchsuite.compile import Compiler, Step
    from benchsuite.compile.internals import MISSING
    from benchsuite.machine_code import processor

    if MISSING:
        raise RuntimeError(f"torch {torch.__version__} has no {', '.join(MISSING)}, so all runs in eager torch")
    layer, inputs = torch.nn.Linear(24, 40), torch.randn(50, 24)

    def gradient() -> torch.Tensor:
        return torch.autograd.grad(layer(inputs).tanh().square().mean(), layer.weight)[0]

    compiler = Compiler(checked=False)
    torch.testing.assert_close(Step("the trial", gradient, compiler)(), gradient())
    if compiler.eager:
        raise RuntimeError("a plain network could not be compiled")
    return f"agrees with eager torch; kernels for {processor.NAME}"


def _compiled_env() -> str:
    import_module("numba")  # which a warm cache would not need

    from benchsuite.envs.making import make_simulator
    from benchsuite.envs.simulator import GymnasiumSimulator
    from benchsuite.envs.source import resolve_env

    simulator = make_simulator(resolve_env("CartPole-v1"), 2, {})  # it tries the compiled steps against the stock ones
    if isinstance(simulator, GymnasiumSimulator):
        raise RuntimeError("compiled CartPole differs from this Gymnasium's, so classic control takes the slow way")
    return "CartPole agrees with Gymnasium's"


def _gpu() -> str:
    gpus = limits.visible_gpus()
    if not gpus:
        raise Absent("nvidia-smi shows none")
    name = _in_worker(_product_on_gpu, gpu=True)
    if name is None:
        raise Absent(f"nvidia-smi shows {len(gpus)}, but this torch was built without CUDA")
    return f"{len(gpus)} visible; tried {name}"


def _product_on_gpu() -> str | None:
    import torch

    if torch.version.cuda is None:
        return None
    values = torch.arange(16.0).reshape(4, 4)
    torch.testing.assert_close((values.cuda() @ values.cuda()).cpu(), values @ values)
    return f"{torch.cuda.get_device_name()} with CUDA {torch.version.cuda}"


def _locks(log_dir: Path) -> str:
    """A folder that is not there yet will lie on its parent's file system."""
    log_dir = log_dir.absolute()
    nearest = next(folder for folder in (log_dir, *log_dir.parents) if folder.exists())
    try:
        scratch = tempfile.TemporaryDirectory(prefix=".doctor-", dir=nearest)
    except OSError as error:
        raise Failed(f"{nearest} can't be written to: {error.strerror}") from None
    with scratch as folder:
        path = Path(folder, "lock")
        with Claim(path):
            is_seen = _in_worker(partial(is_claimed, path))
        if not is_seen:
            raise Failed(f"a second process does not see a claim in {nearest}")
        if _in_worker(partial(is_claimed, path)):
            raise Failed(f"a claim in {nearest} outlasts its holder")
        return f"a claim in {nearest} keeps a second process out, by {'a lock' if _can_lock(path) else 'a lease alone'}"


def _can_lock(path: Path) -> bool:
    try:
        with open(path, "wb") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        return False
    return True


def _extra(requirements: list[str], modules: Mapping[str, list[str]]) -> str:
    packages = [re.split(r"[^\w.-]", requirement)[0] for requirement in requirements]
    missing = [package for package in packages if not _version(package)]
    if missing:
        raise Absent(f"lacks {', '.join(missing)}")
    _in_worker(partial(_import_all, [_main_module(package, modules) for package in packages]))
    return ", ".join(f"{package} {_version(package)}" for package in packages)


def _main_module(package: str, modules: Mapping[str, list[str]]) -> str:
    """The one of its own name, or else its shortest, as `cv2` is OpenCV's."""
    name = metadata.distribution(package).name
    provided = [module for module, packages in modules.items() if name in packages and not module.startswith("_")]
    namesake = package.lower().replace("-", "_")
    return namesake if namesake in provided else min(provided, key=len, default=namesake)


def _import_all(modules: list[str]) -> None:
    for module in modules:
        import_module(module)
