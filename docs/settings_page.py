"""Write the tables of settings.md from the settings classes: `python docs/settings_page.py`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from benchsuite.experiment import settings
from benchsuite.experiment.algorithms import BUILT_IN
from benchsuite.experiment.offline_settings import OfflineSettings
from benchsuite.experiment.team_settings import TeamSettings

PAGE = Path(__file__).with_name("settings.md")
MARK = "<!-- settings_page.py writes the rest -->\n"
TITLES = {
    settings.RunSettings: "Every run",
    settings.AlgorithmSettings: "Every algorithm",
    settings.OnPolicyNetwork: "Networks",
    settings.OnPolicySettings: "On-policy",
    settings.OffPolicySettings: "Off-policy",
    OfflineSettings: "Offline",
    TeamSettings: "Many agents",
    settings.ActorCriticSettings: "Actor-critics",
}
NETWORKS = (
    "These go under `actor` and `critic`, as in `actor.lr`. `dqn`, `r2d1`, `apex` and `qmix` have only a critic,\n"
    "and `es` and `bc` only an actor. Only on-policy networks have `passes` and `mini_batches`."
)


def choices(annotation) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices(part)]


def rows(kind, prefix="", values=None) -> Iterator[tuple[str, str, str]]:
    for name, field in kind.model_fields.items():
        default = field.default if values is None else getattr(values, name)
        if isinstance(default, settings.Group):
            yield from rows(type(default), f"{prefix}{name}.", default)
            continue
        options = ", ".join(f"`{choice}`" for choice in choices(field.annotation))
        meaning = f"{field.description} One of {options}." if options else field.description
        yield f"`{prefix}{name}`", f"`{json.dumps(default).strip(chr(34))}`", meaning


def section(kind) -> str:
    """What the class adds or changes."""
    names = [name for name, source in BUILT_IN.items() if issubclass(source.settings_class, kind)]
    note = "" if len(names) == len(BUILT_IN) else f"For {', '.join(f'`{name}`' for name in names)}."
    known = {
        *(row for base in kind.__bases__ for row in rows(base)),
        *rows(settings.OnPolicyNetwork, "actor."),
        *rows(settings.OnPolicyNetwork, "critic."),
    }
    if kind is settings.OnPolicyNetwork:
        note, known = NETWORKS, set()
    table = [("Setting", "Class default", "Meaning"), ("---",) * 3, *(row for row in rows(kind) if row not in known)]
    if len(table) == 2:
        return ""
    lines = "\n".join(f"| {' | '.join(row)} |" for row in table)
    title = TITLES.get(kind) or kind.__name__.removesuffix("Settings")
    return "\n\n".join(filter(None, [f"## {title}", note, lines]))


def page() -> str:
    lineages = (source.settings_class.__mro__[::-1] for source in BUILT_IN.values())
    kinds = [kind for lineage in lineages for kind in lineage if issubclass(kind, settings.RunSettings)]
    kinds.insert(2, settings.OnPolicyNetwork)
    introduction = PAGE.read_text().partition(MARK)[0]
    return introduction + MARK + "\n" + "\n\n".join(filter(None, map(section, dict.fromkeys(kinds)))) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
