"""Facts about Python objects, and a quick check that all of them still hold."""

import gc
import operator
from collections.abc import Callable, Collection
from itertools import chain
from types import MappingProxyType
from typing import Any

from torch import Tensor

from benchsuite.compile.internals import backward_hooks, dict_version

RESTLESS = 16  # changes to other entries, after which a dict's version is no longer worth a look
requires_grad = operator.attrgetter("requires_grad")


class _Entries:
    """What must stay in one dict."""

    def __init__(self, mapping: dict[Any, Any]) -> None:
        self.mapping = mapping
        self.values: dict[Any, Any] = {}
        self.size: int | None = None
        self.keys: list[Any] | None = None
        self.changes = 0

    def hold(self) -> bool:
        mapping = self.mapping
        return (
            self.size in (None, len(mapping))
            and all(map(operator.is_, map(mapping.get, self.values), self.values.values()))
            and (self.keys is None or all(map(operator.is_, mapping, self.keys)))
        )


class Facts:
    """Each is taken the first time that it is named."""

    def __init__(self) -> None:
        self._known: dict[Any, Any] = {}  # which also keeps ids from being used again
        self._calm: list[_Entries] = []  # their entries are compared only when their version has changed
        self._dicts: list[dict[Any, Any]] = []
        self._versions: list[int] = []
        self._restless: list[_Entries] = []
        self._empty: list[Collection[Any]] = []
        self._collections: list[Collection[Any]] = []
        self._lengths: list[int] = []
        self._items: list[Any] = []
        self._readers: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._tensors: list[Tensor] = []
        self._addresses: list[int] = []
        self._needs: list[bool] = []

    def hold(self) -> bool:
        if not self._known:
            return True
        versions = list(map(dict_version, self._dicts))
        if versions != self._versions and not self._changed_dicts_hold(versions):
            return False
        return (
            not any(self._empty)
            and all(map(_Entries.hold, self._restless))
            and (not self._tensors or self._tensors_hold())
            and (not self._collections or self._collections_hold())
            and (not self._readers or all(map(operator.is_, map(operator.call, self._readers), self._values)))
        )

    def _tensors_hold(self) -> bool:
        return (
            list(map(Tensor.data_ptr, self._tensors)) == self._addresses
            and list(map(requires_grad, self._tensors)) == self._needs
            and not any(map(backward_hooks, self._tensors))
        )

    def _collections_hold(self) -> bool:
        items = chain.from_iterable(self._collections)
        return list(map(len, self._collections)) == self._lengths and all(map(operator.is_, items, self._items))

    def _changed_dicts_hold(self, versions: list[int]) -> bool:
        changed = [entries for entries, now, before in zip(self._calm, versions, self._versions) if now != before]
        if not all(entries.hold() for entries in changed):
            return False
        for entries in changed:
            entries.changes = entries.changes + 1 if entries.mapping else RESTLESS
        self._restless += [entries for entries in changed if entries.changes == RESTLESS]
        self._versions = [version for entries, version in zip(self._calm, versions) if entries.changes < RESTLESS]
        self._calm = [entries for entries in self._calm if entries.changes < RESTLESS]
        self._dicts = [entries.mapping for entries in self._calm]
        return True

    def _entries_of(self, namespace: Any) -> _Entries:
        mapping = gc.get_referents(namespace)[0] if isinstance(namespace, MappingProxyType) else namespace  # a class's
        if ("entries", id(mapping)) not in self._known:
            self._known["entries", id(mapping)] = self._watched(mapping)
        entries: _Entries = self._known["entries", id(mapping)]
        return entries

    def _watched(self, mapping: dict[Any, Any]) -> _Entries:
        entries = _Entries(mapping)
        if mapping:
            self._calm.append(entries)
            self._dicts.append(mapping)
            self._versions.append(dict_version(mapping))
        else:  # from Python 3.12, an empty dict keeps its version when `update` fills it
            self._restless.append(entries)
        return entries

    def entry(self, namespace: Any, name: str) -> Any:
        """What a name means in a namespace, or that it means nothing."""
        self._entries_of(namespace).values.setdefault(name, namespace.get(name))
        return namespace.get(name)

    def size(self, namespace: Any) -> None:
        entries = self._entries_of(namespace)
        if entries.size is None:
            entries.size = len(namespace)

    def contents(self, container: Collection[Any]) -> None:
        if not self._is_new(("contents", id(container)), container):
            return
        if not container:
            self._empty.append(container)
        elif type(container) is dict:  # an OrderedDict can be reordered without a new version
            entries = self._entries_of(container)
            entries.values = container | entries.values
            entries.keys = list(container)
            self.size(container)
        else:
            views: list[Any] = [container.keys(), container.values()] if isinstance(container, dict) else [container]
            for view in views:
                self._collections.append(view)
                self._lengths.append(len(view))
                self._items += view

    def tensor(self, tensor: Tensor) -> None:
        """Its memory, whether it is trained, and that it has no hook."""
        if self._is_new(id(tensor), tensor):
            self._tensors.append(tensor)
            self._addresses.append(tensor.data_ptr())
            self._needs.append(tensor.requires_grad)

    def read(self, key: Any, reader: Callable[[], Any]) -> Any:
        value = reader()
        if self._is_new(key, reader):
            self._readers.append(reader)
            self._values.append(value)
        return value

    def _is_new(self, key: Any, keep_alive: Any) -> bool:
        is_new = key not in self._known
        self._known.setdefault(key, keep_alive)
        return is_new
