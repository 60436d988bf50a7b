import pytest

from tests.rules.support import Bench, Target


@pytest.fixture
def bench(kafka, hub, tmp_path):
    return Bench(kafka, hub, tmp_path)


@pytest.fixture
def each_bench(kafka, hub, tmp_path, database):
    """Once on SQLite and once on PostgreSQL."""
    return Bench(kafka, hub, tmp_path, database)


@pytest.fixture
def target():
    with Target() as server:
        yield server
