"""What the kinds that make up a cluster have in common."""

from datetime import datetime

from fleetwire_schemas.state import ClusterPart
from fleetwire_schemas.vocabulary import Phase


def phase_since(
    before: ClusterPart | None, phase: Phase, stamp: datetime | None, now: datetime
) -> datetime | None:
    """The object's own stamp. With none, the time at which we saw the phase begin."""
    if stamp is not None or before is None:
        return stamp
    return before.since if before.phase is phase else now
