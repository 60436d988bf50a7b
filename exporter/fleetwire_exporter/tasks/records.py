"""A record of the tasks topic, and a task of it that waits for its turn."""

from dataclasses import dataclass, field
from datetime import datetime

from fleetwire_runtime.backoff import Backoff
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.tasks import Action, Task

# Compaction keeps each object's last record, so these can lie behind the objects that need them.
_FOUNDATIONS = ("Namespace", "CustomResourceDefinition.apiextensions.k8s.io")
_LONGEST_WAIT_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class TaskRecord:
    topic: str
    """The topic's id."""
    offset: int
    sent_at: datetime
    key: str
    content: Task | Malformed | None
    """None for a tombstone."""


@dataclass(eq=False)
class QueuedTask:
    record: TaskRecord
    task: Task
    due: float = 0.0
    backoff: Backoff = field(default_factory=lambda: Backoff(0.5, _LONGEST_WAIT_SECONDS))

    @property
    def rank(self) -> int:
        """A cancel lies behind the task that it must stop."""
        if self.task.action is Action.CANCEL:
            return 0
        target = self.task.target
        applies = self.task.action is Action.APPLY
        return 1 if applies and target and target.resource in _FOUNDATIONS else 2
