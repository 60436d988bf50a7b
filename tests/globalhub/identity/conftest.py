import pytest

from tests.globalhub.identity.world import World


@pytest.fixture
def world(offline, monkeypatch):
    """Three hubs with a baseline each, in which `west` has a cluster with an id."""
    made = World(offline, monkeypatch)
    made.hub("east")
    made.hub("west", made.cluster("bystander"))
    made.hub("north")
    assert made.told() == []
    return made
