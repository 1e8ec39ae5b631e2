"""A run's whole state, and whether a resumed run can be shown to be the undisturbed one."""

from typing import Any

from benchsuite.algorithms.base import Algorithm
from benchsuite.compile import note
from benchsuite.envs.installed import is_installed
from benchsuite.envs.vector import Episode, VectorEnv
from benchsuite.envs.wrappers import layers
from benchsuite.errors import BadInput
from benchsuite.runs import archive
from benchsuite.runs.directory import RunDirectory
from benchsuite.saving.holdings import Surroundings
from benchsuite.training.checkpoints import Checkpoints
from benchsuite.training.hooks import Hooks
from benchsuite.training.migrations import upgraded_segment
from benchsuite.training.users_state import AlgorithmState, refuse_unsaved


class RunState:
    """Every rank has one, and calls its methods in step with the others."""

    def __init__(self, algorithm: Algorithm, envs: VectorEnv, hooks: Hooks, run: RunDirectory) -> None:
        self.algorithm, self.envs, self.hooks, self.run = algorithm, envs, hooks, run
        self.ranks = algorithm.ranks
        self.algorithm_state = AlgorithmState(algorithm)
        self.needs_proof = algorithm.compiler.checked or bool(envs.states) or algorithm.settings.device != "cpu"
        """The tests show that built-in algorithms on stock envs and the CPU resume exactly. Others repeat an epoch."""
        self.expected: int | None = None
        self.objections: list[str] | None = None
        """While it is a list, what would flag the run is collected here instead."""
        holdings = [
            *self.algorithm_state.holdings(),
            *(layer for state in envs.states[:1] for layer in state.holdings),
            *(state.holdings for state in hooks.states.values() if state.owner.affects_results),
        ]
        objects = (value for part in holdings for value in part.originals.values())
        self.surroundings = Surroundings(objects, lambda module: not is_installed(module))

    def refuse_unsavable(self) -> None:
        """An installed wrapper is not the user's to mend, and a simulator is replayed. A resume flags those."""
        if self.algorithm_state.own:
            refuse_unsaved(self.algorithm_state.own.unsaved())
        for state in self.envs.states[:1]:
            for wrapper, saved in zip(layers(state.env)[:-1], state.capture()):
                if not is_installed(type(wrapper).__module__):
                    refuse_unsaved(list(saved["unsaved"].values()))

    def capture(self) -> dict[str, Any]:
        """Whole on rank 0."""
        ranks = self.ranks.gather(self.algorithm_state.capture() | {"envs": self.envs.state_dict()})
        return {"ranks": ranks, "held_by_callbacks": self.hooks.capture()}

    def restore(self, checkpoint: dict[str, Any], checkpoints: Checkpoints) -> None:
        if len(checkpoint["ranks"]) != self.ranks.size:
            raise BadInput(
                f"This run was started with {len(checkpoint['ranks'])} ranks. Compile again, and it will keep them."
            )
        state = checkpoint["ranks"][self.ranks.rank]
        lost = self.algorithm_state.restore(state)
        if checkpoint["stop_reason"]:
            return
        for segment in checkpoints.segments(checkpoint["epoch"], self.ranks.rank):
            self.algorithm.load_segment(upgraded_segment(segment, self.algorithm))
        restarted, lost_by_envs = self.envs.load_state_dict(state["envs"])
        self.algorithm.forget_episodes(restarted)
        lost += lost_by_envs + [f"{name}, which is kept outside its object" for name in checkpoint.get("outside", ())]
        self.flag_lost([item for items in self.ranks.all(lost) for item in items])
        self.expected = checkpoint.get("next_outcome")
        if self.needs_proof and self.expected is None:
            self.flag("its checkpoint has nothing to check the resume against")
        if count := sum(self.ranks.all(len(restarted))):
            earlier = self.run.recorded_status().get("restarted_episodes", 0)
            self.flag("the env is not repeatable, so open episodes started again", restarted_episodes=earlier + count)

    def outcome(self, episodes: list[Episode]) -> int:
        """A checksum of where an epoch has led. The first after a resume must be the undisturbed run's."""
        networks = [self.algorithm.policy.actor, *vars(self.algorithm).values()]
        weights = [
            parameter.detach().cpu().float().numpy()
            for network in networks
            if hasattr(network, "named_parameters")
            for parameter in (*network.parameters(), *network.buffers())
        ]
        seen = [[episode[:4] for episode in episodes], self.envs.observations, self.envs.returns]
        by_rank = self.ranks.all((archive.checksum(weights), archive.checksum(seen)))
        if len({checksum for checksum, _ in by_rank}) > 1:
            raise BadInput(
                "The ranks' weights or buffers have drifted apart. Each rank has its own samples and random numbers, "
                "and only the built-in optimizers average over them. "
                "Average your own gradients with self.ranks.sum, or run with cores_per_run=1."
            )
        outcome = archive.checksum(by_rank)
        if self.expected not in (None, outcome):
            self.flag("the epoch that it repeated came out differently")
        self.expected = None
        return outcome

    def flag_lost(self, lost: list[str]) -> None:
        if lost:
            self.flag(f"it could not restore {'; '.join(list(dict.fromkeys(lost))[:5])}")

    def flag(self, reason: str, **details: Any) -> None:
        if self.objections is not None:
            self.objections.append(reason)
        elif self.ranks.rank == 0:
            note(f"This run may differ from an undisturbed one: {reason}.")
            reasons = dict.fromkeys([*self.run.recorded_status().get("inexact_because", ()), reason])
            self.run.update_status(exact_resume=False, inexact_because=list(reasons), **details)
