"""From objects to a table of nodes, which is plain data. A reference to a node is a tuple of its index."""

import enum
import inspect
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import Space

from benchsuite.data.holdings import kinds
from benchsuite.data.holdings.kinds import PLAIN, Unsavable

Node = dict[str, Any]


class Writer:
    def __init__(self, origins: Mapping[int, str] | None, foreign: Mapping[int, str]) -> None:
        """Both map ids to paths: of the objects that were there at the start, and of those that others save.

        Without `origins`, this is the start.
        """
        self.origins, self.foreign = origins, foreign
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
        if id(value) in self.foreign or (was_there and kinds.is_stateless(value)):
            return {"kind": "kept"}
        if was_there and kinds.saves_itself(value):
            return {"kind": "declared", "state": self.write(value.state_dict(), f"{path}.state_dict()")}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return {"kind": "array", "numbers": value.copy() if isinstance(value, np.generic) else np.array(value)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "cOSU":
            items = self.write_each(value.ravel().tolist(), path)
            return {"kind": "cells", "items": items, "dtype": value.dtype.str, "shape": list(value.shape)}
        if kinds.is_torch(value, "Tensor"):
            return self.describe_tensor(value, path)
        if kinds.is_torch(value, "Generator"):
            return {"kind": "torch_generator", "state": value.get_state().numpy(), "device": str(value.device)}
        if type(value) in kinds.GENERATORS:
            return {"kind": "generator", "state": kinds.GENERATORS[type(value)][0](value)}
        if isinstance(value, enum.Enum):
            return {"kind": "member", "name": value.name}
        if isinstance(value, type):
            return {"kind": "type", "class": kinds.name_of(value)}
        if inspect.ismethod(value) and getattr(value.__self__, value.__name__, None) == value:
            return {"kind": "method", "owner": self.write(value.__self__, path), "name": value.__name__}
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

    def describe_tensor(self, tensor: Any, path: str) -> Node:
        try:
            numbers = tensor.detach().cpu()
            numbers = (numbers.float() if "bfloat" in str(tensor.dtype) else numbers).numpy().copy()
        except (TypeError, RuntimeError, ValueError):
            raise Unsavable(f"{path}, a {type(tensor).__name__} without plain numbers") from None
        return {
            "kind": "tensor",
            "numbers": self.write(numbers, f"{path}.numpy()"),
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
