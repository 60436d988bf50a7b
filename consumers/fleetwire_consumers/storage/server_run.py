"""Tells one run of a PostgreSQL server from the next, be it after a restart or a failover.

The next may lack the last commits. So what a process remembers of the database holds only for
the run that it was read from, and no error need tell it: another thread may have met that.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles


class _ServerRun(sa.FunctionElement[int]):
    type = sa.BigInteger()
    inherit_cache = True


@compiles(_ServerRun, "postgresql")
def _in_postgres(*_: Any, **__: Any) -> str:
    return "CAST(date_part('epoch', pg_postmaster_start_time()) * 1000000 AS bigint)"


@compiles(_ServerRun, "sqlite")
def _in_sqlite(*_: Any, **__: Any) -> str:
    return "0"


SERVER_RUN = _ServerRun()


def server_run(connection: sa.Connection) -> int:
    return connection.execute(sa.select(SERVER_RUN)).scalar_one()
