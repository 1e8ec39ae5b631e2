"""Watch what a training function does with its settings and its envs."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from benchsuite.experiment.trees import dotted


class SettingsView(dict[str, Any]):
    """A dict whose keys can also be read as attributes, at any depth. It adds what is read to `read`, by dotted key."""

    def __init__(self, values: dict[str, Any], read: set[str] | None = None, prefix: str = "") -> None:
        super().__init__(values)
        self._read = set() if read is None else read
        self._prefix = prefix
        for name, value in values.items():
            if type(value) is dict:
                self[name] = SettingsView(value, self._read, f"{prefix}{name}.")

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no setting {name!r}. Give it to compile(); there are: {', '.join(self)}.")
        return self[name]

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        if not isinstance(value, SettingsView):
            self._read.update(dotted({name: value}, self._prefix))
        return value

    def __iter__(self) -> Iterator[str]:
        """With an iterator of its own, `**settings` and `dict(settings)` go through `__getitem__`."""
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return SettingsView, (self._plain(),)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def setdefault(self, name: str, default: Any = None) -> Any:
        return super().setdefault(name, self.get(name, default))

    def pop(self, name: str, *default: Any) -> Any:
        self.get(name)
        return super().pop(name, *default)

    def items(self) -> Any:
        return self._plain().items()

    def values(self) -> Any:
        return self._plain().values()

    def _plain(self) -> dict[str, Any]:
        return {name: self[name]._plain() if isinstance(self[name], SettingsView) else self[name] for name in self}


class StepCount:
    steps = 0


class CountedEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds its steps to a count, and is otherwise the env itself."""

    def __init__(self, env: gymnasium.Env[Any, Any], count: StepCount) -> None:
        super().__init__(env)
        self._count = count

    def step(self, action: Any) -> Any:
        self._count.steps += 1
        return self.env.step(action)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self.env.spec
