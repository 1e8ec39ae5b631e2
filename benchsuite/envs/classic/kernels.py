"""Loops over the envs' records, which Numba turns into code that runs without it. Only compiling imports this."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.np.numpy_support import carray

from benchsuite.envs.classic import physics
from benchsuite.envs.classic.physics import clipped, jitable
from benchsuite.envs.classic.records import BAD_ACTION, ENDED, FULL, NOT_FINITE, STARTS, TAPE
from benchsuite.machine_code.objects import target_machine

C_LIBRARY = {"sin", "cos", "pow", "powf", "fmod", "trunc"}  # what every process has


@jitable
def _to_env(env: Any) -> Any:
    """As `ActionLayout.to_env`, for bounds around 0."""
    if env.choices:
        return np.trunc(env.choice)
    return np.float32(clipped(env.choice * env.bound, -env.bound, env.bound))


@jitable
def _is_finite(env: Any) -> bool:
    total = env.reward
    for column in range(len(env.reached)):
        total += env.reached[column]
    return math.isfinite(total)


@jitable
def _keep_books(env: Any) -> None:
    """Note the step. If it ends the episode, note that too, and begin the next."""
    env.tape[env.taped] = env.action
    env.taped += 1
    env.total += env.reward
    env.ended = env.terminated or env.steps >= env.time_limit
    for column in range(len(env.reached)):
        env.observation[column] = env.reached[column]
    if not env.ended:
        return
    slot = env.used
    env.used += 1
    env.end_times[slot], env.end_totals[slot], env.end_steps[slot] = env.taped, env.total, env.steps
    env.total, env.steps = 0.0, 0
    for column in range(len(env.state)):
        env.state[column] = env.start_states[slot, column]
    for column in range(len(env.observation)):
        env.observation[column] = env.start_observations[slot, column]


def object_code(task: str, record: np.dtype[Any]) -> bytes:
    """Its functions take the address of the records and their number, and return flags."""
    move = getattr(physics, task)

    @jitable
    def take_action(env: Any) -> int:
        if env.choices and not (0 <= env.action < env.choices and env.action == np.trunc(env.action)):
            return BAD_ACTION
        move(env)
        env.steps += 1
        return 0

    def step(envs: Any, count: int) -> int:
        """The active envs take their `action`."""
        flags = 0
        for index in range(count):
            env = envs[index]
            if env.is_active:
                flags |= take_action(env)
        return flags

    @jitable
    def advance_all(envs: Any, count: int) -> int:
        """All that `VectorEnv.step` does."""
        flags = 0
        for index in range(count):
            env = envs[index]
            env.action = _to_env(env)
            flags |= take_action(env)
            if not _is_finite(env):
                flags |= NOT_FINITE
            _keep_books(env)
            if env.ended:
                flags |= ENDED
            if env.used == STARTS or env.taped == TAPE:
                flags |= FULL
        return flags

    def advance(envs: Any, count: int) -> Any:
        return advance_all(envs, count)

    def advance_in_program(envs: Any, count: int) -> int:
        """After a fault the records stay as they are, for the message."""
        first = envs[0]
        if not first.flags & (NOT_FINITE | BAD_ACTION):
            first.flags |= advance_all(envs, count)
        return 0

    loops = {loop.__name__: loop for loop in (step, advance, advance_in_program)}
    module = binding.parse_assembly("")
    for name, loop in loops.items():
        module.link_in(_module(name, loop, record))
    return _without_runtime(module, set(loops))


def _module(name: str, loop: Any, record: np.dtype[Any]) -> Any:
    """LLVM's code for a C function of this name."""
    inner = jitable(loop)
    signature = numba.int64(numba.types.voidptr, numba.int64)
    compiler = numba.cfunc(signature, error_model="numpy")
    function = compiler(lambda address, count: inner(carray(address, count, record), count))
    module = binding.parse_assembly(function.inspect_llvm())
    module.get_function(function.native_name).name = name
    return module


def _without_runtime(module: Any, exported: set[str]) -> bytes:
    """Numba's code for reporting errors is never reached, and optimising drops it, with its calls into Numba."""
    for part in (*module.functions, *module.global_variables):
        if not part.is_declaration and part.name not in exported:
            part.linkage = "internal"
    machine = target_machine()
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    needed = {part.name for part in (*module.functions, *module.global_variables) if part.is_declaration}
    if missing := [name for name in needed - C_LIBRARY if not name.startswith("llvm.")]:
        raise RuntimeError(f"Numba {numba.__version__} made code that needs {missing}. Set fast_envs=False.")
    return bytes(machine.emit_object(module))
