"""Scores in arrays, as rliable takes them: by algorithm, an array of runs by envs, and perhaps by steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchsuite.analysis.readers.columns import Outcome, score_curve, single_score
from benchsuite.analysis.readers.identity import Identity
from benchsuite.analysis.readers.variants import Found, digest
from benchsuite.errors import BadInput


def read(scores: Mapping[Any, Any], envs: Sequence[str] | None, steps: Sequence[float] | None) -> list[Found]:
    by_algorithm = {str(alg): _by_env(alg, value, envs) for alg, value in scores.items()}
    widths = {len(by_algorithm[str(alg)]) for alg, value in scores.items() if not isinstance(value, Mapping)}
    if len(widths) > 1:
        raise BadInput(f"The arrays have different numbers of envs ({sorted(widths)}). Give each as a dict by env.")
    found = []
    for alg, arrays in by_algorithm.items():
        place = ["arrays", digest([array.tobytes() for array in arrays.values()])]
        for env, runs in arrays.items():
            for seed, run in enumerate(runs):
                identity = Identity(env, alg, seed, {}, place, "a run per row of an array")
                found.append(Found(identity, _outcome(alg, run, steps), ""))
    return found


def _array(alg: object, value: Any) -> NDArray[np.float64]:
    try:
        return np.asarray(value, float)
    except (TypeError, ValueError):
        raise BadInput(f"The scores of {alg} are not an array of numbers with rows of one length.") from None


def _by_env(alg: object, value: Any, envs: Sequence[str] | None) -> dict[str, NDArray[np.float64]]:
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        arrays = {str(env): _array(alg, runs) for env, runs in value.items()}
    else:
        array = _array(alg, value)
        array = array.reshape(-1, 1) if array.ndim < 2 else array
        names = [f"env {index}" for index in range(array.shape[1])] if envs is None else envs
        if len(set(names)) != array.shape[1] or len(names) != array.shape[1]:
            raise BadInput(
                f"The scores of {alg} have the shape {array.shape}, which is runs by envs, "
                f"so env=... needs {array.shape[1]} different names, not {list(names)}."
            )
        arrays = {str(env): array[:, index] for index, env in enumerate(names)}
    if any(array.ndim not in (1, 2) for array in arrays.values()):
        raise BadInput(f"For each env, {alg} needs a score or a curve per run.")
    return arrays


def _outcome(alg: str, run: NDArray[np.float64], steps: Sequence[float] | None) -> Outcome:
    if run.ndim == 0:
        return single_score(float(run), "as given")
    if steps is None or len(steps) != len(run):
        raise BadInput(f"The curves of {alg} have {len(run)} points. Give the env steps of each with steps=[...].")
    columns = {"steps": np.asarray(steps, float), "point": np.where(np.isfinite(run), run, math.inf)}
    return score_curve(columns, "steps", "point", "evaluation")
