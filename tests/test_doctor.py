"""`benchsuite doctor` tries each part, and goes on past those that fail."""

from importlib import metadata
from pathlib import Path

import pytest
from support import two_cores

from benchsuite import doctor
from benchsuite.cli import main
from benchsuite.extras import extras, needs_extra


def diagnosis(log_dir, code, capsys):
    with pytest.raises(SystemExit) as ending:
        main(["doctor", "--log-dir", log_dir])
    output = capsys.readouterr().out
    assert ending.value.code == code, output
    return output


@two_cores
def test_a_sound_installation_passes_and_nothing_is_left(capsys, monkeypatch):
    monkeypatch.setattr(doctor, "extras", lambda: {"images": ["pillow>=6"], "other": ["pillow", "not-installed>=1"]})
    lines = {line[:19].strip(): " ".join(line[19:].split()) for line in diagnosis("not/yet", 0, capsys).splitlines()}
    assert f"torch {metadata.version('torch')}" in lines["Packages"]
    assert all(
        lines[part].startswith("ok")
        for part in ("Cores", "MPI", "Compiled back end", "Compiled envs", "Locks", "Extra images")
    )
    assert lines["Extra other"] == "absent lacks not-installed"
    assert not list(Path().iterdir())


@two_cores
def test_each_broken_part_is_named(capsys, monkeypatch, tmp_path):
    Path("broken-1.0.dist-info").mkdir()
    Path("broken-1.0.dist-info/METADATA").write_text("Name: broken\nVersion: 1.0\n")
    Path("broken.py").write_text("import os; os.abort()")
    Path("torch.py").write_text("raise OSError('no libtorch')")
    Path("numba.py").write_text("raise ImportError('another NumPy')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("benchsuite.scheduling.scheduler.HEAVY_LIBRARIES", ())  # which the tests' process has
    monkeypatch.setattr(doctor, "extras", lambda: {"broken": ["broken"]})
    monkeypatch.setenv("BENCHSUITE_MPIEXEC", "no-such-launcher")
    output = diagnosis("broken.py", 1, capsys)
    assert output.count("FAILED") == 5
    for cause in (
        "'no-such-launcher', which is not a program",
        "no libtorch",
        "another NumPy",
        "SIGABRT",
        "can't be written to",
    ):
        assert cause in output


def test_advice_on_an_extra_works_without_a_checkout():
    assert extras()["slurm"][0].startswith("submitit")
    assert "\n  pip install 'submitit" in needs_extra("slurm")
