"""Its types, headers and bodies."""

import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from fleetwire_schemas.cloudevent import Headers, Malformed, Message, binary_headers, format_time
from fleetwire_schemas.events import GLOBAL_HUB_PREFIX
from fleetwire_schemas.vocabulary import Compliance

HEARTBEAT = GLOBAL_HUB_PREFIX + "managedhub.heartbeat"
HUB_INFO = GLOBAL_HUB_PREFIX + "managedhub.info"
CLUSTERS = GLOBAL_HUB_PREFIX + "managedcluster"
POLICIES = GLOBAL_HUB_PREFIX + "policy.localspec"
COMPLIANCE = GLOBAL_HUB_PREFIX + "policy.localcompliance"
COMPLETE_COMPLIANCE = GLOBAL_HUB_PREFIX + "policy.localcompletecompliance"
ALERT_COUNTS = GLOBAL_HUB_PREFIX + "security.alertcounts"
CLUSTER_EVENT = GLOBAL_HUB_PREFIX + "event.managedcluster"
POLICY_EVENT = GLOBAL_HUB_PREFIX + "event.localreplicatedpolicy"
OLD_POLICY_EVENT = POLICY_EVENT + ".update"
ROOT_POLICY_EVENT = GLOBAL_HUB_PREFIX + "event.localrootpolicy"
OLD_ROOT_POLICY_EVENT = GLOBAL_HUB_PREFIX + "event.localpolicy.propagate"
UPGRADE_EVENT = GLOBAL_HUB_PREFIX + "event.clustergroupupgrade"

RESYNCED_TYPES = (HUB_INFO, CLUSTERS, POLICIES, COMPLIANCE)
STATE_TYPES = frozenset({*RESYNCED_TYPES, HEARTBEAT, COMPLETE_COMPLIANCE, ALERT_COUNTS})
UNUSED_TYPES = frozenset(
    GLOBAL_HUB_PREFIX + name
    for name in (
        "managedclusterinfo",
        # Moves of clusters between hubs
        "managedclustermigration",
        "migration.resources",
        "managedcluster.klusterletaddonconfig",
        # The status of global resources, up to release 1.6
        "policy.compliance",
        "policy.completecompliance",
        "policy.deltacompliance",
        "policy.minicompliance",
        "placement.spec",
        "placementdecision",
        "placementrule.spec",
        "placementrule.localspec",
        "subscription.report",
        "subscription.status",
    )
)
"""The other status types of releases 1.2 to 5.2. No upgrade will read them, so none is kept."""

SPEC_TOPIC = "gh-spec"
RESYNC = "Resync"
MANAGER = "global-hub"
BROADCAST = "broadcast"
HEARTBEAT_SECONDS = 60
MAX_MESSAGE_BYTES = 64 * 1024 * 1024
"""Of a message whose pieces are joined."""

_ALSO_OURS = {each.encode() for each in (CLUSTER_EVENT, OLD_POLICY_EVENT, UPGRADE_EVENT)}
_ONLY_THEIRS = {
    each.encode() for each in (*STATE_TYPES, POLICY_EVENT, ROOT_POLICY_EVENT, OLD_ROOT_POLICY_EVENT)
}

Body = TypeVar("Body")


@cache
def _spellings(attribute: str) -> frozenset[str]:
    return frozenset(("ce_" + attribute, "ce-" + attribute))


def header(headers: Headers, attribute: str) -> bytes | None:
    names = _spellings(attribute)
    for name, value in headers:
        if name in names:
            return value
    return None


def is_from_an_agent(key: bytes | None, value: bytes | None, headers: Headers) -> bool:
    """Of the types that we share, an agent's are batches, or are keyed by their type."""
    kind = header(headers, "type")
    if kind is None or kind not in _ALSO_OURS:
        return kind in _ONLY_THEIRS
    if key and key.startswith(kind):
        return True
    is_array = (value or b"")[:64].lstrip().startswith(b"[")
    return is_array and header(headers, "sendmode") != b"single"


class Version(NamedTuple):
    generation: int
    value: int

    @classmethod
    def parse(cls, text: str | None, name: str) -> Self:
        parts = (text or "").split(".")
        if len(parts) != 2 or not all(is_number(each) for each in parts):
            raise Malformed(f"ce_{name} is missing, or is not like 1.5")
        return cls(*map(int, parts))


def is_number(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) <= 20 and int(text) < 2**64


class BundleEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """Names an object. A cluster has no `ns`."""

    id: str = ""
    ns: str = ""
    name: str = ""


class Bundle(msgspec.Struct, omit_defaults=True):
    """A manager applies the fields in this order."""

    resync: list[msgspec.Raw] | None = None
    create: list[msgspec.Raw] | None = None
    update: list[msgspec.Raw] | None = None
    unclaimed: list[msgspec.Raw] | None = None
    """Ours: the clusters that a Go manager could not store, for want of an id of their own."""
    delete: list[BundleEntry] | None = None
    resync_metadata: list[BundleEntry] | None = None
    """All that exists. An empty list says nothing."""
    unclaimed_metadata: list[BundleEntry] | None = None


class PolicyVerdicts(msgspec.Struct, rename="camel", omit_defaults=True):
    policy_id: str
    compliant_clusters: list[str] | None = None
    non_compliant_clusters: list[str] | None = None
    unknown_compliance_clusters: list[str] | None = None
    pending_compliance_clusters: list[str] | None = None

    def __iter__(self) -> Iterator[tuple[str, Compliance]]:
        for verdict, clusters in (
            (Compliance.COMPLIANT, self.compliant_clusters),
            (Compliance.UNKNOWN, self.unknown_compliance_clusters),
            (Compliance.PENDING, self.pending_compliance_clusters),
            (Compliance.NON_COMPLIANT, self.non_compliant_clusters),
        ):
            yield from ((cluster, verdict) for cluster in clusters or ())


class HubInfo(msgspec.Struct, rename="camel"):
    console_url: str = msgspec.field(default="", name="consoleURL")
    grafana_url: str = msgspec.field(default="", name="grafanaURL")
    mch_version: str = ""
    cluster_id: str = ""


class AlertCounts(msgspec.Struct):
    source: str = ""
    low: int = 0
    medium: int = 0
    high: int = 0
    critical: int = 0
    detail_url: str = ""


def decode(data: bytes | msgspec.Raw | None, shape: type[Body]) -> Body:
    try:
        return msgspec.json.decode(data or b"", type=shape)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Malformed(f"the body cannot be read: {error}") from None


def new_headers(source: str, kind: str, **extensions: str) -> Headers:
    now = format_time(datetime.now(UTC))
    usual = {"specversion": "1.0", "id": str(uuid.uuid4()), "source": source, "type": kind}
    return binary_headers({**usual, "time": now, **extensions})


def resync_request(addressee: str) -> Message:
    """Agents of different releases look for the addressee in different headers."""
    headers = new_headers(MANAGER, RESYNC, subject=addressee, clustername=addressee)
    return Message(RESYNC.encode(), msgspec.json.encode(RESYNCED_TYPES), headers)


def time_of(text: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text.upper())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (AttributeError, ValueError, OverflowError):
        return None
