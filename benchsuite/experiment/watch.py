"""Collect a run's inputs: the user's files, modules and environment variables that it reads."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from benchsuite.envs.installed import PROJECT, is_installed, is_users_file, script_path
from benchsuite.errors import BadInput
from benchsuite.experiment.fingerprint import SCRIPTS, Fingerprint
from benchsuite.experiment.inputs import MISSING, WHEREABOUTS, Inputs, Present, matches, measure
from benchsuite.experiment.listening import Frame, callers, listening
from benchsuite.experiment.mentions import is_model, mentioned_files, texts_in
from benchsuite.experiment.sources import module_file, module_paths, modules_from, program_files, read_source
from benchsuite.experiment.variant import Code

# A process that makes several runs loads some things once, so its later runs are told what was read then.
_read_once: dict[str, Inputs] = defaultdict(dict)  # by the module, cache or code that keeps it
_as_loaded: dict[tuple[str, str], tuple[Any, str]] = {}  # a module's spec, which a reload replaces, and its digest


class Watch:
    """Hands each input to `record` as soon as it is known, and again with None if it turns out to be an output.

    `ignored` are files and folders that don't count.
    """

    def __init__(
        self,
        code: Code,
        settings: Any,
        present: Present,
        ignored: Iterable[str | Path] = (),
        record: Callable[[str, str | None], None] = lambda key, value: None,
    ) -> None:
        self.code, self.settings, self.present, self.record = code, settings, present, record
        self.ignored = tuple(os.path.realpath(path) + os.sep for path in (*ignored, *code.files))
        self.inputs: Inputs = {}
        self.overwritten: set[str] = set()
        """Files that were there, and that the run seems to have changed. Such state can't be checked."""
        self._bystanders = {type(callback) for callback in code.callbacks if not callback.affects_results}
        self._start = os.getcwd()
        self._folders = {self._start, *code.folders}  # from which a file's name may count
        self._paths: dict[str, str] = {}  # of files and listings, by key
        self._only_named: set[str] = set()  # keys of files that nothing was seen to open
        self._looked_for: dict[str, tuple[str, str]] = {}  # by key, a path and what was found
        self._writable: set[str] = set()
        self._outputs: set[str] = set()
        self._modules: set[tuple[str, str]] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        before = Fingerprint(self.code.subject, self.code.root)
        self._take_what_is_loaded(before)
        self._take_what_is_loaded(Fingerprint(self.settings, self.code.root))
        with listening(self):
            yield
        self._drop_outputs()
        self._add_presences()
        self._remember(before)

    def _take_what_is_loaded(self, fingerprint: Fingerprint) -> None:
        reach = fingerprint.reach
        for name in sorted(reach.modules):
            self._add_module(name, "module" if name in reach.searched else "import")
        script = script_path()  # only the user's own process has one, and has imported all that it imports
        source = read_source(script) if script else None
        for module in source.imports(None) if source else ():
            self._add_module(module.__name__, "import")
        for name in list(sys.modules) if reach.searches_modules else ():
            self._add_module(name, "module")
        for keeper in (*reach.caches, fingerprint.value):
            self._recall(keeper)
        self._add_mentions(reach.texts)

    def _drop_outputs(self) -> None:
        for key, path in self._paths.items():
            if key not in self.inputs:
                continue
            if key.startswith("listing"):
                if not self._outputs.isdisjoint(map(os.path.normpath, matches(path))):
                    self._drop(key)
                continue
            is_unseen = key in self._only_named and not is_model(path)  # compiled code may write as well as read
            if (is_unseen or path in self._writable) and measure("file", path) != self.inputs[key]:
                self.overwritten.add(key)
                self._drop(key)

    def _add_presences(self) -> None:
        """Only now is it known which of the files that the run looked for are its own."""
        for key, (path, found) in self._looked_for.items():
            if not os.path.isdir(path) and measure("presence", path) == found and self._counts(path):
                self._add(key, found)

    def _remember(self, before: Fingerprint) -> None:
        read = {key: value for key, value in self.inputs.items() if key not in self._only_named}
        keepers = set(before.reach.caches)
        if read and not before.reach.unreadable:
            after = "unreadable"
            with suppress(Exception):
                after = Fingerprint(self.code.subject, self.code.root).value
            if after != before.value:
                keepers |= {before.value, after}
        for keeper in keepers:
            _read_once[keeper] |= read

    def _recall(self, keeper: str) -> None:
        for key, value in _read_once.get(keeper, {}).items():
            if key not in self.inputs or key in self._only_named:
                self._add(key, value)

    def _key(self, kind: str, path: str) -> str:
        if not os.path.isabs(path) and os.getcwd() == self._start:
            return f"{kind} {os.path.normpath(path)}"
        return f"{kind} {os.path.join(PROJECT, self.code.from_root(path))}"

    def _counts(self, path: str) -> bool:
        is_ignored = (os.path.realpath(path) + os.sep).startswith(self.ignored)
        return is_users_file(path) and not is_ignored and os.path.abspath(path) not in self._outputs

    def _add(self, key: str, value: str, frame: Frame | None = None) -> None:
        if self.inputs.get(key) != value:
            self.inputs[key] = value
            self.record(key, value)
        for caller in callers(frame):
            if caller.f_code.co_name == "<module>" and caller.f_globals.get("__name__") not in SCRIPTS:
                _read_once[caller.f_code.co_filename][key] = value

    def _drop(self, key: str) -> None:
        del self.inputs[key]
        self.record(key, None)

    def _add_module(self, name: str, kind: str) -> None:
        """With all that it imports. What a whole module imports counts whole too, since it may use any of it."""
        path = module_file(name)
        if path is None or name in SCRIPTS or self._modules & {(name, kind), (name, "module")} or is_installed(name):
            return
        self._modules.add((name, kind))
        module, source = sys.modules[name], read_source(path)
        if source is None or not self._counts(path):
            return
        value = measure(kind, path)
        spec, loaded = _as_loaded.get((kind, path), (None, value))
        if spec is module.__spec__ and loaded != value:
            raise BadInput(f"{path} has been edited since this process imported it. Reload it, or start afresh.")
        _as_loaded[kind, path] = module.__spec__, value
        self._add_source(path, kind)
        self._add_module(name.rpartition(".")[0], "import")
        for other in source.imports(module.__package__):
            is_used = not source.used_by_effects.isdisjoint({"", other.__name__.partition(".")[0]})
            self._add_module(other.__name__, "module" if kind == "module" or is_used else "import")

    def _add_source(self, path: str, kind: str) -> None:
        source, key = read_source(path), self._key(kind, path)
        if source is None or key in self.inputs:
            return
        self._add(key, measure(kind, path))
        self._folders.add(os.path.dirname(path))
        # What it read as it was imported, which may have been before the watch began.
        texts = source.texts(whole=kind == "module")
        self._add_mentions(texts)
        if kind == "module":
            self._recall(path)
        if re.search(rb"environ|getenv", source.content):
            for name in sorted(texts):
                if re.fullmatch(r"[A-Z][A-Z0-9_]*", name):
                    self.looks_up(name, None)

    def _add_mentions(self, texts: set[str], *folders: str) -> None:
        for path in sorted(mentioned_files(texts, {*self._folders, *folders})) if texts else ():
            key = self._key("file", path)
            if key not in self._paths and key not in self.inputs and self._counts(path):
                self._paths[key] = path
                self._only_named.add(key)
                self._add(key, measure("file", path))

    # What `listening` hears.

    def wants(self, frame: Frame) -> bool:
        """Not from a callback that says that it leaves results alone."""
        if not self._bystanders:
            return True
        hooks = (caller for caller in callers(frame) if caller.f_code.co_name.startswith("on_"))
        return not any(type(hook.f_locals.get("self")) in self._bystanders for hook in hooks)

    def reads(self, path: str, frame: Frame) -> None:
        key, path = self._key("file", path), os.path.abspath(path)
        if (key in self._paths and key not in self._only_named) or os.path.isdir(path) or not self._counts(path):
            return
        self._paths[key] = path
        self._only_named.discard(key)
        self._add(key, measure("file", path), frame)
        self._add_mentions(texts_in(path), os.path.dirname(path))

    def lists(self, pattern: str, frame: Frame) -> None:
        key = self._key("listing", pattern)
        if key not in self._paths and self._counts(pattern):
            self._paths[key] = os.path.abspath(pattern)
            self._add(key, measure("listing", pattern), frame)
            self._add_mentions(set(filter(is_model, matches(self._paths[key]))))

    def looks_for(self, path: str) -> None:
        key = self._key("presence", path)
        if key not in self._looked_for:
            self._looked_for[key] = os.path.abspath(path), measure("presence", path)

    def misses(self, module: str) -> None:
        for folder in self.code.folders:
            for path in module_paths(module, folder):
                self.looks_for(path)

    def starts(self, program: str, frame: Frame) -> None:
        for path in sorted(program_files(program)):
            self.reads(path, frame)

    def looks_up(self, variable: str, frame: Frame | None) -> None:
        """Its value in the user's process counts, since that is where it is checked. Workers set some of their own."""
        key = f"variable {variable}"
        if key not in self.inputs and "variable *" not in self.inputs and not WHEREABOUTS.fullmatch(variable):
            self._add(key, self.present.variable(variable), frame)
            self._add_mentions({os.environ[variable]} if variable in os.environ else set())

    def may_write(self, path: str) -> None:
        if os.path.exists(path):
            self._writable.add(os.path.abspath(path))
        else:
            self.replaces(path)

    def replaces(self, path: str) -> None:
        path = os.path.abspath(path)
        if path in self._outputs or not self._counts(path):
            return
        self._outputs.add(path)
        for key in {self._key("file", path), self._key("file", os.path.relpath(path))} & self.inputs.keys():
            if key in self._paths and key not in self._only_named and self.inputs[key] != MISSING:
                self.overwritten.add(key)
            self._drop(key)

    def makes_temporary(self, folder: str) -> None:
        self.ignored += (os.path.realpath(folder) + os.sep,)

    def executes(self, path: str) -> None:
        if not self._counts(path):
            return
        names = modules_from(path)
        path = os.path.abspath(path)
        for kind in ("module", "import"):
            _as_loaded.pop((kind, path), None)
        self._add_source(path, "module")
        source = read_source(path)
        if source and not names:  # as by runpy
            names = [module.__name__ for module in source.imports(None)]
        for name in names:
            self.imports(name)

    def imports(self, module: str) -> None:
        self._add_module(module, "module")
