"""Gradient steps per second of processor time on one thread, beside d3rlpy, with the same data, networks and batch.

d3rlpy pins an older Gymnasium, so put it in a folder of its own, and that folder on PYTHONPATH:
pip install --target FOLDER --no-deps d3rlpy==2.8.1 structlog colorama dataclasses-json marshmallow typing_inspect \
    scikit-learn narwhals
It also needs `gym`, `h5py` and `tqdm`, which the dev and minari extras bring.
"""

import argparse
import contextlib
import io
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import numpy as np
import torch

from benchsuite import Callback, Model

OBSERVATIONS, ACTIONS, EPISODE = 17, 6, 1000
PEERS = {"bc": "BCConfig", "td3_bc": "TD3PlusBCConfig", "iql": "IQLConfig"}
BATCH = 256
EPOCHS = 4  # of which the first is warm-up


class Still(gymnasium.Env):
    """It has HalfCheetah's spaces. Offline, an env only scores the result."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (OBSERVATIONS,))
    action_space = gymnasium.spaces.Box(-1, 1, (ACTIONS,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(OBSERVATIONS, np.float32), {}

    def step(self, action):
        return np.zeros(OBSERVATIONS, np.float32), 0.0, True, False, {}


def random_steps(count: int) -> dict[str, np.ndarray]:
    """Speed does not depend on what the numbers mean."""
    generator = np.random.default_rng(0)
    frames = generator.standard_normal((count + 1, OBSERVATIONS), np.float32)
    return {
        "episode": np.arange(count) // EPISODE,
        "observations": frames[:-1],
        "actions": generator.uniform(-1, 1, (count, ACTIONS)).astype(np.float32),
        "rewards": generator.random(count, np.float32),
        "next_observations": frames[1:],
        "ending": np.full(count // EPISODE, "truncated"),
    }


class Stopwatch(Callback):
    affects_results = False
    times: list[float] = []  # noqa: RUF012 (a run gets a copy of the callback)

    def on_epoch_end(self, *_):
        self.times.append(time.process_time())


def time_benchsuite(alg: str, width: int, steps: int, dataset: Path) -> float:
    networks = {name: {"hidden_sizes": [width] * 2} for name in ("actor", "critic")}
    budget = {"total_steps": (EPOCHS + 1) * steps, "steps_per_epoch": steps, "eval_every": 0, "eval_episodes": 1}
    Stopwatch.times.clear()
    model = Model(alg, Still, dataset.parent / "runs")
    options = {"batch_size": BATCH, **networks, **budget}
    model.compile(in_process=True, callbacks=Stopwatch(), dataset=dataset, **options).fit(quiet=True)
    return steps / np.median(np.diff(Stopwatch.times[:-1]))  # the last epoch includes an evaluation


def time_d3rlpy(alg: str, width: int, steps: int, data: dict[str, np.ndarray]) -> float:
    import d3rlpy

    timeouts = np.arange(len(data["rewards"])) % EPISODE == EPISODE - 1
    dataset = d3rlpy.dataset.MDPDataset(data["observations"], data["actions"], data["rewards"], 0 * timeouts, timeouts)
    encoder = d3rlpy.models.VectorEncoderFactory([width] * 2)
    kind = getattr(d3rlpy.algos, PEERS[alg])
    encoders = {name: encoder for name in kind.__dataclass_fields__ if name.endswith("encoder_factory")}
    scaler = d3rlpy.preprocessing.StandardObservationScaler(data["observations"].mean(0), data["observations"].std(0))
    learner = kind(batch_size=BATCH, observation_scaler=scaler, **encoders).create("cpu:0")
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    times = [time.process_time() for _ in learner.fitter(dataset, EPOCHS * steps, steps, **quiet)]
    return steps / np.median(np.diff(times))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--smoke", action="store_true", help="tiny sizes")
    steps = 2 if parser.parse_args().smoke else 100  # per timed epoch
    torch.set_num_threads(1)
    data = random_steps(100 * EPISODE)
    print(f"{'algorithm':10}{'layers':>9}{'benchsuite':>12}{'d3rlpy':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data.npz"), **data)
        for width in (64, 256):
            for alg in PEERS:
                ours = time_benchsuite(alg, width, 2 * steps, Path(folder, "data.npz"))
                with contextlib.redirect_stdout(io.StringIO()):
                    theirs = time_d3rlpy(alg, width, steps, data) if find_spec("d3rlpy") else np.nan
                print(f"{alg:10}{f'{width}x{width}':>9}{ours:12,.0f}{theirs:9,.0f}{ours / theirs:7.1f}", flush=True)
