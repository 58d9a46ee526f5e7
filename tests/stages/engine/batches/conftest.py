import pytest

from kenflow.stages.engine.batches import driver
from kenflow.stages.tables import encoding, spool, stored


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(driver, "MOST_ROWS_OF_A_PART", 3)


@pytest.fixture
def spooling(small_parts, monkeypatch):
    """Sends every result to disk, and has it written and read a few rows at a time."""
    monkeypatch.setattr(spool, "MOST_ROWS_IN_MEMORY", 0)
    monkeypatch.setattr(encoding, "ROW_GROUP_ROWS", 4)
    monkeypatch.setattr(stored, "ROWS_AT_ONCE", 3)


@pytest.fixture(params=["memory", "disk"])
def on_disk(request):
    """Runs a test on one part in memory, and on small parts with the tables on disk."""
    if request.param == "disk":
        request.getfixturevalue("spooling")
    return request.param == "disk"
