"""An action as the gate sees it, and what the gate can say of it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

import msgspec

from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_consumers.rules.templating.variables import Events


class HeldFor(StrEnum):
    APPROVAL = "approval"
    BLAST_RADIUS = "blastRadius"
    SILENCE = "silence"
    STORM = "storm"


FOR_A_PERSON = (HeldFor.APPROVAL, HeldFor.BLAST_RADIUS)
"""Only an approval ends these."""


class Hold(NamedTuple):
    held_for: str
    because: str
    until: float
    """When to look at it again."""


class Skip(NamedTuple):
    because: str


@dataclass(slots=True, eq=False, kw_only=True)
class Candidate:
    id: int = 0
    """0 until it is saved."""
    ruleset: str
    rule: str
    action: str
    occurrence: int
    hub: str | None
    cluster: str | None
    events: bytes
    idempotency_key: str
    fired_at: float
    attempts: int = 0

    held_for: str | None = None
    held_because: str | None = None
    held_at: float | None = None
    """When its latest hold began. It stays after the release."""
    held_until: float | None = None
    released_at: float | None = None
    asks: str | None = None
    """Why a person was asked. It stays, so that neither an edit nor a retry is a way round them."""
    version: str | None = None
    """Of its rule, when a person was last shown what it would do."""
    approved: str | None = None
    """The version that they agreed to."""
    obsolete: str | None = None
    """What has happened, while it waited, to the thing that it is about."""

    step: ActionStep | None = field(default=None, metadata={"stored": False})
    is_new: bool = field(default=False, metadata={"stored": False})
    """It comes to the gate for the first time, with the rest of its firing."""

    @classmethod
    def of(cls, match: Match, step: ActionStep, **more: Any) -> Self:
        return cls(
            ruleset=match.ruleset,
            rule=match.rule,
            action=step.action,
            occurrence=step.occurrence,
            hub=match.hub,
            cluster=match.cluster,
            events=msgspec.json.encode(match.events),
            idempotency_key=match.idempotency_key(step.action, step.occurrence),
            fired_at=match.time,
            step=step,
            is_new=True,
            **more,
        )

    @property
    def was_set_aside(self) -> bool:
        """It is or was held, or behind one that was."""
        return any(each is not None for each in (self.held_at, self.held_because, self.released_at))

    def bound(self) -> Events:
        events: Events = msgspec.json.decode(self.events)
        return events
