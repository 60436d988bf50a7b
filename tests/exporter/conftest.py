import pytest

from tests.exporter.core import Core


@pytest.fixture
def core():
    """On an empty hub whose baseline is complete. No two of its events may share an id."""
    core = Core()
    yield core
    assert len({event.id for event in core.events}) == len(core.events)
