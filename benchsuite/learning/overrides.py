"""What a user's algorithm puts in the place of the built-in classes' members."""

import dis
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from benchsuite.errors import BadInput
from benchsuite.experiment.instructions import own_instructions
from benchsuite.saving.state import built_in_attributes, is_built_in

BETWEEN_EPOCHS = {"__init__", "make_critics", "start_epoch", "end_epoch", "state_dict", "load_state_dict"}
# The built-in classes call or keep these, so another meaning would change what they learn.
TOOLS = {
    "actor_objective", "add_learner", "collector", "compute", "critic_values", "current_temperature", "divergences",
    "end_rollout", "estimate_advantages", "every", "make_network", "sample_actions",
}  # fmt: skip
BOOKS = {
    "batch", "compiler", "critic_bootstrap", "logged_updates", "memory", "ownership", "policy", "progress", "ranks",
    "replay", "reward_transform", "rounds", "steps", "updates",
}  # fmt: skip
ATTRIBUTE_HOOKS = {"__getattr__", "__getattribute__", "__setattr__"}


def overrides(algorithm: Any) -> Iterator[CodeType | None]:
    """The code of its methods that the built-in code may call during an epoch, or None where that has none."""
    kinds = type(algorithm).__mro__[:-1]
    built_in = {name for kind in kinds if is_built_in(kind) for name, member in vars(kind).items() if _is_code(member)}
    called = (built_in | ATTRIBUTE_HOOKS) - BETWEEN_EPOCHS
    for namespace in (vars(algorithm), *(vars(kind) for kind in kinds if not is_built_in(kind))):
        for name in called & namespace.keys():
            if _is_code(namespace[name]):
                yield namespace[name].__code__ if isinstance(namespace[name], FunctionType) else None


def _is_code(member: Any) -> bool:
    return hasattr(member, "__get__") or (callable(member) and not isinstance(member, type))


def check_names(kind: type) -> None:
    """Refuses a subclass that gives one of our names a meaning of its own."""
    ours = [base for base in kind.__mro__ if is_built_in(base)]
    taken = (BOOKS & built_in_attributes(kind)) | {name for base in ours for name in vars(base) if name in TOOLS}
    members = [item for base in kind.__mro__ if base not in ours for item in vars(base).items()]
    codes = {name: member.__code__ for name, member in members if isinstance(member, FunctionType)}
    assigned = {name for code in codes.values() for name, use in _uses_of_self(code) if use == "STORE_ATTR"}
    defined = {name for name, _ in members if name in TOOLS or name in codes}
    for name in sorted(taken & (assigned | defined)):
        raise BadInput(f"{kind.__name__} sets or defines `{name}`, which {ours[0].__name__} uses itself. Rename yours.")
    callers = [name for name, code in codes.items() if "shape_rewards" in dict(_uses_of_self(code))]
    if callers:
        raise BadInput(
            f"{kind.__name__}.{callers[0]} uses shape_rewards, which benchsuite itself applies to every step. So that "
            "rewards are not shaped twice, give your helper another name."
        )


def _uses_of_self(code: CodeType) -> Iterator[tuple[str, str]]:
    """Each attribute, with the instruction that loads or stores it."""
    updated = set()  # as in `self.steps += 1`, which stores after other instructions
    instructions = own_instructions(code)
    for index, (before, item) in enumerate(pairwise(instructions)):
        if item.opname not in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            continue
        if before.opname == "COPY" and _loads_self(instructions[index - 1], code):
            updated.add(item.argval)
        elif _loads_self(before, code) or (before.opname == "SWAP" and item.argval in updated):
            yield item.argval, item.opname


def _loads_self(instruction: dis.Instruction, code: CodeType) -> bool:
    is_load = instruction.opname in ("LOAD_FAST", "LOAD_DEREF")
    return is_load and code.co_argcount > 0 and instruction.argval == code.co_varnames[0]
