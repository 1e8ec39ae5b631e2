"""`init_from` with a variant's folder: each seed starts from that variant's run of the same seed.

The hash covers which variant that is. Each run records its own parent's weights as an input, so that seeds can be added
later without changing the hash, and a parent that changes is still noticed.
"""

from dataclasses import dataclass
from pathlib import Path

from benchsuite.errors import BadInput
from benchsuite.runs.digests import digest
from benchsuite.runs.directory import RunDirectory, seed_folders


@dataclass(frozen=True)
class Parents:
    folder: Path
    digest: str

    @classmethod
    def at(cls, folder: Path) -> "Parents | None":
        """None, unless it is a variant's folder."""
        names = sorted(seed_folders(folder))
        if not names or RunDirectory(folder).policy_file.exists():
            return None
        configs = filter(None, (RunDirectory(folder / name).config() for name in names))
        hashes = {str(config.get("hash")) for config in configs}
        if len(hashes) != 1:
            raise BadInput(f"init_from names {folder}, but the config.json files there are not those of one variant.")
        return cls(folder, digest(["each seed's parent", *hashes]))

    def run(self, seed: int) -> RunDirectory:
        return RunDirectory(self.folder / f"seed_{seed}")

    def key(self, seed: int) -> str:
        """Among a run's inputs."""
        return f"parent {self.digest}/seed_{seed}"

    def check(self, seed: int) -> None:
        run = self.run(seed)
        if not run.path.is_dir():
            raise BadInput(
                f"init_from pairs each seed with its own parent, but {self.folder} has no seed_{seed}. "
                "Train that seed first, or name one run's folder to start all seeds from it."
            )
        status = run.status()["status"]
        if status != "done":
            raise BadInput(f"init_from needs {run.path} as a parent, but that run is {status}. Finish it first.")
        if not run.policy_file.is_file():
            raise BadInput(f"init_from needs {run.path} as a parent, but that run has no policy.")
