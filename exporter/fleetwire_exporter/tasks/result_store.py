"""The worker's copy of the results in the ledger, and which records still call for work."""

from collections.abc import Container
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.tasks.api import Object
from fleetwire_exporter.tasks.outcomes import TaskRefused
from fleetwire_exporter.tasks.records import QueuedTask, TaskRecord
from fleetwire_exporter.tasks.result_outbox import ResultOutbox
from fleetwire_schemas.tasks import (
    KEPT_AFTER_EXPIRY,
    Action,
    Notes,
    Result,
    Status,
    Target,
    Task,
    one_off_key,
)

_EARLIER_IDS = 16


class ResultStore:
    def __init__(self, outbox: ResultOutbox, ledger: Ledger, clock: BrokerClock) -> None:
        self.results = dict(outbox.stored())
        self._answered = dict(ledger.tasks_answered)
        self._epoch = ledger.epoch
        self._outbox = outbox
        self._clock = clock

    def result_of(self, task: Task) -> Result | None:
        known = self.results.get(task.key)
        return known if known and known.id == task.id else None

    def progress(self, task: Task) -> tuple[Target | None, Object | None]:
        """A task that has begun stays with the object that it began on."""
        known = self.result_of(task)
        if known and known.notes.intent is not None:
            return known.target, known.notes.intent
        return task.target, None

    def is_unfinished(self, task: Task) -> bool:
        known = self.result_of(task)
        if known is None or known.waits:
            return True
        return self.is_standing(task) and known.notes.epoch != self._epoch

    def is_standing(self, task: Task) -> bool:
        """Whether a resync or a new baseline repeats it: never one that was refused at first."""
        known = self.result_of(task)
        withdrawn = known and known.status is Status.CANCELLED
        return bool(task.is_desired and known and known.has_worked and not withdrawn)

    def is_new(self, record: TaskRecord, task: Task) -> bool:
        """Reports a replay. A record that is only read again, as at every start, is none."""
        known = self.results.get(task.key)
        if known is None:
            forget_at = _forget_at(record, task)
            if forget_at is None:
                return record.offset > self._answered.get(record.topic, -1)
            return forget_at > self._clock.now()
        notes = _in_topic(known.notes, record.topic)
        if task.id not in (known.id, *notes.earlier):
            return record.offset > notes.offset
        if record.offset > notes.last_offset:
            notes = replace(notes, replay_offset=record.offset)
            if later := _forget_at(record, task):
                notes = replace(notes, forget_at=max(later, notes.forget_at or later))
            self._put(task.key, replace(known, replays=known.replays + 1, notes=notes), "Replayed")
        return False

    def refuse_unreadable(self, record: TaskRecord) -> None:
        task_id = f"record-{record.offset}-{record.sent_at.timestamp():.0f}"
        forget_at, now = record.sent_at + KEPT_AFTER_EXPIRY, datetime.now(UTC)
        if one_off_key(task_id) not in self.results and forget_at > now:
            result = Result(
                id=task_id,
                status=Status.REFUSED,
                reason="Malformed",
                message=clean_message(f"the record at offset {record.offset}: {record.content}"),
                since=now,
                notes=Notes(topic=record.topic, offset=record.offset, forget_at=forget_at),
            )
            self._put(one_off_key(task_id), result, "Refused")

    def record(
        self, entry: QueuedTask, target: Target | None, intent: Object | None, **outcome: Any
    ) -> None:
        self._keep(entry.task, self._draft(entry, target, intent, **outcome))

    def save_intent(self, entry: QueuedTask, target: Target, intent: Object) -> None:
        """Returns once it is committed in the ledger."""
        outcome = {"status": Status.RUNNING, "reason": "Started", "message": f"began on {target}"}
        result = self._draft(entry, target, intent, **outcome)
        if not self._outbox.has_room_for(result):
            raise TaskRefused("TooLarge", f"{target} is too large to be saved in the state topic")
        self._keep(entry.task, result)
        self._outbox.wait_until_committed()

    def forget_old(self, waiting: Container[str]) -> list[str]:
        """An expired task cannot run. A delete or a cancel is passed over by its offset."""
        now = self._clock.now()
        old = [key for key, it in self.results.items() if _is_old(it, now) and key not in waiting]
        for key in old:
            notes = self.results.pop(key).notes
            if notes.forget_at is None:
                known = self._answered.get(notes.topic, -1)
                self._answered[notes.topic] = max(known, notes.last_offset)
            self._outbox.forget(key, dict(self._answered))
        return old

    def _draft(
        self, entry: QueuedTask, target: Target | None, intent: Object | None, **outcome: Any
    ) -> Result:
        record, task = entry.record, entry.task
        known = self.results.get(task.key)
        notes = _in_topic(known.notes if known else Notes(), record.topic)
        same = self.result_of(task)
        if known and not same:
            notes = replace(notes, earlier=(known.id, *notes.earlier)[:_EARLIER_IDS])
        return Result(
            id=task.id,
            action=task.action,
            since=datetime.now(UTC),
            target=target,
            cluster=task.cluster_name,
            origin=task.origin,
            dry_run=task.dry_run,
            created_at=task.created_at,
            expires_at=task.expires_at,
            replays=same.replays if same else 0,
            notes=replace(
                notes,
                offset=max(notes.offset, record.offset),
                epoch=self._epoch,
                forget_at=notes.forget_at or _forget_at(record, task),
                intent=intent,
                has_worked=bool(same and same.has_worked),
            ),
            **outcome,
        )

    def _keep(self, task: Task, result: Result) -> None:
        """A try that ends as the last one did is no news."""
        known = self.result_of(task)
        if known and result.reason in ("Unchanged", "Absent") and known.succeeded:
            result = replace(known, notes=result.notes)
        if known and _outcome(known) == _outcome(result):
            if known.notes != result.notes:
                self._put(task.key, replace(known, notes=result.notes), None)
        else:
            self._put(task.key, result, result.status.title())

    def _put(self, key: str, result: Result, news: str | None) -> None:
        if news:
            result = replace(result, notes=replace(result.notes, events=result.notes.events + 1))
        self.results[key] = result
        self._outbox.report(key, result, news and f"Task{news}")


def _is_old(result: Result, now: datetime) -> bool:
    if result.notes.forget_at is not None:
        return result.notes.forget_at < now and result.status is not Status.RUNNING
    over = result.action is Action.CANCEL or (result.action is Action.DELETE and result.succeeded)
    return over and now - result.since > KEPT_AFTER_EXPIRY


def _outcome(result: Result) -> object:
    return result.status, result.reason, result.target


def _in_topic(notes: Notes, topic: str) -> Notes:
    """Offsets mean nothing in a topic that was made anew."""
    return (
        notes if notes.topic == topic else replace(notes, topic=topic, offset=-1, replay_offset=-1)
    )


def _forget_at(record: TaskRecord, task: Task) -> datetime | None:
    if task.is_desired or task.expires_at is None:
        return None
    latest = datetime.max.replace(tzinfo=UTC) - KEPT_AFTER_EXPIRY
    return min(max(record.sent_at, task.expires_at), latest) + KEPT_AFTER_EXPIRY
