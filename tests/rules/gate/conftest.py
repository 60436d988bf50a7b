from contextlib import closing

import pytest

from fleetwire_consumers.rules.store import tables
from fleetwire_consumers.storage.database import Database
from tests.rules.gate.rig import Rig


@pytest.fixture
def rig(database, tmp_path, target):
    """On each database."""
    with closing(Database(database)) as opened:
        tables.migrate(opened)
        with closing(Rig(opened, database, tmp_path, target)) as made:
            yield made


@pytest.fixture(autouse=True)
def _many_short_commands(forked_commands):
    pass
