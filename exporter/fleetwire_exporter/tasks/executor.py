"""Takes one task past the guards, has it done, and books the result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.kinds.messages import MAX_MESSAGE_CHARS
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.tasks.actions import installs, objects
from fleetwire_exporter.tasks.actions.retry import retry_provision
from fleetwire_exporter.tasks.allowance import (
    Allowance,
    TaskVerb,
    check_allowed,
    not_allowed,
    verbs_on,
)
from fleetwire_exporter.tasks.api import Api, Located, Object
from fleetwire_exporter.tasks.attempt import TaskAttempt, check_expiry, check_same, ledger_lost
from fleetwire_exporter.tasks.outcomes import Done, NotDone, RetryLater, TaskFailed, TaskRefused
from fleetwire_exporter.tasks.result_outbox import NoLongerLeading, ResultOutbox
from fleetwire_exporter.tasks.result_store import ResultStore
from fleetwire_exporter.tasks.work_queue import QueuedTask, WorkQueue
from fleetwire_runtime.text import one_line
from fleetwire_schemas.tasks import PASSING_FAILURES, Action, Status, Target, Task

_HANDLERS: dict[Action, tuple[TaskVerb, Callable[[TaskAttempt], Done]]] = {
    Action.APPLY: (TaskVerb.APPLY, objects.apply),
    Action.DELETE: (TaskVerb.DELETE_OWN, objects.delete),
    Action.PATCH: (TaskVerb.PATCH, objects.patch),
    Action.DIAGNOSE: (TaskVerb.DIAGNOSE, installs.diagnose),
    Action.CLEAN_UP: (TaskVerb.CLEAN_UP, installs.clean_up),
    Action.RETRY_PROVISION: (TaskVerb.RETRY_PROVISION, retry_provision),
}


@dataclass
class Executor:
    allowances: tuple[Allowance, ...]
    client: HubClient
    outbox: ResultOutbox
    store: ResultStore
    queue: WorkQueue
    clock: BrokerClock
    ledger_lost_at: datetime | None
    _discovered: dict[str, Object] = field(default_factory=dict)

    def execute(self, entry: QueuedTask) -> None:
        task = entry.task
        try:
            done, target = self._try(entry)
        except NotDone as outcome:
            self._not_done(entry, outcome)
        except NoLongerLeading:
            raise
        except Exception as error:  # an object of a shape that we do not expect; it may be quoted
            self._not_done(
                entry, TaskFailed("Unexpected", f"the agent met a {type(error).__name__}")
            )
        else:
            status = Status.CHECKED if task.dry_run else Status.APPLIED
            self._book(entry, target, None, status=status, **done._asdict())
            self.queue.finish(entry)

    def _try(self, entry: QueuedTask) -> tuple[Done, Target | None]:
        task = entry.task
        if task.action is Action.CANCEL:  # it changes nothing on the hub, and needs no leave
            return self._cancel(task), None
        target, intent = self._progress(task)
        if not self.allowances:
            raise not_allowed(target)
        is_repeat = self.store.is_standing(task)
        lost_track = not is_repeat and self._is_older_than_the_ledger(task)
        api = Api(self.client, self.outbox.check_authority, self._discovered)
        if intent is None:
            if not is_repeat:
                check_expiry(task, self.clock)
            if lost_track and not task.is_desired:
                raise ledger_lost()
            if task.requires:
                check_same(task.requires, api.get(self._locate(api, task.requires).path))
        if target is None or task.action is Action.RESYNC:
            return self._resync(task), None
        verb, handler = _HANDLERS[task.action]
        place, save = self._locate(api, target, verb), partial(self._save, entry)
        attempt = TaskAttempt(
            task, api, place, intent, save, self.clock, self.allowances, is_repeat, lost_track
        )
        return handler(attempt), attempt.target

    def _progress(self, task: Task) -> tuple[Target | None, Object | None]:
        """A task that has begun stays with the object that it began on."""
        known = self.store.result_of(task)
        if known and known.notes.intent is not None:
            return known.target, known.notes.intent
        return task.target, None

    def _locate(self, api: Api, target: Target, *verbs: TaskVerb) -> Located:
        """The hub is asked first, so that a typo is not answered with advice to allow more."""
        try:
            place = api.locate(target)
        except (TaskFailed, RetryLater) as fault:  # which would leave it waiting
            if not verbs_on(self.allowances, target):
                raise TaskRefused("NotAllowed", f"{fault}, and no --allow-tasks names it") from None
            raise
        check_allowed(self.allowances, place.target, *verbs)
        return place

    def _is_older_than_the_ledger(self, task: Task) -> bool:
        lost_at = self.ledger_lost_at and self.clock.corrected(self.ledger_lost_at)
        return bool(lost_at and task.created_at < lost_at)

    def _cancel(self, cancel: Task) -> Done:
        named = [each for each in self.queue.may_yet_run() if cancel.withdraws(each.task.id)]
        stoppable = [each for each in named if self._progress(each.task)[1] is None]
        for each in () if cancel.dry_run else stoppable:
            known = self.store.result_of(each.task)
            done = ", and what it did stays" if known and known.has_worked else " before it ran"
            outcome = {"reason": "Cancelled", "message": f"the task was withdrawn{done}"}
            target = known.target if known else each.task.target
            self._book(each, target, None, status=Status.CANCELLED, **outcome)
            self.queue.finish(each)
        if len(stoppable) < len(named):
            raise TaskRefused(
                "Begun", f"{cancel.cancels} has begun to change the hub, and must end"
            )
        answered = [each for each in self.store.results.values() if cancel.withdraws(each.id)]
        if named or any(each.status is Status.CANCELLED for each in answered):
            tense = "would be" if cancel.dry_run else "was"
            ids = ", ".join(each.task.id for each in named) or cancel.cancels
            return Done("Cancelled", f"this {tense} withdrawn: {ids}"[:MAX_MESSAGE_CHARS])
        if answered:
            raise TaskRefused("Finished", f"{cancel.cancels} is over: {answered[0].status}")
        raise TaskRefused(
            "NotFound", f"the hub has no task {cancel.cancels}, or a later one replaced it"
        )

    def _resync(self, task: Task) -> Done:
        if task.dry_run:
            return Done("Resynced", "the hub would be listed again")
        self.outbox.relist_wanted.set()
        count = self.queue.repeat_desired()
        return Done("Resynced", f"listing the hub again, and repeating {count} applies and deletes")

    def _save(self, entry: QueuedTask, target: Target, intent: Object) -> None:
        outcome = {"status": Status.RUNNING, "reason": "Started", "message": f"began on {target}"}
        result = self.store.draft(entry.record, entry.task, target, intent, **outcome)
        if not self.outbox.has_room_for(result):
            raise TaskRefused("TooLarge", f"{target} is too large to be saved in the state topic")
        self.store.record(entry.task, result)
        self.outbox.wait_until_committed()

    def _not_done(self, entry: QueuedTask, outcome: NotDone) -> None:
        task = entry.task
        target, intent = self._progress(task)
        status = Status.REFUSED if isinstance(outcome, TaskRefused) else Status.FAILED
        may_pass = isinstance(outcome, TaskFailed) and outcome.reason in PASSING_FAILURES
        again = isinstance(outcome, RetryLater) or (task.is_desired and may_pass)
        # The intent must outlive a start with the wrong flags, or a hub that lacks its CRD.
        if intent is not None and outcome.reason in ("NotAllowed", "UnknownKind", "Unexpected"):
            again = True
        if again and not task.is_desired:
            status = Status.RUNNING
        message = one_line(str(outcome))[:MAX_MESSAGE_CHARS]
        kept = intent if again else None
        self._book(entry, target, kept, status=status, reason=outcome.reason, message=message)
        if again:
            self.queue.postpone(entry)
        else:
            self.queue.finish(entry)

    def _book(
        self, entry: QueuedTask, target: Target | None, intent: Object | None, **outcome: Any
    ) -> None:
        self.store.record(
            entry.task, self.store.draft(entry.record, entry.task, target, intent, **outcome)
        )
