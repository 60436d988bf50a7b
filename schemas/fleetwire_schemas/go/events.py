"""An agent's events, as ours."""

import uuid
from datetime import datetime
from typing import Any

import msgspec
from pydantic import ValidationError

from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.events import ClusterEvent, Event, EventBody, PolicyEvent, UpgradeEvent
from fleetwire_schemas.go import wire
from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.vocabulary import Compliance

OCCURRED_AT = "occurredAt"
"""Ours: the true time of an event whose `createdAt` had to be moved for a Go manager."""

_ID_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_DNS, "go-events.fleetwire.io")
_VERDICTS = tuple(Compliance)


class RootPolicyEvent(EventBody):
    """A Kubernetes Event about a root policy, which only a Go agent sends."""

    event_type = wire.ROOT_POLICY_EVENT

    reason: str = ""
    policy_id: str | None = None
    policy_name: str | None = None
    policy_namespace: str | None = None
    compliance: Compliance


_BODY_OF_TYPE: dict[str, type[EventBody]] = {
    wire.CLUSTER_EVENT: ClusterEvent,
    wire.POLICY_EVENT: PolicyEvent,
    wire.OLD_POLICY_EVENT: PolicyEvent,
    wire.ROOT_POLICY_EVENT: RootPolicyEvent,
    wire.OLD_ROOT_POLICY_EVENT: RootPolicyEvent,
    wire.UPGRADE_EVENT: UpgradeEvent,
}


def split(data: bytes | None) -> list[msgspec.Raw]:
    """The events of a batch, or the single one."""
    whole = wire.decode(data, msgspec.Raw)
    return wire.decode(whole, list[msgspec.Raw]) if memoryview(whole)[0] == ord("[") else [whole]


def read_event(hub: str, kind: str, sent_at: datetime, raw: msgspec.Raw) -> Event:
    """Its id is made of its content, since an agent repeats an event under a new `ce_id`."""
    model = _BODY_OF_TYPE[kind]
    fields = {name: it for name, it in wire.decode(raw, dict[str, Any]).items() if it is not None}
    fields["leafHubName"] = hub
    if OCCURRED_AT in fields:
        fields["createdAt"] = fields.pop(OCCURRED_AT)
    if isinstance(claim := fields.get("clusterId"), str) and claim and as_uuid(claim) != claim:
        fields |= {"clusterId": as_uuid(claim), "idClaim": claim}
    if model is ClusterEvent and "labels" in fields:
        fields.setdefault("clusterLabels", fields["labels"])
    if model in (PolicyEvent, RootPolicyEvent):
        fields = _implied(fields, replicated=model is PolicyEvent) | fields
        if fields.get("compliance") not in _VERDICTS:
            fields["compliance"] = Compliance.UNKNOWN
    try:
        body = model.model_validate_json(msgspec.json.encode(fields))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise Malformed(f"{'.'.join(['body', *map(str, first['loc'])])}: {first['msg']}") from None
    except RecursionError:
        raise Malformed("the body is nested too deeply") from None
    named = [fields.get(name) for name in ("eventNamespace", "eventName", "count", "clusterName")]
    content = [hub, model.event_type, *named, body.created_at, body.reason, body.message]
    event_id = uuid.uuid5(_ID_NAMESPACE, msgspec.json.encode(content).decode())
    name = fields.get("cguName") or fields.get("policyName") or ""
    subject = body.cluster_name or f"{fields.get('eventNamespace', '')}/{name}"
    return Event(str(event_id), hub, subject, sent_at, body)


def _implied(fields: dict[str, Any], *, replicated: bool) -> dict[str, Any]:
    """An event is named after its policy, and a replica after its root's namespace and name."""
    policy = str(fields.get("eventName", "")).rpartition(".")[0]
    namespace = fields.get("eventNamespace")
    if not replicated:
        return {"policyNamespace": namespace, "policyName": policy or None}
    root_namespace, _, name = policy.partition(".")
    root = {"policyNamespace": root_namespace, "policyName": name} if name else {}
    return {"clusterName": namespace, **root}
