"""Start the ranks of a task, and join them."""

import os
import shlex
import shutil
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

LAUNCHER_VARIABLE = "BENCHSUITE_MPIEXEC"
MISMATCH = (
    "That happens when the launcher does not match the MPI library. "
    f"Set {LAUNCHER_VARIABLE} and MPI4PY_LIBMPI to parts of the same MPI, or unset both."
)


def is_bundled() -> bool:
    """Whether the launcher is the wheel's. A site's may have files to clear away when its ranks have ended."""
    return not os.environ.get(LAUNCHER_VARIABLE, "").strip()


def launcher() -> tuple[list[str], dict[str, str]]:
    """The launch command, up to `-n`, and the environment that it needs."""
    if not is_bundled():
        command = shlex.split(os.environ[LAUNCHER_VARIABLE])
        if not (program := shutil.which(command[0])):
            raise ValueError(f"{LAUNCHER_VARIABLE} names {command[0]!r}, which is not a program on the PATH.")
        # Ranks pin themselves, and the scheduler has already counted the cores.
        open_mpi = {"OMPI_MCA_hwloc_base_binding_policy": "none", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
        return [program, *command[1:]], {name: os.environ.get(name, value) for name, value in open_mpi.items()}
    with suppress(metadata.PackageNotFoundError):
        files = {file.name: str(Path(file.locate()).resolve()) for file in metadata.files("mpich") or ()}
        if "mpiexec.gforker" in files:
            # The wheel's default launcher and transports would listen on every network interface.
            return [files["mpiexec.gforker"]], {
                "UCX_TLS": "self,sm",
                "UCX_HANDLE_ERRORS": "none",
                "UCX_DEBUG_SIGNO": "0",
            }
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


def join(ranks: int) -> Any:
    """Initialise MPI and return the world, which must have `ranks` ranks."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    if world.size != ranks:
        library = MPI.Get_library_version().strip("\0").splitlines()[0]
        raise RuntimeError(
            f"{ranks} ranks were started, but {' '.join(library.split())} sees a world of {world.size}. {MISMATCH}"
        )
    # MPICH removes its shared memory only at a clean end. Once all ranks have mapped it, it needs no name.
    world.Barrier()
    with suppress(FileNotFoundError):
        for line in Path("/proc/self/maps").read_text().splitlines():
            if (path := line.split()[-1]).startswith("/dev/shm/mpich_shm_"):
                Path(path).unlink(missing_ok=True)
    return world
