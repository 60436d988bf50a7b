"""What the Standard tier of Azure Event Hubs lacks. No request tells the tier, or tries gzip."""

from collections.abc import Collection, Iterator

from fleetwire.doctor.broker import BrokerProbe
from fleetwire.doctor.findings import Check, Finding
from fleetwire.doctor.topics import FEWER_TOPICS
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.kafka.faults import NO_COMPRESSION

_MOST_TOPICS = 10
_ONLY = "only the Premium and Dedicated tiers of Event Hubs"


def check_event_hubs(
    broker: BrokerProbe, created: Collection[str], export: ExportSettings | None = None
) -> Iterator[Finding]:
    """Nothing for another service. `created` has the topics that we make if they are missing."""
    properties = broker.connection.settings.resolve()
    by_login = properties.get("sasl.username") == "$ConnectionString"
    if not (by_login or ".servicebus." in broker.connection.address.lower()):
        return
    if export and export.transactions and not export.go:
        yield Check("kafka", "Event Hubs transactions").warning(
            f"{_ONLY} have transactions", "on Standard, use --no-transactions"
        )
    codec = properties.get("compression.codec") or properties.get("compression.type", "gzip")
    if export and codec.lower() != "none":
        yield Check("kafka", "Event Hubs compression").warning(
            f"{_ONLY} take compressed records, and only gzip", f"on Standard, {NO_COMPRESSION}"
        )
    yield Check("kafka", "Event Hubs retention").skipped(
        "Standard keeps events for 7 days at most, so no reader may be away for longer"
    )
    topics = {name for name in (*broker.metadata.topics, *created) if not name.startswith("__")}
    check = Check("kafka", "Event Hubs topics")
    detail = f"with ours there are {len(topics)}, and Standard allows {_MOST_TOPICS}"
    if len(topics) > _MOST_TOPICS and not all(map(broker.has, created)):
        yield check.warning(detail, f"on Standard, {FEWER_TOPICS}")
    else:
        yield check.ok(detail)
