"""One action of one firing."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from fleetwire_consumers.rules.actions import ActionError, Failed, RetryLater
from fleetwire_consumers.rules.gate.candidate import Candidate
from fleetwire_consumers.rules.rulebook.schema import ControlKeys
from fleetwire_runtime.backoff import Backoff

DEFAULT_RETRIES = 12
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 300.0
_LONGEST_ASKED_WAIT = 3600.0
_SERIALS = itertools.count()


class JobStatus(StrEnum):
    WAITING = "waiting"
    HELD = "held"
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
class ActionJob(Candidate):
    """Its arguments may hold secrets, so they come from the rulebook when it runs."""

    lane: str
    firing: str | None = None
    """Its id in the history."""
    position: int | None = None
    """Among the actions of that firing. Unlike `occurrence`, it stays through an edit."""
    status: str = JobStatus.WAITING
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
    arguments: dict[str, Any] | None = None
    """Once it has been held: what it would be called with, with secrets masked."""

    serial: int = field(default_factory=_SERIALS.__next__, metadata={"stored": False})
    policies: frozenset[tuple[str, str]] | None = field(default=None, metadata={"stored": False})
    """Those that its events name, once that has been asked."""
    is_scheduled: bool = field(default=False, metadata={"stored": False})
    is_set_aside: bool = field(default=False, metadata={"stored": False})
    """It is held, or waits behind one that is."""
    successes: Sequence[Success] = field(default=(), metadata={"stored": False})
    """Of a job that has failed: those that the store had for its lane."""
    turn: int = field(default=0, metadata={"stored": False})
    locks: tuple[Any, ...] = field(default=(), metadata={"stored": False})
    running: bool = field(default=False, metadata={"stored": False})

    @property
    def place(self) -> tuple[float, int]:
        """In its lane."""
        return self.id or math.inf, self.serial

    @property
    def changes_memory(self) -> bool:
        return self.step is not None and self.step.changes_memory

    @property
    def repeats(self) -> bool:
        return self.status == JobStatus.REPEATING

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
