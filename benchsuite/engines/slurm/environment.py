"""The environment that new jobs inherit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# What Slurm, MPI launchers and submitit tell a job about itself. In a new job, srun and MPI would take it for orders.
OF_THE_JOB = (
    "SLURM_",
    "SLURMD_",
    "SRUN_",
    "SBATCH_MEM_BIND",
    "SUBMITIT_",
    "PMI_",
    "PMIX_",
    "OMPI_COMM_WORLD_",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
)
# Those among them that users and sites set, to reach the cluster or to configure its commands.
SETTINGS = (
    "SLURM_CONF",
    "SLURM_CLUSTERS",
    "SLURM_JWT",
    "SLURM_DEBUG_FLAGS",
    "SLURM_EXIT_",
    "SLURM_TIME_FORMAT",
    "SLURM_UMASK",
    "PMIX_MCA_",
)


@contextmanager
def outside_allocation() -> Iterator[None]:
    """Hide the job that this process is in, if any. submitit's `clean_env` would hide the user's settings too."""
    hidden = {}
    if "SLURM_JOB_ID" in os.environ:
        for name in list(os.environ):
            if name.startswith(OF_THE_JOB) and not name.startswith(SETTINGS):
                hidden[name] = os.environ.pop(name)
    try:
        yield
    finally:
        os.environ.update(hidden)
