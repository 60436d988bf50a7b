"""The locks that all processes on one database take turns at, until their transaction ends.

Whoever needs several takes the jobs', then the hubs' rows, then the clusters'.
"""

import sqlalchemy as sa

# Any numbers that all our processes agree on.
_JOBS = 0x75706B656570
_CLUSTERS = 0x7374617973


def lock_jobs(connection: sa.Connection) -> None:
    _lock(connection, _JOBS)


def lock_clusters(connection: sa.Connection) -> None:
    """For their stays and their labels. One hub's news can change what another's rows mean."""
    _lock(connection, _CLUSTERS)


def _lock(connection: sa.Connection, number: int) -> None:
    if connection.dialect.name == "postgresql":  # SQLite has one writer anyway
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(number)))
