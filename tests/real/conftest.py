from contextlib import ExitStack

import pytest

from tests.ecosystem.conftest import export, feed
from tests.globalhub.conftest import fleet
from tests.globalhub.web.conftest import browser

__all__ = ["browser", "export", "feed", "fleet"]


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack
