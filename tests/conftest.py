import gc
import io
import re
from contextlib import redirect_stderr
from importlib.util import find_spec

import pytest
from hypothesis import settings

from benchsuite.compile import step
from benchsuite.machine_code import objects, store

pytest.register_assert_rewrite("support")
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# These have no wheels for some Pythons and machines, so `make test` leaves them out there. Each has a mark in errors.
WITHOUT_WHEELS = {
    "pybullet": r"needs the bullet extra|BulletEnv` doesn't exist|No module named 'pybullet",
    "Box2D": r"Box2D is not installed",
}


def pytest_collection_finish():
    gc.freeze()  # else a tenth of the time goes to looking through torch and pandas for garbage


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        for module, mark in WITHOUT_WHEELS.items():
            if not find_spec(module) and re.search(mark, str(error)):
                pytest.skip(f"needs {module}")
        raise


def kept_quietly(name, make):
    """Else what a test hears would depend on the machine's cache."""
    with redirect_stderr(io.StringIO()):
        return store.kept(name, make)


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    """No test writes into the checkout, or misses a note that an earlier one was given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(step, "_told", set())
    monkeypatch.setattr(objects, "kept", kept_quietly)
