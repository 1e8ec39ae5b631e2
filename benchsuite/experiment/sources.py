"""Digests of the user's source files. Comments, docstrings and layout don't count."""

import ast
import os
import re
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from importlib.util import resolve_name
from pathlib import Path

from benchsuite.envs.installed import is_installed
from benchsuite.runs.digests import digest

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# These either change no result, or change only what a fingerprint reads.
HARMLESS_CALLS = ("print", "gymnasium.register", "sys.path", "logging", "warnings", "benchsuite")


class Source:
    def __init__(self, content: bytes) -> None:
        self.content = content
        try:
            self.tree: ast.Module | None = ast.parse(content)
        except (SyntaxError, ValueError):  # an extension module, or an edit that is half done
            self.tree = None
        for node in self._nodes():
            if isinstance(node, (ast.Module, *DEFINITIONS)) and ast.get_docstring(node) is not None:
                del node.body[0]

    def _nodes(self) -> Iterator[ast.AST]:
        return ast.walk(self.tree) if self.tree else iter(())

    @cached_property
    def _import_nodes(self) -> list[ast.AST]:
        return [node for node in self._nodes() if isinstance(node, ast.Import | ast.ImportFrom)]

    @cached_property
    def whole(self) -> str:
        return digest(ast.dump(self.tree) if self.tree else self.content)

    @cached_property
    def effects(self) -> str:
        """Of what importing it does to other modules, such as setting an attribute of a library's class."""
        return digest([ast.dump(node) for node in self._effects]) if self.tree else self.whole

    def texts(self, whole: bool) -> set[str]:
        nodes = self._nodes() if whole else (part for node in self._effects for part in ast.walk(node))
        return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}

    @cached_property
    def used_by_effects(self) -> set[str]:
        """The top-level packages that those statements use."""
        names = {name for node in self._effects for name in _names(node)}
        return {self._imported[name].partition(".")[0] for name in names & self._imported.keys()}

    def imports(self, package: str | None) -> Iterator[types.ModuleType]:
        """The user's modules that it names in an import, as far as they are loaded."""
        for name in self.imported_names(package):
            if name in sys.modules and not is_installed(name):
                yield sys.modules[name]

    def imported_names(self, package: str | None) -> Iterator[str]:
        """The full names of all that its imports name, of which some are no modules."""
        for node in self._import_nodes:
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (base, *(f"{base}.{alias.name}" for alias in node.names))

    @cached_property
    def makes_models(self) -> bool:
        names = (node for node in self._nodes() if isinstance(node, ast.Name | ast.Attribute))
        return any(re.fullmatch(r"benchsuite(\.model)?\.Model", self._full_name(node)) for node in names)

    @cached_property
    def patches(self) -> list[str]:
        """The attributes of imported things that its top level assigns to, by their full names."""
        targets = (target for node in (self.tree.body if self.tree else ()) for target in _targets(node))
        stored = (node for node in targets if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
        return [name for name in map(self._full_name, stored) if re.fullmatch(r"[\w.]+", name)]

    def _full_name(self, node: ast.expr) -> str:
        """Empty, unless it starts with an imported name."""
        root, dot, rest = ast.unparse(node).partition(".")
        return self._imported[root] + dot + rest if root in self._imported else ""

    @cached_property
    def _imported(self) -> dict[str, str]:
        """What each imported name stands for. A relative import's package is empty."""
        origins = {}
        for node in self._import_nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    origins[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    origins[alias.asname or alias.name] = f"{'.' * node.level}{node.module or ''}.{alias.name}"
        return origins

    @cached_property
    def _effects(self) -> list[ast.stmt]:
        """Those statements, with the ones that define what they use."""
        body = [node for node in self.tree.body if not _is_main_guard(node)] if self.tree else []
        functions = {node.name for node in body if isinstance(node, DEFINITIONS)}
        chosen = {node for node in body if any(self._acts(target, functions) for target in _targets(node))}
        while True:
            used = {name for node in chosen for name in _names(node)}
            more = {node for node in body if node not in chosen and used & _defined(node)}
            if not more:
                return [node for node in body if node in chosen]
            chosen |= more

    def _acts(self, target: ast.expr, functions: set[str]) -> bool:
        root, dot, rest = ast.unparse(target).partition("[")[0].partition("(")[0].partition(".")
        full = self._imported.get(root, root) + dot + rest
        if full.startswith(HARMLESS_CALLS) or (full.startswith("gymnasium.") and full.endswith(".register")):
            return False
        return root in self._imported or root in functions or root in ("setattr", "exec")


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (*DEFINITIONS, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from _top_level(child)


def _targets(statement: ast.stmt) -> Iterator[ast.expr]:
    """What a statement calls for its effect alone, or assigns into."""
    for node in _top_level(statement):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            yield node.value.func
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield node


def _names(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


def _defined(statement: ast.stmt) -> set[str]:
    names = set()
    for node in _top_level(statement):
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names


_parse = lru_cache(maxsize=1024)(Source)


def read_source(path: str) -> Source | None:
    """None if the file can't be read."""
    try:
        return _parse(Path(path).read_bytes())
    except OSError:
        return None


def module_paths(name: str, folder: str) -> list[str]:
    """Where a module's source may be, counting from a folder."""
    stem = os.path.join(folder, *name.split("."))
    return [f"{stem}.py", os.path.join(stem, "__init__.py")]


def program_files(program: str) -> set[str]:
    """The sources of a Python program, given as a file or a module's name, with those beside it that it imports."""
    if program.endswith(".py"):
        folder, names = os.path.split(program)[0], [Path(program).stem]
    else:
        folder, names = "", [program, f"{program}.__main__"]
    files, seen = set(), set()
    while names:
        name = names.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        names.append(parent)
        for path, package in zip(module_paths(name, folder), (parent, name)):
            source = read_source(path)
            if source:
                files.add(path)
                names += source.imported_names(package)
    return files


def module_file(name: str) -> str | None:
    path = _file_of(sys.modules.get(name))
    return os.path.abspath(path) if isinstance(path, str) else None


def modules_from(path: str) -> list[str]:
    return [name for name, module in list(sys.modules.items()) if _file_of(module) == path]


def _file_of(module: object) -> object:
    # Not by getattr, which would make a lazy module load.
    return object.__getattribute__(module, "__dict__").get("__file__") if isinstance(module, types.ModuleType) else None
