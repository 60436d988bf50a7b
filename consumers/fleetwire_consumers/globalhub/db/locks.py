"""The lock that the jobs of all processes on one database take turns at."""

import sqlalchemy as sa

_JOBS = 0x75706B656570  # any number that all our processes agree on


def lock_jobs(connection: sa.Connection) -> None:
    """Keeps other processes' jobs waiting until this transaction ends."""
    if connection.dialect.name == "postgresql":  # SQLite has one writer anyway
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_JOBS)))
