"""The global hub's topics, of alerts and of fleet events, which are read only when asked for."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from fleetwire_consumers.toolkit.decoding import read_global_event
from fleetwire_consumers.toolkit.records import Record, SetAside
from fleetwire_consumers.toolkit.subscribing.routes import has_reason
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.alerts import ALERTS_TOPIC, RESOLVED_REASON, AlertEvent, AlertName
from fleetwire_schemas.events import Event, EventBody
from fleetwire_schemas.fleet import FLEET_TOPIC, FleetEvent, FleetReason
from fleetwire_schemas.topics import Topics
from fleetwire_schemas.vocabulary import KNOWN_REASONS

log = get_logger(__name__)

GLOBAL_REASONS = (*map(str, AlertName), RESOLVED_REASON, *map(str, FleetReason))


class _GlobalTopic(NamedTuple):
    option: str
    usual_name: str
    model: type[EventBody]
    reasons: frozenset[str]
    """In lower case, those that no hub gives."""


def _own(reasons: Iterable[str]) -> frozenset[str]:
    return frozenset(reason.lower() for reason in reasons if reason not in KNOWN_REASONS)


_ALERTS = _GlobalTopic("alerts", ALERTS_TOPIC, AlertEvent, _own([*AlertName, RESOLVED_REASON]))
_FLEET = _GlobalTopic("fleet", FLEET_TOPIC, FleetEvent, _own(FleetReason))


class GlobalTopics:
    def __init__(self, hubs: Topics, alerts: bool | str, fleet: bool | str) -> None:
        """Each is False, True for its usual name, or another name."""
        options = {_ALERTS: alerts, _FLEET: fleet}
        self._unread = [topic for topic, asked in options.items() if not asked]
        self._names = {
            topic: asked if isinstance(asked, str) else topic.usual_name
            for topic, asked in options.items()
            if asked
        }
        for topic, name in self._names.items():
            if hubs.events_hub(name) or name == hubs.shared:
                raise UsageError(f"{topic.option}: {name} is a topic that a hub writes to")
        self.names = frozenset(self._names.values())

    def name_for(self, body: EventBody) -> str | None:
        return next((n for topic, n in self._names.items() if isinstance(body, topic.model)), None)

    def check(self, reasons: Collection[str], types: Collection[type[EventBody]] = ()) -> None:
        """A reason is only warned of, since a hub's watch definition may give any."""
        for option, _, model, its_reasons in self._unread:
            if model in types:
                raise UsageError(f"a handler asks for {model.__name__}: run it with {option}=True")
            for reason in sorted(each for each in reasons if each.lower() in its_reasons):
                log.warning(
                    f"the reason {reason!r} is on a topic of the global hub that is not read: "
                    f"ask for it with {option}=True (in tail, --{option})"
                )

    def read(self, record: Record) -> list[Event | SetAside]:
        """Of one of `names`. Alerts and fleet events may share a topic."""
        outcome = read_global_event(record)
        unasked = isinstance(outcome, Event) and self.name_for(outcome.body) != record.topic
        return [] if unasked else [outcome]

    def vetted(self, record: Record, outcome: Event | SetAside) -> Event | SetAside:
        """Of a hub's topic: its event must not reach code that waits for the global hub's word."""
        for topic in self._names:
            if isinstance(outcome, Event) and has_reason(outcome, topic.reasons):
                return SetAside(record, "a hub's event has a reason that only the global hub gives")
        return outcome
