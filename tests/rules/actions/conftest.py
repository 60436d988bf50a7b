from contextlib import ExitStack

import pytest

from tests.rules.actions.stand_in import StandIn
from tests.servers.ports import LOOPBACK, reserve_port


@pytest.fixture
def receiver():
    with StandIn() as server:
        yield server


@pytest.fixture
def dead_address():
    """A loopback port that is ours, and on which nothing listens."""
    with ExitStack() as stack:
        yield f"{LOOPBACK}:{reserve_port(stack)}"
