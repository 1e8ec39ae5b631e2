"""Whether a user's algorithm or callback may rely on the step budget, or on how its policy is evaluated.

The answer is no only if nothing that the code reaches names such a thing, looks names up as it runs, or hands the
settings on as a whole.
"""

import dis
import operator
import re
import sys
import types
import uuid
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from benchsuite.experiment import bytecode, objects
from benchsuite.experiment.callbacks import Callback
from benchsuite.experiment.fingerprint import Fingerprint
from benchsuite.experiment.settings import Network
from benchsuite.experiment.variant import EVALUATION, Variant

LEARNING = "benchsuite.learning"  # whose parts may follow the budget, where a user's code uses them directly
BUDGET_WORDS = re.compile(
    rf"total_steps|^(segment_)?epochs$|progress|(?i:schedule)|budget|anneal|{LEARNING}\."
    r"|capacity|kept_steps|nbytes"  # the size of a replay buffer depends on the budget too
)
EVALUATION_WORDS = re.compile("|".join(EVALUATION))
LOOK_UPS = re.compile(
    r"getattr\w*|__getattribute__|__getstate__|__dict__|vars|model_dump\w*|attrgetter|methodcaller|getmembers\w*"
    r"|eval|exec|globals|locals|f_locals|get_refer\w+|directory"
)
"""`directory` leads to config.json."""
LOOK_UP_TOOLS = (getattr, vars, operator.attrgetter, operator.methodcaller)  # under whatever name
NAMING_TEXT = re.compile(r"[\w.]+|.*[{%].*", re.DOTALL)  # a name or a template, rather than a path
LIBRARIES = {"annotated_types", "benchsuite", "gymnasium", "numpy", "pydantic", "pydantic_core", "scipy", "torch"}
"""Installed code that knows nothing of the budget, or says so itself. The code of other packages is not read."""
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
ENV_SETTINGS = ("env_kwargs", "eval_env_kwargs", "wrappers")  # an env is never shown the run


def may_read_budget(variant: Variant, callbacks: Iterable[Callback]) -> bool:
    fingerprint = _reach_of(variant, callbacks)
    return any(map(_may_follow_budget, fingerprint.reached)) or _may_read(fingerprint, BUDGET_WORDS, variant)


def _may_follow_budget(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return value.__name__.startswith(LEARNING)
    if isinstance(value, type | types.FunctionType) and str(value.__module__).startswith(LEARNING):
        members = (
            [item for kind in value.__mro__ for item in vars(kind).values()] if isinstance(value, type) else [value]
        )
        codes = [member.__code__ for member in members if isinstance(member, types.FunctionType)]
        return any(BUDGET_WORDS.search(word) for code in codes for word in _words(code))
    if type(value) is dict:  # such as changes to a learner's settings
        return bool(value.get("anneal_lr"))
    return isinstance(value, Network) and value.anneal_lr


def may_read_evaluation_settings(variant: Variant, callbacks: Iterable[Callback]) -> bool:
    return _may_read(_reach_of(variant, callbacks), EVALUATION_WORDS, variant)


def sees_evaluations(callback: Callback) -> bool:
    return getattr(callback.on_epoch_end, "__func__", None) is not Callback.on_epoch_end


def may_leave_files(callbacks: Iterable[Callback], root: str) -> bool:
    """Whether one of them may write into its run's folder, so that a run which it joined late would lack files."""
    try:
        functions = filter(objects.is_users, Fingerprint(list(callbacks), root).reached)
    except Exception:  # one that only watches may hold what no fingerprint can read
        return True
    return any("directory" in code.co_names for function in functions for code in bytecode.codes(function.__code__))


def logging_watchers(callbacks: Iterable[Callback], root: str) -> list[str]:
    """A digest of each callback that is no part of a run's identity, and yet may add to its rows."""
    digests = []
    for callback in callbacks:
        if callback.affects_results:
            continue
        try:
            fingerprint = Fingerprint(callback, root)
        except Exception:  # it may hold what no fingerprint can read
            digests.append(uuid.uuid4().hex)
            continue
        codes = [function.__code__ for function in fingerprint.reached if objects.is_users(function)]
        if not objects.is_users_class(type(callback)) or any(map(_may_log, codes)):
            digests.append(fingerprint.value)
    return digests


def _may_log(code: types.CodeType) -> bool:
    """`wandb.log` and `math.log` are not the run's."""
    instructions = _instructions(code)
    imported = {item.argval for item in instructions if item.opname == "IMPORT_NAME"}
    for owner, item in pairwise(instructions):
        is_module = owner.opname == "LOAD_GLOBAL" or (owner.opname == "LOAD_FAST" and owner.argval in imported)
        if item.argval in ("log", "logged") and not (is_module and item.opname in ATTRIBUTE_LOADS):
            return True
    return False


def _reach_of(variant: Variant, callbacks: Iterable[Callback]) -> Fingerprint:
    values = [value for name, value in variant.settings if name not in ENV_SETTINGS]
    return Fingerprint([variant.code.algorithm.target, values, *callbacks], variant.code.root)


def _may_read(fingerprint: Fingerprint, words: re.Pattern[str], variant: Variant) -> bool:
    reach = fingerprint.reach
    if reach.unreadable or reach.packages - LIBRARIES - sys.stdlib_module_names:
        return True
    codes = [function.__code__ for function in fingerprint.reached if objects.is_users(function)]
    if codes and _holds_a_way_to(fingerprint, words):
        return True
    classes = [kind for kind in fingerprint.reached if isinstance(kind, type) and objects.is_users_class(kind)]
    own = {name for kind in classes for name in vars(kind)}
    own |= {item.argval for code in codes for item in _instructions(code) if item.opname == "STORE_ATTR"}
    single_settings = {*type(variant.settings).model_fields, "epoch_steps", "update_steps", "sequence_length", *own}
    for code in codes:
        instructions = _instructions(code)
        if any(words.search(word) for word in _words(code)) or _looks_up(instructions, own):
            return True
        if not _reads_settings_singly(instructions, single_settings):
            return True
    return False


def _holds_a_way_to(fingerprint: Fingerprint, words: re.Pattern[str]) -> bool:
    """Among its values, where its instructions don't show it."""
    if any(value is tool for value in fingerprint.reached for tool in LOOK_UP_TOOLS):
        return True
    texts = fingerprint.reach.texts - {"anneal_lr"}  # a key of every network's settings, whose value counts
    return any(NAMING_TEXT.fullmatch(text) and words.search(text) for text in texts)


@lru_cache(maxsize=1024)
def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    return bytecode.instructions_of(code)


def _words(code: types.CodeType) -> list[str]:
    """Its names, its texts and the keywords of its calls. Docstrings are never loaded, and so don't count."""
    words = [item.argval for item in _instructions(code) if item.opname == "LOAD_CONST"]
    for part in bytecode.codes(code):
        words += part.co_names + part.co_varnames
        words += [item for constant in part.co_consts if isinstance(constant, tuple) for item in constant]
    return [word for word in words if isinstance(word, str)]


def _looks_up(instructions: list[dis.Instruction], own: set[str]) -> bool:
    """By a computed name, or among the private attributes of the built-in classes."""
    for item in instructions:
        is_attribute = item.opname in ATTRIBUTE_LOADS
        if not is_attribute and item.opname not in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_FROM"):
            continue
        if LOOK_UPS.fullmatch(item.argval) and not (is_attribute and item.argval == "eval"):  # a module's eval()
            return True
        if is_attribute and re.match(r"_[^_]", item.argval) and item.argval not in own:
            return True
    return False


def _reads_settings_singly(instructions: list[dis.Instruction], known: set[str]) -> bool:
    """Whether each use of `.settings` takes one setting by a name that the code spells out."""
    variables = bytecode.chains(instructions)
    for index, item in enumerate(instructions):
        if item.opname not in ATTRIBUTE_LOADS or item.argval != "settings":
            continue
        use = instructions[index + 1]
        if use.opname in ("STORE_FAST", "STORE_DEREF"):
            is_single = all(chain and chain[0] in known for chain in variables[use.argval])
        elif use.opname == "LOAD_CONST":  # as in a callback's run.settings["gamma"]
            is_single = instructions[index + 2].opname == "BINARY_SUBSCR"
        else:
            is_single = use.opname in ATTRIBUTE_LOADS and use.argval in known
        if not is_single:
            return False
    return True
