"""A hub that cannot be read holds up only the deadlines that its events could settle."""

import pytest

from fleetwire_consumers.rules import state
from fleetwire_consumers.rules.engine.hubs import hubs_that_settle
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.sources import watermarks
from tests.rules.support import Bench, ago, loaded, overdue, rule
from tests.servers.kafka import KafkaCluster
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import cluster_event

SAME_HUB = "event.body.leafHubName == events.start.body.leafHubName"


def deadline(more, name):
    written = overdue(
        "1 hour", {"debug": {"msg": f"{name} {{{{ events.start.body.clusterName }}}}"}}
    )
    written["condition"]["not_all"][1] += f" and {more}"
    return written | {"name": name}


@pytest.mark.parametrize(
    ("more", "hubs"),
    [
        (SAME_HUB, {"east"}),
        ("events.start.meta.headers.ce_source == event.body.leafHubName", {"east"}),
        ("event.body.object.uid == events.start.body.object.uid", {"east"}),
        ('event.body.leafHubName in ["north", "south"]', {"north", "south"}),
        (SAME_HUB.replace("==", "!="), None),
        (f"({SAME_HUB} or event.body.moved)", None),
        ("true", None),
    ],
)
def test_which_hubs_can_settle_a_deadline(more, hubs):
    entries = loaded(deadline(more, "it")).rulesets["fleet"].rules["it"].entries
    assert hubs_that_settle(entries, first=1)(Item({}, "", 0, 0, hub="east")) == hubs


@pytest.mark.slow
def test_a_partition_with_no_leader_holds_up_only_what_its_hub_could_settle(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "GRACE_SECONDS", 0.2)
    monkeypatch.setattr(watermarks, "RECOVERY_SECONDS", 1.0)
    with KafkaCluster() as kafka:
        create_topic(kafka, "gh-status.hub-well", on=[[1]])
        create_topic(kafka, "gh-status.hub-lost", on=[[3]])
        bench = Bench(kafka, "hub", tmp_path, on=[[1]])

        def send(hub, cluster, reason, minutes=90):
            event = cluster_event(f"hub-{hub}", cluster, reason, created_at=ago(minutes=minutes))
            bench.send(event, topic=f"gh-status.hub-{hub}")

        batched = {"once_after": "1 second", "group_by_attributes": ["event.body.clusterName"]}
        bench.write(
            deadline(SAME_HUB, "own"),
            deadline("true", "any"),
            rule('event.body.clusterName == "b"', {"debug": {"msg": "batch"}}, throttle=batched),
        )
        assert bench.once() == []
        send("lost", "moved", "ProvisionCompleted", 80)
        send("lost", "a", "ProvisionStarted")
        with kafka.leaderless("gh-status.hub-lost"), bench.running() as lines:
            send("well", "moved", "ProvisionStarted")
            send("well", "b", "ProvisionStarted")
            eventually(lambda: len(lines) >= 3, timeout=30)
            assert sorted(lines) == ["batch", "own b", "own moved"]
            kafka.start()
            eventually(lambda: len(lines) >= 6, timeout=60)
        assert sorted(lines[3:]) == ["any a", "any b", "own a"]
