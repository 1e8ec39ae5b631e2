"""Sort runs into labelled groups, and pool variants on the cells that they share."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from benchsuite.analysis.groups import Cells, Group, code_of, hashable, is_scored, sort_key, split, varying
from benchsuite.analysis.measures import Measure
from benchsuite.analysis.run import Run
from benchsuite.analysis.tasks import name_tasks
from benchsuite.experiment.trees import short


class Pooling(NamedTuple):
    """How one algorithm's variants are pooled."""

    keys: frozenset[str] = frozenset()
    """The settings to disregard, and perhaps "name"."""
    matched: bool = True


def variant_groups(runs: list[Run], measure: Measure) -> list[Group]:
    """A group for each variant."""
    variants = {members[0]: members for members in split(runs, lambda run: run.key).values()}
    tasks = name_tasks(list(variants), measure)
    keys: dict[str, list[str]] = defaultdict(list)  # per algorithm, since defaults differ between algorithms and envs
    own = [run for run in variants if not run.is_baseline]  # a baseline has one label, whatever its settings on an env
    for (_, alg), firsts in split(own, lambda run: (tasks[run], run.alg)).items():
        keys[alg] = sorted({*keys[alg], *varying(run.settings for run in firsts)})
    groups = []
    for first, members in variants.items():
        shown = {key: first.settings[key] for key in keys[first.alg] if key in first.settings and not first.is_baseline}
        groups.append(Group(tasks[first], "", shown, members, measure))
    groups.sort(key=_place)
    for group, label in zip(groups, _labels(groups, {})):
        group.label = label
    return _told_apart(groups)


def pooled_groups(variants: list[Group], pooling: Mapping[str, Pooling]) -> list[Group]:
    """Variants that get the same label become one group, unless different code made them."""
    labels = dict(zip(variants, _labels(variants, pooling)))
    groups = []
    for rivals in families(variants):
        first = rivals[0]
        if first.alg not in pooling or first.is_baseline:
            groups += rivals
            continue
        keys, matched = pooling[first.alg]
        levels = split(rivals, labels.__getitem__)
        cells = [cells_of(members, sorted(keys)) for members in levels.values()]
        for (label, members), counted in zip(levels.items(), match(cells) if matched else cells):
            runs = [run for member in members for run in member.runs]
            groups.append(Group(first.task, label, _shown(members[0], pooling), runs, first.measure, counted))
    groups.sort(key=_place)
    return _told_apart(groups)


def pool_over(
    keys: Iterable[str], variants: list[Group], matched: bool, pooling: Mapping[str, Pooling]
) -> dict[str, Pooling]:
    """By algorithm, what is pooled already, and those of `keys` that its labels show."""
    pooled = {}
    for alg, groups in split(variants, lambda group: group.alg).items():
        shown = {"name"}.union(*(group.settings for group in groups))
        before = pooling.get(alg, Pooling(matched=matched))
        pooled[alg] = Pooling(before.keys | shown.intersection(keys), matched and before.matched)
    return pooled


def families(variants: list[Group]) -> list[list[Group]]:
    """Variants that differ only in their settings: the same task, algorithm, code and folder."""
    found: list[list[Group]] = []
    for members in split(variants, _origin).values():
        by_code = split(members, lambda group: code_of(group.runs[0]))
        if len(by_code.keys() - {None}) > 1:
            found += by_code.values()
        else:  # runs that record no code are not known to differ
            found.append(members)
    return found


def cells_of(variants: Iterable[Group], keys: Sequence[str]) -> Cells:
    cells: Cells = defaultdict(list)
    for variant in variants:
        cells[tuple(hashable(variant.settings.get(key)) for key in keys)] += variant.runs
    return dict(cells)


def match(levels: Sequence[Cells]) -> list[Cells]:
    """Keep the cells in which every level has a score. Where all tried a cell and one lost it, the loss still counts.

    A level that has no score at all can't be compared, and takes no cells from the others.
    """
    scored = [{key for key, runs in level.items() if any(map(is_scored, runs))} for level in levels]
    rivals = [index for index, keys in enumerate(scored) if keys] or list(range(len(levels)))
    tried: set[Hashable] = set.intersection(*(set(levels[index]) for index in rivals))
    shared: set[Hashable] = set.intersection(*(scored[index] for index in rivals))
    matched = list(levels)
    for index in rivals:
        matched[index] = {
            key: [run for run in runs if key in shared or not is_scored(run)]
            for key, runs in levels[index].items()
            if key in tried
        }
    return matched


def _origin(group: Group) -> tuple[Any, ...]:
    details = group.runs[0].details
    return group.task, group.alg, details.get("source"), bool(details.get("confirms")), group.is_baseline


def _place(group: Group) -> tuple[Any, ...]:
    return group.task, group.alg, [(key, sort_key(value)) for key, value in group.settings.items()]


def _shown(variant: Group, pooling: Mapping[str, Pooling]) -> dict[str, Any]:
    if variant.alg not in pooling:
        return variant.settings
    return {key: value for key, value in variant.settings.items() if key not in pooling[variant.alg].keys}


def _labels(variants: list[Group], pooling: Mapping[str, Pooling]) -> list[str]:
    """For each variant: its folder, name, algorithm and settings, as far as they tell it from the others."""
    titles = _titles(variants, pooling)
    several_algs = len({(title, variant.is_baseline) for variant, title in titles.items()}) > 1
    names = Counter((variant.task, variant.runs[0].name) for variant in variants)
    several_names = len({name for _, name in names}) > 1
    labels = []
    for variant in variants:
        run = variant.runs[0]
        if run.is_baseline:
            labels.append(f"{run.alg} (baseline)")
            continue
        name = run.name if several_names and "name" not in pooling.get(run.alg, Pooling()).keys else None
        shown = _shown(variant, pooling)
        if several_algs and run.details.get("experiment"):
            shown = {key: value for key, value in shown.items() if key != "exp_name"}  # the title says it
        parts = [f"{key}={short(value)}" for key, value in shown.items()]
        if several_algs or not (parts or name):
            parts.insert(0, titles[variant])
        if name:
            parts = [name] if names[variant.task, name] == 1 else [name, *parts]
        label = ", ".join(parts)
        if "source" in run.details:
            label = f"{run.details['source']}: {label}"
        labels.append(f"{label} (fresh seeds)" if run.details.get("confirms") else label)
    return labels


def _titles(variants: list[Group], pooling: Mapping[str, Pooling]) -> dict[Group, str]:
    """Each variant's algorithm, under the name that another tool's files or folders give it, such as `ppo_lstm`."""
    titles = {variant: variant.alg for variant in variants}
    for alg, members in split(variants, lambda variant: variant.alg).items():
        names = [variant.runs[0].details.get("experiment", []) for variant in members]
        if not any(names):
            continue
        shared = set.intersection(*map(set, names))
        pooled = pooling.get(alg, Pooling()).keys - {"name"}
        for variant, own in zip(members, names):
            own = [name for name in own if name in shared or not _may_name_pooled(name, alg, pooled)]
            with_alg = [name for name in own if alg.lower() in name.lower()]
            telling = [name for name in own if name not in (*shared, *with_alg)]
            titles[variant] = "/".join([*(with_alg or [alg]), *telling])
    return titles


def _may_name_pooled(name: str, alg: str, pooled: frozenset[str]) -> bool:
    """A folder such as `ppo_lr0.1` must not keep apart what the user has pooled."""
    has_number = any(map(str.isdigit, name.lower().replace(alg.lower(), "")))
    return "exp_name" in pooled or (bool(pooled) and has_number)


def _told_apart(groups: list[Group]) -> list[Group]:
    """Groups with one label differ in something that no setting shows."""
    alike = split(groups, lambda group: (group.task, group.label))
    unclear = {label for (_, label), twins in alike.items() if len(twins) > 1}
    for (_, label), twins in alike.items():
        # Another tool's variant has one name on every env, so it gets one label, also where it has no twin.
        if len(twins) == 1 and not (label in unclear and "read_as" in twins[0].runs[0].details):
            continue
        codes = [code_of(group.runs[0]) for group in twins]
        by_code = len(set(codes) - {None}) == len(twins)
        for group, code in zip(twins, codes):
            group.label += f", code {code}" if by_code else f", {group.runs[0].variant}"
    return groups
