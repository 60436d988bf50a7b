"""All that a real Go agent wrote, against the states that the recording's README gives."""

import json
from collections import Counter

import pytest

from fleetwire_consumers.toolkit.go.reading import is_from_an_agent, read_events
from fleetwire_schemas.cloudevent import Message
from fleetwire_schemas.go import wire
from tests.go.wire import as_record
from tests.support import SHARED

RECORDING = SHARED / "recordings/go-agent/agent-records.jsonl"

pytestmark = pytest.mark.skipif(not RECORDING.exists(), reason=f"there is no {RECORDING}")


@pytest.fixture(scope="module")
def recorded():
    return [
        Message(
            line["key"].encode(),
            line["value"].encode(),
            [(name, text.encode()) for name, text in line["headers"]],
        )
        for line in map(json.loads, RECORDING.read_text().splitlines())
    ]


@pytest.mark.parametrize("at_once", [1, 100])
def test_the_recording_leaves_the_right_fleet(reader, recorded, at_once):
    def take(messages):
        for start in range(0, len(messages), at_once):
            batch = [("gh-status.south", each) for each in messages[start : start + at_once]]
            assert not reader.batch(batch)

    take(recorded[:44])
    assert reader.fields("clusters", "name") == ["c1", "c2", "c4"]
    assert sorted(reader.fields("policies", "name")) == ["again", "etcd", "limits"]
    again = {on: it for (policy, on), it in reader.verdicts().items() if policy == "again"}
    assert again == {"c2": "Compliant"}

    take(recorded[44:])
    clusters = {row["name"]: row for row in reader.rows("clusters")}
    phases = {name: row["phase"] for name, row in clusters.items()}
    assert phases == {"c1": "Available", "c2": "Unavailable", "c5": "Available"}
    assert clusters["c1"]["labels"]["env"] == "stage"
    policies = dict(reader.fields("policies", "name", "policyId"))
    assert policies.keys() == {"limits", "etcd", "again"}
    assert policies["again"].startswith("920822cf-")
    assert reader.verdicts() == {
        ("etcd", "c1"): "NonCompliant",
        ("etcd", "c5"): "NonCompliant",
        ("etcd", "c2"): "Compliant",
        ("limits", "c1"): "Compliant",
        ("limits", "c2"): "Compliant",
        ("again", "c2"): "Compliant",
    }
    assert len(reader.rows("events")) == 36


def test_the_recordings_events_are_told_from_their_repeats(recorded):
    records = filter(is_from_an_agent, map(as_record, recorded))
    events = [event for record in records for event in read_events(record, "south")]
    assert len(events) == 69
    distinct = {event.id: event for event in events}.values()
    assert Counter(event.type for event in distinct) == {
        wire.OLD_POLICY_EVENT: 26,
        wire.CLUSTER_EVENT: 8,
        wire.ROOT_POLICY_EVENT: 1,
        wire.UPGRADE_EVENT: 1,
    }
    verdicts = [event.body.compliance for event in distinct if event.type == wire.OLD_POLICY_EVENT]
    assert verdicts.count("NonCompliant") == 9
