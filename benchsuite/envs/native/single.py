"""A vector env of one, as an ordinary env. Evaluation, wrappers and training functions use it."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from benchsuite.envs.native.protocol import VectorMaker, final_observation, info_of, split_observations


class OneOfVector(gymnasium.Env[Any, Any]):
    """Each episode begins with a reset of the whole vector env, so no step is ever spent on an autoreset."""

    not_saved = ("maker",)

    def __init__(self, maker: VectorMaker) -> None:
        self.maker = maker
        self.vector = maker.make([0])
        self.observation_space = self.vector.single_observation_space
        self.action_space = self.vector.single_action_space
        self.render_mode = getattr(self.vector, "render_mode", None)
        self.metadata = {name: value for name, value in self.vector.metadata.items() if name.startswith("render_")}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None:
            observations, info = self.vector.reset()
        else:
            self.vector, observations, info = self.maker.start(self.vector, [seed])
        return split_observations(self.vector, observations)[0], info_of(info, 0)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        actions = np.asarray(action, self.action_space.dtype)[None]
        observations, rewards, terminated, truncated, info = self.vector.step(actions)
        if self.maker.mode is AutoresetMode.SAME_STEP and (terminated[0] or truncated[0]):
            observation = final_observation(self.vector, info, 0)
        else:
            observation = split_observations(self.vector, observations)[0]
        return observation, np.array(rewards, np.float64)[0], bool(terminated[0]), bool(truncated[0]), info_of(info, 0)

    def render(self) -> Any:
        return self.vector.render()[0]

    def close(self) -> None:
        self.vector.close()
