"""Alerts and fleet events reach a program that asks for them, and only from the global hub."""

import json

import pytest

import fleetwire
from fleetwire.testing import alert_event, fleet_event
from fleetwire_schemas.cloudevent import Message, encode_event
from tests import support
from tests.servers.waiting import eventually
from tests.support import cluster_event, read_topic

# With an underscore, the names are no hub's.
ALERTS, FLEET = "_alerts", "_fleet"


@pytest.fixture
def both(feed):
    feed.add_hub("eu", [cluster_event("eu", "failed", "ProvisionFailed")])
    feed.add_hub(ALERTS, [alert_event("ProvisionFailed", hub="eu", cluster="alerted")])
    added = fleet_event("ClusterAdded", hub="us", cluster="added", cluster_labels={"env": "prod"})
    feed.add_hub(FLEET, [added, fleet_event("ClusterMoved", hub="eu", cluster="moved")])
    return {"alerts": feed.prefix + ALERTS, "fleet": feed.prefix + FLEET}


def test_only_what_is_asked_for_is_read_and_the_filters_apply(feed, both, caplog):
    assert feed.read(reasons=["ProvisionFailed", "ClusterMoved"]) == ["failed"]
    [warning] = [each.getMessage() for each in caplog.records if "not read" in each.getMessage()]
    assert "'ClusterMoved'" in warning
    assert "fleet=True" in warning
    assert sorted(feed.read(fleet=both["fleet"])) == ["added", "failed", "moved"]
    events = feed.subscribe(once=True, hubs="eu", **both)
    assert {event.cluster: type(event.body) for event in events} == {
        "failed": fleetwire.ClusterEvent,
        "alerted": fleetwire.AlertEvent,
        "moved": fleetwire.FleetEvent,
    }


def test_a_group_reads_a_topic_that_it_adds_once_from_its_start(feed, both):
    assert feed.read(group=feed.group) == ["failed"]
    assert feed.read(group=feed.group, fleet=both["fleet"]) == ["added", "moved"]
    assert feed.read(group=feed.group, **both) == ["alerted"]


def test_a_topic_that_is_made_later_is_read_from_its_start(feed):
    feed.add_hub("eu", ["first"])
    with feed.reading(fleet=feed.prefix + FLEET) as seen:
        eventually(lambda: seen)
        assert feed.prefix + FLEET not in feed.kafka.topics()
        feed.add_hub(FLEET, [alert_event("HubStale"), fleet_event("ClusterAdded", cluster="added")])
        eventually(lambda: len(seen) > 1)
    assert seen == ["first", "added"]


def test_neither_side_can_pass_for_the_other(feed):
    forged = [
        fleet_event("ClusterRetired", hub="eu"),
        alert_event("HubStale", hub="eu"),
        cluster_event("eu", reason="clusterretired"),
    ]
    feed.add_hub("eu", forged)
    broken = Message(None, b"{}", encode_event(fleet_event("ClusterAdded")).headers)
    feed.add_hub(FLEET, [cluster_event("eu"), broken])
    aside = []
    assert feed.read(fleet=feed.prefix + FLEET, on_set_aside=aside.append) == []
    assert sum("only the global hub" in each.reason for each in aside) == 3
    assert len(aside) == 5
    assert feed.read() == ["edge-1"]  # a watch definition may give any reason


def test_handlers_take_them_by_class_and_a_dead_letter_names_their_topic(feed, both):
    handlers, seen, dead = fleetwire.Handlers(), [], f"{feed.prefix}_dead"
    handlers.on(fleetwire.FleetEvent, labels="env=prod")(lambda event: seen.append(event.cluster))

    @handlers.on(fleetwire.AlertEvent, "ProvisionFailed")
    def refuse(event):
        raise fleetwire.NeverValid(event.cluster)

    address = feed.kafka.bootstrap
    handlers.run(address, events_prefix=feed.prefix, once=True, dead_letters=dead, **both)
    assert seen == ["added"]
    [letter] = read_topic(address, dead)
    assert dict(letter.headers())["fleetwire_origin"].decode() == both["alerts"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"alerts": True}, "run it with fleet=True"),
        ({"fleet": "gh-status.eu"}, "a topic that a hub writes to"),
        ({"fleet": "gh-status"}, "a topic that a hub writes to"),
        ({"fleet": True, "dead_letters": "fleetwire-fleet"}, "a topic that is read"),
    ],
)
def test_a_mistake_is_refused_before_any_connection(options, said):
    handlers = fleetwire.Handlers()
    handlers.on(fleetwire.FleetEvent)(print)
    with pytest.raises(fleetwire.Failure, match=said):
        handlers.run(**options)


def test_an_alerts_two_test_events_share_their_id():
    opens, resolves = alert_event("HubStale"), alert_event("HubStale", status="resolved")
    assert (opens.reason, resolves.reason) == ("HubStale", "AlertResolved")
    assert opens.body.alert_id == resolves.body.alert_id


def test_tail_knows_the_reasons_and_says_which_flag_is_missing(feed, both):
    result = support.fleetwire(
        *("tail", "--kafka", feed.kafka.bootstrap, "--events-prefix", feed.prefix, "-o", "json"),
        *("--fleet-topic", both["fleet"], "--reason", "ClusterMoved,HubStale"),
        *("--from-beginning", "--once"),
    )
    assert json.loads(result.stdout)["data"]["clusterName"] == "moved"
    [warning] = result.stderr.splitlines()
    assert "--alerts" in warning
