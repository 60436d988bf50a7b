"""Gives events to an engine on a virtual clock, for test cases and explanations."""

import uuid
from collections.abc import Iterator

from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.filters import Event
from fleetwire_consumers.rules.rulebook.sources.meta import with_meta


def run_clock(engine: Engine, until: float) -> Iterator[float]:
    """Rings the timers on the way, and pauses after each moment at which some were due."""
    while (due := engine.memory.next_due) <= until and not engine.shutdown:
        engine.advance(due)
        yield due
    engine.memory.now = until


def received(source: EventSource | None, event: Event, now: float) -> list[Event]:
    """What the rules see of an event. A case may have no source. Raises `FilterFailed`."""
    identity = str(uuid.uuid4())
    if source is None:
        return [with_meta(event, {"name": "case", "type": "case"}, now, identity)]
    return source.events(event, now, identity)
