"""A bundle is a zip of `runs.json` and `curves.csv`: all that analysis needs, without weights or local paths."""

import io
import json
import zipfile
from pathlib import Path

import pandas as pd

from benchsuite.analysis.rescoring import final_evaluation
from benchsuite.analysis.run import Run, load_curves, to_curve
from benchsuite.errors import BadInput, last_line
from benchsuite.runs.directory import FORMAT, check_format
from benchsuite.runs.files import write_whole


def write(runs: list[Run], path: Path) -> None:
    load_curves(runs)
    records = []
    for run in runs:
        error = run.details.get("error")  # a traceback is full of local paths
        history = [attempt | {"host": ""} for attempt in run.details.get("history", [])]
        details = run.details | {"error": error and last_line(error), "history": history}
        details["evaluation_means"] = final_evaluation(run)
        details = {key: value for key, value in details.items() if key not in ("inputs", "project")}
        records.append(vars(run) | {"curve": list(run.curve or ()), "path": "", "details": details})
    curves = pd.concat([pd.DataFrame(run.curve) for run in runs], keys=range(len(runs)), names=["run", None]).droplevel(
        1
    )
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("runs.json", json.dumps({"format": FORMAT, "runs": records}))
        archive.writestr("curves.csv", curves.to_csv(float_format="%.9g"))
    write_whole(path, content.getvalue())


def read(path: Path) -> list[Run]:
    try:
        with zipfile.ZipFile(path) as archive:
            content = json.loads(archive.read("runs.json"))
            curves = pd.read_csv(archive.open("curves.csv"), index_col=0)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise BadInput(f"{path} is not a bundle that results.export() wrote: {error}") from None
    check_format(content, path)
    columns, runs = to_curve(curves), []
    for number, record in enumerate(content["runs"]):
        rows = slice(*curves.index.searchsorted([number, number + 1]))
        runs.append(Run(**record | {"curve": {name: columns[name][rows] for name in record["curve"]}}))
    return runs
