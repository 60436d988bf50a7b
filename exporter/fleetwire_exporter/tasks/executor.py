"""Takes one task past the guards, has it done, and records the result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from fleetwire_exporter.allowances import Allowance, TaskVerb, verbs_on
from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.kinds.messages import MAX_MESSAGE_CHARS
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.tasks.actions import installs, objects
from fleetwire_exporter.tasks.actions.retry import retry_provision
from fleetwire_exporter.tasks.api import Api, Located, Object
from fleetwire_exporter.tasks.attempt import TaskAttempt, check_expiry, check_same, ledger_lost
from fleetwire_exporter.tasks.cancel import withdraw
from fleetwire_exporter.tasks.outcomes import Done, NotDone, TaskDeferred, TaskFailed, TaskRefused
from fleetwire_exporter.tasks.permissions import check_allowed, not_allowed
from fleetwire_exporter.tasks.records import QueuedTask
from fleetwire_exporter.tasks.result_outbox import NoLongerLeading, ResultOutbox
from fleetwire_exporter.tasks.result_store import ResultStore
from fleetwire_exporter.tasks.work_queue import WorkQueue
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
            self.store.record(entry, target, None, status=status, **done._asdict())
            self.queue.finish(entry)

    def _try(self, entry: QueuedTask) -> tuple[Done, Target | None]:
        task = entry.task
        if task.action is Action.CANCEL:  # it changes nothing on the hub, and needs no leave
            return withdraw(task, self.queue, self.store), None
        target, intent = self.store.progress(task)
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
        place = self._locate(api, target, verb)
        attempt = TaskAttempt(
            entry,
            api,
            place,
            intent,
            self.store,
            self.clock,
            self.allowances,
            is_repeat,
            lost_track,
        )
        return handler(attempt), attempt.target

    def _locate(self, api: Api, target: Target, *verbs: TaskVerb) -> Located:
        """The hub is asked first, so that a typo is not answered with advice to allow more."""
        try:
            place = api.locate(target)
        except (TaskFailed, TaskDeferred) as fault:  # which would leave it waiting
            if not verbs_on(self.allowances, target):
                raise TaskRefused("NotAllowed", f"{fault}, and no --allow-tasks names it") from None
            raise
        check_allowed(self.allowances, place.target, *verbs)
        return place

    def _is_older_than_the_ledger(self, task: Task) -> bool:
        lost_at = self.ledger_lost_at and self.clock.corrected(self.ledger_lost_at)
        return bool(lost_at and task.created_at < lost_at)

    def _resync(self, task: Task) -> Done:
        if task.dry_run:
            return Done("Resynced", "the hub would be listed again")
        self.outbox.relist_wanted.set()
        count = self.queue.repeat_desired()
        return Done("Resynced", f"listing the hub again, and repeating {count} applies and deletes")

    def _not_done(self, entry: QueuedTask, outcome: NotDone) -> None:
        task = entry.task
        target, intent = self.store.progress(task)
        status = Status.REFUSED if isinstance(outcome, TaskRefused) else Status.FAILED
        may_pass = isinstance(outcome, TaskFailed) and outcome.reason in PASSING_FAILURES
        again = isinstance(outcome, TaskDeferred) or (task.is_desired and may_pass)
        # The intent must outlive a start with the wrong flags, or a hub that lacks its CRD.
        if intent is not None and outcome.reason in ("NotAllowed", "UnknownKind", "Unexpected"):
            again = True
        if again and not task.is_desired:
            status = Status.RUNNING
        message = one_line(str(outcome))[:MAX_MESSAGE_CHARS]
        kept = intent if again else None
        self.store.record(
            entry, target, kept, status=status, reason=outcome.reason, message=message
        )
        if again:
            self.queue.postpone(entry)
        else:
            self.queue.finish(entry)
