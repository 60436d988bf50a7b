"""What a check finds."""

from collections.abc import Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from fleetwire_consumers.globalhub.db.tables import NO_HUB

_MOST_LISTED = 100
"""So that an event fits the 64 KiB that every reader of CloudEvents takes."""


class Subject(NamedTuple):
    """At most one alert about it is open at a time."""

    name: str
    hub: str = NO_HUB
    cluster: str | None = None
    policy_namespace: str | None = None
    policy_name: str | None = None
    about: str | None = None
    """Whatever else tells it from the others of its name."""


class Member(NamedTuple):
    """One of the clusters of an alert that stands for many."""

    hub: str
    name: str


@dataclass(frozen=True, slots=True)
class Symptom:
    subject: Subject
    since: datetime | None
    message: str
    details: dict[str, Any] = field(default_factory=dict)
    """An `installer` among them tells one install from the next of the same name."""
    opens: bool = True
    """False for what is only bad enough to keep an open alert open."""
    severity: Literal["warning", "critical"] = "warning"
    members: Set[Member] = frozenset()
    is_over: bool = False
    """It resolves its alert, and says what is left."""

    @property
    def keeps_count(self) -> bool:
        """Then its alert follows it. Any other says what was wrong when it opened."""
        return "count" in self.details


def listed(members: Set[Member]) -> dict[str, Any]:
    """For an alert's details."""
    first = sorted(members)[:_MOST_LISTED]
    return {"count": len(members), "clusters": [each._asdict() for each in first]}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
