"""One try at one task."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from fleetwire_exporter.allowances import Allowance, TaskVerb
from fleetwire_exporter.clock import BrokerClock
from fleetwire_exporter.tasks.api import Api, Located, Object
from fleetwire_exporter.tasks.outcomes import Done, TaskRefused
from fleetwire_exporter.tasks.permissions import check_allowed
from fleetwire_exporter.tasks.records import QueuedTask
from fleetwire_exporter.tasks.result_store import ResultStore
from fleetwire_schemas.cloudevent import format_time
from fleetwire_schemas.tasks import Target, Task


@dataclass
class TaskAttempt:
    entry: QueuedTask
    api: Api
    place: Located
    intent: Object | None
    """What an earlier try saved before it began to change the hub."""
    store: ResultStore
    clock: BrokerClock
    allowances: tuple[Allowance, ...]
    is_repeat: bool
    """The task has worked before."""
    lost_track: bool
    """The task is older than the ledger, which knows nothing of it."""

    @property
    def task(self) -> Task:
        return self.entry.task

    @property
    def target(self) -> Target:
        return self.place.target

    def check_allowed(self, *verbs: TaskVerb, why: str) -> None:
        check_allowed(self.allowances, self.target, *verbs, why=why)

    def check_guards(self, lifted: Iterable[str]) -> None:
        if guards := " and ".join(lifted):
            why = f"the change to {guards} would leave {self.target} open to deletion"
            self.check_allowed(TaskVerb.LIFT_GUARDS, why=why)

    def check_on_record(self) -> None:
        if self.lost_track:
            raise ledger_lost()

    def begin(self, intent: Object) -> None:
        """Returns once the intent is committed in the ledger."""
        self.store.save_intent(self.entry, self.target, intent)
        self.intent = intent

    def note_uid(self, found: Object) -> None:
        self.place = self.place._replace(target=replace(self.target, uid=found["metadata"]["uid"]))

    def existing(self) -> Object:
        """The very object that the task is about."""
        found = check_same(self.target, self.api.get(self.place.path))
        self.note_uid(found)
        return found

    def done(self, reason: str, verb: str) -> Done:
        tense = "would be" if self.task.dry_run else "was"
        return Done(reason, f"{self.target} {tense} {verb}")


def ledger_lost() -> TaskRefused:
    return TaskRefused(
        "LedgerLost",
        "the task is older than the ledger, and may have been run, refused or cancelled before",
    )


def check_same(target: Target, found: Object | None) -> Object:
    if found is None:
        raise TaskRefused("NotFound", f"{target} is not on the hub")
    if target.uid not in (None, uid := found["metadata"]["uid"]):
        raise TaskRefused(
            "Replaced", f"{target} has the uid {uid}, and the task names {target.uid}"
        )
    return found


def check_expiry(task: Task, clock: BrokerClock) -> None:
    if task.expires_at is not None and task.expires_at <= clock.now():
        raise TaskRefused("Expired", f"the task expired at {format_time(task.expires_at)}")
