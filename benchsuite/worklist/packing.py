"""Which runs may share a process."""

from benchsuite.experiment.settings import AlgorithmSettings
from benchsuite.experiment.variant import Variant
from benchsuite.worklist.words import count

# Their envs keep nothing outside their own objects but the global generators, which a pack keeps apart.
SEPARATE_FAMILIES = ("classic_control", "mujoco", "atari", "bullet_locomotion")


def objection_to_packs(variant: Variant, ranks: int) -> str | None:
    """Code that is not ours may keep state in its modules, through which the runs of a pack would change each other."""
    settings, code = variant.settings, variant.code
    if ranks > 1:
        return "a run has several ranks"
    if code.algorithm.is_users or not isinstance(settings, AlgorithmSettings):
        return "its algorithm is not built in"
    if settings.has_users_modules or code.callbacks:
        return "it has modules or callbacks of your own"
    if not variant.env.is_stock or variant.env.family not in SEPARATE_FAMILIES:
        return "its env or its wrappers are not known to keep runs apart"
    if not _is_data([settings.env_kwargs, variant.eval_env_kwargs]):
        return "its env's arguments hold code"
    if settings.max_wall_time:
        return "max_wall_time would count the other runs' turns"
    return None


def _is_data(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_data, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    return isinstance(value, str | int | float | None)


def describe_packs(runs: int, size: int) -> str:
    whole, rest = divmod(runs, size)
    parts = [f"{count(whole, 'pack')} of {size}"] * bool(whole) + [f"1 pack of {rest}"] * bool(rest)
    return " and ".join(parts)
