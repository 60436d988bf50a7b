"""What the kinds that make up a cluster have in common."""

from datetime import datetime
from urllib.parse import urlsplit

from fleetwire_exporter.kinds.base import word
from fleetwire_schemas.state import ClusterPart
from fleetwire_schemas.vocabulary import Phase

RESTORE_LABEL = "velero.io/restore-name"


def phase_since(
    before: ClusterPart | None, phase: Phase, stamp: datetime | None, now: datetime
) -> datetime | None:
    """The object's own stamp. With none, the time at which we saw the phase begin."""
    if stamp is not None or before is None:
        return stamp
    return before.since if before.phase is phase else now


def api_server_of(url: str) -> str | None:
    """One spelling for the URLs of one server, without any credentials. None if it is no URL."""
    try:
        parts = urlsplit(url.strip())
        port = parts.port or (80 if parts.scheme == "http" else 443)
    except ValueError:
        return None
    return word(f"{parts.hostname}:{port}{parts.path.rstrip('/')}") if parts.hostname else None
