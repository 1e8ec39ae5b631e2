"""What a workload's physics alone, and its matrix products alone, take per env step, with no zeros skipped."""

import tempfile
import time
import timeit
from collections import Counter
from functools import partial
from pkgutil import resolve_name

import gymnasium
from workloads import Workload

from benchsuite import Model


def time_physics(env, counts: Counter) -> None:
    """From now on, count the seconds of the call that does nothing but simulate."""

    def timed(simulate, *arguments, **options):
        began = time.perf_counter()
        result = simulate(*arguments, **options)
        counts["physics"] += time.perf_counter() - began
        return result

    if callable(env):  # the wrapped envs are all CartPole
        owner = resolve_name("gymnasium.envs.classic_control:CartPoleEnv")
        owner.step = lambda *arguments, step=owner.step: timed(step, *arguments)
    elif "classic_control" in gymnasium.spec(env).entry_point:
        resolve_name("benchsuite.algorithms:OnPolicy").collector = lambda *_: None  # so that Python calls the step
        vector = resolve_name("benchsuite.envs.classic.vector")
        vector.load_kernel = lambda *arguments, load=vector.load_kernel: partial(timed, load(*arguments))
    else:
        module, name = ("pybullet", "stepSimulation") if "Bullet" in env else ("mujoco", "mj_step")
        owner = resolve_name(module)
        setattr(owner, name, partial(timed, getattr(owner, name)))


def product_seconds(rows: int, inner: int, columns: int) -> float:
    """The fastest of torch, NumPy and our own kernel, at their best."""
    import torch

    from benchsuite.compile import record, replay

    tensors = torch.randn(rows, inner), torch.randn(inner, columns), torch.empty(rows, columns)
    first, second, out = (tensor.numpy() for tensor in tensors)
    calls = partial(torch.mm, *tensors[:2], out=tensors[2]), partial(first.dot, second, out)
    ours = replay(record(partial(torch.mm, *tensors[:2])))
    seconds = [min(timeit.repeat(call, number=5, repeat=5)) / 5 for call in calls]
    return min(*seconds, min(timeit.repeat(partial(ours, 20), number=1, repeat=5)) / 20)


def floors(work: Workload) -> dict[str, float]:
    """From the second epoch of a run. It patches modules, so give it a process of its own."""
    from benchsuite.compile import Program
    from benchsuite.compile.tiling import Axes
    from benchsuite.training.loop import Trainer

    counts: Counter = Counter()  # the physics' seconds, and the runs of each program
    time_physics(work.env, counts)
    run = Program.__call__

    def counted(program, times=1):
        counts[program] += times
        return run(program, times)

    totals = []
    Trainer.end_epoch = lambda trainer, row, end=Trainer.end_epoch: totals.append(counts.copy()) or end(trainer, row)
    Program.__call__ = counted
    with tempfile.TemporaryDirectory() as folder:
        options = {"in_process": True, "total_steps": 2 * work.epoch}
        Model(work.alg, work.env, folder).compile(**options, **work.settings).fit(quiet=True)
    epoch = totals[1] - totals[0]
    physics = epoch.pop("physics")
    Program.__call__ = run
    shapes: Counter = Counter()
    for program, runs in epoch.items():
        for axes in (Axes.of(step) for step in program.steps if step.kind == "product"):
            shapes[axes.sizes] += runs * axes.repeats
    products = sum(calls * product_seconds(*shape) for shape, calls in shapes.items())
    return {"physics": physics / work.epoch, "products": products / work.epoch}
