"""The firings, and what became of their actions, until the store takes them."""

import itertools
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from fleetwire_consumers.rules.actions.redaction import Concealer
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.queue.job import ActionJob
from fleetwire_consumers.rules.rulebook.steps import ActionStep

_PROCESS = secrets.token_hex(3)
_COUNTER = itertools.count()


def firing_ids_from(time: float) -> str:
    """How the ids of that millisecond begin. Ids sort by time, and then as they were made."""
    return f"{max(int(time * 1000), 0):012x}"


class FiringRecord(NamedTuple):
    id: str
    match: Match
    steps: Sequence[ActionStep]
    queued: set[ActionStep]
    """The others were done at once."""


class LogEntry(NamedTuple):
    job: ActionJob
    outcome: str
    attempts: int
    at: float
    message: str | None = None
    made: str | None = None
    actor: str | None = None


class History:
    def __init__(self, conceal: Concealer | None = None) -> None:
        self.conceal = conceal or Concealer(())
        self.firings: list[FiringRecord] = []
        self.entries: list[LogEntry] = []
        """The store empties both."""

    def begin(self, match: Match, steps: Sequence[ActionStep]) -> None:
        identity = f"{firing_ids_from(match.time)}{_PROCESS}{next(_COUNTER) % 2**32:08x}"
        self.firings.append(FiringRecord(identity, match, steps, set()))

    def job_for(self, step: ActionStep) -> ActionJob:
        """Of the firing that began last."""
        firing = self.firings[-1]
        firing.queued.add(step)
        its = {"lane": firing.match.lane, "firing": firing.id, "position": firing.steps.index(step)}
        return ActionJob.of(firing.match, step, **its)

    def adopt(self, job: ActionJob, step: ActionStep) -> None:
        """One that an earlier release queued gets a firing, for the decision on it to be kept."""
        self.begin(Match(job.ruleset, job.rule, job.bound(), {}, job.fired_at), [step])
        self.firings[-1].queued.add(step)
        job.firing, job.position = self.firings[-1].id, 0

    def log(
        self,
        job: ActionJob,
        outcome: str,
        at: float,
        message: str | None = None,
        *,
        made: str | None = None,
        actor: str | None = None,
    ) -> None:
        """An action that an earlier release queued has no firing, and a repeat is no news."""
        if job.firing and not job.repeats:
            self.entries.append(LogEntry(job, outcome, job.attempts, at, message, made, actor))
