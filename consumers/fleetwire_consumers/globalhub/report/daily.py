"""Writes each finished day's report into a folder."""

import uuid
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

from fleetwire_consumers.globalhub.report import figures
from fleetwire_consumers.globalhub.report.formats import FORMATS, SUFFIXES
from fleetwire_consumers.globalhub.report.period import DAY, Period
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.private_files import create_like_folder

log = get_logger(__name__)

GRACE = timedelta(minutes=10)
"""For the last events of a day to arrive."""
MAKE_UP_DAYS = 7


def write_missing(database: Database, folder: Path, zone: tzinfo | None, now: datetime) -> None:
    """Yesterday's, and those that a stop left out since the last one. None is written twice."""
    yesterday = (now - GRACE).astimezone(zone).date() - DAY
    missing = []
    for day in (yesterday - n * DAY for n in range(MAKE_UP_DAYS + 1)):
        paths = {name: folder / f"fleet-{day}.{suffix}" for name, suffix in SUFFIXES.items()}
        if paths["csv"].exists():  # the last to be written
            break
        missing.append((day, paths))
    else:
        del missing[1:]
    for day, paths in reversed(missing):
        period = Period.of_day(day, zone)
        with database.reading() as connection:
            report = figures.gather(connection, period)
        for name, path in paths.items():
            _write_whole(path, FORMATS[name](report, period))
        log.info("wrote the daily report", path=str(paths["html"]))


def _write_whole(path: Path, text: str) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            create_like_folder(draft, text.encode())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None
