"""The one-off tasks in the topic, which no later record would ever replace."""

from collections.abc import Container, Iterable
from datetime import datetime

from fleetwire_exporter.tasks.records import TaskRecord
from fleetwire_schemas.tasks import KEPT_AFTER_EXPIRY, Task, is_one_off_key


class OneOffs:
    """No other key is ever deleted: a tombstone could overtake a new task for that object."""

    def __init__(self) -> None:
        self._useful_until: dict[str, datetime] = {}

    def note(self, record: TaskRecord) -> None:
        if not is_one_off_key(record.key):
            return
        match record.content:
            case None:
                self.drop([record.key])
            case Task(is_desired=False, expires_at=datetime() as expiry):
                self._useful_until[record.key] = expiry
            case Task(is_desired=True):
                pass
            case _:  # a cancel, or what a later release may understand
                self._useful_until[record.key] = record.sent_at + KEPT_AFTER_EXPIRY

    def spent(self, now: datetime, waiting: Container[str]) -> list[str]:
        return [key for key, end in self._useful_until.items() if end < now and key not in waiting]

    def drop(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._useful_until.pop(key, None)
