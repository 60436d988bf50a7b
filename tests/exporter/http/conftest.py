import pytest

from tests.exporter.http.listener import Listener


@pytest.fixture
def listener():
    with Listener() as server:
        yield server


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger #1?.db"
