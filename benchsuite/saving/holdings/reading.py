"""From a table of nodes back to objects. It imports nothing that a node names, and calls no constructor of a user's."""

import random
import sys
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from benchsuite.saving.holdings import kinds
from benchsuite.saving.holdings.kinds import Unsavable
from benchsuite.saving.holdings.tables import table_checksum
from benchsuite.saving.holdings.writing import Node

_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}


class Reader:
    """Each kind of node has a method. It gets the object that was there from the start, or None."""

    def __init__(self, nodes: list[Node], originals: Mapping[str, Any]) -> None:
        self.nodes, self.originals = nodes, originals
        self.made: dict[int, Any] = {}

    def read(self, reference: Any) -> Any:
        if type(reference) is not tuple:
            return reference
        node = self.nodes[reference[0]]
        if id(node) not in self.made:
            if node["origin"] is not None and node["origin"] not in self.originals:
                raise Unsavable(f"{node['origin']}, which a new start does not have")
            original = self.originals.get(node["origin"])
            self.made[id(node)] = getattr(self, f"read_{node['kind']}")(node, original)
        return self.made[id(node)]

    @cached_property
    def classes(self) -> dict[str, type]:
        """All that are loaded, but those whose instances act when they are dropped. The newest of a name wins."""
        found: dict[int, type] = {}  # by id, since a metaclass may have a hash of its own
        waiting: deque[type] = deque([object])
        while waiting:
            subclasses: list[type] = type.__subclasses__(waiting.popleft())
            new = [kind for kind in subclasses if id(kind) not in found]
            found |= {id(kind): kind for kind in new}
            waiting += new
        quiet = (kind for kind in found.values() if not any("__del__" in vars(base) for base in kind.__mro__))
        return {kinds.name_of(kind): kind for kind in quiet}

    def read_type(self, node: Node, original: Any = None) -> Any:
        if node["class"] not in self.classes:
            raise Unsavable(f"an object of the class {node['class']}, which is not loaded")
        return self.classes[node["class"]]

    def read_kept(self, node: Node, original: Any) -> Any:
        self.made[id(node)] = original
        for reference in node.get("bound", ()):
            self.read(reference)
        return original

    def read_cell(self, node: Node, original: Any) -> Any:
        self.made[id(node)] = original
        original.cell_contents = self.read(node["content"])
        return original

    def read_table(self, node: Node, original: Any) -> Any:
        if table_checksum(original) != node["checksum"]:
            raise Unsavable(f"{node['origin']}, which a new start makes differently")
        return original

    def read_frame(self, node: Node, original: Any) -> Any:
        import pandas as pd

        cells, dtypes = self.read(node["parts"])
        frame = pd.DataFrame.from_dict(cells, orient="tight")
        frame = frame.astype(dict(zip(frame.columns, dtypes)))
        return frame.iloc[:, 0] if node["is_series"] else frame

    def read_declared(self, node: Node, original: Any) -> Any:
        original.load_state_dict(self.read(node["state"]))
        return original

    def read_array(self, node: Node, original: Any) -> Any:
        numbers = node["numbers"]
        if node["view"]:
            base, offset, strides = node["view"]
            original = np.ndarray(numbers.shape, numbers.dtype, self.read(base), offset, strides)
        return _filled(original, numbers.copy())

    def read_cells(self, node: Node, original: Any) -> Any:
        cells = np.fromiter(map(self.read, node["items"]), node["dtype"], len(node["items"]))
        return _filled(original, cells.reshape(node["shape"]))

    def read_tensor(self, node: Node, original: Any) -> Any:
        torch = sys.modules["torch"]
        dtype, saved = getattr(torch, node["dtype"]), torch.tensor(node["numbers"])
        saved = (saved.view(dtype) if dtype.is_complex else saved).reshape(node["shape"]).to(node["device"], dtype)
        tensor = original
        if node["view"]:
            other, offset, strides = node["view"]
            tensor = saved.new_empty(0).set_(self.read(other).untyped_storage(), offset, saved.shape, strides)
        if tensor is None:
            tensor = saved
        elif (tensor.shape, tensor.dtype) != (saved.shape, saved.dtype):
            tensor.data = saved
        elif not torch.equal(tensor, saved):
            tensor.detach().copy_(saved)
        if original is None and node["is_parameter"]:
            tensor = torch.nn.Parameter(tensor, requires_grad=False)
        if tensor.is_leaf:
            tensor.requires_grad = node["requires_grad"]
            tensor.grad = self.read(node["grad"])
        return tensor

    def read_torch_generator(self, node: Node, original: Any) -> Any:
        torch = sys.modules["torch"]
        generator = original or torch.Generator(node["device"])
        return generator.set_state(torch.tensor(node["state"]))

    def read_generator(self, node: Node, original: Any) -> Any:
        kind = next(kind for kind in kinds.GENERATORS if kinds.name_of(kind) == node["class"])
        generator = original
        if generator is None:
            generator = kind() if kind is random.Random else kind(_BIT_GENERATORS[node["state"]["bit_generator"]]())
        kinds.GENERATORS[kind][1](generator, node["state"])
        return generator

    def read_member(self, node: Node, original: Any) -> Any:
        return self.read_type(node)[node["name"]] if original is None else original

    def read_method(self, node: Node, original: Any) -> Any:
        return getattr(self.read(node["owner"]), node["name"])

    def read_value(self, node: Node, original: Any) -> Any:
        if original is not None:
            return original
        kind = next(kind for kind in kinds.VALUES if kinds.name_of(kind) == node["class"])
        return kinds.VALUES[kind][1](node["plain"])

    def read_space(self, node: Node, original: Any) -> Any:
        original._np_random = self.read(node["generator"])
        return original

    def read_container(self, node: Node, original: Any) -> Any:
        kind = self.read_type(node) if original is None else type(original)
        base: Any = next(base for base in kinds.CONTAINERS if issubclass(kind, base))
        if base in (tuple, frozenset):
            items = [self.read(item) for item in node["items"]]
            if original is not None:
                return original
            return kind(items) if kind.__module__ == "torch" else base.__new__(kind, items)
        container = base.__new__(kind) if original is None else original
        self.made[id(node)] = container  # its items may refer to it
        items = [self.read(item) for item in node["items"]]
        base.clear(container)
        if base is deque:
            deque.__init__(container, items, node["limit"])
        elif base in (list, set):
            base.__init__(container, items)
        else:
            for key, value in zip(items, node["values"]):
                base.__setitem__(container, key, self.read(value))
        if "factory" in node:
            container.default_factory = self.read(node["factory"])
        self.fill(container, node["attributes"])
        return container

    def read_object(self, node: Node, original: Any) -> Any:
        value = original
        if value is None:
            kind = self.read_type(node)
            if not kinds.is_transparent(kind):
                raise Unsavable(f"an object of the class {node['class']}")
            value = kind.__new__(kind)
        self.made[id(node)] = value
        self.fill(value, node["attributes"])
        return value

    def fill(self, value: Any, attributes: dict[str, Any]) -> None:
        for name in kinds.attributes_of(value).keys() - attributes.keys():
            object.__delattr__(value, name)
        for name, reference in attributes.items():
            kinds.set_attribute(value, name, self.read(reference))


def _filled(original: Any, saved: Any) -> Any:
    if not isinstance(original, np.ndarray) or original.shape != saved.shape:
        return saved
    original[...] = saved
    return original
