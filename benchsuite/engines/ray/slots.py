"""Room for one run at a time, which Ray reserves on a node of its choice.

A slot is a placement group, so it costs no process. One that waits is what an autoscaler sees, and what a node that
joins is given.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ray.util import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from benchsuite.engines.ray.nodes import Node, Nodes
from benchsuite.worklist.words import count


class Size(NamedTuple):
    cpus: int
    gpus: float
    memory: int

    def __str__(self) -> str:
        gpus = f", {self.gpus:g} GPU" if self.gpus else ""
        memory = f", {self.memory / 1e9:,.1f} GB" if self.memory else ""
        return f"{count(self.cpus, 'CPU')}{gpus}{memory}"


@dataclass(eq=False)
class Slot:
    size: Size
    group: Any
    survey: Any  # its node's, which comes when Ray has placed it
    node: Node | None = None
    gpu: str | None = None

    @classmethod
    def request(cls, size: Size, nodes: Nodes) -> Self:
        group = placement_group([{name: amount for name, amount in zip(("CPU", "GPU", "memory"), size) if amount}])
        inside = PlacementGroupSchedulingStrategy(group)
        return cls(size, group, nodes.ask(num_cpus=1, num_gpus=size.gpus, scheduling_strategy=inside, max_retries=-1))

    @property
    def is_coming(self) -> bool:
        return self.node is None or self.node.free is None

    @property
    def is_ready(self) -> bool:
        """Not on a node that is unfit, or smaller than Ray thinks. Such a slot is kept, or it would come again."""
        return self.node is not None and (self.node.free or 0) >= self.size.cpus

    def release(self) -> None:
        remove_placement_group(self.group)
