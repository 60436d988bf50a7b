import pytest

from tests.globalhub.fleet import Fleet


@pytest.fixture
def fleet(kafka):
    return Fleet(kafka)


@pytest.fixture
def sqlite(tmp_path):
    return str(tmp_path / "fleetwire.db")
