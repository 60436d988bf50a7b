"""The tasks that wait, and whose turn it is."""

import time
from dataclasses import dataclass, field

from fleetwire_exporter.tasks.reader import Received
from fleetwire_exporter.tasks.result_store import Book
from fleetwire_runtime.backoff import Backoff
from fleetwire_schemas.tasks import Action, Status, Task

# Compaction keeps each object's last record, so these can lie behind the objects that need them.
_FOUNDATIONS = ("Namespace", "CustomResourceDefinition.apiextensions.k8s.io")
_LONGEST_WAIT_SECONDS = 30.0


@dataclass(eq=False)
class Entry:
    received: Received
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


class Agenda:
    def __init__(self, book: Book) -> None:
        self._book = book
        self._desired: dict[str, tuple[Received, Task]] = {}
        self.waiting: dict[str, Entry] = {}
        # A retry that has begun needs only its intent, so it ends even if the topic is lost.
        for result in book.results.values():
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
                self._add(Received(notes.topic, notes.offset, result.since, task.key, task), task)

    def take(self, received: Received) -> None:
        task = received.content
        if task is None:
            return
        if not isinstance(task, Task):
            self._book.refuse_unreadable(received)
        elif self._book.is_new(received, task):
            self._add(received, task)
        elif self._book.result_of(task) and self._is_unclaimed(task):
            if self._book.is_unfinished(task):
                self._add(received, task)
            elif self._book.is_standing(task):
                self._desired[task.key] = received, task

    def forget_old(self) -> None:
        for key in self._book.forget_old(self.waiting):
            self._desired.pop(key, None)

    def repeat_desired(self) -> int:
        for received, task in list(self._desired.values()):
            self._add(received, task)
        return len(self._desired)

    def due(self) -> list[Entry]:
        now = time.monotonic()
        ready = [each for each in self.waiting.values() if each.due <= now]
        return sorted(ready, key=lambda each: each.rank)

    def may_yet_run(self) -> list[Entry]:
        """Those that wait, and those that a resync would repeat."""
        standing = {key: Entry(*each) for key, each in self._desired.items()}
        return list((standing | self.waiting).values())

    def is_waiting(self, entry: Entry) -> bool:
        return self.waiting.get(entry.task.key) is entry

    def postpone(self, entry: Entry) -> None:
        entry.due = time.monotonic() + entry.backoff.next()

    def finish(self, entry: Entry) -> None:
        """Once its result is in the book."""
        if self.is_waiting(entry):
            del self.waiting[entry.task.key]
        if not self._book.is_standing(entry.task):
            self._desired.pop(entry.task.key, None)

    def _is_unclaimed(self, task: Task) -> bool:
        return task.key not in self.waiting and task.key not in self._desired

    def _add(self, received: Received, task: Task) -> None:
        self.waiting.pop(task.key, None)
        self.waiting[task.key] = Entry(received, task)
        if task.is_desired:
            self._desired.pop(task.key, None)
            self._desired[task.key] = received, task
