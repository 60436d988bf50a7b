"""Whose a ledger is, and whether an exporter can keep one in a file. The file is only read."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from fleetwire.doctor.findings import Check, Finding
from fleetwire_exporter.publish.ledger_store import read_heartbeat
from fleetwire_exporter.publish.restore_flags import restore_id
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.ledger import HEARTBEAT_KEY
from fleetwire_schemas.state import Heartbeat

_ITS_OWN = "give --ledger a file of this hub's own"


def check_owner(check: Check, heartbeat: Heartbeat, hub: str, uid: str | None) -> Finding:
    if uid is None:
        return check.skipped("the hub's identity is not known")
    if heartbeat.hub_uid != uid:
        named = restore_id(heartbeat.decisions, heartbeat.hub_uid, uid)
        return check.failed(
            f"the name {hub} belongs to another hub, whose uid is {heartbeat.hub_uid}",
            "check --hub and the kubeconfig; if this hub replaces that one, "
            f"export with --rebaseline --restore-id {named}",
        )
    return check.ok(f"this hub's, last written at {heartbeat.time:%Y-%m-%dT%H:%M:%SZ}")


def check_ledger_file(check: Check, path: Path | None, hub: str, uid: str | None) -> Finding:
    """`hub` is empty if none was named."""
    if path is None:
        return check.warning(
            "with none, what happens while the exporter is down gives no events",
            "give --ledger FILE, on a disk that lasts",
        )
    real = Path(os.path.realpath(path))
    if not (os.access(real.parent, os.W_OK | os.X_OK) and real.parent.is_dir()):
        return check.failed(f"we may not make files in {real.parent}", "make that folder, as ours")
    if real.exists() and not (real.is_file() and os.access(real, os.R_OK | os.W_OK)):
        return check.failed(f"{path} is no file that we may write", "run as its owner")
    try:
        notes = _notes(real) if real.exists() else {}
        heartbeat = read_heartbeat(notes.get(HEARTBEAT_KEY), str(path))
    except sqlite3.Error as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY_ROLLBACK):
            return check.skipped(f"a write to {path} is under way, or is undone at the next start")
        return check.failed(f"{path} cannot be read as a ledger: {error}", _ITS_OWN)
    except Failure as failure:
        return check.failed(failure, "run the later release")
    if hub and (owner := notes.get("hub", hub.encode()).decode()) != hub:
        return check.failed(f"{path} belongs to the hub {owner!r}", _ITS_OWN)
    if heartbeat is None or uid is None:
        return check.ok(f"we may write {path}")
    return check_owner(check, heartbeat, hub, uid)


def _notes(path: Path) -> dict[str, bytes]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            return {}
        asked = "SELECT key, value FROM notes WHERE key IN ('hub', ?)"
        return dict(db.execute(asked, [HEARTBEAT_KEY]))
