"""Takes one task past the guards, has it done, and books the result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from fleetwire_exporter.hub.client import HubClient
from fleetwire_exporter.kafka.clock import BrokerClock
from fleetwire_exporter.messages import MAX_MESSAGE_CHARS
from fleetwire_exporter.tasks import installs, objects
from fleetwire_exporter.tasks.agenda import Agenda, Entry
from fleetwire_exporter.tasks.allowance import Allowance, check_allowed
from fleetwire_exporter.tasks.api import Api, Located, Object
from fleetwire_exporter.tasks.book import Book
from fleetwire_exporter.tasks.desk import Desk, Dismissed
from fleetwire_exporter.tasks.job import Job, check_expiry, check_same
from fleetwire_exporter.tasks.retry import retry_provision
from fleetwire_exporter.tasks.verdicts import Done, Failed, Later, NotDone, Refused
from fleetwire_runtime.text import one_line
from fleetwire_schemas.tasks import Action, Status, Target, Task

_HANDLERS: dict[Action, Callable[[Job], Done]] = {
    Action.APPLY: objects.apply,
    Action.DELETE: objects.delete,
    Action.PATCH: objects.patch,
    Action.DIAGNOSE: installs.diagnose,
    Action.CLEAN_UP: installs.clean_up,
    Action.RETRY_PROVISION: retry_provision,
}


@dataclass
class Performer:
    allowances: tuple[Allowance, ...]
    client: HubClient
    desk: Desk
    book: Book
    agenda: Agenda
    clock: BrokerClock
    ledger_lost_at: datetime | None
    _discovered: dict[str, Object] = field(default_factory=dict)

    def perform(self, entry: Entry) -> None:
        task = entry.task
        try:
            done, target = self._try(entry)
        except NotDone as outcome:
            self._not_done(entry, outcome)
        except Dismissed:
            raise
        except Exception as error:  # an object of a shape that we do not expect; it may be quoted
            self._not_done(entry, Failed("Unexpected", f"the agent met a {type(error).__name__}"))
        else:
            status = Status.CHECKED if task.dry_run else Status.APPLIED
            self._book(entry, target, None, status=status, **done._asdict())
            self.agenda.finish(entry)

    def _try(self, entry: Entry) -> tuple[Done, Target | None]:
        task = entry.task
        target, intent = self._progress(task)
        check_allowed(self.allowances, target)
        api = Api(self.client, self.desk.check_authority, self._discovered)
        if intent is None:
            check_expiry(task, self.clock)
            self._check_never_run(task)
            if task.requires:
                check_same(task.requires, api.get(self._locate(api, task.requires).path))
        if target is None or task.action is Action.RESYNC:
            return self._resync(task), None
        save = partial(self._save, entry)
        job = Job(task, api, self._locate(api, target), intent, save, self.clock)
        return _HANDLERS[task.action](job), job.target

    def _progress(self, task: Task) -> tuple[Target | None, Object | None]:
        """A task that has begun stays with the object that it began on."""
        known = self.book.result_of(task)
        if known and known.notes.intent is not None:
            return known.target, known.notes.intent
        return task.target, None

    def _locate(self, api: Api, target: Target) -> Located:
        check_allowed(self.allowances, target)
        place = api.locate(target)
        check_allowed(self.allowances, place.target)
        return place

    def _check_never_run(self, task: Task) -> None:
        lost_at = self.ledger_lost_at and self.clock.corrected(self.ledger_lost_at)
        if not task.is_desired and lost_at and task.created_at < lost_at:
            raise Refused(
                "LedgerLost", "the task is older than the ledger, and may have run before"
            )

    def _resync(self, task: Task) -> Done:
        if task.dry_run:
            return Done("Resynced", "the hub would be listed again")
        self.desk.relist_wanted.set()
        count = self.agenda.repeat_desired()
        return Done("Resynced", f"listing the hub again, and repeating {count} applies and deletes")

    def _save(self, entry: Entry, target: Target, intent: Object) -> None:
        outcome = {"status": Status.RUNNING, "reason": "Started", "message": f"began on {target}"}
        result = self.book.draft(entry.received, entry.task, target, intent, **outcome)
        if not self.desk.has_room_for(result):
            raise Refused("TooLarge", f"{target} is too large to be saved in the state topic")
        self.book.record(entry.task, result)
        self.desk.wait_until_committed()

    def _not_done(self, entry: Entry, outcome: NotDone) -> None:
        task = entry.task
        target, intent = self._progress(task)
        status = Status.REFUSED if isinstance(outcome, Refused) else Status.FAILED
        again = isinstance(outcome, Later) or (task.is_desired and _may_pass(outcome))
        # The intent must outlive a start with the wrong flags, or a hub that lacks its CRD.
        if intent is not None and outcome.reason in ("NotAllowed", "UnknownKind", "Unexpected"):
            again = True
        if again and not task.is_desired:
            status = Status.RUNNING
        message = one_line(str(outcome))[:MAX_MESSAGE_CHARS]  # the hub's words come redacted
        kept = intent if again else None
        self._book(entry, target, kept, status=status, reason=outcome.reason, message=message)
        if again:
            self.agenda.postpone(entry)
        else:
            self.agenda.finish(entry)

    def _book(
        self, entry: Entry, target: Target | None, intent: Object | None, **outcome: Any
    ) -> None:
        self.book.record(
            entry.task, self.book.draft(entry.received, entry.task, target, intent, **outcome)
        )


def _may_pass(outcome: NotDone) -> bool:
    """A namespace, a CRD or a right can come later."""
    return isinstance(outcome, Failed) and outcome.reason in (
        "NotFound",
        "UnknownKind",
        "Forbidden",
    )
