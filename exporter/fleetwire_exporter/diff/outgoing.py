"""An event on its way out."""

from datetime import datetime
from typing import Self

from msgspec import Struct

from fleetwire_schemas.cloudevent import Message, event_message
from fleetwire_schemas.events import Event, EventBody


class OutgoingEvent(Struct, frozen=True, gc=False):
    """Its body is JSON already, which is all that most events ever need to be here."""

    id: str
    hub: str
    subject: str | None
    time: datetime
    model: type[EventBody]
    word: str
    """Its transition, else its reason."""
    body: bytes

    @classmethod
    def of(cls, event: Event) -> Self:
        word, body = event.transition or event.reason, event.body.model_dump_json().encode()
        return cls(event.id, event.hub, event.subject, event.time, type(event.body), word, body)

    def as_event(self) -> Event:
        body = self.model.model_validate_json(self.body)
        return Event(self.id, self.hub, self.subject, self.time, body)

    def as_message(self) -> Message:
        kind = self.model.event_type
        return event_message(self.id, self.hub, kind, self.subject, self.time, self.body)
