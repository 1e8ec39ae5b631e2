"""Compiled code is kept between processes, and nothing that happens to it does harm."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchsuite.machine_code import objects, processor
from benchsuite.machine_code.store import kept


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))

    def make():
        make.calls += 1
        time.sleep(0.02)
        return b"code"

    make.calls = 0
    return make


def test_many_that_ask_at_once_compile_once_and_say_so(compiler, capsys):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: kept("name", compiler), range(6))) == [b"code"] * 6
    assert compiler.calls == capsys.readouterr().err.count("Compiling") == 1


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_file_is_replaced(compiler, tmp_path, damage):
    kept("name", compiler)
    path = tmp_path / "cache/benchsuite/name"
    path.write_bytes(damage(path.read_bytes()))
    assert kept("name", compiler) == kept("name", compiler) == b"code"
    assert compiler.calls == 2


def test_without_a_cache_a_temporary_folder_serves_and_else_memory(compiler, tmp_path, capsys):
    (tmp_path / "cache").write_text("not a folder")
    assert kept("name", compiler) == kept("name", compiler) == b"code"
    assert compiler.calls == 1
    (tmp_path / f"temporary/benchsuite-{os.getuid()}").chmod(0o777)  # then anybody could have put code there
    assert kept("name", compiler) == b"code"
    assert compiler.calls == 2 and "XDG_CACHE_HOME" in capsys.readouterr().err


def test_other_sources_and_other_processors_get_other_names(monkeypatch):
    names = {objects.identity(b"source"), objects.identity(b"edited")}
    for fact in ("NAME", "FEATURES"):
        monkeypatch.setattr(processor, fact, "other")
        names.add(objects.identity(b"source"))
    assert len(names) == 4
