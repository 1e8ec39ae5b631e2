"""What a workload's physics alone, and its matrix products alone, take per env step. No tuning gets below their sum."""

import tempfile
import time
import timeit
from collections import Counter
from functools import partial
from pkgutil import resolve_name

import gymnasium
from workloads import Workload

from benchsuite import Model


def physics_call(env: str) -> tuple[object, str]:
    """Where the call is that does nothing but simulate."""
    if "Bullet" in env:
        return resolve_name("pybullet"), "stepSimulation"
    entry_point = gymnasium.spec(env).entry_point
    return (resolve_name("mujoco"), "mj_step") if "mujoco" in entry_point else (resolve_name(entry_point), "step")


def product_seconds(rows: int, inner: int, columns: int) -> float:
    """The faster of torch and NumPy, at their best."""
    import torch

    tensors = torch.randn(rows, inner), torch.randn(inner, columns), torch.empty(rows, columns)
    first, second, out = (tensor.numpy() for tensor in tensors)
    calls = partial(torch.mm, *tensors[:2], out=tensors[2]), partial(first.dot, second, out)
    return min(min(timeit.repeat(call, number=5, repeat=5)) / 5 for call in calls)


def floors(work: Workload) -> dict[str, float]:
    """From the second epoch of a run. It patches modules, so give it a process of its own."""
    from benchsuite.compile import program
    from benchsuite.training.loop import Trainer

    counts: Counter = Counter()  # the physics' seconds, and the calls of each shape of product
    owner, name = physics_call(work.env)
    simulate, replay = getattr(owner, name), program.replay

    def timed(*arguments, **options):
        began = time.perf_counter()
        result = simulate(*arguments, **options)
        counts["physics"] += time.perf_counter() - began
        return result

    def counted(recording):
        run = replay(recording)
        products = (operation for operation in program.needed(recording) if operation.name in ("mm", "addmm"))
        shapes = [(item.output.shape[0], *item.arguments["mat2"].shape) for item in products]
        return lambda: counts.update(shapes) or run()

    totals = []
    Trainer.end_epoch = lambda trainer, row, end=Trainer.end_epoch: totals.append(counts.copy()) or end(trainer, row)
    setattr(owner, name, timed)
    program.replay = counted
    with tempfile.TemporaryDirectory() as folder:
        options = {"in_process": True, "total_steps": 2 * work.epoch}
        Model(work.alg, work.env, folder).compile(**options, **work.settings).fit(quiet=True)
    epoch = totals[1] - totals[0]
    physics = epoch.pop("physics")
    products = sum(calls * product_seconds(*shape) for shape, calls in epoch.items())
    return {"physics": physics / work.epoch, "products": products / work.epoch}
