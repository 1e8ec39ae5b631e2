"""Start the ranks of a task, and join them."""

import os
import shlex
import shutil
import sys
from collections import deque
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import psutil

LAUNCHER_VARIABLE = "BENCHSUITE_MPIEXEC"
MISMATCH = (
    "One cause is that the launcher does not match the MPI library. "
    f"Set {LAUNCHER_VARIABLE} and MPI4PY_LIBMPI to parts of the same MPI, or unset both."
)
START_LIMIT = 300.0  # seconds; a cold start of Python from a busy shared file system can take minutes
# Ranks pin themselves, and the scheduler has already counted the cores. Open MPI 4 reads the first two, 5 the others.
OPEN_MPI_DEFAULTS = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def is_bundled() -> bool:
    """Whether the launcher is the wheel's. A site's may have files to clear away when its ranks have ended."""
    return not os.environ.get(LAUNCHER_VARIABLE, "").strip()


def _bundled_files() -> list[Path]:
    try:
        return [Path(file.locate()) for file in metadata.files("mpich") or ()]
    except metadata.PackageNotFoundError:
        return []


def launcher() -> tuple[list[str], dict[str, str]]:
    """The launch command, up to `-n`, and the environment that it needs."""
    if not is_bundled():
        command = shlex.split(os.environ[LAUNCHER_VARIABLE])
        if not (program := shutil.which(command[0])):
            raise ValueError(f"{LAUNCHER_VARIABLE} names {command[0]!r}, which is not a program on the PATH.")
        return [program, *command[1:]], {name: os.environ.get(name, value) for name, value in OPEN_MPI_DEFAULTS.items()}
    for file in _bundled_files():
        if file.name == "mpiexec.gforker":
            # The wheel's default launcher and transports would listen on every network interface.
            return [str(file.resolve())], {"UCX_TLS": "self,sm", "UCX_HANDLE_ERRORS": "none", "UCX_DEBUG_SIGNO": "0"}
    raise ValueError(f"Ranks need MPI. Run `pip install mpich`, or set {LAUNCHER_VARIABLE} to your site's launcher.")


def rank_command(ranks: int, address: str, key: int) -> tuple[list[str], dict[str, str]]:
    command, environment = launcher()
    return [
        *command,
        "-n",
        str(ranks),
        sys.executable,
        "-P",
        "-m",
        "benchsuite.scheduling.rank",
        address,
        str(key),
    ], environment


def prepare_for_srun() -> None:
    """If the MPI library is the wheel's, make it use libfabric between nodes. Call this before `join`.

    With UCX, its default, MPICH sends Slurm each address padded to 4,096 bytes with whatever follows it in memory, in
    lines that can pass the 1,024 bytes which Slurm's PMI server reads. libfabric's addresses fit in a short line.
    """
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    import_module("mpi4py.MPI")  # which finds and loads a library
    loaded = {Path(mapping.path) for mapping in psutil.Process().memory_maps()}
    if any(file.name.startswith("libmpi") and file.resolve() in loaded for file in _bundled_files()):
        os.environ.setdefault("MPICH_CH4_NETMOD", "ofi")  # of MPICH's names for this, the one that the others override


def join(ranks: int) -> Any:
    """Initialise MPI and return the world, which must have `ranks` ranks."""
    from mpi4py import MPI

    if not MPI.Is_initialized():
        MPI.Init_thread()
    world = MPI.COMM_WORLD
    if world.size != ranks:
        raise RuntimeError(f"{ranks} ranks were started, but {library_name()} sees a world of {world.size}. {MISMATCH}")
    # MPICH removes its shared memory only at a clean end. Once all ranks have mapped it, it needs no name.
    world.Barrier()
    with suppress(FileNotFoundError):
        for line in Path("/proc/self/maps").read_text().splitlines():
            if (path := line.split()[-1]).startswith("/dev/shm/mpich_shm_"):
                Path(path).unlink(missing_ok=True)
    return world


def library_name() -> str:
    """With its version. It starts MPI."""
    from mpi4py import MPI

    return " ".join(MPI.Get_library_version().strip("\0").splitlines()[0].split())


def is_error(error: BaseException) -> bool:
    """Whether MPI raised it. To import MPI here would start it."""
    library = sys.modules.get("mpi4py.MPI")
    return library is not None and isinstance(error, library.Exception)


def describe_hang(seconds: float) -> str:
    return f"MPI did not start within {seconds:g} s, so its ranks were stopped."


def with_output(error: str, output: str | Path, offset: int = 0) -> str:
    """The error, after the last lines that MPI and its launcher printed. Only those know the cause."""
    lines = []
    with suppress(OSError), open(output, errors="replace") as file:
        file.seek(offset)
        lines = [line.rstrip()[:300] for line in deque(file, maxlen=60)]
    return "\n".join([*lines, error])
