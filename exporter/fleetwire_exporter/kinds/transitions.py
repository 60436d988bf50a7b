"""What a differ finds, before it is joined to other objects and made into an event."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct

from fleetwire_schemas.events import ObjectReference, Provision
from fleetwire_schemas.state import Mark
from fleetwire_schemas.vocabulary import ClusterReason, Compliance


class Occurrence(Struct, frozen=True, gc=False):
    """Tells one occurrence of a reason from every other on the same object."""

    stamp: str
    counted: bool = False
    """The stamp rests on a counter in the ledger, and is unique only within the ledger's epoch."""


@dataclass(frozen=True, slots=True)
class ClusterTransition:
    reason: ClusterReason
    occurrence: Occurrence
    at: datetime | None
    """None if the object does not say when."""
    message: str
    warning: bool = False
    provision: Provision | None = None
    previous_labels: dict[str, str] | None = None


class PolicyFacts(Struct, frozen=True, gc=False):
    """What a replica copies from its root. It is in events, but not in the replica's state."""

    severity: str | None = None
    remediation_action: str | None = None
    standards: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()


class PolicyTransition(Struct, frozen=True, gc=False):
    occurrence: Occurrence
    at: datetime | None
    message: str
    compliance: Compliance
    previous: Compliance | None
    transition: str | None
    template: str | None = None
    facts: PolicyFacts | None = None


@dataclass(frozen=True, slots=True)
class ResourceTransition:
    reason: str
    occurrence: Occurrence
    at: datetime | None
    message: str
    warning: bool
    member: str | None
    """The cluster that it is about, of an object that spans several."""
    previous: dict[str, Any] | None
    current: dict[str, Any] | None
    about: ObjectReference | None = None
    """The object that it happened to, if another one only tells of it."""


Transition = ClusterTransition | PolicyTransition | ResourceTransition


def next_occurrence(
    announced: dict[str, Mark], reason: str, stamp: str | datetime | None
) -> Occurrence:
    """Notes it in `announced`. A stamp that is not past all earlier ones gets a counter."""
    text = f"{stamp.timestamp():017.6f}" if isinstance(stamp, datetime) else stamp or ""
    mark = announced.get(reason, Mark("", 0))
    if text > mark.stamp:
        announced[reason] = Mark(text, mark.repeats)
        return Occurrence(text)
    announced[reason] = Mark(mark.stamp, mark.repeats + 1)
    return Occurrence(f"{text}#{mark.repeats + 1}", counted=True)


class Announcer:
    """Collects one object's cluster transitions, and remembers which reasons it has had."""

    def __init__(self, announced: Mapping[str, Mark]) -> None:
        self.announced = dict(announced)
        self.transitions: list[ClusterTransition] = []

    def once(
        self,
        reason: ClusterReason,
        at: datetime | None,
        message: str,
        *,
        warning: bool = False,
        provision: Provision | None = None,
    ) -> None:
        """For what happens once in an object's life, even if its timestamp moves."""
        if reason.value not in self.announced:
            self.again(reason, at, message, stamp="once", warning=warning, provision=provision)

    def again(
        self,
        reason: ClusterReason,
        at: datetime | None,
        message: str,
        *,
        stamp: str | datetime | None,
        warning: bool = False,
        provision: Provision | None = None,
        previous_labels: dict[str, str] | None = None,
    ) -> None:
        """For what can repeat."""
        occurrence = next_occurrence(self.announced, reason.value, stamp)
        self.transitions.append(
            ClusterTransition(reason, occurrence, at, message, warning, provision, previous_labels)
        )

    def in_turn(
        self,
        reason: ClusterReason,
        at: datetime | None,
        message: str,
        *,
        counting_from: datetime | None,
        warning: bool = False,
    ) -> None:
        """For what a gap can rob of its own time. Its number is the same, seen or rebuilt."""
        mark = self.announced.get(reason.value, Mark(_sortable(counting_from), 0))
        mark = self.announced[reason.value] = Mark(mark.stamp, mark.repeats + 1)
        occurrence = Occurrence(f"{mark.stamp}+{mark.repeats}", counted=not mark.stamp)
        self.transitions.append(ClusterTransition(reason, occurrence, at, message, warning))


def _sortable(stamp: str | datetime | None) -> str:
    return f"{stamp.timestamp():017.6f}" if isinstance(stamp, datetime) else stamp or ""
