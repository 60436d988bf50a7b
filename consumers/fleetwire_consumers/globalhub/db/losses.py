"""The records that Kafka's retention dropped before we had read them."""

from collections import defaultdict
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import hubs, losses
from fleetwire_consumers.toolkit.records import RecordBatch
from fleetwire_schemas.topics import Topics

_SHARED = ""
"""In place of the hub, for the topic that Go agents can share."""


def note(connection: sa.Connection, batch: RecordBatch, topics: Topics) -> None:
    rows = [
        {"hub": topics.events_hub(topic) or topics.state_hub(topic) or _SHARED, "topic": topic}
        | {"records": count, "noticed_at": datetime.now(UTC)}
        for (topic, _), count in batch.lost.items()
    ]
    if rows:
        connection.execute(losses.insert(), rows)


def by_hub(connection: sa.Connection) -> dict[str, dict[str, int]]:
    """Counts by topic. Any Go agent may have written what the shared topic lost."""
    its = (losses.c.hub == hubs.c.name) | ((losses.c.hub == _SHARED) & hubs.c.go_agent)
    key = (hubs.c.name, losses.c.topic)
    query = sa.select(*key, sa.func.sum(losses.c.records)).join_from(hubs, losses, its)
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for hub, topic, count in connection.execute(query.group_by(*key).order_by(*key)):
        found[hub][topic] = int(count)
    return found
