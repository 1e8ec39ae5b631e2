"""A digest of the user's own code, and of all that it reaches outside installed packages.

It reads bytecode, so comments, docstrings and line numbers don't count, and a function from a notebook
gives the same digest in a worker. Installed code counts by name.

It has two passes. The first follows names, and gives `named`. The second takes what the first could not follow: whole
modules that are searched at run time, and state that pickling does not show. Most code leaves nothing for it. Run
folders are found by these digests, so the first pass must never change what it gives for a `literal` fingerprint.
"""

import dataclasses
import dis
import io
import os
import random
import re
import struct
import sys
import threading
import types
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from operator import attrgetter
from pathlib import PurePath
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from pydantic import BaseModel

from benchsuite.annotations import ANNOTATORS, own_annotations
from benchsuite.envs.installed import SCRIPT_MODULE, is_installed, portable, project_root
from benchsuite.envs.naming import named_arguments
from benchsuite.envs.source import loaded_spec
from benchsuite.experiment import bytecode, objects
from benchsuite.experiment.bytecode import Chain
from benchsuite.experiment.first_settings import first_hash_method
from benchsuite.experiment.instructions import handlers, own_instructions
from benchsuite.pickling import ALIASES
from benchsuite.runs.digests import digest
from benchsuite.runs.secrets import secrets_in

PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
SPACE_CACHES = ("_np_random", "low_repr", "high_repr")  # filled when a space is first sampled or printed
GENERATED = re.compile(r"__\w+__|_abc_\w+|_is_protocol|_(member|value2member|unhashable|hashable)\w+_")
SCRIPTS = ("__main__", SCRIPT_MODULE)
SEARCHES = {"globals", "eval", "exec"}  # built-ins that reach any global
ANNOTATION_READERS = {"__annotations__", "get_annotations", "get_type_hints"}
STATELESS = (type(threading.Lock()), type(threading.RLock()), threading.Condition, threading.Event, threading.Thread)
SESSION_NAMES = re.compile(r"_|_+\d*|_i+\d*|_[dio]h|In|Out|exit|quit|get_ipython|open")  # IPython's own


@dataclasses.dataclass
class Reach:
    """What a fingerprint met on its way."""

    modules: set[str] = dataclasses.field(default_factory=set)
    """The user's modules that it entered."""
    searched: set[str] = dataclasses.field(default_factory=set)
    """Those of them in which the code may look up any name."""
    packages: set[str] = dataclasses.field(default_factory=set)
    """The installed top-level modules that it stopped at."""
    texts: set[str] = dataclasses.field(default_factory=set)
    secrets: set[str] = dataclasses.field(default_factory=set)
    caches: set[str] = dataclasses.field(default_factory=set)
    """Functions that remember their results."""
    unreadable: set[str] = dataclasses.field(default_factory=set)
    """Objects whose state can't be read. With one, no two fingerprints are equal."""
    searches_modules: bool = False
    """Whether the code uses `sys.modules` or `__import__`."""
    imports_by_name: bool = False
    script_globals: dict[str, Any] = dataclasses.field(default_factory=dict)
    """All that a script's code may look up by name."""
    script_functions: list[types.FunctionType] = dataclasses.field(default_factory=list)
    """Those of the script's functions that do so."""
    command_line: list[str] = dataclasses.field(default_factory=list)
    """`sys.argv`, if the code reads it."""
    definitions: dict[str, str] = dataclasses.field(default_factory=dict)
    """The bytecode's digest of each named function in a script or a notebook."""


class Fingerprint:
    """`value` is the digest. `parts` has one for each global that was reached, to tell the user what changed.

    Paths inside the project's `root` count from there, and of objects such as argparse's only the fields that are read
    count. A `literal` fingerprint takes both as they are, and has no second pass. It names run folders whose config has
    no `code`.
    """

    def __init__(self, subject: Any, root: str | None = None, literal: bool = False) -> None:
        self.root, self.literal = root or project_root(), literal
        self.parts: dict[str, str] = {}
        self.constants: dict[str, str] = {}  # the numbers and texts of searched modules
        self.reach = Reach()
        self._open: list[int] = []
        self._done: dict[int, tuple[Any, str]] = {}
        self._seen: set[tuple[int, str]] = set()  # names in namespaces
        self._later: deque[Callable[[], Any]] = deque()
        self._classes: list[type] = []  # the user's
        self._place = ""  # the name through which the walk came
        self._skips_outputs = False
        self.named = digest(self._walk(subject))
        self.named_parts = dict(self.parts)  # before the second pass adds to them
        rest = []
        while self._later and not literal:
            try:
                found = self._later.popleft()()
            except Exception as error:  # such as a sparse tensor, or objects nested too deeply
                self._open.clear()
                found = self._unreadable(f"{self._place or 'an argument'} ({type(error).__name__})")
            if found is not None:
                rest.append(digest(found))
        self.value = digest([self.named, rest]) if rest else self.named

    @property
    def reached(self) -> list[Any]:
        """Every object that it met, but for numbers and texts."""
        return [value for value, _ in self._done.values()]

    def _walk(self, value: Any) -> Any:
        if type(value) is str:
            return self._text(value)
        if type(value) in PLAIN:
            return value
        if id(value) in self._open:
            return "cycle"
        if id(value) not in self._done:
            self._open.append(id(value))
            self._done[id(value)] = value, digest(self._describe(value))  # kept alive, so that its id stays its own
            self._open.pop()
        return self._done[id(value)][1]

    def _text(self, text: str) -> Any:
        self.reach.texts.add(text)
        if re.search(r"-v\d+$", text) and text in gymnasium.registry:
            return text, self._walk(gymnasium.registry[text])  # the code may pass it to gymnasium.make
        return text if self.literal else portable(text, self.root)

    def _note_secrets(self, name: Any, value: Any) -> None:
        if isinstance(name, str) and type(value) in (str, int):
            self.reach.secrets |= secrets_in(value, name)

    def _is_installed(self, module: str | None) -> bool:
        if is_installed(module):
            self.reach.packages.add(str(module).partition(".")[0])
            return True
        self.reach.modules.add(module or "__main__")
        return False

    def _describe(self, value: Any) -> Any:
        walk = self._walk
        if type(value) in (list, tuple):
            return type(value).__name__, [walk(item) for item in value]
        if type(value) is dict:
            for key, item in value.items():
                self._note_secrets(key, item)
            return [(walk(key), walk(item)) for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(repr(walk(item)) for item in value)
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return str(value.dtype), value.shape, digest(value.tobytes())
        if isinstance(value, EnvSpec):
            return self._spec(value)
        if isinstance(value, ALIASES):
            self._later.append(lambda: walk([value.__value__]))
        if isinstance(value, types.CodeType):
            return self._code(value)
        if isinstance(value, types.ModuleType):
            if self._is_installed(value.__name__):
                return value.__name__
            self.reach.searched.add(value.__name__)
            return self._names(vars(value), vars(value), value.__name__)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.MethodType):
            return walk(value.__func__), walk(value.__self__)
        if isinstance(value, property | cached_property):
            return [walk(getattr(value, part, None)) for part in ("fget", "fset", "func")]
        if callable(value) and "__wrapped__" in dir(value):  # staticmethod, classmethod, functools.cache
            return self._wrapper(value)
        if self._skips_outputs and objects.is_output(value):
            return None
        return walk(type(value)), self._instance(value)

    def _code(self, code: types.CodeType) -> Any:
        steps = []
        for item in dis.get_instructions(code) if self.literal else own_instructions(code):
            operand = item.argval  # constants are resolved, which leaves docstrings out
            if item.opname == "KW_NAMES" and not self.literal:  # Python 3.11 leaves these unresolved
                operand = code.co_consts[item.arg or 0]
            if item.opname in ("LOAD_CONST", "RETURN_CONST") or not isinstance(operand, str):
                operand = self._walk(operand)
            if item.opname != "EXTENDED_ARG":
                steps.append((item.opname, operand))
        if self.literal:
            return steps, code.co_varnames
        return steps, code.co_varnames, code.co_argcount, handlers(code)

    def _spec(self, spec: EnvSpec) -> Any:
        wrappers = [(wrapper.entry_point, wrapper.kwargs) for wrapper in spec.additional_wrappers]
        for entry_point in (spec.entry_point, *(entry_point for entry_point, _ in wrappers)):
            if isinstance(entry_point, str):
                self._is_installed(entry_point.partition(":")[0])
        return self._walk([loaded_spec(spec).entry_point, spec.kwargs, spec.max_episode_steps, wrappers])

    def _wrapper(self, value: Any) -> Any:
        if hasattr(value, "cache_info"):
            self.reach.caches.add(f"{value.__module__}.{value.__qualname__}")
        if objects.is_users_class(type(value)):  # the user's own decorator, with its arguments
            self._later.append(lambda: self._walk([type(value), getattr(value, "__dict__", None)]))
        return type(value).__name__, self._walk(value.__wrapped__)

    def _instance(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return value.name, self._walk(value.value)
        if isinstance(value, np.random.Generator):
            return self._generator(value)
        if isinstance(value, np.random.RandomState | random.Random):
            self._later.append(partial(objects.random_state, value))
            return None
        if isinstance(value, gymnasium.Space):
            return self._walk({name: item for name, item in vars(value).items() if name not in SPACE_CACHES})
        if isinstance(value, BaseModel):
            return self._walk(dict(value))
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return self._walk(value.detach().cpu().numpy())
        if not self.literal and (value is os.environ or objects.only_reports(value)):  # runs record their variables
            return None
        if isinstance(value, PurePath) and self._text(str(value)) != str(value):
            return self._text(str(value))
        if isinstance(value, partial):
            for name, item in named_arguments(value):
                self._note_secrets(name, item)
        try:  # what pickle would save is what makes the object what it is
            recipe = value.__reduce_ex__(4)
        except Exception:
            self._later.append(partial(self._unpicklable, value, self._place))
            return None
        if objects.chooses_its_state(type(value)):
            self._later.append(lambda: self._walk(object.__getstate__(value)))
        return self._recipe(recipe)

    def _recipe(self, recipe: Any) -> Any:
        if isinstance(recipe, str):
            return recipe
        return [self._walk(list(part) if isinstance(part, Iterator) else part) for part in recipe[1:5]]

    def _generator(self, generator: np.random.Generator) -> int | None:
        """Its state moves on. Its seed, if the user gave one, is what they edit."""
        sequence = generator.bit_generator.seed_seq
        seed, spawn_key = getattr(sequence, "entropy", None), getattr(sequence, "spawn_key", ())
        if isinstance(seed, int) and seed >= 2**64:  # drawn by the system
            return None
        if spawn_key or not isinstance(seed, int):
            self._later.append(lambda: self._walk([seed, spawn_key] if sequence else generator.bit_generator.state))
        return seed if isinstance(seed, int) else None

    def _unpicklable(self, value: Any, place: str) -> Any:
        self._place = place
        if isinstance(value, STATELESS):
            return None
        if isinstance(value, io.IOBase):  # a file that it reads is then among the texts, which runs check
            return self._walk(getattr(value, "name", None)) if not value.closed and value.readable() else None
        if isinstance(value, threading.local):
            return self._walk(vars(value))
        if isinstance(value, struct.Struct):
            return value.format
        if isinstance(value, weakref.ref):
            return self._walk([value()])
        with suppress(Exception):  # patterns, read-only dicts and dicts' views
            return self._recipe(cloudpickle.Pickler.dispatch_table[type(value)](value))
        if objects.is_pure_python(type(value)):
            return self._walk(object.__getstate__(value))
        return self._unreadable(f"{place or 'an argument'} (a {type(value).__name__})")

    def _unreadable(self, description: str) -> str:
        self.reach.unreadable.add(description)
        return uuid.uuid4().hex

    def _class(self, kind: type) -> Any:
        if objects.importable(kind) and self._is_installed(kind.__module__):
            return kind.__module__.partition(".")[0], kind.__qualname__
        self._classes.append(kind)
        members = {}
        for name, member in vars(kind).items():
            if name in ANNOTATORS:
                continue
            if not GENERATED.fullmatch(name) or isinstance(member, types.FunctionType):
                members[name] = member
            elif isinstance(member, staticmethod | classmethod) and objects.is_users(member.__func__):
                self._later.append(partial(self._walk, member))
        if objects.is_users_class(type(kind)):
            self._later.append(partial(self._walk, type(kind)))
        if issubclass(kind, BaseModel):
            members |= {
                name: kind.model_fields[name].get_default(call_default_factory=True)
                for name in own_annotations(kind)
                if name in kind.model_fields
            }
            self._later.append(partial(self._models_extras, kind))
            if "__hash__" in members and not objects.is_users(members["__hash__"]):
                generated = members.pop("__hash__")  # it changes whenever a built-in setting is added
                if self.literal:
                    members["__hash__"] = first_hash_method(kind, generated)
        return (
            kind.__name__,
            [self._walk(base) for base in kind.__bases__],
            self._names(members, members, kind.__name__, hidden=True),
        )

    def _models_extras(self, kind: type[BaseModel]) -> Any:
        """What pydantic keeps apart from a class's members: validators in annotations, and private defaults."""
        fields = [field for name, field in kind.model_fields.items() if name in own_annotations(kind)]
        validators = [item for field in fields for item in objects.functions_in(*field.metadata, field.annotation)]
        private = {name: (item.default, item.default_factory) for name, item in kind.__private_attributes__.items()}
        return self._walk([validators, private]) if validators or private else None

    def _function(self, function: types.FunctionType) -> Any:
        code, namespace = function.__code__, function.__globals__
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # a cell that is still empty
                cells[name] = cell.cell_contents
        if self._is_installed(namespace.get("__name__")):  # a decorator's wrapper may still hold the user's code
            is_wrapper = "<locals>" in code.co_qualname
            return function.__qualname__, [self._walk(cell) for cell in cells.values()] if is_wrapper else None

        names = list(dict.fromkeys(name for part in bytecode.codes(code) for name in part.co_names))
        instructions = bytecode.instructions_of(code)
        uses = bytecode.chains(instructions)
        loaded = [item.argval for item in instructions if item.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        imports = list(bytecode.imports(instructions, namespace.get("__package__")))
        self._look_for_searches(function, loaded, uses)
        if bytecode.reads_arguments(instructions):
            self._later.append(self._arguments)
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ())))
        for name, value in defaults.items():
            self._note_secrets(name, value)
        self.reach.packages.update(bytecode.installed_imports(instructions))
        self.reach.imports_by_name |= not {"import_module", "__import__"}.isdisjoint(names)
        if namespace.get("__name__") in SCRIPTS and "<" not in code.co_qualname:
            self.reach.definitions[code.co_qualname] = self._walk(code)
        for name, value in (cells | {name: namespace[name] for name in loaded if name in namespace}).items():
            self._note_secrets(name, value)
            self._follow_later(value, uses[name])
        for _, variables in imports:
            for name, (module, start) in variables.items():
                self._follow_later(module, {start + chain for chain in uses[name]})
        return (
            self._walk(code),
            self._walk([function.__defaults__, function.__kwdefaults__, vars(function)]),
            [self._reach(value, names, uses[name]) for name, value in cells.items()],
            self._names(namespace, loaded, "", names, uses.get),
            [self._reach(module, names, None) for module, _ in imports],
        )

    def _arguments(self) -> Any:
        self.reach.command_line = list(sys.argv)
        self.reach.secrets |= secrets_in(sys.argv)
        return self._walk(sys.argv[1:]) if sys.argv[1:] else None

    def _names(
        self,
        namespace: Any,
        chosen: Any,
        owner: str,
        attributes: list[str] | None = None,
        uses_of: Callable[[str], set[Chain] | None] = lambda name: None,
        hidden: bool = False,
    ) -> Any:
        reached, outer_place = {}, self._place
        for name in sorted(set(chosen) & set(namespace)):
            if hidden or not name.startswith("__"):
                self._place = place = f"{owner}.{name}".lstrip(".")
                self._note_secrets(name, namespace[name])
                self._seen.add((id(namespace), name))
                reached[name] = self.parts[place] = digest(self._reach(namespace[name], attributes, uses_of(name)))
        self._place = outer_place
        return reached

    def _reach(self, value: Any, attributes: list[str] | None, uses: set[Chain] | None) -> Any:
        """Of a module of the user's, only the attributes that the code names. Of a record, only the fields it reads."""
        if not self.literal and uses is not None and objects.reads_only_fields(value, uses):
            fields = {chain[0] for chain in uses}
            return self._names(vars(value), fields, self._place, None, partial(bytecode.after, uses), hidden=True)
        if attributes is None or not self._is_users_module(value) or id(value) in self._open:
            return self._walk(value)
        self._open.append(id(value))
        reached = self._names(vars(value), attributes, value.__name__, attributes, partial(bytecode.after, uses))
        self._open.pop()
        return reached

    def _is_users_module(self, value: Any) -> bool:
        return isinstance(value, types.ModuleType) and not self._is_installed(value.__name__)

    def _follow_later(self, value: Any, uses: set[Chain]) -> None:
        if self._is_users_module(value):
            self._later.extend(partial(self._follow, value, chain) for chain in sorted(uses))

    def _follow(self, holder: Any, chain: Chain) -> Any:
        """What a chain of attributes leads to, unless the first pass has been there."""
        if not chain or chain[0] not in vars(holder):  # as in getattr(module, name), or module.__dict__
            return self._search(vars(holder))
        value = vars(holder)[chain[0]]
        if self._is_users_module(value) or objects.reads_only_fields(value, {chain[1:]}):
            return self._follow(value, chain[1:])
        if (id(vars(holder)), chain[0]) in self._seen and (type(value) in PLAIN or id(value) in self._done):
            return None
        return self._names(vars(holder), chain[:1], getattr(holder, "__name__", "")) or None

    def _look_for_searches(self, function: types.FunctionType, loaded: list[str], uses: dict[str, set[Chain]]) -> None:
        namespace = function.__globals__
        built_ins = {name for name in loaded if name not in namespace}
        attributes = {name for chains in uses.values() for chain in chains for name in chain}
        uses_table = any(chain[:1] == ("modules",) for chain in uses.get("sys", ()))
        uses_table |= any(namespace.get(name) is sys.modules for name in loaded)
        self.reach.searches_modules |= uses_table or "__import__" in built_ins
        finds_own_module = "__name__" in loaded and (uses_table or "import_module" in {*loaded, *attributes})
        if built_ins & SEARCHES or finds_own_module or attributes & {"__globals__", "f_globals"}:
            self._later.append(partial(self._search, namespace))
            if namespace.get("__name__") in SCRIPTS:
                self.reach.script_functions.append(function)
        if not ANNOTATION_READERS.isdisjoint({*attributes, *loaded}):
            self._later.append(partial(self._descriptions, own_annotations))
        if "__doc__" in attributes:
            self._later.append(partial(self._descriptions, attrgetter("__doc__")))
        if "__subclasses__" in attributes:
            self._later.append(lambda: self._walk([type.__subclasses__(kind) for kind in self._classes]))
        if uses_table and any("__main__" in part.co_consts for part in bytecode.codes(function.__code__)):
            self._later.append(partial(self._search, vars(sys.modules["__main__"])))

    def _descriptions(self, read: Callable[[Any], Any]) -> Any:
        """Docstrings and annotations count where the code reads them, as for a prompt."""
        functions = [value for value in self.reached if objects.is_users(value)]
        return self._walk([read(owner) for owner in (*self._classes, *functions)])

    def _search(self, namespace: dict[str, Any]) -> Any:
        """All of a module's names, but for the experiment's own set-up and results."""
        if (id(namespace), "") in self._seen:
            return None
        self._seen.add((id(namespace), ""))
        module = namespace.get("__name__", "__main__")
        self.reach.searched.add(module)
        names = [name for name, value in namespace.items() if not objects.sets_up_experiment(value)]
        if module in SCRIPTS:
            names = [name for name in names if not (SESSION_NAMES.fullmatch(name) and "In" in namespace)]
            self.reach.script_globals |= {name: namespace[name] for name in names if not name.startswith("__")}
        self._skips_outputs = True
        found = self._names(namespace, names, module)
        if module not in SCRIPTS:
            self.constants |= {f"{module}.{name}": found[name] for name in found if type(namespace[name]) in PLAIN}
        if "__getattr__" in namespace:
            found["__getattr__"] = self._walk(namespace["__getattr__"])
        return found
