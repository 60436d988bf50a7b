"""The tasks that wait, and whose turn it is."""

import time

from fleetwire_exporter.tasks.records import QueuedTask, TaskRecord
from fleetwire_exporter.tasks.result_store import ResultStore
from fleetwire_schemas.tasks import Action, Status, Task


class WorkQueue:
    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self._desired: dict[str, tuple[TaskRecord, Task]] = {}
        self.waiting: dict[str, QueuedTask] = {}
        # A retry that has begun needs only its intent, so it ends even if the topic is lost.
        for result in store.results.values():
            if result.status is Status.RUNNING and result.action is Action.RETRY_PROVISION:
                task = Task(
                    id=result.id,
                    action=result.action,
                    created_at=result.created_at or result.since,
                    expires_at=result.expires_at,
                    target=result.target,
                    cluster=result.cluster,
                    origin=result.origin,
                )
                notes = result.notes
                self._add(TaskRecord(notes.topic, notes.offset, result.since, task.key, task), task)

    def take(self, record: TaskRecord) -> None:
        task = record.content
        if task is None:
            return
        if not isinstance(task, Task):
            self._store.refuse_unreadable(record)
        elif self._store.is_new(record, task):
            self._add(record, task)
        elif self._store.result_of(task) and self._is_unclaimed(task):
            if self._store.is_unfinished(task):
                self._add(record, task)
            elif self._store.is_standing(task):
                self._desired[task.key] = record, task

    def forget_old(self) -> None:
        for key in self._store.forget_old(self.waiting):
            self._desired.pop(key, None)

    def repeat_desired(self) -> int:
        for record, task in list(self._desired.values()):
            self._add(record, task)
        return len(self._desired)

    def due(self) -> list[QueuedTask]:
        now = time.monotonic()
        ready = [each for each in self.waiting.values() if each.due <= now]
        return sorted(ready, key=lambda each: each.rank)

    def has_due_within(self, seconds: float) -> bool:
        soon = time.monotonic() + seconds
        return any(each.due <= soon for each in self.waiting.values())

    def may_yet_run(self) -> list[QueuedTask]:
        """Those that wait, and those that a resync would repeat."""
        standing = {key: QueuedTask(*each) for key, each in self._desired.items()}
        return list((standing | self.waiting).values())

    def is_waiting(self, entry: QueuedTask) -> bool:
        return self.waiting.get(entry.task.key) is entry

    def postpone(self, entry: QueuedTask) -> None:
        entry.due = time.monotonic() + entry.backoff.next()

    def finish(self, entry: QueuedTask) -> None:
        """Once its result is in the store."""
        if self.is_waiting(entry):
            del self.waiting[entry.task.key]
        if not self._store.is_standing(entry.task):
            self._desired.pop(entry.task.key, None)

    def _is_unclaimed(self, task: Task) -> bool:
        return task.key not in self.waiting and task.key not in self._desired

    def _add(self, record: TaskRecord, task: Task) -> None:
        self.waiting.pop(task.key, None)
        self.waiting[task.key] = QueuedTask(record, task)
        if task.is_desired:
            self._desired.pop(task.key, None)
            self._desired[task.key] = record, task
