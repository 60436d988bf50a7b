"""What a kind is: a reducer and a differ, both pure."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.transitions import Transition
from fleetwire_schemas.state import Condition, InstallerState, State

MAX_LABELS = 256
MAX_WORD_CHARS = 256
TRIMMED_LABEL = "fleetwire.io/labels-trimmed"

Json = bytes | msgspec.Raw
Time = Annotated[datetime, msgspec.Meta(tz=True)]
Observed = TypeVar("Observed")
Kept = TypeVar("Kept", bound=State)


class Unreadable(ValueError):
    """An object cannot be reduced. Its last state stands."""


BAD_SHAPES = (msgspec.ValidationError, Unreadable, UnicodeError, OverflowError)


class Shape(Struct, rename="camel", gc=False):
    """The fields of an object that we read. All others are skipped unparsed."""


class Metadata(Shape):
    name: str
    namespace: str | None = None
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    labels: dict[str, str] | None = None


class AnnotatedMetadata(Shape):
    """Apart from `Metadata`, since annotations can be large and few kinds read them."""

    annotations: dict[str, str] | None = None


class RawCondition(Shape):
    type: str = ""
    status: str = "Unknown"
    reason: str | None = None
    message: str | None = None
    last_transition_time: Time | None = None
    last_probe_time: Time | None = None

    @property
    def true(self) -> bool:
        return self.status == "True"

    def time_of(self, status: str) -> datetime | None:
        """Since when it has had that status, if it has."""
        return self.last_transition_time if self.status == status else None

    def reduced(self, *, with_message: bool = True) -> Condition:
        return Condition(
            status=word(self.status),
            reason=word(self.reason or ""),
            message=clean_message(self.message or "") if with_message else "",
            since=self.last_transition_time,
        )


class Conditions(dict[str, RawCondition]):
    """By type, since their order changes. One that is absent reads as Unknown."""

    def __init__(self, conditions: Sequence[RawCondition] | None) -> None:
        super().__init__((condition.type, condition) for condition in conditions or ())

    def __missing__(self, condition_type: str) -> RawCondition:
        return RawCondition(condition_type)


def word(text: str) -> str:
    """A name or reason, which a schema may leave unbounded."""
    return text[:MAX_WORD_CHARS]


def is_true(annotation: str | None) -> bool:
    """As Go's `ParseBool` reads it."""
    return annotation in ("1", "t", "T", "true", "TRUE", "True")


def api_root(group: str, version: str) -> str:
    return f"/apis/{group}/{version}" if group else f"/api/{version}"


def api_server_of(url: str) -> str | None:
    """One spelling for the URLs of one server, without any credentials. None if it is no URL."""
    try:
        parts = urlsplit(url.strip())
        port = parts.port or (80 if parts.scheme == "http" else 443)
    except ValueError:
        return None
    return word(f"{parts.hostname}:{port}{parts.path.rstrip('/')}") if parts.hostname else None


def _plural_of(name: str) -> str:
    """As nearly every CRD has it."""
    stem = re.sub(r"(?<=[^aeiou])y$", "ie", name.lower())
    return stem + ("es" if stem.endswith(("s", "x", "ch", "sh")) else "s")


def kept_labels(metadata: Metadata) -> dict[str, str]:
    labels = sorted((metadata.labels or {}).items())
    if len(labels) <= MAX_LABELS:
        return dict(labels)
    return dict(labels[:MAX_LABELS]) | {TRIMMED_LABEL: str(len(labels) - MAX_LABELS)}


class Instant(Struct, frozen=True, gc=False):
    """One moment, by two clocks."""

    hub: datetime
    """For what stands beside the hub's own stamps."""
    broker: datetime
    """For waiting: setting the hub's clock must not end a wait."""


class DiffContext(Struct, frozen=True, gc=False):
    """What `Kind.diff` may know besides the object itself."""

    now: Instant
    quiet: bool = False
    """The object is new to us but not to the hub, as in a baseline."""
    watched: bool = False
    """A watch brought it, so no write came between this one and the one before."""
    installer: InstallerState | None = None
    """Of the cluster that has the object's name."""
    installer_kinds: frozenset[str] = frozenset()
    """The resources that are read as installers."""
    hub_uid: str = ""
    """That of its kube-system namespace."""


class Kind(ABC, Generic[Observed, Kept]):
    name: str
    group: str
    version: str
    plural: str
    is_cluster_part = False
    """Its objects tell of a cluster's life."""
    named_after_cluster = True
    """Of a cluster's parts, whether each object stands for the cluster of its name."""
    is_companion = False
    """Of a cluster's parts, one that only adds to its installer. A definition may replace it."""
    keeps: type = object
    """The type of its state, where another kind may have had its place in the ledger."""
    optional = False
    """It is looked up in the hub's discovery, and a hub need not serve it or let us read it."""
    expected = False
    """A user asked for it, and is told if it is absent."""
    page_objects = 500
    """Fewer for a kind whose objects are large."""
    listed_first: str | None = None
    """A label selector for the objects that the others are joined to."""

    @cached_property
    def resource(self) -> str:
        return f"{self.name}.{self.group}" if self.group else self.name

    @cached_property
    def label(self) -> str:
        """Its name in health, logs and metrics. Optional kinds can share a name across groups."""
        return self.resource if self.optional else self.name

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def path(self) -> str:
        return f"{api_root(self.group, self.version)}/{self.plural or _plural_of(self.name)}"

    @property
    def spellings(self) -> tuple[str, str]:
        return self.name.lower(), self.path.rpartition("/")[2]

    @abstractmethod
    def reduce(self, metadata: Metadata, raw: Json) -> Observed | None:
        """What matters of an object; None if nothing does.

        Raises `msgspec.ValidationError` or `Unreadable` for an unexpected shape.
        """

    @abstractmethod
    def diff(
        self, name: str, before: Kept | None, observed: Observed, context: DiffContext
    ) -> tuple[Kept, Sequence[Transition]]:
        """The state to keep, and what happened since `before`, oldest first."""

    def vanish(self, name: str, before: Kept) -> Sequence[Transition]:
        """What it means that the object is gone."""
        return ()

    def to_recheck(self, observed: Observed | None, state: Kept) -> Observed | None:
        """If time alone may bring news of the object, what to diff again once it `is_due`.

        After a start only the state is known.
        """
        return None

    def is_due(self, state: Kept, context: DiffContext) -> bool:
        return False

    @abstractmethod
    def describe(self, observed: Observed, state: Kept) -> dict[str, Any]:
        """For `explain`: how we read the object."""

    def namespaces_of(self, metadata: Metadata) -> set[str]:
        """The namespaces that a filter may know the object by."""
        return {metadata.namespace} if metadata.namespace else set()


AnyKind = Kind[Any, Any]
