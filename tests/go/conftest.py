from contextlib import closing

import pytest

from tests.go.reader import Reader


@pytest.fixture
def reader(tmp_path):
    made = Reader(str(tmp_path / "hub.db"))
    with closing(made.database):
        yield made
