"""Our events, with the types and fields that a Go manager stores. No I/O."""

import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter

import msgspec

from fleetwire_exporter.publish.go.bundles import Edit
from fleetwire_exporter.publish.go.framing import Framer, in_portions
from fleetwire_exporter.publish.go.objects import Json
from fleetwire_exporter.publish.ledger_file import Unsent
from fleetwire_schemas.cloudevent import Message, format_time
from fleetwire_schemas.events import ClusterEvent, Event, PolicyEvent, UpgradeEvent
from fleetwire_schemas.go import wire
from fleetwire_schemas.go.events import OCCURRED_AT
from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.vocabulary import Compliance


def translate(event: Event) -> Iterator[Unsent]:
    """Our own fields stay, since a manager ignores them. It has no type for other kinds."""
    body = event.body
    fields = body.model_dump(mode="json", exclude_none=True)
    if body.created_at >= _month_of(_month_of(event.time) + timedelta(days=31)):
        fields = _moved(fields, event.time)
    if isinstance(body, ClusterEvent | PolicyEvent):
        fields["clusterId"] = as_uuid(body.cluster_id or f"{event.hub}/{body.cluster_name}")
    if isinstance(body, ClusterEvent):
        yield wire.CLUSTER_EVENT, msgspec.json.encode(fields)
    elif isinstance(body, UpgradeEvent):
        yield wire.UPGRADE_EVENT, msgspec.json.encode(fields)
    elif isinstance(body, PolicyEvent):
        yield from _of_policy(event, body, fields)


def of_edit(edit: Edit, seen_at: datetime) -> Iterator[Unsent]:
    updates = [f"was updated for cluster {cluster}" for cluster in edit.clusters]
    for what in ["was disabled"] if edit.state.disabled else updates:
        yield _propagation(
            edit.namespace,
            edit.name,
            secrets.token_hex(8),
            what,
            compliance=edit.state.compliance,
            createdAt=format_time(seen_at),
            policyId=as_uuid(edit.state.uid),
        )


def messages(
    events: Iterable[Unsent], framer: Framer, now: datetime, *, single: bool
) -> Iterator[Message]:
    """A manager has table partitions for this month and the last; any other month stalls it."""
    earliest = _month_of(_month_of(now) - timedelta(days=1))
    roots_last = sorted(events, key=lambda each: each[0] == wire.ROOT_POLICY_EVENT)
    for kind, run in groupby(roots_last, itemgetter(0)):
        bodies = [_not_before(earliest, body) for _, body in run]
        if single:
            for body in bodies:
                yield from framer.change(kind, body, sendmode="single")
        else:
            for portion in in_portions(bodies):
                yield from framer.change(kind, msgspec.json.encode(portion), sendmode="batch")


def _of_policy(event: Event, body: PolicyEvent, fields: Json) -> Iterator[Unsent]:
    namespace, name, cluster = body.policy_namespace, body.policy_name, body.cluster_name
    # The manager's key for an event is its name, count and time, across all hubs and clusters.
    suffix = event.id.replace("-", "")[:16]
    fields |= {
        "eventName": f"{namespace}.{name}.{suffix}",
        "eventNamespace": cluster,
        "count": 1,
        "source": {"component": "policy-status-history-sync"},
        "policyId": as_uuid(body.policy_id or f"{event.hub}/{namespace}/{name}"),
    }
    is_new, is_unknown = body.previous_compliance is None, body.compliance is Compliance.UNKNOWN
    if is_new:
        shared = ("createdAt", OCCURRED_AT, "policyId")
        # One cluster's violation is the root's too; its other verdicts say nothing of the root.
        is_violated = body.compliance is Compliance.NON_COMPLIANT
        yield _propagation(
            namespace,
            name,
            suffix,
            f"was propagated to cluster {cluster}",
            compliance=body.compliance if is_violated else Compliance.UNKNOWN,
            **{key: fields[key] for key in shared if key in fields},
        )
    if not is_unknown:
        yield wire.POLICY_EVENT, msgspec.json.encode(fields)
    elif body.template or not is_new:
        # In a manager's daily history, one Unknown hides all the day's violations. This type
        # reaches our own consumers, and a manager passes it over.
        yield wire.OLD_POLICY_EVENT, msgspec.json.encode(fields)


def _propagation(
    namespace: str | None, name: str | None, suffix: str, what: str, **fields: object
) -> Unsent:
    """In the propagator's words, which the Go dashboards and alerts take apart."""
    event = {
        "eventName": f"{name}.{suffix}",
        "eventNamespace": namespace,
        "reason": "PolicyPropagation",
        "message": f"Policy {namespace}/{name} {what}",
        "count": 1,
        "source": {"component": "policy-propagator"},
    }
    return wire.ROOT_POLICY_EVENT, msgspec.json.encode(event | fields)


def _not_before(earliest: datetime, body: bytes) -> bytes:
    fields = msgspec.json.decode(body)
    if datetime.fromisoformat(fields["createdAt"]) >= earliest:
        return body
    return msgspec.json.encode(_moved(fields, earliest))


def _moved(fields: Json, to: datetime) -> Json:
    return {OCCURRED_AT: fields["createdAt"], **fields, "createdAt": format_time(to)}


def _month_of(moment: datetime) -> datetime:
    return datetime(moment.year, moment.month, 1, tzinfo=UTC)
