"""An event on its way to the rules, from any of the forms in which people have one."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fleetwire_consumers.rules.conditions.values import getter
from fleetwire_consumers.rules.rulebook.sources.filters import Event
from fleetwire_consumers.rules.rulebook.sources.meta import event_time, seconds_of
from fleetwire_consumers.rules.state import GRACE_SECONDS
from fleetwire_consumers.storage.silences import Silence
from fleetwire_schemas.alerts import ALERTS_TOPIC, AlertEvent
from fleetwire_schemas.cloudevent import JSON, Malformed, open_envelope
from fleetwire_schemas.fleet import FLEET_TOPIC, FleetEvent, FleetReason
from fleetwire_schemas.topics import Topics, is_hub_name

_GLOBAL_TOPICS = {AlertEvent.event_type: ALERTS_TOPIC, FleetEvent.event_type: FLEET_TOPIC}


@dataclass(frozen=True, slots=True, eq=False)
class Arrival:
    event: Event
    arrived: float = 0
    happened: float = 0
    """Both are 0 until they are known."""
    topic: str | None = None
    """With None, every ruleset gets it from its first source."""
    topic_is_a_guess: bool = False
    id: str | None = None
    source: str | None = None
    """With `id`, it tells a redelivery."""
    label: int | str = 0
    """Its position in a file, or its id in a database."""
    filtered_by: str | None = None
    """The ruleset whose source has had it already, for one from the history of firings."""

    @property
    def name(self) -> str:
        return f"event {self.label}"


@dataclass(kw_only=True)
class Scene:
    """What is played to one engine."""

    arrivals: Sequence[Arrival]
    asked: Sequence[Arrival]
    """Those to explain. The others are there for what the rules remember."""
    end: float
    """When the clock stops."""
    grace: float = GRACE_SECONDS
    successors: Mapping[str, str] = field(default_factory=dict)
    silences: Sequence[Silence] = ()
    storms: Sequence[Event] = ()
    """The alerts of those that are open when an event that is asked about comes."""
    notes: list[str] = field(default_factory=list)
    """What limits the answer."""

    def on(self, topic: str | None) -> "Scene":
        """With this in place of the topic that the first event asked about has, or would have."""
        if topic is None:
            return self
        usual = self.asked[0].topic
        moved = {
            each: replace(each, topic=topic, topic_is_a_guess=False)
            for each in self.arrivals
            if each.topic == usual
        }
        arrivals, asked = ([moved.get(it, it) for it in its] for its in (self.arrivals, self.asked))
        return replace(self, arrivals=arrivals, asked=asked)


def of_event(event: Event, topics: Topics) -> Arrival:
    """`{body, meta}`, as the rules see it."""
    source, its_id = (text_in(event, "meta", "headers", name) for name in ("ce_source", "ce_id"))
    happened = event_time(event, 0)
    stamps = (text_in(event, "meta", "produced_at"), text_in(event, "meta", "headers", "ce_time"))
    arrived = next(filter(None, map(seconds_of, stamps)), happened)
    topic = (text_in(event, "meta", "source_offset") or "").partition(":")[0]
    topic = topic or _GLOBAL_TOPICS.get(text_in(event, "meta", "headers", "ce_type") or "", "")
    if not topic and source and is_hub_name(source):
        topic = topics.events(source)
    place = topic or _guess(event, topics)
    return Arrival(event, arrived, happened, place, not topic, its_id, source, its_id or 0)


def of_row(row: dict[str, Any], topics: Topics) -> Arrival:
    """Of the list `events`. Its times are corrected for the hub's clock, as the runner's are."""
    created, published = (str(row.get(name) or "") for name in ("createdAt", "publishedAt"))
    attributes = {"specversion": "1.0", "id": row["id"], "source": row["hub"], "type": row["type"]}
    attributes |= {"subject": row.get("cluster"), "time": text_in(row, "body", "createdAt")}
    usual = of_event(_wrapped(row["body"], attributes), topics)
    happened = seconds_of(created) or usual.happened
    return replace(usual, arrived=seconds_of(published) or happened, happened=happened)


def of_firing(row: dict[str, Any], topics: Topics) -> Iterator[Arrival]:
    """The events in a row of the list `firings` that came from a source."""
    for event in row["events"].values():
        if text_in(event, "meta", "source", "type") != "internal" and not row["triggeredBy"]:
            usual = of_event(event, topics)
            its_id = usual.id or text_in(event, "meta", "uuid")
            arrived = usual.arrived or row["firedAt"].timestamp()
            timed = replace(usual, arrived=arrived, happened=usual.happened or arrived)
            yield replace(timed, id=its_id, label=its_id or 0, filtered_by=row["ruleset"])


def of_cloud_event(structured: dict[str, Any], topics: Topics) -> Arrival:
    """Raises `Malformed`."""
    fields = structured | {"specversion": str(structured["specversion"])}
    envelope = open_envelope([], json.dumps(fields).encode())
    try:
        body = json.loads(envelope.data or b"")
    except ValueError:
        raise Malformed("its data is missing, or is not JSON") from None
    return of_event(_wrapped(body, dict(envelope.attributes)), topics)


def text_in(event: Any, *steps: str) -> str | None:
    return value if isinstance(value := getter(steps)(event), str) else None


def _wrapped(body: Any, attributes: dict[str, Any]) -> Event:
    """As a record in binary mode gives it."""
    headers = {"content-type": attributes.pop("datacontenttype", JSON)}
    headers |= {f"ce_{name}": str(value) for name, value in attributes.items() if value}
    return {"body": body, "meta": {"headers": headers}}


def _guess(event: Event, topics: Topics) -> str | None:
    if text_in(event, "body", "alert"):
        return ALERTS_TOPIC
    if text_in(event, "body", "reason") in list(FleetReason):
        return FLEET_TOPIC
    hub = text_in(event, "body", "leafHubName")
    return topics.events(hub) if hub and is_hub_name(hub) else None
