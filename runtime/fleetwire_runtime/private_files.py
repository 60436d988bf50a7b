"""Keeps what we store from the machine's other users."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_OWNER_ONLY = 0o600
_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_SQLITE_FILES = ("", "-wal", "-shm", "-journal")


def create_database(path: Path) -> None:
    """Before SQLite does. It gives its other files the mode of this one, whoever makes them."""
    # Never opened if it is there: closing it would drop this process's locks on it.
    with suppress(OSError):  # if it cannot be made, SQLite says so
        file = os.open(os.path.realpath(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, _OWNER_ONLY)
        try:
            os.fchmod(file, _OWNER_ONLY)  # a umask can take the owner's rights too
        finally:
            os.close(file)


def narrow_database(path: Path) -> None:
    """Once it is known to be our database: a mistyped path must not change some other file."""
    for file in (Path(os.path.realpath(path) + suffix) for suffix in _SQLITE_FILES):
        with suppress(FileNotFoundError):
            if not _narrowed(file):
                log.warning("other users can open this file; its owner can chmod 600", path=file)


def create_like_folder(path: Path, content: bytes) -> None:
    """A new file that only those may read who may read its folder."""
    folder = path.parent.stat()
    mode = _OWNER_ONLY | folder.st_mode & (stat.S_IRGRP | stat.S_IROTH)
    path.touch(mode, exist_ok=False)  # the umask may narrow it further
    with suppress(OSError):  # we are not in that group
        os.chown(path, -1, folder.st_gid)
    if path.stat().st_gid != folder.st_gid and not mode & stat.S_IROTH:
        path.chmod(_OWNER_ONLY)
    path.write_bytes(content)


def _narrowed(file: Path) -> bool:
    status = file.lstat()
    if not (stat.S_ISREG(status.st_mode) and status.st_mode & _OTHERS):
        return True
    if status.st_uid == os.geteuid():
        with suppress(OSError):
            file.chmod(status.st_mode & _OWNER_ONLY)
            return True
    return False
