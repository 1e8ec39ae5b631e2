"""From objects to a table of nodes, which is plain data. A reference to a node is a tuple of its index."""

import enum
import inspect
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import CellType
from typing import Any

import numpy as np
from gymnasium import Space

from benchsuite.saving.holdings import kinds
from benchsuite.saving.holdings.kinds import PLAIN, Unsavable
from benchsuite.saving.holdings.tables import table_checksum

Node = dict[str, Any]


@dataclass
class Start:
    """What is known from the start of a run. Objects are given by id."""

    foreign: Mapping[int, str]  # the paths of objects that something else saves
    origins: dict[int, str] | None = None  # the paths of all others, once they have been walked
    tables: dict[int, int] = field(default_factory=dict)  # checksums
    tensors: dict[int, Any] = field(default_factory=dict)  # one for each block of memory, by its address


class Writer:
    def __init__(self, start: Start, skips_tables: bool = True) -> None:
        self.start, self.skips_tables = start, skips_tables
        self.origins, self.foreign = start.origins, start.foreign
        self.nodes: list[Node] = []
        self.met: dict[int, tuple[int, str, Any]] = {}  # holding each object keeps its id from being used again

    def write_whole(self, value: Any, path: str) -> Any:
        """All of it or, if that raises Unsavable, nothing."""
        count = len(self.nodes)
        try:
            return self.write(value, path)
        except (Unsavable, RecursionError) as error:
            del self.nodes[count:]
            self.met = {key: entry for key, entry in self.met.items() if entry[0] < count}
            raise error if isinstance(error, Unsavable) else Unsavable(f"{path}, which is nested too deeply") from None

    def write(self, value: Any, path: str) -> Any:
        if type(value) in PLAIN:
            return value
        if id(value) not in self.met:
            origin = self.foreign.get(id(value)) or (path if self.origins is None else self.origins.get(id(value)))
            node: Node = {"origin": origin, "class": kinds.name_of(type(value))}
            self.met[id(value)] = len(self.nodes), path, value
            self.nodes.append(node)
            node |= self.describe(value, path, was_there=origin is not None)
        return (self.met[id(value)][0],)

    def write_each(self, items: Collection[Any], path: str) -> list[Any]:
        if PLAIN.issuperset(map(type, items)):  # long lists of numbers are common
            return list(items)
        return [self.write(item, f"{path}[{index}]") for index, item in enumerate(items)]

    def describe(self, value: Any, path: str, was_there: bool) -> Node:
        if id(value) in self.foreign:
            return {"kind": "kept"}
        if was_there and kinds.is_stateless(value):
            return {"kind": "kept", "bound": self.write_each(kinds.bound_to(value), f"{path}.bound")}
        if isinstance(value, CellType):
            return self.describe_cell(value, path)
        if was_there and self.is_unchanged_table(value):
            return {"kind": "table", "checksum": self.start.tables[id(value)]}
        if was_there and kinds.saves_itself(value):
            return {"kind": "declared", "state": self.write(value.state_dict(), f"{path}.state_dict()")}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            numbers = value.copy() if isinstance(value, np.generic) else np.array(value)
            return {"kind": "array", "numbers": numbers, "view": None if was_there else self.view_of(value, path)}
        if kinds.is_pandas(value):
            return self.describe_frame(value, path)
        if isinstance(value, np.ndarray) and value.dtype.kind in "cOSU":
            items = self.write_each(value.ravel().tolist(), path)
            return {"kind": "cells", "items": items, "dtype": value.dtype.str, "shape": list(value.shape)}
        if kinds.is_torch(value, "Tensor"):
            return self.describe_tensor(value, path, was_there)
        if kinds.is_torch(value, "Generator"):
            return {"kind": "torch_generator", "state": value.get_state().numpy(), "device": str(value.device)}
        if type(value) in kinds.GENERATORS:
            return {"kind": "generator", "state": kinds.GENERATORS[type(value)][0](value)}
        if isinstance(value, enum.Enum):
            return {"kind": "member", "name": value.name}
        owner = getattr(value, "__self__", None) if inspect.isroutine(value) else None
        if isinstance(value, type):
            return {"kind": "type", "class": kinds.name_of(value)}
        if owner is not None and not inspect.ismodule(owner) and getattr(owner, value.__name__, None) == value:
            return {"kind": "method", "owner": self.write(owner, path), "name": value.__name__}
        for kind, (to_plain, _) in kinds.VALUES.items():
            if isinstance(value, kind):
                return {"kind": "value", "class": kinds.name_of(kind), "plain": to_plain(value)}
        if isinstance(value, Space) and was_there:  # its bounds are large, and stay as they are
            return {"kind": "space", "generator": self.write(value._np_random, f"{path}.np_random")}
        if isinstance(value, kinds.CONTAINERS):
            return self.describe_container(value, path)
        if kinds.is_transparent(type(value)):
            return {"kind": "object", "attributes": self.write_attributes(value, path)}
        raise Unsavable(f"{path}, a {type(value).__name__}")

    def is_unchanged_table(self, value: Any) -> bool:
        if self.origins is None and (checksum := table_checksum(value)) is not None:
            self.start.tables[id(value)] = checksum
            return True
        expected = self.start.tables.get(id(value))
        return self.skips_tables and expected is not None and table_checksum(value) == expected

    def view_of(self, array: Any, path: str) -> list[Any] | None:
        """Where it lies in another array, through which it can change."""
        base = array.base
        if not isinstance(base, np.ndarray) or not (base.flags.c_contiguous and base.flags.writeable and array.size):
            return None
        return [self.write(base, f"{path}.base"), array.ctypes.data - base.ctypes.data, list(array.strides)]

    def shared_by(self, tensor: Any, path: str) -> list[Any] | None:
        """The same for a tensor, such as one of a network's `state_dict`."""
        other = self.start.tensors.get(tensor.untyped_storage().data_ptr(), tensor._base)
        if other is None or not tensor.numel() or other.dtype != tensor.dtype:
            return None
        if other is tensor._base and (other.storage_offset() or not other.is_contiguous()):
            return None
        return [self.write(other, f"{path}.base"), tensor.storage_offset(), list(tensor.stride())]

    def describe_cell(self, cell: CellType, path: str) -> Node:
        """A closure may reach anything, so what can't be saved is no reason to refuse. `Surroundings` watches it."""
        with suppress(Unsavable, ValueError):
            if not isinstance(cell.cell_contents, str):  # a name or a key, as a rule
                return {"kind": "cell", "content": self.write_whole(cell.cell_contents, f"{path}.cell_contents")}
        return {"kind": "kept"}

    def describe_frame(self, table: Any, path: str) -> Node:
        frame = table if table.ndim == 2 else table.to_frame(table.name)
        parts = [frame.to_dict("tight"), [str(dtype) for dtype in frame.dtypes]]
        return {"kind": "frame", "parts": self.write(parts, path), "is_series": table.ndim == 1}

    def describe_tensor(self, tensor: Any, path: str, was_there: bool) -> Node:
        try:
            numbers = tensor.detach().cpu()
            numbers = (numbers.float() if "bfloat" in str(tensor.dtype) else numbers).numpy().flatten()
        except (TypeError, RuntimeError, ValueError):
            raise Unsavable(f"{path}, a {type(tensor).__name__} without plain numbers") from None
        return {
            "kind": "tensor",
            "numbers": numbers.view(numbers.real.dtype) if numbers.dtype.kind == "c" else numbers,
            "shape": list(tensor.shape),
            "view": None if was_there else self.shared_by(tensor, path),
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "device": str(tensor.device),
            "is_parameter": kinds.is_torch(tensor, "nn.Parameter"),
            "requires_grad": tensor.is_leaf and tensor.requires_grad,
            "grad": self.write(tensor.grad, f"{path}.grad") if tensor.is_leaf else None,
        }

    def describe_container(self, container: Any, path: str) -> Node:
        node = {
            "kind": "container",
            "items": self.write_each(container, path),
            "attributes": self.write_attributes(container, path),
            "limit": getattr(container, "maxlen", None),
        }
        if isinstance(container, dict):
            node["values"] = self.write_each(container.values(), f"{path}.values()")
        if hasattr(type(container), "default_factory"):
            node["factory"] = self.write(container.default_factory, f"{path}.default_factory")
        return node

    def write_attributes(self, value: Any, path: str) -> dict[str, Any]:
        return {name: self.write(item, f"{path}.{name}") for name, item in kinds.attributes_of(value).items()}
