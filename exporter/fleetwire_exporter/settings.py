"""Everything that an exporter can be told."""

from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from fleetwire_exporter.allowances import Allowance
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kinds.filters import ObjectFilter
from fleetwire_exporter.kinds.registry import built_in_kinds
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.formats import BodyFormat, Mode
from fleetwire_schemas.ledger import HEARTBEAT_SECONDS
from fleetwire_schemas.topics import DEFAULT_TOPICS, Topics


@dataclass(frozen=True, kw_only=True)
class GoSettings:
    """For an exporter in a Go agent's place."""

    ledger: Path | None = None
    """Without one, every start is a baseline."""
    transport_file: Path | None = None
    secret: str = "transport-config"
    """Read if nothing else says where Kafka is."""
    namespace: str | None = None
    status_topic: str | None = None
    spec_topic: str | None = None
    standalone: bool = False
    """There is no manager, so the spec topic is not read."""
    single_events: bool = False


@dataclass(frozen=True, kw_only=True)
class ReceiverSettings:
    """For an exporter that posts its events to a URL."""

    url: str = field(repr=False)
    ledger: Path
    token_file: Path | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    timeout: timedelta = timedelta(seconds=30)
    concurrency: int = 8
    max_unsent: int = 100_000

    @property
    def origin(self) -> str:
        """All that is shown of the URL, whose path or query may be a secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"


@dataclass(frozen=True, kw_only=True)
class ExportSettings:
    hub: str
    kafka: KafkaSettings
    kubeconfig: Path | None = None
    context: str | None = None
    once: bool = False

    kinds: tuple[AnyKind, ...] = field(default_factory=built_in_kinds)
    filters: ObjectFilter = field(default_factory=ObjectFilter)
    backfill: timedelta | None = None
    rebaseline: bool = False
    accept_deletes: bool = False
    restore_id: str | None = None
    allow_tasks: tuple[Allowance, ...] = ()

    topics: Topics = DEFAULT_TOPICS
    partitions: int = 3
    transactions: bool = True
    go: GoSettings | None = None
    """With one, the exporter stands in for a Go agent."""
    to: ReceiverSettings | None = None
    """With one, there is no Kafka."""
    format: BodyFormat = BodyFormat.JSON
    mode: Mode = Mode.BINARY

    leader_elect: bool = False
    lease_namespace: str | None = None
    lease_duration: timedelta = timedelta(seconds=12)

    watch_timeout: timedelta = timedelta(seconds=30)
    relist_every: timedelta = timedelta(minutes=30)
    heartbeat_every: timedelta = timedelta(seconds=HEARTBEAT_SECONDS)
    drain_timeout: timedelta = timedelta(seconds=15)
