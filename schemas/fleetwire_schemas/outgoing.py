"""An event as the exporter makes it, before a sink encodes it."""

from datetime import datetime

import msgspec

from fleetwire_schemas.events import Event, EventBody, PolicyBody, PolicyEvent

Body = EventBody | PolicyBody[datetime]


class OutgoingEvent(msgspec.Struct, frozen=True, gc=False):
    """An `Event` whose body may be a `PolicyBody`."""

    id: str
    hub: str
    subject: str | None
    time: datetime
    body: Body

    @property
    def word(self) -> str:
        """Its transition, else its reason."""
        body = self.body
        return (body.transition if isinstance(body, PolicyBody) else None) or body.reason

    def as_event(self) -> Event:
        return Event(self.id, self.hub, self.subject, self.time, as_model(self.body))


AnyEvent = Event | OutgoingEvent


def as_model(body: Body) -> EventBody:
    if isinstance(body, PolicyBody):
        return PolicyEvent.model_validate(msgspec.to_builtins(body))
    return body


def as_json(body: Body) -> bytes:
    if isinstance(body, PolicyBody):
        return msgspec.json.encode(body)
    return body.model_dump_json().encode()
