"""The database that the demo fills. It must never be someone's real one."""

import fcntl
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from fleetwire.demo.fleet import HUBS
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_runtime.errors import Failure

DEFAULT = "fleetwire-demo.db"


@contextmanager
def claimed(named: str | None) -> Iterator[str]:
    """The database that was named, as it is; or else a fresh one of the demo's own."""
    location = named or DEFAULT
    file = None if "://" in location else Path(location).expanduser()
    with _alone_with(file) if file else nullcontext():
        if not file or file.exists():
            _refuse_real_hubs(location)
        if not named:
            for suffix in ("", "-wal", "-shm"):
                _remove(Path(DEFAULT + suffix))
        yield location


def rows(location: str, what: str) -> list[dict[str, Any]]:
    from fleetwire_consumers.globalhub.db import tables

    with closing(tables.open_existing(location)) as database, database.reading() as connection:
        return LISTS[what].answer(connection, Filters()).rows


def _refuse_real_hubs(location: str) -> None:
    names = set()
    with suppress(Failure):  # it is new, or the global hub will say what is wrong with it
        names = {row["name"] for row in rows(location, "hubs")}
    if others := names - {hub.name for hub in HUBS}:
        raise Failure(
            f"the database holds the hub {min(others)}, which the demo did not make. "
            "Name another with --db"
        )


@contextmanager
def _alone_with(database: Path) -> Iterator[None]:
    path = Path(f"{database}.demo.lock")
    try:
        lock = path.open("w")
    except OSError as error:
        raise Failure(
            f"cannot write {database}: {error.strerror}. Name another with --db"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"another demo is using {database}. Name another with --db") from None
        try:
            yield
        finally:
            _remove(path)


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise Failure(f"cannot remove {path}: {error.strerror}") from None
