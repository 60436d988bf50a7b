"""A database that revision 0001 made, and a runner of that time that is still there."""

import fcntl
import json
import shutil
from contextlib import ExitStack, closing
from hashlib import sha256
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.store import requests, tables
from fleetwire_consumers.rules.store.lease import RunnerLease
from fleetwire_consumers.storage import tables as shared
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Failure
from tests.rules.support import IMPORTED, rule
from tests.servers.pgbouncer import PgBouncer

DIGEST = sha256(b"fleetwire rules rules").digest()[:8]
LOCK = f"SELECT pg_advisory_lock({int.from_bytes(DIGEST, signed=True)})"
BEGIN_AN_EPOCH = """INSERT INTO rule_runners (name, term, topics) VALUES ('rules', 1, '{}')
    ON CONFLICT (name) DO UPDATE SET term = rule_runners.term + 1"""


def at_0001(location, folder):
    (first,) = Path(tables.__file__).with_name("migrations").glob("0001_*.py")
    (folder / "versions").mkdir()
    shutil.copy(first, folder / "versions")
    database = Database(location)
    shared.migrate(database)
    database.migrate("rules", folder / "versions")
    with database.writing() as connection:
        connection.exec_driver_sql(BEGIN_AN_EPOCH)
    return closing(database)


def stored_action(cluster, message, status):
    events = {"m": {"body": {"clusterName": cluster, "message": message}}}
    return {
        "runner": "rules",
        "ruleset": "fleet",
        "rule": "hit",
        "action": "webhook",
        "occurrence": 0,
        "attempts": 1,
        "failures": 1,
        "due": 0.0,
        "fired_at": 1.0,
        "lane": Match("fleet", "hit", events, {}, 0).lane,
        "cluster": cluster,
        "idempotency_key": message,
        "status": status,
        "error": "answered 503",
        "events": json.dumps(events).encode(),
    }


def test_queued_and_failed_actions_come_through(each_bench, tmp_path, target):
    bench = each_bench
    bench.write(rule(IMPORTED, target.action()))
    rows = [("a", "open a", "failed"), ("b", "open b", "failed"), ("a", "resolve a", "waiting")]
    with at_0001(bench.database, tmp_path) as database:
        with database.writing() as connection:
            old = sa.Table("rule_actions", sa.MetaData(), autoload_with=connection)
            connection.execute(old.insert(), [stored_action(*row) for row in rows])

        bench.once()
        with database.writing() as connection:
            retried = requests.retry(connection, requests.Decision(actor="tester")).taken
        assert [job.id for job in retried] == [1, 2]
        bench.once()

        options = {"include_name": lambda name, sort, _: sort != "table" or "_version" not in name}
        with database.reading() as connection:
            (left,) = LISTS["actions"].answer(connection, Filters()).rows
            context = MigrationContext.configure(connection, opts=options)
            assert compare_metadata(context, [shared.metadata, tables.metadata]) == []
    assert [request.key for request in target.requests] == ["resolve a", "open b"]
    assert (left["id"], left["status"], left["overtaken"]) == (1, "failed", True)


def test_a_runner_with_the_old_lock_is_waited_for_and_cannot_come_back(database, tmp_path):
    with at_0001(database, tmp_path) as opened, ExitStack() as old_runner:
        if opened.is_postgres:
            session = old_runner.enter_context(psycopg.connect(database, autocommit=True))
            session.execute(LOCK)
            session.execute("SELECT 1")
            let_go = lambda: session.execute("SELECT pg_advisory_unlock_all()")  # noqa: E731
        else:
            path = Path(f"{Path(database).resolve()}-rules-{DIGEST.hex()}.lock")
            fcntl.flock(old_runner.enter_context(path.open("a")), fcntl.LOCK_EX)
            let_go = old_runner.close
        tables.migrate(opened)
        lease = RunnerLease(opened, "rules")

        assert not lease.acquire()
        assert lease.is_renewed_by_another
        let_go()
        assert lease.acquire()
        lease.release()

        with pytest.raises(Failure, match="holder"), opened.writing() as connection:
            connection.exec_driver_sql(BEGIN_AN_EPOCH)


def test_an_old_lock_that_outlived_its_runner_in_a_pool_is_not_waited_for(postgres_url, tmp_path):
    with PgBouncer(postgres_url, sessions=1) as pooler, at_0001(pooler.url, tmp_path) as opened:
        with psycopg.connect(pooler.url, autocommit=True) as session:
            session.execute(LOCK)
            session.execute("SELECT 1")
        tables.migrate(opened)
        lease = RunnerLease(opened, "rules")

        assert lease.acquire()
        lease.release()
