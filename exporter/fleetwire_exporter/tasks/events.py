"""The event that tells of a task's result."""

import uuid
from datetime import UTC, datetime

from fleetwire_exporter.diff.events import cluster_labels, subject_of
from fleetwire_exporter.diff.joins import Joins
from fleetwire_schemas.events import ObjectReference, ResourceEvent
from fleetwire_schemas.outgoing import OutgoingEvent
from fleetwire_schemas.tasks import TASK_API_VERSION, TASK_KIND, Result, Status

_ID_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_DNS, "tasks.fleetwire.io")


def event_of(hub: str, key: str, result: Result, reason: str, joins: Joins) -> OutgoingEvent:
    stamp = (hub, key, result.id, result.notes.topic, result.notes.events, reason)
    target = result.target
    body = ResourceEvent(
        leaf_hub_name=hub,
        cluster_name=result.cluster,
        reason=reason,
        message=result.summary,
        created_at=(now := datetime.now(UTC)),
        object=ObjectReference(
            api_version=target.api_version if target else TASK_API_VERSION,
            kind=target.kind if target else TASK_KIND,
            namespace=target.namespace if target else None,
            name=target.name if target else result.id,
            uid=(target.uid or "") if target else result.id,
        ),
        api_version=TASK_API_VERSION,
        kind=TASK_KIND,
        name=result.id,
        current=result.public(),
        type="Warning" if result.status in (Status.REFUSED, Status.FAILED) else "Normal",
        cluster_labels=cluster_labels(joins, result.cluster),
    )
    event_id = str(uuid.uuid5(_ID_NAMESPACE, repr(stamp)))
    return OutgoingEvent(event_id, hub, subject_of(body), now, body)
