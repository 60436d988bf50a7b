"""The replicas whose verdict is outlasting a blank status, each until its grace is over."""

from datetime import datetime

from fleetwire_exporter.changes import ObjectChange
from fleetwire_exporter.kinds.policies.compliance import BLANK_GRACE
from fleetwire_schemas.state import ReplicaState, State


class BlankReplicas:
    """Every start lists the replicas, and so finds these again."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[datetime, ObjectChange]] = {}

    def note(self, change: ObjectChange, kept: State | None) -> None:
        if type(kept) is ReplicaState and kept.blank_since:
            self._waiting[change.key] = (kept.blank_since + BLANK_GRACE, change)
        elif self._waiting:
            self._waiting.pop(change.key, None)

    def overdue(self, now: datetime) -> list[ObjectChange]:
        """Their last manifests, to be compared again."""
        return [change for due, change in self._waiting.values() if due <= now]
