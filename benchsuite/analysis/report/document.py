"""Put the words, the data and the scripts into one file."""

import base64
import hashlib
from collections import Counter
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from benchsuite.analysis import aggregates
from benchsuite.analysis.aggregates import References
from benchsuite.analysis.groups import by_task
from benchsuite.analysis.report import content, headlines
from benchsuite.analysis.report.lines import Lines
from benchsuite.analysis.report.packing import pack, records
from benchsuite.analysis.report.problems import problems
from benchsuite.analysis.report.progress import describe_progress, measure_progress
from benchsuite.analysis.report.ranking import pack_pairs, ranked
from benchsuite.analysis.run import load_curves
from benchsuite.analysis.run_set import RunSet
from benchsuite.analysis.tables import FORMULA
from benchsuite.collector import collector_paused
from benchsuite.errors import BadInput
from benchsuite.runs.files import write_whole

SCRIPTS = (
    "packing elements numbers state controls sweep names colors saving table readout picture figure "
    "chooser pairs verdicts lines curve_chart curve_readout zoom curves scores comparisons settings runs live main"
)
"""Those in `page/`, in an order in which each needs only the ones before it."""
LICENCES = ("NOTICE", "LICENSE", "LICENSE-d3")


def write_report(results: RunSet, path: Path, references: References | None) -> Path:
    Report(results, references).write(path)
    return path


class Report:
    @collector_paused()
    def __init__(self, results: RunSet, references: References | None = None) -> None:
        self.results = results
        self.made = datetime.now(UTC)
        load_curves(results.records)
        groups = ranked(results.groups)
        tasks = by_task(groups)
        self.score_title = content.score_title(groups)
        self.progress = measure_progress(results.records)
        self.verdicts = {task: headlines.on_one_env(members, results) for task, members in tasks.items()}
        self.notes = list(results.warnings)
        self.overall = ""
        across = self._across_envs(references) if len(tasks) > 1 else []

        lines = Lines(groups)
        sweep = {
            "variants": content.variants(groups, results),
            "settingValues": content.setting_values(groups),
            "scoreTitles": [(task, content.score_title(members)) for task, members in tasks.items()],
            "scoreTitle": self.score_title,
            "across": across,
            "problems": problems(lines.runs),
            **content.run_list(groups),
            **content.settings_tables(results),
            **lines.describe(),
        }
        sweep |= {"latex": content.latex_characters(sweep), "formula": FORMULA}
        self.blocks = {"sweep": pack(sweep), "pairs": pack_pairs(groups, results.judge), **dict(lines.blocks())}

    def _across_envs(self, references: References | None) -> list[dict[str, Any]]:
        try:
            normalized = aggregates.normalize(self.results.groups, references)
        except BadInput as error:
            self.notes.append(f"There are no scores across envs. {error}")
            return []
        table = aggregates.aggregate(normalized, 0).sort_values("iqm", ascending=False, kind="stable")
        self.overall = headlines.across_envs(table, normalized, self.results)
        return records(table)

    @property
    def tally(self) -> str:
        """How many runs are in which state."""
        states = Counter(run.status for run in self.results.records)
        counts = ", ".join(f"{number:,} {state}" for state, number in sorted(states.items()))
        return f"{len(self.results):,} run{'s' * (len(self.results) != 1)}" + (f": {counts}" if counts else "")

    @property
    def progress_text(self) -> str:
        return describe_progress(self.progress) if self.progress else ""

    def write(self, path: Path, reload_every: float | None = None, waiting: str | None = None) -> None:
        """With `reload_every`, in seconds, the page keeps loading its file again. `waiting` is why it is stale."""
        scripts = [_read("echarts/echarts.common.min.js"), *(_read(f"page/{name}.js") for name in SCRIPTS.split())]
        template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(_read("page/page.html"))
        origin = self.results.origin
        page = template.render(
            report=self,
            name=", ".join(Path(source).name for source in origin.sources) or "Results",
            origin=origin,
            provenance=content.provenance(self.results.records),
            reload_every=reload_every,
            waiting=waiting,
            style=_read("page/style.css"),
            scripts=scripts,
            digests=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
            licences=[_read(f"echarts/{name}") for name in LICENCES],
        )
        write_whole(path, page.encode(errors="replace"))


def _read(name: str) -> str:
    return files("benchsuite.analysis.report").joinpath(name).read_text("utf-8")
