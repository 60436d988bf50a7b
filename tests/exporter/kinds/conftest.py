import pytest

from tests.exporter.kinds.hub import Hub


@pytest.fixture
def whole():
    """A hub with every built-in kind. No two of its events may share an id."""
    hub = Hub()
    yield hub
    assert len({event.id for event in hub.events}) == len(hub.events)
    assert hub.refused == []


@pytest.fixture
def defining(tmp_path):
    """Makes a hub that also watches this definition."""

    def defining(text):
        (tmp_path / "watch.yaml").write_text(text)
        return Hub(tmp_path / "watch.yaml")

    return defining
