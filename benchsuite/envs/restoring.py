"""The state of one env and its wrappers, beyond what replaying an episode brings back."""

from typing import Any

from benchsuite.envs.statistics import holdings_of
from benchsuite.envs.wrappers import Env, layers
from benchsuite.saving.holdings.kinds import saves_itself

# The tests show that an episode of these depends on its seed and actions alone. Box2D's also depend on earlier ones.
REPLAYABLE = (
    "gymnasium.envs.classic_control", "gymnasium.envs.toy_text", "gymnasium.envs.mujoco", "ale_py.",
    "pybullet_envs_gymnasium.", "benchsuite.envs.bullet", "mpe2.",
)  # fmt: skip


def is_replayable(env: Env) -> bool:
    return type(env.unwrapped).__module__.startswith(REPLAYABLE)


class EnvState:
    """Make it before the env's first reset."""

    def __init__(self, env: Env) -> None:
        self.env = env
        self.holdings = [holdings_of(layer, env) for layer in layers(env)]

    def capture(self) -> list[dict[str, Any]]:
        """An entry per layer. One that has a `state_dict` is trusted to know what matters."""
        return [
            holdings.capture(["_np_random"], state_dict=holdings.owner.state_dict())
            if saves_itself(holdings.owner)
            else holdings.capture()
            for holdings in self.holdings
        ]

    def restore(self, state: list[dict[str, Any]]) -> list[str]:
        """Returns what is lost. An env that is partly native code is left as it is, since the parts must agree."""
        *wrappers, inner = zip(self.holdings, state)
        lost = []
        if not inner[1]["unsaved"]:
            wrappers.append(inner)
        elif not is_replayable(self.env):
            lost += inner[1]["unsaved"].values()
        for holdings, saved in reversed(wrappers):
            missing, more = holdings.restore(saved)
            lost += missing
            if more:
                holdings.owner.load_state_dict(more["state_dict"])
        return lost
