"""One action of one firing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

import msgspec

from fleetwire_consumers.rules.actions import ActionError, Failed, RetryLater
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.rulebook.schema import ControlKeys
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_consumers.rules.templating.variables import Events
from fleetwire_runtime.backoff import Backoff

DEFAULT_RETRIES = 12
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 300.0
_LONGEST_ASKED_WAIT = 3600.0


class JobStatus(StrEnum):
    WAITING = "waiting"
    FAILED = "failed"
    REPEATING = "repeating"


class Success(NamedTuple):
    """A job that was done at an endpoint."""

    lane: str
    endpoint: str
    action_id: int
    rule: str
    action: str
    done_at: float


@dataclass(slots=True, eq=False, kw_only=True)
class ActionJob:
    """It holds no arguments: they may hold secrets, and come from the rulebook when it runs."""

    id: int = 0
    """0 until it is saved."""
    ruleset: str
    rule: str
    action: str
    occurrence: int
    lane: str
    hub: str | None
    cluster: str | None
    events: bytes
    idempotency_key: str
    fired_at: float
    status: str = JobStatus.WAITING
    attempts: int = 0
    failures: int = 0
    """Since it was queued, or last retried by hand."""
    due: float = 0.0
    error: str | None = None
    repeat_every: float | None = None
    repeats_left: int | None = None
    endpoints: list[str] | None = None
    """Digests of where it goes, by the rulebook as it was when the job was last queued."""
    only_appends: bool = False
    failed_at: float | None = None
    """When it last went to the failed list. If it is queued, it is a retry by hand."""
    forced: bool = False

    step: ActionStep | None = field(default=None, metadata={"stored": False})
    successes: Sequence[Success] = field(default=(), metadata={"stored": False})
    """Of a job that has failed: those that the store had for its lane."""
    turn: int = field(default=0, metadata={"stored": False})
    locks: tuple[Any, ...] = field(default=(), metadata={"stored": False})
    running: bool = field(default=False, metadata={"stored": False})

    @classmethod
    def of(cls, match: Match, step: ActionStep) -> Self:
        return cls(
            ruleset=match.ruleset,
            rule=match.rule,
            action=step.action,
            occurrence=step.occurrence,
            lane=match.lane,
            hub=match.hub,
            cluster=match.cluster,
            events=msgspec.json.encode(match.events),
            idempotency_key=match.idempotency_key(step.action, step.occurrence),
            fired_at=match.time,
        )

    @property
    def repeats(self) -> bool:
        return self.status == JobStatus.REPEATING

    def bound(self) -> Events:
        events: Events = msgspec.json.decode(self.events)
        return events

    def overtaken_by(self, successes: Iterable[Success]) -> Success | None:
        """The later job of its lane, among these, whose work a retry of this one could undo."""
        if self.failed_at is None or self.only_appends or self.forced:
            return None
        endpoints = self.endpoints or ()
        later = (s for s in successes if s.action_id > self.id and s.endpoint in endpoints)
        return next(later, None)


def retry_wait(error: ActionError, failures: int, controls: ControlKeys) -> float | None:
    """Seconds until the next attempt. None if there is to be none."""
    allowed = controls.retries
    if allowed is None and controls.retry is not None:
        allowed = int(controls.retry)
    if allowed is None:
        allowed = DEFAULT_RETRIES if isinstance(error, RetryLater) else 0
    if not isinstance(error, RetryLater | Failed) or failures > allowed:
        return None
    wait = controls.delay
    if wait is None:
        wait = Backoff(min(_FIRST_WAIT * 2 ** min(failures - 1, 20), _LONGEST_WAIT)).next()
    asked = (error.after or 0) if isinstance(error, RetryLater) else 0
    return max(wait, min(asked, _LONGEST_ASKED_WAIT))
