import gc

import pytest
from hypothesis import settings

from benchsuite.compile import step

pytest.register_assert_rewrite("support")
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # else a tenth of the time goes to looking through torch and pandas for garbage


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    """No test writes into the checkout, or misses a note that an earlier one was given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(step, "_told", set())
