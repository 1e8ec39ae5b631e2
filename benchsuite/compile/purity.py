"""Show that a call is a pure function of its tensors and of Python values that can be guarded.

Each Python function that the call enters is examined before its first instruction. It must change nothing, and all
that its names can reach must be a tensor, a guarded value, Python code or a known pure function. By induction the next
call then takes the same path. An impure function is stopped before it has had any effect.
"""

import dis
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from types import CodeType, FrameType
from typing import Any, TypeVar

from benchsuite.collector import collector_paused
from benchsuite.compile.guards import Guards, Live
from benchsuite.compile.recording import Untraceable, outside
from benchsuite.envs.installed import is_installed

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# These compute on tensors and nothing else. What they read of their objects is guarded all the same.
NETWORKS = (
    "torch.nn.", "benchsuite.nn.actors", "benchsuite.nn.distributions", "benchsuite.nn.encoders",
    "benchsuite.nn.layers", "benchsuite.nn.networks", "benchsuite.nn.streams", "benchsuite.nn.modules",
    "benchsuite.nn.mixers", "benchsuite.nn.teams",
)  # fmt: skip
TRUSTED = (
    *NETWORKS, "torch._jit_internal", "torch._tensor", "torch._VF", "torch.autograd", "torch.distributions",
    "torch.functional", "torch.overrides", "torch.utils._contextlib", "benchsuite.envs.spaces",
)  # fmt: skip
FOLLOWED = (
    *NETWORKS, "benchsuite.algorithms", "benchsuite.learning.learner", "benchsuite.learning.optimizers",
    "benchsuite.learning.targets", "torch.distributions",
)  # fmt: skip
BYSTANDERS = ("benchsuite.compile", "benchsuite.scheduling")  # the recorder, and signal handlers
LIBRARIES = frozenset({"benchsuite", "gymnasium", "numpy", "pydantic", "torch", *sys.stdlib_module_names})

GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
EFFECTS = frozenset({"STORE_GLOBAL", "DELETE_ATTR", "DELETE_GLOBAL", "DELETE_SUBSCR"})
BACK_DOORS = frozenset({"__dict__", "__getattribute__", "__globals__", "__setattr__", "__setitem__"})
OWN_GRADIENTS = {("torch.autograd.function", "apply"), ("torch._tensor", "register_hook")}
CONSTRUCTORS = ("__init__", "__post_init__")
# Of the methods of torch's modules and the functions of `torch.nn.utils`, those that are known to change no module.
READERS = frozenset({
    "__contains__", "__getattr__", "__getitem__", "__init__", "__iter__", "__len__", "<genexpr>", "_wrapped_call_impl",
    "buffers", "children", "forward", "get_buffer", "get_parameter", "get_parametrized", "get_submodule", "items",
    "keys", "modules", "named_buffers", "named_children", "named_modules", "named_parameters", "parameters",
    "parameters_to_vector", "values",
})  # fmt: skip


_trusted: set[CodeType] = set()


def trusted(function: Function) -> Function:
    """Marks a function of ours that a user's traced code may call, since all that it changes is in tensors."""
    _trusted.add(function.__code__)
    return function


@dataclass
class Proof:
    """What a call is pure under."""

    values: Guards = field(default_factory=Guards)
    """All that a user's code can have read."""
    structure: Guards = field(default_factory=Guards)
    """What our code and torch's has read: layers, hooks and parameters."""
    codes: set[CodeType] = field(default_factory=set)
    """The functions that were examined."""


def examined(function: Callable[[], Result], proof: Proof) -> Callable[[], Result]:
    """The same call, which adds to `proof` all that it reads. It raises Untraceable where that can't be done."""

    def call() -> Result:
        examiner = _Examiner(proof.values)
        previous = sys.gettrace()
        with collector_paused():  # finalisers would look like calls that the function makes
            sys.settrace(examiner.entered)
            try:
                result = function()
            finally:
                sys.settrace(previous)
        with outside():
            if not proof.values.hold():
                raise Untraceable("it changes Python state")
            for owner, code in examiner.methods.values():
                texts = {text for text in code.co_consts if isinstance(text, str)}  # torch's modules use `getattr`
                proof.structure.follow(owner, "self", _names(code) | texts, strict=False)
        proof.codes.update(frame.f_code for frame in examiner.examined if frame)
        return result

    return call


class _Examiner:
    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.examined: set[FrameType | None] = set()
        self.methods: dict[tuple[int, CodeType], tuple[Any, CodeType]] = {}  # the trusted ones that ran

    def entered(self, frame: FrameType, event: str, argument: Any) -> Any:
        module, code = frame.f_globals.get("__name__") or "", frame.f_code
        owner = frame.f_locals.get("self")
        if module.startswith(BYSTANDERS) or isinstance(owner, Live):
            return None
        if (module, code.co_name) in OWN_GRADIENTS:
            raise Untraceable("it has a backward pass or a gradient hook of its own")
        if (module, code.co_name) == ("torch.autograd", "backward"):
            raise Untraceable("it calls backward(), whose gradients last")
        caller_is_examined = frame.f_back in self.examined
        may_change_module = module.startswith(("torch.nn.modules", "torch.nn.utils")) and code.co_name not in READERS
        if caller_is_examined and may_change_module:
            raise Untraceable(f"it calls {code.co_qualname}, which may change a module")
        is_library = module.partition(".")[0] in LIBRARIES and is_installed(module)
        is_trusted = module.startswith(TRUSTED) or code in _trusted
        if not is_library or (caller_is_examined and not is_trusted):
            self.examine(frame)
        elif owner is not None and module.startswith(FOLLOWED):
            self.methods[id(owner), code] = owner, code
        frame.f_trace_lines = False
        return self.returning if caller_is_examined else None

    def examine(self, frame: FrameType) -> None:
        code = frame.f_code
        if effect := _effect(code):
            raise Untraceable(f"{code.co_qualname} {effect}")
        self.examined.add(frame)
        for name in _globals(code):
            value = self.guards.entry(frame.f_globals, name)
            value = value if name in frame.f_globals else frame.f_builtins.get(name)
            self.guards.follow(value, name, _names(code), strict=True)
        for name, value in list(frame.f_locals.items()):
            is_being_built = code.co_name in CONSTRUCTORS and name == code.co_varnames[0]
            if name in code.co_freevars:
                self.guards.follow(value, name, _names(code), strict=True)
            elif is_being_built:
                self.guards.follow(type(value), name, _names(code), strict=True)
            else:
                self.hand_over(value, name, code)

    def returning(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "return" and frame.f_code.co_name != "__new__":
            assert frame.f_back is not None
            self.hand_over(value, f"the result of {frame.f_code.co_qualname}", frame.f_back.f_code)
        return self.returning

    def hand_over(self, value: Any, path: str, code: CodeType) -> None:
        # An iterator that is handed over was made within the call. One that lasts is met where it is kept.
        if isinstance(value, Iterator):
            self.guards.follow_items(value, path, _names(code))
        else:
            self.guards.follow(value, path, _names(code), strict=True)


@cache
def _names(code: CodeType) -> frozenset[str]:
    """The attributes that it can read. Its own name leads to its closure."""
    stores_items = any(item.opname in ("STORE_SUBSCR", "STORE_SLICE") for item in dis.get_instructions(code))
    return frozenset({*code.co_names, code.co_name, "__call__", *["__setitem__"] * stores_items})


@cache
def _globals(code: CodeType) -> list[str]:
    return [item.argval for item in dis.get_instructions(code) if item.opname in GLOBAL_LOADS]


@cache
def _effect(code: CodeType) -> str | None:
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        is_outer = operation in ("STORE_DEREF", "DELETE_DEREF") and name in code.co_freevars
        if is_outer or (operation == "STORE_ATTR" and code.co_name not in CONSTRUCTORS):
            return f"sets {name}"
        if operation in EFFECTS:
            return "may change Python state"
        if operation == "MATCH_CLASS":
            return "matches a class pattern, which reads attributes that it does not name"
        if operation == "IMPORT_NAME":
            return f"imports {name}"
    return next((f"uses {name}" for name in code.co_names if name in BACK_DOORS), None)
