"""What a kind makes of one object. Plugins build these, so they are a public interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from fleetwire_schemas.events import ObjectReference


@dataclass(frozen=True, slots=True)
class Signal:
    """Something that is true of an object now. It gives an event if it was not true before."""

    reason: str
    message: str = ""
    at: datetime | None = None
    key: str = ""
    """It gives another event whenever this changes."""
    warning: bool = False
    cluster: str | None = None
    """The member that it is about."""
    slot: str = ""
    """Signals with one slot take each other's place. By default each reason has its own."""
    quiet_at_first: bool = False
    """It gives no event when it fills an empty slot."""
    rule: str = ""
    """Which of the kind's `rules` raised it; by default the first."""


@dataclass(frozen=True, slots=True)
class Member:
    """How an object stands on one of its clusters."""

    status: str
    healthy: bool | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    status: str = ""
    healthy: bool | None = None
    message: str = ""
    since: datetime | None = None
    cluster: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    members: Mapping[str, Member] = field(default_factory=dict)
    signals: Sequence[Signal] = ()
    """Oldest first."""
    undecided: bool = False
    """The status cannot be trusted just now: the earlier signals stand, and there is no event."""
    about: ObjectReference | None = None
    """The object that the events are about, if this one only tells of it."""
