"""The driver's view of the nodes: whether each can make the job's runs, and an agent on those that do."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from benchsuite.engines.ray import survey
from benchsuite.engines.ray.agent import Agent, Start
from benchsuite.engines.ray.jobs import Job
from benchsuite.engines.ray.workspace import Workspace
from benchsuite.errors import BadInput
from benchsuite.runs import provenance
from benchsuite.scheduling.scheduler import modules_to_preload
from benchsuite.worklist import RunTask

CLOSING_SECONDS = 60.0
MOST_FALSE_STARTS = 3  # of a node's agent
ray.cloudpickle.register_pickle_by_value(survey)
_survey: Any = ray.remote(survey.survey)
_agent: Any = ray.remote(Agent)


@dataclass(eq=False)
class Node:
    id: str
    name: str
    agent: Any = None  # none on a node that can't make the runs
    call: Any = None  # the one that the agent has yet to answer
    free: int | None = None  # cores, once the agent has told of them
    variables: dict[str, str] = field(default_factory=dict)  # likewise
    starts: list[Start] = field(default_factory=list)  # for the next call


class Nodes:
    def __init__(self, job: Job, workspace: Workspace, runs: list[RunTask]) -> None:
        self.job, self.workspace, self.preload = job, workspace, modules_to_preload(runs)
        of_envs = {name: version for task in runs for name, version in task.variant.code.packages.items()}
        self.versions = dict(provenance.machine_with(of_envs)["versions"])
        del self.versions["python"]  # which Ray checks
        self.needed = {"torch", "numpy", "gymnasium", *of_envs}
        self.with_copies: dict[str, None] = {}  # the names of nodes
        self.first_stamps = self._stamps()
        self.open: dict[str, Node] = {}
        self.closing: list[Any] = []
        self.false_starts: Counter[str] = Counter()
        self.has_worked = False  # on any node
        self.resources = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        """Of the nodes that were there at the start."""

    def ask(self, **placement: Any) -> Any:
        """Have a node survey itself."""
        folders = _texts(self.job.folders), _texts(self.workspace.folders)
        return _survey.options(**placement).remote(*folders, list(self.versions))

    def check_all(self) -> None:
        """Before any run starts. Nodes without CPUs, as a head often is, get no runs."""
        workers = [node_id for node_id, resources in self.resources.items() if resources.get("CPU")]
        for answer in [self.ask(num_cpus=0, scheduling_strategy=_on(node_id)) for node_id in workers]:
            try:
                self._copy_for(ray.get(answer))
            except RayTaskError:
                raise
            except RayError:  # it has just been lost
                continue

    def reach(self, found: dict[str, Any]) -> Node:
        """The node that gave this survey."""
        node_id, name = found["id"], found["name"]
        if node_id not in self.open:
            try:
                copy = self._copy_for(found)
            except BadInput as error:
                self._pass_over(node_id, name, str(error))
            else:
                placed = _agent.options(num_cpus=0, scheduling_strategy=_on(node_id))
                agent = placed.remote(self.workspace, copy, self.preload)
                self.open[node_id] = Node(node_id, name, agent, agent.greet.remote())
                if copy:
                    self.with_copies[name] = None
        return self.open[node_id]

    def _copy_for(self, found: dict[str, Any]) -> Any:
        """The copy of the project that a node needs, if any. Raises BadInput if it can't make the runs."""
        try:
            self._check(found)
            stamps = zip(found["stamps"], self.first_stamps, self._stamps())
            return None if all(there in here for there, *here in stamps) else self._copy
        except BadInput as error:
            raise BadInput(f"The Ray node {found['name']} {error}") from None

    def _check(self, found: dict[str, Any]) -> None:
        for log_dir, obstacle in zip(self.job.log_dirs, found["obstacles"]):
            if obstacle:
                raise BadInput(
                    f"{obstacle} the log folder {log_dir}. Choose a log_dir on a file system that this machine and all "
                    "nodes have at the same path."
                )
        if not found["has_benchsuite"]:
            raise BadInput("has no benchsuite. Install it beside Ray on every node.")
        if missing := sorted(self.needed - found["versions"].keys()):
            raise BadInput(f"lacks {' and '.join(missing)}. Install the same packages as on this machine.")
        for package, there in found["versions"].items():
            here = self.versions[package]
            if there.partition("+")[0] != here.partition("+")[0]:  # a head may have the build for processors alone
                raise BadInput(f"has {package} {there}, but this machine has {here}. Install the same on both.")

    def _stamps(self) -> list[int | None]:
        return list(map(survey.stamp, _texts(self.workspace.folders)))

    @cached_property
    def _copy(self) -> Any:
        return ray.put(self.workspace.pack(shared=self.job.log_dirs))

    def advice(self) -> str:
        """For a sweep in which runs failed."""
        if not self.with_copies:
            return ""
        return (
            f"\n\nThe Ray node {next(iter(self.with_copies))} does not share your project, so its runs worked in a "
            "copy at another path. An absolute path, a link or a path that leaves the project leads to that node's "
            "own files."
        )

    def leave(self, node: Node) -> None:
        del self.open[node.id]
        if node.agent:
            folder = self.job.written_folder / str(len(self.closing) + 1)
            self.closing.append(node.agent.close.remote(folder))

    def lose(self, node: Node, error: RayError) -> None:
        del self.open[node.id]
        ray.kill(node.agent)  # it may only be cut off
        if node.free is None:
            self.false_starts[node.id] += 1
            if self.false_starts[node.id] == MOST_FALSE_STARTS:
                self._pass_over(node.id, node.name, f"The Ray node {node.name} can't start benchsuite:\n{error}\n")

    def _pass_over(self, node_id: str, name: str, reason: str) -> None:
        if not self.has_worked and not any(node.agent for node in self.open.values()):
            raise BadInput(reason)
        print(f"{reason} It gets no runs.")
        self.open[node_id] = Node(node_id, name, free=0)

    def close(self) -> None:
        for node in list(self.open.values()):
            self.leave(node)
        with suppress(RayError):
            ray.wait(self.closing, num_returns=len(self.closing) or 1, timeout=CLOSING_SECONDS)
        if self.job.written_folder.exists():
            print(
                f"Runs wrote files into the nodes' copies of the project. They are kept in {self.job.written_folder}."
            )


def _on(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def _texts(paths: Iterable[Any]) -> list[str]:
    return list(map(str, paths))
