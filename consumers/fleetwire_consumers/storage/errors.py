"""What can be wrong with a database, as types, so that no caller has to read a message."""

import sqlite3
from enum import Enum, auto

import sqlalchemy as sa

from fleetwire_runtime.errors import Failure, Unavailable


class Cause(Enum):
    PASSWORD = auto()
    HOST_NOT_ALLOWED = auto()
    NO_SUCH_NAME = auto()
    NOT_A_DATABASE = auto()
    TLS = auto()
    OTHER = auto()


class DatabaseFault(Failure):
    """The driver or the server refused."""

    def __init__(self, message: str, cause: Cause) -> None:
        super().__init__(message)
        self.cause = cause


class DatabaseUnavailable(DatabaseFault, Unavailable):
    """The fault may pass."""


class SchemaTooOld(Failure):
    """An earlier release wrote the tables, and a migration will upgrade them."""


class SchemaTooNew(Failure):
    """A later release wrote the tables."""


# An InternalError is what a server that has become a standby answers to a write.
_PASSING = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError)
# libpq gives a failure to connect no code, only words.
_CAUSE_OF_WORDS = {
    "password": Cause.PASSWORD,
    "pg_hba": Cause.HOST_NOT_ALLOWED,
    "does not exist": Cause.NO_SUCH_NAME,
    "SSL": Cause.TLS,
}


def translated(error: sa.exc.DBAPIError, database_name: str) -> DatabaseFault:
    first, *more = str(error.orig).split("\n")
    # Of several servers, psycopg tells first of the last, which may be a standby that is well.
    said = "; ".join(line[2:] for line in more if line.startswith("- host: ")) or first
    if getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
        cause = Cause.NOT_A_DATABASE
    else:
        cause = next((it for words, it in _CAUSE_OF_WORDS.items() if words in said), Cause.OTHER)
    may_pass = isinstance(error, _PASSING) or error.connection_invalidated
    fault = DatabaseUnavailable if may_pass else DatabaseFault
    return fault(f"cannot use the database {database_name}: {said}", cause)
