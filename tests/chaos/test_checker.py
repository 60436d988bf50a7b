"""The checker must be able to fail, in each way that it reports."""

from dataclasses import asdict

import pytest

from tests.chaos.checker import check_database, check_hub, compare
from tests.chaos.observers import Sighting
from tests.chaos.record import Record
from tests.chaos.story import Step, Write, policy_words
from tests.objects import ManagedCluster, Policy, stamp

CLUSTER = ManagedCluster().available(1)
ROOT = Policy()
REPLICA = Policy(cluster="edge-1").report("NonCompliant", 1)


def event(event_id, obj, at, **fields):
    reference = {"kind": obj.kind, "uid": obj.metadata["uid"]}
    reference |= {"namespace": obj.namespace, "name": obj.name}
    return Sighting(event_id, {"object": reference, "createdAt": stamp(at), **fields})


UP = event("a", CLUSTER, 1, reason="Available")
DOWN = event("b", CLUSTER, 2, reason="Unavailable")
UP_AGAIN = event("c", CLUSTER, 3, reason="Available")
VIOLATION = event(
    "d",
    REPLICA,
    1,
    previousCompliance="Unknown",
    compliance="NonCompliant",
    transition="NonCompliant",
    template="config",
    message="no quota",
)
ALL = [UP, DOWN, UP_AGAIN, VIOLATION]


def altered(sighting, **fields):
    return sighting._replace(body=sighting.body | fields)


@pytest.fixture
def record():
    record = Record()
    violation = policy_words("Unknown", "NonCompliant", "NonCompliant", "no quota")
    for step in (
        Step(CLUSTER, Write.STATUS, "Available", "Available", at=1),
        Step(CLUSTER, Write.STATUS, "Unavailable", "Unavailable", at=2),
        Step(CLUSTER, Write.STATUS, "Available", "Available", at=3),
        Step(ROOT, Write.CREATE),
        Step(REPLICA, Write.STATUS, violation),
    ):
        record.add(step, step.object.metadata["uid"])
    return record


@pytest.fixture
def objects():
    return [each.snapshot() for each in (CLUSTER, ROOT, REPLICA)]


@pytest.fixture
def tables():
    verdict = {"policyId": ROOT.metadata["uid"], "compliance": "NonCompliant"}
    return {
        "hubs": [{"status": "live", "inSync": True}],
        "clusters": [
            {"name": "edge-1", "clusterId": CLUSTER.metadata["uid"], "phase": "Available"}
        ],
        "compliance": [{"cluster": "edge-1", "policyName": "baseline", **verdict}],
        "events": [each._asdict() for each in ALL],
    }


STREAMS = {
    "right": (ALL, {}),
    "objects in another order": ([VIOLATION, UP, DOWN, UP_AGAIN], {}),
    "outage rebuilt": ([UP, altered(DOWN, createdAt=stamp(3)), UP_AGAIN, VIOLATION], {}),
    "empty": ([], {"lost": 4}),
    "one lost": ([UP, DOWN, VIOLATION], {"lost": 1}),
    "invented": ([*ALL, event("e", CLUSTER, 4, reason="Detached")], {"invented": 1}),
    "wrong verdict": (
        [*ALL[:3], altered(VIOLATION, compliance="Compliant")],
        {"lost": 1, "invented": 1},
    ),
    "wrong uid": (
        [event("a", ManagedCluster(uid="other"), 1, reason="Available"), *ALL[1:]],
        {"lost": 1, "invented": 1},
    ),
    "repeated": ([*ALL, UP], {"repeated": 1}),
    "repeat in place of a loss": ([UP, DOWN, UP, VIOLATION], {"lost": 1, "repeated": 1}),
    "repeat under a new id": ([*ALL, DOWN._replace(id="e")], {"repeated": 1, "wrong_ids": 1}),
    "id used twice": ([UP, DOWN, UP_AGAIN._replace(id="a"), VIOLATION], {"wrong_ids": 1}),
    "swapped": ([UP_AGAIN, DOWN, UP, VIOLATION], {"out_of_order": 2}),
}


@pytest.mark.parametrize(("sightings", "expected"), STREAMS.values(), ids=STREAMS)
def test_stream_is_judged(record, sightings, expected):
    findings = asdict(compare(record.transitions, sightings))
    assert {name: len(lines) for name, lines in findings.items() if lines} == expected


def test_replacement_must_follow_the_end_of_the_object_before_it():
    record, old, new = Record(), ManagedCluster(uid="old"), ManagedCluster(uid="new")
    record.add(Step(old, Write.STATUS, "Detached"), "old")
    record.add(Step(new, Write.STATUS, "Imported"), "new")
    swapped = [event("a", new, 1, reason="Imported"), event("b", old, 1, reason="Detached")]
    assert compare(record.transitions, swapped).out_of_order == [
        "ManagedCluster/edge-1 (old): Detached"
    ]


def test_right_hub_and_database_pass(record, objects, tables):
    assert check_hub(record, objects) == []
    assert check_database(record, objects, ALL, tables) == []


@pytest.mark.parametrize(
    ("table", "damage", "finding"),
    [
        ("hubs", lambda rows: rows[0].update(inSync=False), "not live and in sync"),
        ("clusters", lambda rows: rows[0].update(phase="Unavailable"), "cluster edge-1"),
        ("clusters", lambda rows: rows[0].update(clusterId="earlier"), "cluster edge-1"),
        ("clusters", lambda rows: rows.append(rows[0] | {"name": "ghost"}), "cluster ghost"),
        ("compliance", lambda rows: rows[0].update(compliance="Compliant"), "compliance"),
        ("compliance", list.clear, "compliance"),
        ("events", list.pop, "history lacks"),
        ("events", lambda rows: rows.append(rows[0]), "history has too many"),
        ("events", lambda rows: rows[0].update(id="e"), "not on Kafka"),
    ],
)
def test_wrong_database_is_reported(record, objects, tables, table, damage, finding):
    damage(tables[table])
    (found,) = check_database(record, objects, ALL, tables)
    assert finding in found


def test_write_that_the_api_server_lacks_is_reported(record, objects):
    objects[0]["status"] = {}
    (found,) = check_hub(record, objects)
    assert "ManagedCluster/edge-1" in found
