"""The one training loop."""

import time
from contextlib import closing, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from benchsuite.algorithms.base import Algorithm, Setup
from benchsuite.data.ranks import Ranks
from benchsuite.envs.making import make_simulator
from benchsuite.envs.vector import VectorEnv
from benchsuite.errors import BadInput
from benchsuite.experiment.callbacks import RunView
from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.trees import dotted
from benchsuite.experiment.variant import Variant, file_digest
from benchsuite.nn.tracing import note
from benchsuite.runs import archive
from benchsuite.runs.directory import RunDirectory
from benchsuite.runs.progress import Progress
from benchsuite.scheduling import report
from benchsuite.training.checkpoints import Checkpoints
from benchsuite.training.evaluation import evaluate, mean_return
from benchsuite.training.hooks import Hooks
from benchsuite.training.randomness import seed_globals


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
        seed_globals(seed, ranks.rank, 0)
        simulator = make_simulator(
            variant.code.env, ranks.local_envs, settings.env_kwargs, settings.max_episode_steps, settings.fast_envs
        )
        self.envs = VectorEnv(simulator, seed, ranks.envs.start, ranks.num_envs, settings.log_info)
        target = variant.code.algorithm.target
        kind = resolve_name(target) if isinstance(target, str) else target
        self.algorithm: Algorithm = kind(Setup(settings, simulator.observations, simulator.actions, ranks, seed))
        self.checkpoints = Checkpoints(run, settings.keep_checkpoints, self.algorithm.segment_epochs)
        self.hooks = Hooks(
            variant.code.callbacks if self.leads else (), RunView(run.path, seed, dotted(variant.recorded))
        )
        self.record: dict[str, Any] = {
            "epoch": 0,
            "wall_time": 0.0,
            "best": None,
            "stop_reason": None,
            "evaluation": [],
        }
        self.unsaved: dict[str, Any] | None = None  # the last finished epoch, kept in case the run is stopped

    def train(self, pause_at: int | None) -> Ending:
        with closing(self.envs.simulator):
            self.resume()
            self.started, last_saved = time.perf_counter() - self.record["wall_time"], time.perf_counter()
            try:
                self.hooks.call("on_run_start")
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
            self.hooks.call("on_run_end", mean_return(self.record["evaluation"]))
        return Ending(self.algorithm.steps, self.record["stop_reason"], self.record["evaluation"])

    def run_epoch(self, epoch: int) -> None:
        settings, algorithm, envs, clock = self.settings, self.algorithm, self.envs, time.perf_counter
        seed_globals(self.seed, self.ranks.rank, epoch)
        algorithm.start_epoch(epoch)
        acting = stepping = learning = 0.0
        began = learnt = clock()
        for _ in range(settings.epoch_steps // settings.num_envs):
            observations = envs.observations
            actions = algorithm.act(observations)
            acted = clock()
            transition = envs.step(actions)
            stepped = clock()
            algorithm.observe(observations, actions, transition)
            acting = acting + acted - learnt
            stepping = stepping + stepped - acted
            learning = learning - stepped + (learnt := clock())
            report()

        episodes = sorted(episode for part in self.ranks.all(envs.take_finished()) for episode in part)
        row: dict[str, Any] = {"epoch": epoch, "steps": envs.steps, **algorithm.end_epoch()}
        if episodes:
            row["train/return"], row["train/length"] = np.mean([episode[2:4] for episode in episodes], 0).tolist()
        for episode in episodes if self.hooks.callbacks else ():
            self.hooks.call("on_episode_end", episode)
        for name, (total, count) in zip(settings.log_info, self.ranks.sum(envs.take_info_sums())):
            row[f"info/{name}"] = float(total / count) if count else None
        row |= {"train/episodes": len(episodes), "time/steps_per_second": settings.epoch_steps / (learnt - began)}
        self.end_epoch(row | {"time/act": acting, "time/env": stepping, "time/update": learning})

    def end_epoch(self, row: dict[str, Any]) -> None:
        settings, epoch = self.settings, row["epoch"]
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
        states = self.ranks.gather({"algorithm": self.algorithm.state_dict(), "envs": self.envs.state_dict()})
        if self.leads:
            snapshot = {**self.record, **self.weights(), "ranks": states, "callbacks": self.hooks.state_dict()}
            # In this order a stop at any moment is safe: resuming drops the rows that are past the checkpoint.
            self.progress.add(row)
            self.unsaved = snapshot
            report(steps=row["steps"], train_return=row.get("train/return"), speed=row["time/steps_per_second"])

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
        """Score the policy on new envs, so that nothing carries over between evaluations, and note it in `row`."""
        settings, ranks, rows = self.settings, self.ranks, []
        if episodes := range(ranks.rank, settings.eval_episodes, ranks.size):
            count = min(len(episodes), ranks.local_envs)
            arguments = self.variant.eval_env_kwargs, settings.max_episode_steps, settings.fast_envs
            with closing(make_simulator(self.variant.code.env, count, *arguments)) as simulator:
                rows = evaluate(simulator, self.algorithm.policy.player, self.seed, episodes, settings.eval_step_limit)
        rows = sorted((item for part in ranks.all(rows) for item in part), key=lambda item: item["episode"])
        row["eval/return"] = mean_return(rows)
        if self.leads and (self.record["best"] is None or row["eval/return"] > self.record["best"]):
            self.checkpoints.save_best({"epoch": row["epoch"], "score": row["eval/return"], **self.weights()})
            self.record["best"] = row["eval/return"]
        return rows

    def weights(self) -> dict[str, Any]:
        """What `load_policy` and `init_from` read."""
        return {"policy": self.algorithm.policy.export(), "networks": self.algorithm.other_networks()}

    def save_checkpoint(self) -> None:
        if self.unsaved:
            self.progress.sync()
            self.checkpoints.save(self.unsaved)
            self.unsaved = None

    def resume(self) -> None:
        checkpoint = self.ranks.first(self.checkpoints.newest() if self.leads else None)
        if checkpoint:
            if len(checkpoint["ranks"]) != self.ranks.size:
                raise BadInput(
                    f"This run was started with {len(checkpoint['ranks'])} ranks. Compile again, and it will keep them."
                )
            self.record = {name: checkpoint[name] for name in self.record}
            self.hooks.load_state_dict(checkpoint["callbacks"])
            state = checkpoint["ranks"][self.ranks.rank]
            self.algorithm.load_state_dict(state["algorithm"])
            if not checkpoint["stop_reason"]:
                self.carry_on(state["envs"])
        elif self.settings.init_from:
            if file_digest(path := Path(self.settings.init_from)) != self.variant.start_digest:
                raise BadInput(f"{path}, which init_from names, has changed since compile(). Compile again.")
            start = archive.load(path)
            self.algorithm.take_weights(start["policy"]["state"], start["networks"])
        if self.leads:
            hyperparameters = dotted(self.variant.recorded) | {"seed": self.seed}
            self.progress = Progress(
                self.run, self.record["epoch"], hyperparameters if self.settings.tensorboard else None
            )

    def carry_on(self, envs: dict[str, Any]) -> None:
        for segment in self.checkpoints.segments(self.record["epoch"], self.ranks.rank):
            self.algorithm.load_segment(segment)
        self.algorithm.forget_episodes(lost := self.envs.load_state_dict(envs))
        if (count := sum(self.ranks.all(len(lost)))) and self.leads:
            note(
                "The env is not repeatable: "
                f"{count} open episodes start again, so this run differs from an undisturbed one."
            )
            self.run.update_status(
                exact_resume=False, restarted_episodes=self.run.recorded_status().get("restarted_episodes", 0) + count
            )
