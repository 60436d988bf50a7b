"""Keys, headers and sizes of the records on a compacted status topic. No I/O."""

import time
import uuid
from collections.abc import Iterable, Iterator

import msgspec

from fleetwire_schemas.cloudevent import Message
from fleetwire_schemas.go import wire

MAX_BODY_BYTES = 800 * 1024


class Framer:
    """Generation 0 makes a manager forget the last version, so that it drops nothing of ours."""

    def __init__(self, hub: str) -> None:
        self.hub = hub
        self._value = 0

    def next_value(self) -> int:
        """For a version. It never falls, and the clock keeps it apart from other runs'."""
        self._value = max(self._value + 1, time.time_ns() // 1_000_000)
        return self._value

    def change(self, kind: str, body: bytes, **extensions: str) -> Iterator[Message]:
        """Under a key of its own, which compaction can never replace."""
        return self._cut(f"{kind}/{uuid.uuid4()}", kind, body, extensions)

    def whole(self, kind: str, body: bytes, **extensions: str) -> Iterator[Message]:
        """It says all that the last one of its type and hub did, which may therefore go."""
        return self._cut(f"{kind}/{self.hub}", kind, body, extensions)

    def _cut(
        self, key: str, kind: str, body: bytes, extensions: dict[str, str]
    ) -> Iterator[Message]:
        headers = wire.new_headers(self.hub, kind, **{"extversion": "0.1", **extensions})
        if len(body) <= MAX_BODY_BYTES:
            yield Message(key.encode(), body, headers)
            return
        for number, start in enumerate(range(0, len(body), MAX_BODY_BYTES)):
            piece = body[start : start + MAX_BODY_BYTES]
            place = [
                ("ce_extsize", b"%d" % len(body)),
                ("ce_extoffset", b"%d" % (start + len(piece))),
            ]
            yield Message(
                (f"{key}/{number}" if number else key).encode(), piece, [*headers, *place]
            )


def in_portions(items: Iterable[bytes]) -> Iterator[list[msgspec.Raw]]:
    """None is empty, and each fits one record unless a single item does not."""
    portion: list[msgspec.Raw] = []
    room = whole_room = MAX_BODY_BYTES - 64  # less the brackets and the field's name
    for item in items:
        if portion and len(item) >= room:
            yield portion
            portion, room = [], whole_room
        portion.append(msgspec.Raw(item))
        room -= len(item) + 1
    if portion:
        yield portion
