import pytest

from tests.globalhub.alerts.support import Scene


@pytest.fixture
def scene(offline):
    return Scene(offline)


@pytest.fixture(autouse=True)
def _many_short_commands(forked_commands):
    pass
