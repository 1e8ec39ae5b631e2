"""Compare an exported model with `Policy.act`, on made-up observations in batches of several sizes."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

from benchsuite.envs.masks import KEY, MaskLayout
from benchsuite.envs.spaces import Leaf
from benchsuite.nn.portable import Portable, input_name

Array = NDArray[Any]
Inputs = dict[str, Array]
Actions = Callable[..., Array]

BATCH_SIZES = (1, 16)
EXAMPLE_SIZE = 3
STEPS = 4
TOLERANCE = 1e-3  # both sides round, in sums of different orders


class Trial:
    def __init__(self, module: Portable, new_actor: Callable[[], Actions]) -> None:
        self._module = module
        self._parts = module.parts
        self._new_actor = new_actor
        self._generator = np.random.default_rng(0)

    def example(self) -> list[Array]:
        inputs = self._draw(EXAMPLE_SIZE) | self._first_state(EXAMPLE_SIZE)
        return [inputs[name] for name in self._module.input_names]

    def difference(self, session: Any) -> str | None:
        """How the model in an ONNX Runtime session differs, if it does."""
        for rows in BATCH_SIZES:
            act = self._new_actor()
            state = self._first_state(rows)
            is_astray = np.zeros(rows, bool)
            for _ in range(STEPS):
                inputs = self._draw(rows) | state
                found = dict(zip(self._module.output_names, session.run(None, inputs)))
                expected = act(self._observations(inputs), inputs.get("reward", 0), mask=inputs.get("action_mask"))
                if found["action"].shape != expected.shape:
                    return f"its actions have the shape {found['action'].shape}, not {expected.shape}."
                differs = ~self._is_close(found["action"], expected).reshape(rows, -1).all(1) & ~is_astray
                for row in differs.nonzero()[0]:
                    if "scores" not in found or not self._has_tie(found["scores"][row]):
                        return f"in ONNX Runtime it acts {found['action'][row]} where act gives {expected[row]}."
                if "scores" in found and not self._are_torchs(found["scores"], inputs):
                    return "in ONNX Runtime its network gives other numbers than in torch."
                if self._parts.is_fed:
                    is_astray |= differs  # after a tie, the two remember different actions
                if state:
                    state = {"state": found["next_state"]}
        return None

    def _is_close(self, found: Array, expected: Array) -> Array:
        if not isinstance(self._parts.actions.space, spaces.Box):
            return np.equal(found, expected)
        return np.isclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE * self._parts.actions.radius)

    def _has_tie(self, scores: Array) -> bool:
        """Whether rounding may decide a choice."""
        space = self._parts.actions.space
        if isinstance(space, spaces.MultiBinary):
            return bool((abs(scores) < 1e-5).any())
        choices = [np.sort(part) for part in np.split(scores, MaskLayout(space).sizes.cumsum()[:-1])]
        return any(len(part) > 1 and np.isclose(part[-1], part[-2], rtol=1e-5, atol=1e-5) for part in choices)

    @torch.no_grad()
    def _are_torchs(self, scores: Array, inputs: Inputs) -> bool:
        """Discrete actions alone say little, since a policy may choose the same at all made-up observations."""
        results = self._module(*(torch.from_numpy(inputs[name]) for name in self._module.input_names))
        expected = results[self._module.output_names.index("scores")].numpy()
        return np.allclose(scores, expected, rtol=TOLERANCE, atol=TOLERANCE)

    def _first_state(self, rows: int) -> Inputs:
        size = self._module.state_size
        return {"state": np.zeros((rows, size), np.float32)} if size else {}

    def _observations(self, inputs: Inputs) -> Any:
        """As `act` takes them, which is after any wrapper."""
        layout, outer = self._parts.observations, self._parts.outer
        if outer:
            return (inputs["observation"] - outer.mean) / outer.deviation
        leaves = [inputs[input_name(leaf)] for leaf in layout.leaves]
        return [layout.nest(row) for row in zip(*leaves)]

    def _draw(self, rows: int) -> Inputs:
        layout = self._parts.observations
        inputs = {input_name(leaf): self._values(leaf, rows) for leaf in layout.leaves}
        if "reward" in self._module.input_names:
            inputs["reward"] = self._generator.normal(size=rows).astype(np.float32)
        if "action_mask" in self._module.input_names:
            inputs["action_mask"] = self._masks(rows)
        elif layout.mask_size:
            masks = self._masks(rows)
            for name in (input_name(leaf) for leaf in layout.leaves if leaf.path[0] == KEY):
                flags, masks = np.split(masks, [inputs[name][0].size], 1)
                inputs[name] = flags.reshape(inputs[name].shape).astype(inputs[name].dtype)
        return inputs

    def _masks(self, rows: int) -> Array:
        draws = [self._generator.random((rows, size)) for size in MaskLayout(self._parts.actions.space).sizes]
        return np.concatenate([part >= part.mean(1, keepdims=True) for part in draws], 1)

    def _values(self, leaf: Leaf, rows: int) -> Array:
        """Real numbers lie where training saw them, as far as that is known, so that few are clipped."""
        space, outer = copy.deepcopy(leaf.space), self._parts.outer
        if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
            space.seed(int(self._generator.integers(2**32)))
            is_untraceable = space.dtype in (np.uint16, np.uint32, np.uint64)
            return np.array([space.sample() for _ in range(rows)], np.int64 if is_untraceable else space.dtype)
        normal = self._generator.normal(size=(rows, self._parts.observations.size))
        values = self._parts.normalizer.undo(normal)[:, leaf.columns].reshape(rows, *space.shape)
        values = values * outer.deviation + outer.mean if outer else values.clip(space.low, space.high)
        return values.astype(space.dtype)
