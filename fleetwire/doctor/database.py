"""The database: reach, rights and the release that wrote it. Nothing is created or migrated."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from fleetwire.doctor.findings import Check, Finding
from fleetwire_consumers.globalhub.db import tables as hub_tables
from fleetwire_consumers.rules.store import tables as rule_tables
from fleetwire_consumers.storage import tables as shared_tables
from fleetwire_consumers.storage.database import Database, version_table
from fleetwire_consumers.storage.errors import Cause, DatabaseFault, SchemaTooNew, SchemaTooOld
from fleetwire_runtime.errors import Failure, UsageError

_REACH, _RIGHTS, _TABLES = (Check("database", name) for name in ("reach", "rights", "tables"))
_REQUIRE_BY_VERSION_TABLE = {
    version_table("storage"): shared_tables.require,
    version_table("globalhub"): hub_tables.require,
    version_table("rules"): rule_tables.require,
}
_FIXES = {
    Cause.PASSWORD: "check the password: in the URL, PGPASSWORD or ~/.pgpass",
    Cause.HOST_NOT_ALLOWED: "allow this host and user in pg_hba.conf",
    Cause.NO_SUCH_NAME: "create it, or correct its name in --db",
    Cause.NOT_A_DATABASE: "name a file that Fleetwire wrote, or a new one",
    Cause.TLS: "set sslmode and sslrootcert in the URL to suit the server",
    Cause.OTHER: "check --db, that the server runs, and any firewall or NetworkPolicy on the way",
}
_POSTGRES_RIGHTS = sa.text("""
    SELECT current_user, current_setting('transaction_read_only') = 'on',
           coalesce(current_schema(), 'public'), has_schema_privilege(current_schema(), 'CREATE')
""")
_FOREIGN_OWNER = sa.text("""
    SELECT tableowner FROM pg_tables
    WHERE schemaname = current_schema() AND tablename = ANY(:names)
      AND NOT pg_has_role(tableowner, 'USAGE')
""")


def check_database(location: str) -> Iterator[Finding]:
    try:
        with closing(Database(location, must_exist=True)) as database:
            with database.reading() as connection:
                tables = sa.inspect(connection).get_table_names()
            yield _REACH.ok(f"{database.name} answers")
            yield _rights(database) if database.is_postgres else _writable(Path(database.name))
            yield _versions(database, tables)
    except UsageError:
        raise
    except Failure as failure:
        if "://" not in location and not (path := Path(location).expanduser()).exists():
            yield _writable(path)
        else:
            cause = failure.cause if isinstance(failure, DatabaseFault) else Cause.OTHER
            yield _REACH.failed(failure, _FIXES[cause])


def _writable(path: Path) -> Finding:
    if not path.parent.is_dir():
        return _RIGHTS.failed(f"there is no folder {path.parent}", "create it, or correct --db")
    for place in (path.parent, path):  # SQLite keeps its log beside the file
        if place.exists() and not os.access(place, os.W_OK):
            return _RIGHTS.failed(f"we may not write to {place}", "give it to our user")
    return _RIGHTS.ok(f"we may {'write' if path.exists() else 'create'} {path}")


def _rights(database: Database) -> Finding:
    with database.reading() as connection:
        user, read_only, schema, may_create = connection.execute(_POSTGRES_RIGHTS).one()
        owner = connection.scalar(_FOREIGN_OWNER, {"names": list(_REQUIRE_BY_VERSION_TABLE)})
    if read_only:
        fix = "connect to the primary, with default_transaction_read_only off"
        return _RIGHTS.failed("the connection is read-only", fix)
    if not may_create:
        fix = f'GRANT USAGE, CREATE ON SCHEMA "{schema}" TO "{user}"'
        return _RIGHTS.failed(f"{user} may not create tables", fix)
    if owner:
        fix = f'connect as {owner}, or GRANT "{owner}" TO "{user}"'
        return _RIGHTS.failed(f"the tables belong to {owner}, so {user} cannot upgrade them", fix)
    return _RIGHTS.ok(f"{user} may create and upgrade the tables")


def _versions(database: Database, tables: list[str]) -> Finding:
    present = [require for table, require in _REQUIRE_BY_VERSION_TABLE.items() if table in tables]
    for require in present:
        try:
            require(database)
        except SchemaTooOld:
            fix = "back it up; `serve` and `rules run` upgrade it as they start"
            return _TABLES.warning(f"an earlier release wrote {database.name}", fix)
        except SchemaTooNew as failure:
            return _TABLES.failed(failure, "run that release, or restore a backup")
        except Failure as failure:
            return _TABLES.skipped(str(failure))
    return _TABLES.ok("up to date" if present else "none yet; the first start creates them")
