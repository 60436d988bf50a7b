"""Joins the pieces that an agent cuts a large message into. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fleetwire_consumers.toolkit.records import Offset, Partition, Record, SetAside
from fleetwire_schemas.go import wire

EXPIRY_MS = 10 * 60 * 1000
"""By the partition's own timestamps, so that a reader's outage expires nothing."""
MAX_GROUPS = 256
MAX_HELD_BYTES = 4 * wire.MAX_MESSAGE_BYTES
MAX_PIECES = 4096

_OF_A_PIECE = {"ce_extsize", "ce_extoffset", "ce-extsize", "ce-extoffset"}


@dataclass(slots=True)
class Group:
    size: int
    heard_ms: int = 0
    pieces: dict[int, Record] = field(default_factory=dict)
    """By where they end."""

    @property
    def complete(self) -> bool:
        end = self.size
        while end in self.pieces:
            end -= len(self.pieces[end].value or b"")
        return end == 0

    @property
    def first(self) -> Record:
        return min(self.pieces.values(), key=lambda piece: piece.offset)

    def abandoned(self) -> SetAside:
        why = f"a piece of a message of {self.size} bytes, whose rest never came"
        return SetAside(self.first, why)

    def admits(self, end: int, piece: Record) -> bool:
        """False for a piece of another message: versions start again when an agent does."""
        known = self.pieces.get(end)
        if known is None:
            ends = self.pieces.items()
            start = end - len(piece.value or b"")
            return all(at <= start or at - len(it.value or b"") >= end for at, it in ends)
        same_id = wire.header(known.headers, "id") == wire.header(piece.headers, "id")
        return known.value == piece.value and (same_id or not self.complete)

    def joined(self, last: Record) -> Record:
        """In the place of the piece that came last, with the headers of the one that ends it."""
        value = b"".join(self.pieces[end].value or b"" for end in sorted(self.pieces))
        headers = [each for each in self.pieces[self.size].headers if each[0] not in _OF_A_PIECE]
        return replace(last, value=value, headers=headers)


def place_of(record: Record) -> tuple[int, int] | None:
    """Where a piece ends, and the size of its whole. None for a whole record."""
    if (size := wire.header(record.headers, "extsize")) is None:
        return None
    end = wire.header(record.headers, "extoffset") or b""
    numbers = end.decode("latin-1"), size.decode("latin-1")
    return (int(end), int(size)) if all(map(wire.is_number, numbers)) else None


def pieces_among(records: Sequence[Record]) -> list[Record]:
    return [each for each in records if not each.routine and place_of(each)]


class Chunks:
    """A complete group is kept for a while, so that a piece that comes again is no orphan."""

    def __init__(self) -> None:
        self.groups: defaultdict[Partition, dict[str, Group]] = defaultdict(dict)

    def take(self, record: Record) -> list[Record | SetAside]:
        """The groups that have expired by now, then the whole record if there is one."""
        groups = self.groups[Partition(record.topic, record.partition)]
        place = place_of(record)
        if not groups and place is None:
            return [record]
        horizon = (record.timestamp_ms or 0) - EXPIRY_MS
        over = [name for name, group in groups.items() if group.heard_ms < horizon]
        outcomes = _dropped(groups, over)
        return outcomes + ([record] if place is None else _add(groups, record, *place))

    def held_back(self, partition: Partition, reached: Offset) -> Offset:
        """Where another run must begin, to see all the pieces that still wait."""
        waiting = [each for each in self.groups[partition].values() if not each.complete]
        offsets = [reached.offset, *(each.first.offset for each in waiting)]
        return reached._replace(offset=min(offsets))


def _add(groups: dict[str, Group], piece: Record, end: int, size: int) -> list[Record | SetAside]:
    if size > wire.MAX_MESSAGE_BYTES:
        return [
            SetAside(piece, f"its whole has {size} bytes; the limit is {wire.MAX_MESSAGE_BYTES}")
        ]
    if not 0 < len(piece.value or b"") <= end <= size:
        return [SetAside(piece, "the piece does not fit its ce_extoffset and ce_extsize")]
    # Not by id: the Go producer gives each piece its own.
    source, kind, version = (
        wire.header(piece.headers, n) for n in ("source", "type", "extversion")
    )
    sender = f"{source!r} {kind!r} "
    name = f"{sender}{version!r} {size}"
    outcomes = []
    if name not in groups:
        outcomes = _dropped(groups, _in_the_way(groups, size))
    elif not groups[name].admits(end, piece) or len(groups[name].pieces) > MAX_PIECES:
        outcomes = _dropped(groups, [name])
    group = groups.setdefault(name, Group(size))
    group.pieces[end], group.heard_ms = piece, piece.timestamp_ms or 0
    if group.complete:
        earlier = [n for n in groups if n != name and n.startswith(sender) and groups[n].complete]
        outcomes += [*_dropped(groups, earlier), group.joined(piece)]
    return outcomes


def _in_the_way(groups: dict[str, Group], size: int) -> list[str]:
    """The oldest, as far as a new one needs their room."""
    names = list(groups)
    while names and len(groups) - len(names) < MAX_GROUPS - 1:
        size += groups[names[-1]].size
        if size > MAX_HELD_BYTES:
            break
        names.pop()
    return names


def _dropped(groups: dict[str, Group], names: list[str]) -> list[Record | SetAside]:
    return [group.abandoned() for group in map(groups.pop, names) if not group.complete]
