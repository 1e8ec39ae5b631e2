"""A job's process. It joins Ray, checks the nodes, and follows the sweep as a local one is followed."""

import logging
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import ExitStack, closing
from typing import Any

import ray

from benchsuite.engines.failures import describe_failures
from benchsuite.engines.ray.dispatching import Dispatcher
from benchsuite.engines.ray.launching import Order
from benchsuite.engines.ray.nodes import Nodes
from benchsuite.engines.ray.workspace import Workspace
from benchsuite.engines.sweep import Sweep
from benchsuite.errors import BadInput
from benchsuite.runs.claims import Claim
from benchsuite.runs.files import write_json
from benchsuite.worklist import RunTask, unfinished

PAUSE = 0.25  # between looks for a reason to stop
JOINING_PATIENCE, JOINING_LIMIT = 15.0, 90.0  # seconds; Ray takes 60 to find that this machine is not a node
CANT_JOIN = (
    "The Ray cluster at {} can't be joined: {}\n"
    "From one of its nodes, give the head's host:port. Elsewhere, give its client server's ray://host:port."
)


def main() -> None:
    _on_stop(signal.default_int_handler)  # a shell's background job would ignore Ctrl-C
    order: Order = pickle.load(sys.stdin.buffer)
    with ExitStack() as stack:
        for lock_file in order.job.lock_files:
            stack.enter_context(Claim(lock_file, wait=True))
        stack.callback(ray.shutdown)
        state: dict[str, str | None]
        try:
            threading.Thread(target=_stop_when_unwanted, args=[order], daemon=True).start()
            state = {"failures": _sweep(order)}
        except BadInput as error:
            state = {"refusal": str(error)}
        except (KeyboardInterrupt, SystemExit):
            state = {"failures": "The job was cancelled. Run the same again to resume."}
        _on_stop(signal.SIG_IGN)
        write_json(order.job.state_file, state, durable=False)
        if state.get("failures") and order.parent is None:
            print(state["failures"])
    os._exit(2 if "refusal" in state else 0)  # an orderly exit takes long if the user's modules have loaded torch


def _on_stop(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _stop_when_unwanted(order: Order) -> None:
    while order.parent in (None, os.getppid()) and not order.job.is_cancelled():
        time.sleep(PAUSE)
    os.kill(os.getpid(), signal.SIGTERM)


def _sweep(order: Order) -> str | None:
    _join(order)
    sys.path[:] = order.search_path
    runs: list[RunTask] = pickle.loads(order.runs)
    todo = unfinished(runs)
    workspace = Workspace.of(todo, order.search_path, order.command_line, order.variables)
    with closing(Nodes(order.job, workspace, todo)) as nodes:
        nodes.check_all()
        write_json(order.job.state_file, {}, durable=False)
        dispatcher = Dispatcher(order.cluster, nodes)
        with Sweep(dispatcher, runs, todo, order.quiet) as sweep:
            failures = describe_failures(dispatcher.run(todo, sweep), len(runs))
        return failures and failures + nodes.advice()


def _join(order: Order) -> None:
    address = order.cluster.address
    is_over = threading.Event()
    threading.Thread(target=_give_up_joining, args=[order, is_over], daemon=True).start()
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.WARNING)
    except Exception as error:
        raise BadInput(CANT_JOIN.format(address, error.__cause__ or error)) from None
    finally:
        is_over.set()


def _give_up_joining(order: Order, is_over: threading.Event) -> None:
    """Ray tries for many minutes if what listens there keeps silent, and can't be interrupted meanwhile."""
    address = order.cluster.address
    if is_over.wait(JOINING_PATIENCE):
        return
    print(f"Still connecting to Ray at {address}.")
    if not is_over.wait(JOINING_LIMIT - JOINING_PATIENCE):
        refusal = CANT_JOIN.format(address, f"it did not answer within {JOINING_LIMIT:g} s.")
        write_json(order.job.state_file, {"refusal": refusal}, durable=False)
        os._exit(2)
