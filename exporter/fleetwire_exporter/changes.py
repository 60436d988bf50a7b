"""What the hub told us, reduced and ready to be compared with the ledger."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any

import msgspec
from msgspec import Struct

from fleetwire_exporter.kinds.base import BAD_SHAPES, AnyKind, Json, Metadata, Shape


class ChangeType(Enum):
    SEEN = auto()
    DELETED = auto()
    FILTERED = auto()
    """The object is there, and a filter leaves it out."""
    IGNORED = auto()
    """The object is there, and its kind has no use for it."""
    UNREADABLE = auto()
    """The object is there, in a shape that we do not expect. Its last state stands."""


class ObservedChange(Struct, frozen=True, gc=False):
    kind: AnyKind
    type: ChangeType
    key: str
    uid: str = ""
    observed: Any = None
    """The kind's reduction. A delete has the object's last one, unless a relist inferred it."""
    created_at: datetime | None = None
    problem: str = ""
    resource_version: str = ""
    listed: bool = False
    """It is from a list, so it need not have changed at all."""


@dataclass(frozen=True, slots=True)
class CompleteList:
    """A complete list: an object that is not in it is gone."""

    kind: AnyKind
    keys: Container[str]
    absent: bool = False
    """The hub does not serve the kind."""
    forbidden: bool = False
    """It is absent in that we may not read it, so it may well have objects."""
    resource_version: str = ""


@dataclass(slots=True)
class ChangeSet:
    changes: list[ObservedChange] = field(default_factory=list)
    listings: list[CompleteList] = field(default_factory=list)
    after_gap: bool = False
    """It holds all that the cluster kinds did while we were away, in no order across kinds."""
    is_page: bool = False
    """It is part of a list that is not complete yet."""

    @property
    def from_a_watch(self) -> bool:
        return not (self.listings or self.after_gap or self.is_page)


class _Header(Shape):
    metadata: Metadata


class _BareMetadata(Shape):
    name: Any = None
    namespace: Any = None
    resource_version: Any = None


class _BareHeader(Shape):
    metadata: _BareMetadata = msgspec.field(default_factory=_BareMetadata)


_header = msgspec.json.Decoder(_Header).decode
_bare_header = msgspec.json.Decoder(_BareHeader).decode

Wanted = Callable[[AnyKind, Metadata], bool]


def revision_of(version: str | None) -> int:
    """Versions are opaque, but those of etcd are its revisions. Any other gives 0."""
    return int(version) if version and version.isdecimal() and len(version) < 20 else 0


def key_of(kind: AnyKind, namespace: str | None, name: str) -> str:
    return f"{kind.resource}/{namespace or ''}/{name}"


def read_change(
    kind: AnyKind, raw: Json, wanted: Wanted, *, deleted: bool = False, listed: bool = False
) -> ObservedChange:
    try:
        metadata, observed = _header(raw).metadata, None
        if not wanted(kind, metadata):
            change_type = ChangeType.FILTERED
        elif (observed := kind.reduce(metadata, raw)) is None:
            change_type = ChangeType.IGNORED
        else:
            change_type = ChangeType.SEEN
    except BAD_SHAPES as error:
        return _unreadable(kind, raw, str(error), deleted)
    return ObservedChange(
        kind,
        ChangeType.DELETED if deleted else change_type,
        key_of(kind, metadata.namespace, metadata.name),
        metadata.uid,
        observed,
        metadata.creation_timestamp,
        resource_version=metadata.resource_version,
        listed=listed,
    )


def _unreadable(kind: AnyKind, raw: Json, problem: str, deleted: bool) -> ObservedChange:
    try:
        metadata = _bare_header(raw).metadata
    except (msgspec.ValidationError, UnicodeError):
        metadata = _BareMetadata()
    return ObservedChange(
        kind,
        ChangeType.DELETED if deleted else ChangeType.UNREADABLE,
        key_of(kind, metadata.namespace, metadata.name or ""),
        problem=problem,
        resource_version=str(metadata.resource_version or ""),
    )
