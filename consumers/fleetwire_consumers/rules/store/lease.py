"""One runner of a name is active. A lease says which, and its epoch fences the rest.

Nothing is kept in a session, so it works through a pooler. Each statement on the lease commits
by itself, so a process that freezes has no lock on it. It ends with the server's run, and so the
runner loads all again from a database that may have gone back in time.
"""

import threading
import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from fleetwire_consumers.rules.store import holders, old_lock
from fleetwire_consumers.rules.store.tables import leases, runners
from fleetwire_consumers.storage.database import Database, upsert_into
from fleetwire_consumers.storage.server_run import SERVER_RUN
from fleetwire_runtime.errors import Failure

LEASE_SECONDS = 10.0
STUCK_SECONDS = 30.0
"""A runner that has not called `check` for so long lets its lease run out."""
_RENEWALS_IN_A_LEASE = 5

# Each writing transaction of a runner begins by locking its own row, or one of its offsets.
_END_TRANSACTIONS = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = current_user AND backend_xid IN (
        SELECT xmax FROM rule_runners WHERE name = :name
        UNION ALL
        SELECT positions.xmax FROM positions, rule_runners WHERE name = :name
            AND (consumer = 'rules:' || name OR consumer IN (SELECT json_object_keys(topics))))""")


class _Now(sa.FunctionElement[float]):
    """Seconds since the epoch by the database's clock, the only one that all runners share."""

    type = sa.Double()
    inherit_cache = True


@compiles(_Now, "postgresql")
def _now_in_postgres(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


@compiles(_Now, "sqlite")
def _now_in_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - julianday('1970-01-01')) * 86400)"


NOW = _Now()
_AGE = sa.func.abs(NOW - leases.c.renewed_at)  # a clock that is set back must not prolong it


def is_held() -> sa.ColumnElement[bool]:
    """Of a row of `leases`."""
    return leases.c.holder.is_not(None) & (_AGE < LEASE_SECONDS)


class NotActive(Exception):
    """Another runner may be active now."""


class RunnerLease:
    def __init__(self, database: Database, name: str) -> None:
        self.name = name
        self.topics: dict[str, list[str]] = {}
        self._database = database
        self._holder = holders.new_holder()
        self._epoch = self._server_run = 0
        self._ours_until = self._theirs_until = self._checked_at = 0.0
        self._released = threading.Event()

    @property
    def is_ours(self) -> bool:
        """Counted from before the last renewal, so it ends before another runner can begin."""
        return time.monotonic() < self._ours_until

    @property
    def is_renewed_by_another(self) -> bool:
        """Whether the holder that `acquire` yielded to has shown lately that it is at work."""
        return time.monotonic() < self._theirs_until

    def acquire(self) -> bool:
        asked_at = time.monotonic()
        if not self._claim():
            return False
        self._begin_epoch()
        self._ours_until, self._checked_at = asked_at + LEASE_SECONDS, time.monotonic()
        self._released = threading.Event()
        threading.Thread(
            target=self._keep, args=[self._released], name="lease", daemon=True
        ).start()
        return True

    def release(self) -> None:
        self._released.set()
        self._ours_until = 0.0
        with suppress(Failure):  # it runs out by itself
            self._update(holder=None)

    def check(self) -> None:
        """In every round of the loop, and before each start of an action."""
        self._checked_at = time.monotonic()
        if not self.is_ours:
            with suppress(Failure):
                self._renew()
        if not self.is_ours:
            raise NotActive

    def fence(self, connection: sa.Connection) -> None:
        """In each transaction that writes. It commits before a takeover, or not at all."""
        epoch = sa.select(runners.c.term).filter_by(name=self.name, holder=self._holder)
        if connection.scalar(epoch.where(self._same_run).with_for_update()) != self._epoch:
            raise NotActive

    def note_topics(self, consumer: str, patterns: list[str]) -> None:
        topics = self.topics | {consumer: patterns}
        if topics != self.topics:
            with self._database.writing() as connection:
                self.fence(connection)
                connection.execute(runners.update().filter_by(name=self.name).values(topics=topics))
            self.topics = topics

    @property
    def _same_run(self) -> sa.ColumnElement[bool]:
        return sa.literal(self._server_run, sa.BigInteger) == SERVER_RUN

    def _claim(self) -> bool:
        lease = sa.select(leases.c.holder, _AGE).where(leases.c.runner == self.name, is_held())
        with self._database.session() as session:
            holder, age = session.execute(lease).first() or (None, 0.0)
            last_holder = session.scalar(sa.select(runners.c.holder).filter_by(name=self.name))
        taken = holder not in (None, self._holder) and not holders.has_ended(holder)
        if not taken and last_holder == "":
            taken = old_lock.is_in_use(self._database, self.name, LEASE_SECONDS)
        if taken:
            self._theirs_until = time.monotonic() + LEASE_SECONDS / 2 - age
            return False
        ours = {"holder": self._holder, "renewed_at": NOW}
        free = ~is_held() | (leases.c.holder == holder)
        with self._database.session() as session:
            insert = upsert_into(session, leases).values(runner=self.name, **ours)
            claim = insert.on_conflict_do_update(index_elements=["runner"], set_=ours, where=free)
            return bool(session.execute(claim.returning(leases.c.runner)).all())

    def _begin_epoch(self) -> None:
        if self._database.is_postgres:  # the last holder may have frozen, or vanished, with locks
            with self._database.session() as session:
                session.execute(_END_TRANSACTIONS, {"name": self.name})
        with self._database.writing() as connection:
            first = {"name": self.name, "holder": self._holder, "term": 1, "topics": {}}
            later = {"holder": self._holder, "term": runners.c.term + 1}
            insert = upsert_into(connection, runners).values(first)
            begin = insert.on_conflict_do_update(index_elements=["name"], set_=later)
            row = connection.execute(begin.returning(*runners.c["term", "topics"], SERVER_RUN))
            self._epoch, self.topics, self._server_run = row.one()

    def _keep(self, released: threading.Event) -> None:
        """In a thread of its own, since a round of the loop may wait long for Kafka."""
        while not released.wait(LEASE_SECONDS / _RENEWALS_IN_A_LEASE):
            if time.monotonic() - self._checked_at < STUCK_SECONDS:
                with suppress(Failure, sa.exc.TimeoutError):  # the loop reports it
                    self._renew()

    def _renew(self) -> None:
        asked_at = time.monotonic()
        renewed = self._update(self._same_run, renewed_at=NOW)
        self._ours_until = asked_at + LEASE_SECONDS if renewed else 0.0

    def _update(self, *only_if: sa.ColumnElement[bool], **values: Any) -> bool:
        ours = leases.update().filter_by(runner=self.name, holder=self._holder).where(*only_if)
        with self._database.session() as session:
            return session.execute(ours.values(values)).rowcount > 0
