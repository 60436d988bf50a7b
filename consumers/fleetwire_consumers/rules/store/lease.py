"""One runner of a name is active. The lock ends with its process, and the term fences the rest."""

import fcntl
from collections.abc import Callable
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

import sqlalchemy as sa

from fleetwire_consumers.rules.store.tables import runners
from fleetwire_consumers.storage.database import Database, upsert_into
from fleetwire_runtime.errors import Failure

# The server frees the lock of a runner whose host has vanished only when it notices.
_KEEPALIVES = {"idle": 10, "interval": 5, "count": 3}


class Deposed(Exception):
    """Another runner may be active now."""


class Lease:
    def __init__(self, database: Database, name: str) -> None:
        self.name = name
        self.topics: dict[str, list[str]] = {}
        self._database = database
        self._digest = sha256(f"fleetwire rules {name}".encode()).digest()[:8]
        self._held = ExitStack()
        self._ping: Callable[[], object] = lambda: None
        self._term = 0

    def acquire(self) -> bool:
        with ExitStack() as held:
            lock = self._lock_session if self._database.is_postgres else self._lock_file
            if not lock(held):
                return False
            with self._database.writing() as connection:
                insert = upsert_into(connection, runners).values(name=self.name, term=1, topics={})
                claim = insert.on_conflict_do_update(
                    index_elements=["name"], set_={"term": runners.c.term + 1}
                )
                row = connection.execute(claim.returning(runners.c.term, runners.c.topics)).one()
            self._term, self.topics = row
            self._held = held.pop_all()
        return True

    def release(self) -> None:
        self._held.close()

    def check(self) -> None:
        try:
            self._ping()
        except sa.exc.SQLAlchemyError:
            raise Deposed from None

    def fence(self, connection: sa.Connection) -> None:
        """In each transaction that writes. A takeover waits for it, or it sees the takeover."""
        term = sa.select(runners.c.term).filter_by(name=self.name).with_for_update()
        if connection.scalar(term) != self._term:
            raise Deposed

    def note_topics(self, consumer: str, patterns: list[str]) -> None:
        topics = self.topics | {consumer: patterns}
        if topics != self.topics:
            with self._database.writing() as connection:
                self.fence(connection)
                connection.execute(runners.update().filter_by(name=self.name).values(topics=topics))
            self.topics = topics

    def _lock_session(self, held: ExitStack) -> bool:
        session = held.enter_context(self._database.session())
        held.callback(session.invalidate)  # a pooled connection would keep the lock
        for name, value in _KEEPALIVES.items():
            session.exec_driver_sql(f"SET tcp_keepalives_{name} = {value}")
        self._ping = lambda: session.execute(sa.select(1))
        key = sa.literal(int.from_bytes(self._digest, signed=True), sa.BigInteger)
        return bool(session.scalar(sa.select(sa.func.pg_try_advisory_lock(key))))

    def _lock_file(self, held: ExitStack) -> bool:
        path = Path(f"{Path(self._database.name).resolve()}-rules-{self._digest.hex()}.lock")
        try:
            fcntl.flock(held.enter_context(path.open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            raise Failure(f"cannot lock {path}: {error.strerror}") from None
        return True
