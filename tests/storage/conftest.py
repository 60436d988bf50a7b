from contextlib import closing

import pytest

from fleetwire_consumers.storage import tables
from fleetwire_consumers.storage.database import Database


@pytest.fixture
def opened(database):
    with closing(Database(database)) as opened:
        tables.migrate(opened)
        yield opened
