"""Firings, and a short way to run an action."""

import json
import uuid
from contextlib import closing

from fleetwire_consumers.rules.actions import Environment, Firing, find_action
from fleetwire_schemas.cloudevent import encode_event
from tests.support import cluster_event

TOKEN = "s3cret-t0ken-value"
AWKWARD = "{{ 6 * 7 }} $(true) <!channel> & \"q\" 'q' [code]<b>x</b>[/code] ^ORactive=true ü\nend"


def kafka_event(cluster="edge-1", reason="Imported", **fields):
    """One of our events, in the shape that the Kafka source gives it."""
    message = encode_event(cluster_event("hub-a", cluster, reason, **fields))
    headers = {name: value.decode() for name, value in message.headers}
    meta = {"headers": headers, "uuid": headers["ce_id"]}
    return {"body": json.loads(message.value), "meta": meta}


def firing(event=None, **fields):
    defaults = {
        "ruleset": "fleet",
        "rule": "on import",
        "events": {"m": event or kafka_event()},
        "hosts": ["all"],
        "idempotency_key": str(uuid.uuid4()),
    }
    return Firing(**defaults | fields)


def opened(name, **environment):
    return closing(find_action(name)(Environment(**environment)))


def run(name, arguments, fired=None, **environment):
    with opened(name, **environment) as action:
        action.check(arguments)
        return action.run(action.Arguments.model_validate(arguments), fired or firing())
