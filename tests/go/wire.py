"""The sample records, what they must leave, and records of one's own in their style."""

import json
import uuid
from pathlib import Path

from fleetwire_consumers.toolkit.records import Record
from fleetwire_schemas.cloudevent import Message

SAMPLES = Path(__file__).with_name("samples")
PREFIX = "io.open-cluster-management.operator.multiclusterglobalhubs."
VERDICTS = {
    "compliant": "Compliant",
    "non_compliant": "NonCompliant",
    "pending": "Pending",
    "unknown": "Unknown",
}


def load(path):
    """Its topic, and the record."""
    sample = json.loads(path.read_text())
    value = sample["value"]
    body = value if isinstance(value, str) else json.dumps(value)
    headers = [(name, text.encode()) for name, text in sample["headers"].items()]
    return sample["topic"], Message(sample["key"].encode(), body.encode(), headers)


NUMBERED = [load(path) for path in sorted(SAMPLES.glob("[0-9]*.json"))]


def sample(number):
    return NUMBERED[number - 1][1]


def as_record(message):
    return Record("topic", 0, 0, message.key, message.value, message.headers)


def changed(message, value=None, **attributes):
    """An attribute that is None is left out."""
    headers = dict(message.headers)
    headers |= {f"ce_{name}": text and text.encode() for name, text in attributes.items()}
    if value is not None and not isinstance(value, bytes):
        value = json.dumps(value).encode()
    kept = [each for each in headers.items() if each[1] is not None]
    return Message(message.key, message.value if value is None else value, kept)


def pieces(message, count):
    """As the Go producer cuts them, each with an id of its own."""
    size = len(message.value)
    step = -(-size // count)
    return [
        changed(
            message,
            message.value[start : start + step],
            id=str(uuid.uuid4()),
            extsize=str(size),
            extoffset=str(min(start + step, size)),
        )
        for start in range(0, size, step)
    ]


def expected():
    both = json.loads((SAMPLES / "expected.json").read_text())

    def rows(name):
        listed = both["manager"][name] + both["legacy"].get(name, [])
        return [row for row in listed if not row.get("deleted")]

    events = [*rows("clusterEvents"), *rows("rootPolicyEvents"), *rows("replicatedPolicyEvents")]
    # A Go manager has no table for these, and we do.
    upgrades = [
        ("hub-east", "august-rollout.3b3e01b52d924156"),
        ("hub-west", "west-rollout.e115894228c94471"),
    ]
    return _summary(
        rows("clusters"),
        rows("policies"),
        [
            row | {"cluster": row["clusterName"], "compliance": VERDICTS[row["compliance"]]}
            for row in rows("compliance")
        ],
        [(row["hub"], row["eventName"]) for row in events] + upgrades,
    )


def shown(ask):
    """`ask` gives the rows of one of `get`'s lists."""
    events = [(row["hub"], row["body"]["eventName"]) for row in ask("events")]
    return _summary(ask("clusters"), ask("policies"), ask("compliance"), events)


def fields(rows, names):
    return sorted(([row[name] for name in names.split()] for row in rows), key=str)


def _summary(clusters, policies, compliance, events):
    return {
        "clusters": fields(clusters, "hub name clusterId labels"),
        "policies": fields(policies, "hub namespace name policyId remediationAction"),
        "compliance": fields(compliance, "hub policyName policyId cluster compliance"),
        "events": sorted(events),
    }
