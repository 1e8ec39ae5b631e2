"""The one training loop."""

import math
import time
from collections.abc import Iterable
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from benchsuite.algorithms.base import Algorithm
from benchsuite.datasets.fitting import fitting_dataset
from benchsuite.datasets.store import Dataset
from benchsuite.envs.goals import Goals
from benchsuite.envs.making import make_simulator, vectorize
from benchsuite.envs.restoring import is_replayable
from benchsuite.envs.statistics import install
from benchsuite.envs.vector import Episode, VectorEnv
from benchsuite.envs.wrappers import doubts_about_scores
from benchsuite.errors import BadInput
from benchsuite.experiment.callbacks import RunView
from benchsuite.experiment.inputs import content_digest
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.trees import dotted
from benchsuite.experiment.variant import Variant, file_digest
from benchsuite.learning.context import Setup
from benchsuite.learning.overrides import overrides
from benchsuite.learning.randomness import same_on_all_ranks, seed_globals
from benchsuite.ranks import Ranks
from benchsuite.runs import archive
from benchsuite.runs.directory import RunDirectory
from benchsuite.runs.progress import Progress
from benchsuite.scheduling import report
from benchsuite.training.checkpoints import Checkpoints
from benchsuite.training.evaluation import mean_return
from benchsuite.training.hooks import Hooks
from benchsuite.training.infos import doubts_about, episode_means
from benchsuite.training.legacy import Legacy
from benchsuite.training.resuming import RunState
from benchsuite.training.scoring import Scorer
from benchsuite.training.snapshots import Snapshots
from benchsuite.training.stepping import stepper
from benchsuite.training.weights import other_networks, take_weights
from benchsuite.training.wrapper_statistics import WrapperStatistics


class Ending(NamedTuple):
    """What a finished run hands over to be published."""

    steps: int | None
    stop_reason: str
    evaluation: list[dict[str, Any]]
    paused_at: int = 0


class Trainer:
    """Every rank runs this. Only rank 0 writes."""

    def __init__(self, variant: Variant, seed: int, ranks: Ranks, run: RunDirectory) -> None:
        assert isinstance(variant.settings, AlgorithmSettings)
        self.variant, self.seed, self.ranks, self.run = variant, seed, ranks, run
        self.settings = settings = variant.settings
        self.leads = ranks.rank == 0
        self.noted: set[str] = set()
        seed_globals(seed, ranks.rank, 0)
        self.start_from = self.read_start()
        self.envs = self.make_envs()
        self.goals = self.make_goals()
        self.dataset, self.dataset_doubts = self.open_dataset()
        self.algorithm = self.make_algorithm()
        self.take_steps = stepper(self.algorithm, self.envs)
        self.checkpoints = Checkpoints(run, settings.keep_checkpoints, self.algorithm.segment_epochs, variant.secrets)
        self.hooks = Hooks(
            variant.code.callbacks if self.leads else (), RunView(run.path, seed, dotted(variant.recorded))
        )
        self.scorer = Scorer(variant, seed, ranks)
        self.state = RunState(self.algorithm, self.envs, self.hooks, run)
        self.snapshots = Snapshots(verified=self.state.needs_proof)
        self.legacy = Legacy(variant, self.state, self.checkpoints)
        self.record: dict[str, Any] = {
            "epoch": 0,
            "wall_time": 0.0,
            "best": None,
            "stop_reason": None,
            "evaluation": [],
        }

    def read_start(self) -> dict[str, Any] | None:
        """What `init_from` names, if it is as it was compiled. A run with a checkpoint can do without."""
        if not self.settings.init_from:
            return None
        parents = self.variant.parents
        if parents:
            path = parents.run(self.seed).policy_file
            if not path.exists():
                return None
            project = self.variant.code.original_root
            self.run.note_input(self.ranks.rank, project, parents.key(self.seed), content_digest(path))
            return dict(archive.load(path))
        path = Path(self.settings.init_from)
        is_there = path.exists() and file_digest(path) == self.variant.start_digest
        return archive.load(path) if is_there else None

    def make_envs(self) -> VectorEnv:
        settings, source, ranks = self.settings, self.variant.env, self.ranks
        arguments = settings.env_kwargs, settings.max_episode_steps
        simulator = make_simulator(source, ranks.local_envs, *arguments, settings.fast_envs)
        self.statistics = WrapperStatistics(
            simulator.envs, lambda: source.make_limited(*arguments), ranks, source.is_masked
        )
        if self.start_from:
            for env in simulator.envs:
                install(self.start_from["policy"]["state"].get("wrapper_statistics", {}), env, frozen=False)
        is_known = source.is_stock and is_replayable(simulator.envs[0])
        options = settings.log_info, not is_known, settings.episodes_per_seed
        return vectorize(simulator, self.seed, ranks.envs.start, ranks.num_envs, *options)

    def make_goals(self) -> Goals | None:
        settings = self.settings
        if not getattr(settings, "hindsight", 0):
            return None
        env, _ = self.variant.env.make(settings.env_kwargs, settings.max_episode_steps)
        return Goals(env, self.variant.env.is_masked)

    def open_dataset(self) -> tuple[Dataset | None, list[str]]:
        source = self.variant.dataset
        return fitting_dataset(source, self.variant.env, self.settings) if source else (None, [])

    def make_algorithm(self) -> Algorithm:
        target, simulator = self.variant.code.algorithm.target, self.envs.simulator
        kind = resolve_name(target) if isinstance(target, str) else target
        with same_on_all_ranks(self.ranks):  # for the weights of a user's own modules
            algorithm: Algorithm = kind(
                Setup(
                    self.settings,
                    simulator.observations,
                    simulator.actions,
                    self.ranks,
                    self.seed,
                    self.goals,
                    self.dataset,
                )
            )
        return algorithm

    def train(self, pause_at: int | None) -> Ending:
        with closing(self.envs.simulator), closing(self.goals) if self.goals else nullcontext():
            self.resume()
            self.started, last_saved = time.perf_counter() - self.record["wall_time"], time.perf_counter()
            self.pause_at = pause_at
            try:
                while not self.record["stop_reason"]:
                    if pause_at and self.record["epoch"] >= pause_at:
                        self.save_checkpoint()
                        return Ending(self.algorithm.steps, "paused", [], self.record["epoch"])
                    self.run_epoch(self.record["epoch"] + 1)
                    if self.record["stop_reason"] or time.perf_counter() - last_saved >= self.settings.checkpoint_every:
                        self.save_checkpoint()
                        last_saved = time.perf_counter()
            except BaseException:
                with suppress(OSError, RuntimeError):  # the first error is the one to tell
                    self.save_checkpoint()
                raise
        if self.leads:
            self.run.check_claim()
            archive.save(self.run.policy_file, self.weights())
            self.checkpoints.drop_segments()
            self.add_notes(self.algorithm.doubts_at_end())
            self.add_notes(self.algorithm.policy.doubts(self.envs.observations))
            self.hooks.call("on_run_end", mean_return(self.record["evaluation"]))
        return Ending(self.algorithm.steps, self.record["stop_reason"], self.record["evaluation"])

    def run_epoch(self, epoch: int) -> None:
        settings, algorithm, envs = self.settings, self.algorithm, self.envs
        if self.legacy.wants_continuation(epoch):
            self.legacy.begin_continuation(self.snapshot())
        seed_globals(self.seed, self.ranks.rank, epoch)
        algorithm.start_epoch(epoch)
        with algorithm.compiler.running(overrides(algorithm) if algorithm.compiler.checked else ()):
            times = self.take_steps()
        algorithm.check_finite()

        episodes = sorted(episode for part in self.ranks.all(envs.take_finished()) for episode in part)
        row: dict[str, Any] = {"epoch": epoch, "steps": algorithm.steps, **algorithm.end_epoch()}
        if episodes:
            row["train/return"], row["train/length"] = np.mean([episode[2:4] for episode in episodes], 0).tolist()
        for episode in episodes if self.hooks.callbacks else ():
            self.hooks.call("on_episode_end", episode)
        infos = [episode.info for episode in episodes]
        by_policy = list(map(algorithm.policy.returns_of, infos))
        row |= episode_means(by_policy, sorted(set().union(*by_policy)), "train/")
        row |= episode_means(infos, settings.log_info, "info/")
        self.add_notes(doubts_about(infos, settings.log_info))
        for name, (total, count) in zip(settings.log_info, self.ranks.sum(envs.take_info_sums())):
            row[f"info_per_step/{name}"] = float(total / count) if count else None
        self.check_outcome(episodes)
        speed = settings.epoch_steps / sum(times.values())
        self.end_epoch(row | {"train/episodes": len(episodes), "time/steps_per_second": speed} | times)

    def check_outcome(self, episodes: list[Episode]) -> None:
        """Compare the epoch with the one that it repeats, and note its outcome for whoever will repeat it."""
        if self.state.needs_proof or self.state.expected is not None or self.legacy.continuation:
            outcome = self.state.outcome(episodes)
            self.snapshots.followed_by(outcome)
            self.legacy.followed_by(outcome)

    def end_epoch(self, row: dict[str, Any]) -> None:
        settings, epoch = self.settings, row["epoch"]
        if epoch.bit_count() == 1:  # ever more rarely, since it makes envs
            self.statistics.examine()
        self.algorithm.policy.wrapper_statistics = self.statistics.gather()
        evaluation = self.evaluate(row) if settings.eval_every and epoch % settings.eval_every == 0 else []
        stop_reason = self.ranks.first(self.stop_reason(row))
        evaluation = evaluation or (self.evaluate(row) if stop_reason else [])
        row |= self.hooks.take_metrics() | {"wall_time": time.perf_counter() - self.started}
        self.hooks.call("on_epoch_end", dict(row))
        row |= self.hooks.take_metrics()
        if not stop_reason and (stop_reason := self.ranks.first(self.hooks.view.stop_reason)):
            evaluation = evaluation or self.evaluate(row)
        self.record |= {
            "epoch": epoch,
            "wall_time": row["wall_time"],
            "stop_reason": stop_reason,
            "evaluation": evaluation,
        }
        if self.algorithm.segment_epochs and not stop_reason:
            self.checkpoints.save_segment(epoch, self.ranks.rank, self.algorithm.segment())
        self.legacy.save_continuation(stop_reason)
        must_save = stop_reason or settings.checkpoint_every == 0 or epoch + 1 >= (self.pause_at or math.inf)
        snapshot = None
        if self.ranks.first(bool(must_save) or self.snapshots.due):
            with self.snapshots.timed():
                snapshot = self.snapshot()
        if self.leads:
            # In this order a stop at any moment is safe: resuming drops the rows that are past the checkpoint.
            self.progress.add(row)
            if stop_reason and settings.checkpoint_every == 0:
                self.save_checkpoint()  # the one that waited for this epoch, which the last would displace
            if snapshot:
                self.snapshots.keep(snapshot)
            report(steps=row["steps"], train_return=row.get("train/return"), speed=row["time/steps_per_second"])

    def snapshot(self) -> dict[str, Any]:
        ending = self.legacy.for_last_checkpoint() if self.record["stop_reason"] else {}
        return {**self.record, **self.weights(), **self.state.capture(), **ending}

    def stop_reason(self, row: dict[str, Any]) -> str | None:
        settings = self.settings
        reached = row.get("eval/return" if settings.eval_every else "train/return")
        if settings.target_return is not None and reached is not None and reached >= settings.target_return:
            return "target_return"
        if row["epoch"] >= settings.epochs:
            return "total_steps"
        return (
            "max_wall_time"
            if settings.max_wall_time and time.perf_counter() - self.started >= settings.max_wall_time
            else None
        )

    def evaluate(self, row: dict[str, Any]) -> list[dict[str, Any]]:
        """Score the policy, and note it in `row`."""
        policy = self.algorithm.policy
        if row["epoch"] >= self.settings.epochs or not self.settings.eval_every:
            self.statistics.examine(thorough=True)
            policy.wrapper_statistics = self.statistics.gather()
        is_first = self.record["epoch"] < self.settings.eval_every or not self.settings.eval_every
        with self.legacy.evaluating() if is_first else nullcontext():
            return self.score(row)

    def score(self, row: dict[str, Any]) -> list[dict[str, Any]]:
        rows = self.scorer.play(self.algorithm.policy)
        row |= self.scorer.columns(rows)
        self.add_notes([*self.statistics.doubts.values(), *self.scorer.doubts(rows)])
        if self.leads and (self.record["best"] is None or row["eval/return"] > self.record["best"]):
            self.checkpoints.save_best({"epoch": row["epoch"], "score": row["eval/return"], **self.weights()})
            self.record["best"] = row["eval/return"]
        return rows

    def weights(self) -> dict[str, Any]:
        """What `load_policy` and `init_from` read."""
        return {"policy": self.algorithm.policy.as_data(), "networks": other_networks(self.algorithm)}

    def add_notes(self, notes: Iterable[str]) -> None:
        for text in notes:
            if self.leads and text not in self.noted:
                self.noted.add(text)
                self.run.add_note(text)

    def save_checkpoint(self) -> None:
        if self.snapshots.unsaved:
            self.progress.sync()
            self.checkpoints.save(self.snapshots.unsaved | {"outside": self.state.surroundings.changed()})
            self.snapshots.unsaved = None

    def find_checkpoint(self) -> dict[str, Any] | None:
        return self.ranks.first(self.checkpoints.newest() if self.leads else None)

    def resume(self) -> None:
        checkpoint = self.find_checkpoint()
        if checkpoint:
            self.record = {name: checkpoint[name] for name in self.record}
            self.state.restore(checkpoint, self.checkpoints)
            self.statistics.carry_too(self.algorithm.policy.wrapper_statistics)
        else:
            self.state.refuse_unsavable()
            if self.start_from:
                take_weights(self.algorithm, self.start_from["policy"], self.start_from["networks"])
            elif self.settings.init_from:
                raise BadInput(
                    f"{self.settings.init_from}, which init_from names, has changed since compile(). Compile again."
                )
        self.start_from = None
        if self.leads:
            hyperparameters = dotted(self.variant.recorded) | {"seed": self.seed}
            self.progress = Progress(
                self.run, self.record["epoch"], hyperparameters if self.settings.tensorboard else None
            )
        self.add_notes([*doubts_about_scores(self.envs.simulator.envs[0]), *self.envs.simulator.doubts])
        self.add_notes(self.dataset_doubts)
        self.state.flag_lost(self.hooks.start(checkpoint))
