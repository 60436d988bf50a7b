"""Finds a runner from before the leases that is still at work, so that an upgrade waits for it.

Its epoch fences it like any other. The wait only saves its running actions from running twice.
"""

import fcntl
from hashlib import sha256
from pathlib import Path

import sqlalchemy as sa

from fleetwire_consumers.storage.database import Database

# It pings the lock's session every second. A pooler's session keeps the lock of a runner that died.
_PINGED = sa.text("""
    SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
        AND (classid::bigint << 32 | objid::bigint) = :key
        AND query = 'SELECT 1' AND state_change > now() - make_interval(secs => :seconds)""")


def is_in_use(database: Database, name: str, seconds: float) -> bool:
    digest = sha256(f"fleetwire rules {name}".encode()).digest()[:8]
    if database.is_postgres:
        key = int.from_bytes(digest, signed=True)
        with database.session() as session:
            return bool(session.scalar(_PINGED, {"key": key, "seconds": seconds}))
    try:
        with Path(f"{Path(database.name).resolve()}-rules-{digest.hex()}.lock").open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
