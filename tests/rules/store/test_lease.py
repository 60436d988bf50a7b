"""One active runner: behind PgBouncer, and when it dies, sticks or freezes."""

import threading
import time
from contextlib import ExitStack, closing, contextmanager

import pytest
import sqlalchemy as sa

from fleetwire_consumers.rules.queue.backlog import ActionBacklog
from fleetwire_consumers.rules.store import lease as leasing
from fleetwire_consumers.rules.store import tables
from fleetwire_consumers.rules.store.lease import NotActive, RunnerLease
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Unavailable
from tests.rules.support import IMPORTED, Bench, rule
from tests.servers.pgbouncer import PgBouncer
from tests.servers.waiting import eventually
from tests.support import cluster_event, in_thread


@pytest.fixture
def short(monkeypatch):
    """A lease that runs out soon after its holder stops checking it."""
    monkeypatch.setattr(leasing, "LEASE_SECONDS", 2.0)
    monkeypatch.setattr(leasing, "STUCK_SECONDS", 1.5)


@pytest.fixture
def pooled(postgres_url):
    with PgBouncer(postgres_url) as pooler:
        yield pooler.url


@contextmanager
def two_leases(location):
    with ExitStack() as stack:
        databases = [stack.enter_context(closing(Database(location))) for _ in range(2)]
        tables.migrate(databases[0])
        leases = [RunnerLease(each, "rules") for each in databases]
        for each in leases:
            stack.callback(each.release)
        yield databases[0], *leases


def epoch(location):
    with closing(Database(location)) as database, database.reading() as connection:
        return connection.scalar(sa.select(tables.runners.c.term))


def test_two_runners_in_one_pooled_session_make_each_call_once(
    kafka, hub, tmp_path, postgres_url, target
):
    clusters = list("abcde")
    with PgBouncer(postgres_url, sessions=1) as pooler:
        bench = Bench(kafka, hub, tmp_path, pooler.url)
        bench.write(rule(IMPORTED, target.action()))
        with bench.running(), bench.running():
            bench.send(*(cluster_event(hub, name) for name in clusters))
            eventually(lambda: set(target.bodies()) == set(clusters))
            assert epoch(postgres_url) == 1
    assert sorted(target.bodies()) == clusters


def test_a_killed_runner_leaves_nothing_behind_in_the_pool(kafka, hub, tmp_path, pooled, target):
    bench = Bench(kafka, hub, tmp_path, pooled)
    bench.write(rule(IMPORTED, target.action()))
    with bench.service("--from-beginning") as service:
        service.kill()
    bench.send(cluster_event(hub))

    bench.once()

    assert target.bodies() == ["edge-1"]
    with closing(Database(pooled)) as database, database.reading() as connection:
        held = (
            "SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'"
        )
        assert connection.scalar(sa.text(f"{held} AND datname = current_database()")) is None


def test_a_runner_that_freezes_after_a_commit_is_replaced_and_starts_nothing(
    kafka, hub, tmp_path, pooled, target, short, monkeypatch
):
    bench = Bench(kafka, hub, tmp_path, pooled)
    bench.write(rule(IMPORTED, target.action()))
    takers, thaw = [], threading.Event()
    take, writing = ActionBacklog.take, Database.writing

    def noting(*arguments, **options):
        if jobs := take(*arguments, **options):
            takers.append(threading.current_thread())
        return jobs

    @contextmanager
    def freezing(database, **options):
        with writing(database, **options) as connection:
            yield connection
        if takers[:1] == [threading.current_thread()]:
            thaw.wait(60)

    monkeypatch.setattr(ActionBacklog, "take", noting)
    monkeypatch.setattr(Database, "writing", freezing)
    frozen, standby = bench.runner([]), bench.runner([])
    with in_thread(frozen.run):
        bench.send(cluster_event(hub))
        eventually(lambda: takers)
        with in_thread(standby.run):
            eventually(lambda: "not renewed" in str(standby.problems()), interval=0.01)
            eventually(lambda: target.requests and not standby.problems())
            assert frozen.problems()
            thaw.set()
            eventually(lambda: not frozen.problems())  # as a standby

    assert len(target.requests) == 1


@pytest.mark.parametrize("locked", ["its row", "a position"])
def test_a_takeover_ends_the_transaction_that_the_last_holder_froze_in(pooled, short, locked):
    move = sa.text("UPDATE positions SET next_offset = next_offset + 1 RETURNING next_offset")
    with two_leases(pooled) as (database, first, second):
        with database.writing() as connection:
            connection.exec_driver_sql(
                "INSERT INTO positions VALUES ('rules:rules', 't', 0, '', 0)"
            )
        assert first.acquire()

        def freeze_in_a_transaction():
            with database.writing() as connection:
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
                first.fence(connection) if locked == "its row" else connection.execute(move)
                eventually(second.acquire)

        with pytest.raises(Unavailable):
            freeze_in_a_transaction()
        with pytest.raises(NotActive):
            first.check()
        with pytest.raises(NotActive), database.writing() as connection:
            first.fence(connection)
        with database.writing() as connection:
            second.fence(connection)
            assert connection.scalar(move) == 1


def test_a_long_transaction_does_not_cost_the_lease(postgres_url, monkeypatch):
    monkeypatch.setattr(leasing, "LEASE_SECONDS", 1.0)
    with two_leases(postgres_url) as (database, first, _):
        assert first.acquire()

        def renewed_at():
            with database.reading() as reading:
                return reading.scalar(sa.select(tables.leases.c.renewed_at))

        with database.writing() as connection:
            first.fence(connection)
            before = renewed_at()
            eventually(lambda: renewed_at() > before)


def test_the_databases_clock_decides_and_a_release_hands_over_at_once(database, monkeypatch):
    with two_leases(database) as (opened, first, second):
        assert first.acquire()
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda real=time.time: real() + 3600)
            assert not second.acquire()
        assert second.is_renewed_by_another
        first.release()
        assert second.acquire()
        second.release()

        def renewed_on_another_host(seconds_ago):
            row = {"holder": "elsewhere 1 boot/1 x", "renewed_at": leasing.NOW - seconds_ago}
            with opened.writing() as connection:
                connection.execute(tables.leases.update().values(row))

        renewed_on_another_host(6)
        assert not first.acquire()
        assert not first.is_renewed_by_another
        for seconds_ago in (12, -3600):  # the latter before that clock was set back
            renewed_on_another_host(seconds_ago)
            assert first.acquire()
            first.release()
