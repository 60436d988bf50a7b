from contextlib import closing

import pytest

from tests.globalhub.fleet import Fleet
from tests.globalhub.offline import Offline


@pytest.fixture
def fleet(kafka):
    return Fleet(kafka)


@pytest.fixture
def sqlite(tmp_path):
    return str(tmp_path / "fleetwire.db")


@pytest.fixture
def offline(database):
    fed = Offline(database)
    with closing(fed.database):
        yield fed


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def module_offline(request, tmp_path_factory):
    """One for all the tests of a module."""
    if request.param == "sqlite":
        location = str(tmp_path_factory.mktemp("offline") / "fleetwire.db")
    else:
        postgres = request.getfixturevalue("postgres")
        location = postgres.new_database()
    fed = Offline(location)
    with closing(fed.database):
        yield fed
    if request.param == "postgres":
        postgres.drop_database(location)
