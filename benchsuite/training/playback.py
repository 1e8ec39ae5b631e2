"""Play a saved policy: score it again, and record or show what it does."""

import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from benchsuite.datasets.origins import origin_of
from benchsuite.datasets.trajectories import PER_STEP, write
from benchsuite.envs.making import make_evaluation_simulator
from benchsuite.envs.simulator import Simulator
from benchsuite.envs.source import EnvSource, import_registry
from benchsuite.envs.spaces import ObservationLayout
from benchsuite.envs.statistics import install
from benchsuite.envs.teams.layout import TeamLayout
from benchsuite.errors import BadInput
from benchsuite.experiment.settings import RunSettings
from benchsuite.experiment.trees import merge
from benchsuite.extras import needs_extra
from benchsuite.learning.randomness import seed_globals
from benchsuite.nn.loading import read_policy
from benchsuite.training.evaluation import Array, episode_seed, evaluate, players_of

VIDEO_RATE = 30  # frames per second, at most


class _Enough(Exception):
    """The step budget is used up."""


@dataclass
class _Recorder:
    simulator: Simulator
    steps: int | None
    keep_steps: bool
    video: Any  # an imageio writer
    stride: int
    pause: float

    def __post_init__(self) -> None:
        self.columns: dict[str, list[Any]] = defaultdict(list)
        self.taken = 0
        self.open: dict[str, Any] = {}  # the episode that is being played

    def __call__(self, episode: int, observation: Array, action: Array, reward: float, reached: Array) -> None:
        if self.taken == self.steps:
            raise _Enough
        if self.keep_steps:
            for name, value in zip(PER_STEP, (episode, observation, action, reward, reached)):
                self.columns[name].append(value)
        if self.video and self.taken % self.stride == 0:
            self.video.append_data(np.asarray(self.simulator.envs[0].render(), np.uint8))
        time.sleep(self.pause)
        self.taken += 1
        if self.open.get("episode") != episode:
            self.open = {"episode": episode, "return": 0.0, "length": 0, "ending": "cut"}
        self.open["return"] += float(reward)
        self.open["length"] += 1


def play_back(
    source: Path,
    env: EnvSource,
    registry: dict[str, bytes],
    settings: RunSettings,
    seed: int,
    encoder: Any,
    network: Any,
    steps: int | None = None,
    sample: bool = False,
    trajectories: Path | None = None,
    video: Path | None = None,
    window: bool = False,
) -> list[dict[str, Any]]:
    """A row per episode: `settings.eval_episodes` of them, or as many as `steps` allow."""
    import_registry(registry)
    seed_globals(seed, 0, 0)
    policy = read_policy(source, encoder, network)
    kwargs = merge(
        settings.env_kwargs,
        settings.eval_env_kwargs,
        {"render_mode": "human" if window else "rgb_array"} if window or video else {},
    )
    watched = steps or trajectories or video or window
    side_by_side = 1 if watched else min(8, settings.eval_episodes)
    env = _as_in_training(env.with_settings(settings), policy.observations)
    simulator = make_evaluation_simulator(env, side_by_side, kwargs, settings)
    trained, found = (list(getattr(side.observations, "agent_spaces", ())) for side in (policy, simulator))
    if trained != found:
        raise BadInput(f"The policy is for the agents {trained}, but {env.name} has {found}.")
    if (simulator.observations.size, simulator.actions.size) != (policy.observations.size, policy.actions.size):
        raise BadInput(
            f"The policy is for {policy.observations.space} and {policy.actions.space}, which are not the spaces of "
            f"{env.name}."
        )
    for made in simulator.envs:
        install(policy.wrapper_statistics, made)
    rate = simulator.envs[0].metadata.get("render_fps") or VIDEO_RATE
    stride = max(1, round(rate / VIDEO_RATE))
    writer = _open_video(video, rate / stride) if video else None
    # Gymnasium's envs keep their own pace in a window, and PyBullet's do not.
    recorder = _Recorder(
        simulator,
        steps,
        bool(trajectories),
        writer,
        stride,
        1 / rate if window and "bullet" in (env.family or "") else 0,
    )
    rows = []
    with closing(simulator):
        try:
            for episodes in ([number] for number in count()) if steps else [range(settings.eval_episodes)]:
                rows += evaluate(
                    simulator,
                    players_of(policy, seed, sample),
                    seed,
                    episodes,
                    settings.eval_step_limit,
                    recorder if watched else None,
                )
        except _Enough:
            rows += [recorder.open] if recorder.open["episode"] == len(rows) else []
    if writer:
        writer.close()
    if trajectories:
        endings = {"ending": [row["ending"] for row in rows]}
        origin = origin_of(simulator.envs[0], env.name, kwargs, episode_seed(seed, 0))
        write(trajectories, recorder.columns | endings, origin, simulator.observations, simulator.actions)
    return [row | policy.returns_of(row, "info/") for row in rows]


def _as_in_training(env: EnvSource, layout: ObservationLayout) -> EnvSource:
    if isinstance(layout, TeamLayout):
        return replace(env, is_masked=layout.is_masked, reads_state=layout.state is not None)
    return replace(env, is_masked=layout.mask_size > 0)


def _open_video(path: Path, rate: float) -> Any:
    try:
        import imageio.v2 as imageio
    except ImportError:
        raise BadInput(f"Videos need {needs_extra('video')}") from None
    options: dict[str, Any] = (
        {"duration": 1000 / rate, "loop": 0} if path.suffix.lower() == ".gif" else {"fps": rate, "macro_block_size": 2}
    )
    return imageio.get_writer(path, **options)
