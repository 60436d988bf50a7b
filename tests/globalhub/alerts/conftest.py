import pytest

from tests.globalhub.alerts.support import Scene


@pytest.fixture
def scene(offline):
    return Scene(offline)
