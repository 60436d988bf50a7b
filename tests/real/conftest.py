from contextlib import ExitStack

import pytest

from tests.globalhub.conftest import fleet  # noqa: F401


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack
