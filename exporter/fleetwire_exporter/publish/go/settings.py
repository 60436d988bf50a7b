"""What an exporter in a Go agent's place can be told."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class DialectSettings:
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
