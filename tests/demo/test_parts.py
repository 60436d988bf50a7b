import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fleetwire.demo.database import rows
from fleetwire.demo.parts import Parts
from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Failure


def refuses(_stop):
    raise Failure("the disk is full")


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (refuses, "the hub has failed: the disk is full"),
        (lambda _: {}["missing"], r"the hub has failed: KeyError\('missing'\)"),
        (lambda _: None, "the hub has ended by itself"),
    ],
)
def test_a_part_that_dies_stops_the_others_and_is_named(part, message):
    stop, stopped = threading.Event(), []
    parts = Parts(stop)
    bystander = {"the reader": lambda done: stopped.append(done.wait(30))}
    with (
        pytest.raises(Failure, match=message),
        parts.running(bystander),
        parts.running({"the hub": part}),
    ):
        assert stop.wait(30)
    assert stopped == [True]


def test_parts_can_migrate_their_databases_at_the_same_time(tmp_path):
    def migrate(name):
        with closing(Database(str(tmp_path / name))) as database:
            tables.migrate(database)
        return rows(str(tmp_path / name), "hubs")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(migrate, "abcd")) == [[]] * 4
