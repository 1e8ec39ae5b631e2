"""The attributes of one object."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from benchsuite.runs import archive
from benchsuite.saving.holdings import kinds
from benchsuite.saving.holdings.kinds import Unsavable
from benchsuite.saving.holdings.reading import Reader
from benchsuite.saving.holdings.writing import Start, Writer


class Holdings:
    """Make it as soon as `owner` is built."""

    def __init__(self, owner: Any, skipped: Collection[str] = (), foreign: Mapping[str, Any] | None = None) -> None:
        """`skipped` are attributes, and `foreign` are objects by name, that something else saves."""
        self.owner, self.skipped, self.name = owner, set(skipped), type(owner).__name__
        foreign = {self.name: owner, **(foreign or {})}
        self._initial = self._attributes()
        self._start = Start({id(value): path for path, value in foreign.items()})
        writer = Writer(self._start)
        self._write(writer, self._initial)
        self.originals = {path: value for _, path, value in writer.met.values()} | foreign
        self._start.origins = {key: path for key, (_, path, _) in writer.met.items()}
        for value in self.originals.values():
            if kinds.is_torch(value, "Tensor"):
                with suppress(RuntimeError, ValueError):  # it has no plain memory
                    self._start.tensors[value.untyped_storage().data_ptr()] = value

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in kinds.attributes_of(self.owner).items() if name not in self.skipped}

    def _write(self, writer: Writer, attributes: dict[str, Any]) -> dict[str, Any]:
        written, unsaved = {}, {}
        for name, value in attributes.items():
            try:
                written[name] = writer.write_whole(value, f"{self.name}.{name}")
            except Unsavable as reason:
                unsaved[name] = str(reason)
        return {"attributes": written, "nodes": writer.nodes, "unsaved": unsaved}

    def capture(self, names: Collection[str] | None = None, for_any_start: bool = False, **more: Any) -> dict[str, Any]:
        """Plain data. Its `unsaved` describes, by attribute, what it lacks. `more` is saved beside the attributes.

        It counts on a new start being built like this one, unless it is `for_any_start`, such as another seed's.
        """
        attributes = {name: value for name, value in self._attributes().items() if names is None or name in names}
        # These take the values of the next start, since they may be handles such as a port or a simulator's id.
        untouched = [
            name
            for name, value in attributes.items()
            if type(value) in kinds.PLAIN
            and name in self._initial
            and value is self._initial[name]
            and not for_any_start
        ]
        changing = {name: value for name, value in attributes.items() if name not in untouched}
        state = self._write(Writer(self._start, skips_tables=not for_any_start), changing | more)
        return state | {"untouched": untouched, "more": list(more), "is_whole": names is None}

    def restore(self, state: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
        """Returns what is lost, and `more`."""
        reader, lost, more = Reader(state["nodes"], self.originals), list(state["unsaved"].values()), {}
        if state["is_whole"]:
            saved = {*state["attributes"], *state["untouched"], *state["unsaved"]}
            for name in self._attributes().keys() - saved:
                with suppress(AttributeError):
                    object.__delattr__(self.owner, name)
        for name in self._initial.keys() & state["untouched"]:
            kinds.set_attribute(self.owner, name, self._initial[name])
        for name, reference in state["attributes"].items():
            try:
                value = reader.read(reference)
            except Unsavable as reason:
                lost.append(str(reason))
                continue
            if name in state["more"]:
                more[name] = value
            else:
                kinds.set_attribute(self.owner, name, value)
        return lost, more

    def checksums(self) -> dict[str, int]:
        """By attribute, for telling which have changed."""
        return {name: archive.checksum(self.capture([name])) for name in self._attributes()}

    def changed_since(self, checksums: Mapping[str, int]) -> list[str]:
        return [name for name, checksum in self.checksums().items() if checksum != checksums.get(name)]
