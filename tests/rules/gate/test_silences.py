"""What a silence covers, and what becomes of an action that is released late."""

import time

import pytest

from fleetwire_consumers.globalhub.db import tables as global_hub
from fleetwire_consumers.rules.gate.endings import ENDS
from fleetwire_consumers.storage import successors
from fleetwire_schemas.vocabulary import KNOWN_REASONS
from tests.rules.actions.services import ServiceNow
from tests.rules.actions.support import TOKEN
from tests.rules.gate.rig import about, verdict
from tests.rules.support import IMPORTED, SAY_CLUSTER, overdue, rule

ANY = "event.body.reason is defined"
VIOLATED = 'event.body.transition == "NonCompliant"'
FLEET = [
    about("a", clusterLabels={"env": "prod"}, clusterId="id-a"),
    about("b", labels={"env": "lab"}),
    verdict("c", "NonCompliant", hub="west", clusterLabels={"env": "prod"}),
    verdict("d", "NonCompliant", "other", hub="west"),
    about(None, "PolicyChanged", kind="Policy", labels={"env": "prod"}),
]


@pytest.fixture
def snow():
    with ServiceNow() as server:
        yield server


def tickets(snow):
    login = {"url": snow.url, "token": TOKEN, "key": "{{ event.body.clusterName }}"}
    mended = 'event.body.transition == "Compliant"'
    return (
        rule(VIOLATED, {"servicenow_incident": login}, "open"),
        rule(mended, {"servicenow_incident": login | {"state": "resolve"}}, "resolve"),
    )


def test_it_covers_what_fits_all_that_it_names(rig, target):
    rig.write(rule(ANY, target.action()))
    for named, expected in [
        ({}, ["a", "b", "c", "d", None]),
        ({"selector": "env=prod"}, ["a", "c"]),
        ({"selector": "env!=prod"}, ["b"]),
        ({"hubs": ["east"]}, ["a", "b", None]),
        ({"clusters": ["id-a", "d"]}, ["a", "d"]),
        ({"policies": ["etcd"]}, ["c"]),
        ({"policies": ["policies/other", "elsewhere/etcd"]}, ["d"]),
        ({"selector": "env=prod", "hubs": ["west"]}, ["c"]),
        ({"start": 60}, []),
    ]:
        silence = rig.silence(**named)
        rig.send(*FLEET)
        assert rig.listed() == [(each, "silence") for each in expected], named
        rig.end(silence)
        rig.settle()
    assert len(rig.ran()) == 9 * len(FLEET)


def test_labels_that_an_event_lacks_come_from_the_inventory(rig, target):
    global_hub.migrate(rig.database)
    row = {"hub": "east", "name": "a", "cluster_id": "1", "phase": "Available"}
    with rig.database.writing() as connection:
        connection.execute(global_hub.clusters.insert(), row | {"labels": {"env": "prod"}})
    rig.write(rule(ANY, target.action()))
    rig.silence(selector="env=prod")
    rig.send(about("a"), about("b"))
    assert rig.ran() == ["b"]
    assert [row["cluster"] for row in rig.rows("firings", clusters=["a"])] == ["a"]


def test_a_silence_of_a_hub_follows_it_to_its_successor(rig, target):
    with rig.database.writing() as connection:
        successors.declare(connection, "east", "standby")
    rig.write(rule(ANY, target.action()))
    rig.silence(hubs=["east"])
    rig.send(about("a", hub="standby"))
    assert rig.listed() == [("a", "silence")]


def test_it_ends_by_itself_and_an_approval_does_not_lift_it(rig, target):
    rig.write(rule(IMPORTED, target.action(approval="required")))
    rig.silence(seconds=600)
    rig.send(about("a"))
    rig.decide("approve")
    rig.settle(later=500)
    assert (rig.listed(), rig.ran()) == ([("a", "silence")], [])
    assert "not held for an approval" in rig.decide("approve", *rig.ids("a")).refused.popitem()[1]

    rig.state.review_held(time.time() + 700, lambda _: float("inf"))

    assert rig.listed() == [("a", "waiting")]


def test_it_catches_what_was_queued_before_it_but_not_what_ignores_it(rig, target):
    archive = rule(
        'event.body.reason == "Upgraded"', target.action(ignore_silences=True), "archive"
    )
    prints = rule('event.body.reason == "Resumed"', SAY_CLUSTER, "prints")
    rig.write(rule(IMPORTED, target.action()), archive, prints)
    rig.feed(about("a"))
    rig.silence()
    rig.send(about("a", "Upgraded"), about("a", "Resumed"))
    assert (rig.listed(), rig.ran("message"), rig.lines) == (
        [("a", "silence")],
        ["Upgraded"],
        ["a"],
    )


def test_one_policys_hold_keeps_back_no_other_news_of_its_cluster(rig, target):
    rig.write(rule(ANY, target.action()))
    rig.silence(policies=["etcd"])
    rig.send(verdict("a", "NonCompliant"), verdict("a", "NonCompliant", "ntp"), about("a"))
    assert rig.ran("message") == ["ntp NonCompliant", "Imported"]


def test_skipping_spares_an_end_and_goes_by_when_the_rule_fired(rig, snow):
    rig.write(*tickets(snow))
    rig.send(verdict("before", "NonCompliant"))
    silence = rig.silence(actions="skip", start=-60)
    rig.send(verdict("during", "NonCompliant"), verdict("before", "Compliant"))
    rig.end(silence)
    rig.send(verdict("read late", "NonCompliant"), arrived=time.time() - 30)
    rig.send(verdict("after", "NonCompliant"))

    opened = [(each["short_description"], each["state"]) for each in snow.incidents]
    assert opened == [("before", "6"), ("after", "1")]
    skipped = rig.rows("firings", statuses=["skipped"])
    assert sorted(row["cluster"] for row in skipped) == ["during", "read late"]
    assert "patching" in skipped[0]["message"]


def test_only_trouble_that_outlasts_it_is_told(rig, snow):
    rig.write(*tickets(snow))
    silence = rig.silence()
    rig.send(*(verdict(each, "NonCompliant") for each in ("mended", "lasts", "flaps", "removed")))
    rig.restart()
    rig.send(verdict("mended", "Compliant"), verdict("removed", "Removed"))
    rig.send(
        verdict("lasts", "Compliant", "another policy"), verdict("lasts", "Compliant", hub="b")
    )
    rig.send(verdict("flaps", "Compliant"), verdict("flaps", "NonCompliant"))
    rig.decide("drop", *rig.ids("lasts")[1:])  # they share the ticket's key
    rig.restart()
    assert not snow.requests

    rig.end(silence)
    rig.settle()

    opened = sorted((each["short_description"], each["state"]) for each in snow.incidents)
    assert opened == [("flaps", "1"), ("lasts", "1")]
    (lasts, *_) = rig.rows("firings", clusters=["lasts"])
    assert lasts["actions"][0]["made"].startswith("incident INC")


def test_nothing_is_released_until_kafka_has_been_read_that_far(rig, target):
    rig.write(rule(VIOLATED, target.action(approval="required")))
    rig.send(verdict("a", "NonCompliant"))
    before = time.time()
    rig.decide("approve")
    rig.restart()
    rig.settle(read_up_to=before)
    rig.send(verdict("a", "Compliant"))
    assert (rig.ran(), rig.outcomes()) == ([], [["skipped"]])


def test_an_old_event_that_comes_again_ends_nothing(rig, target):
    rig.write(rule(VIOLATED, target.action(approval="required")))
    rig.send(verdict("a", "NonCompliant"))
    rig.send(verdict("a", "Compliant"), arrived=time.time() - 60)
    rig.decide("approve")
    rig.settle()
    assert rig.ran() == ["a"]


def test_a_throttle_cannot_hide_trouble_that_came_back(rig, target):
    throttle = {"once_within": "1 hour", "group_by_attributes": ["event.body.clusterName"]}
    rig.write(rule(VIOLATED, target.action(), throttle=throttle))
    silence = rig.silence()
    rig.send(*(verdict("a", word) for word in ("NonCompliant", "Compliant", "NonCompliant")))
    rig.end(silence)
    rig.settle()
    assert rig.ran() == ["a"]


def test_a_rule_that_forwards_both_the_trouble_and_its_end_loses_neither(rig, target):
    rig.write(rule(ANY, target.action()))
    silence = rig.silence()
    rig.send(about("a", "Unavailable"), about("a", "Available"))
    rig.end(silence)
    rig.settle()
    assert rig.ran("message") == ["Unavailable", "Available"]


@pytest.mark.parametrize(
    ("trouble", "other", "end"),
    [
        (about("a", "Unavailable"), about("a", "Upgraded"), about("a", "Available")),
        (
            about("a", "ProvisionFailed"),
            about("b", "ProvisionStarted"),
            about("a", "ProvisionStarted"),
        ),
        tuple(
            about("a", reason, kind="ManagedClusterAddOn", name=name)
            for reason, name in [
                ("AddOnDegraded", "x"),
                ("AddOnAvailable", "y"),
                ("AddOnAvailable", "x"),
            ]
        ),
        (
            about(None, "HubStale", alertId="1", status="open"),
            about(None, "AlertResolved", alertId="2", status="resolved"),
            about(None, "AlertResolved", alertId="1", status="resolved"),
        ),
    ],
    ids=lambda body: body["reason"],
)
def test_each_trouble_ends_only_with_its_own_end(rig, target, trouble, other, end):
    rig.write(
        rule(f'event.body.reason == "{trouble["reason"]}"', target.action(approval="required"))
    )
    rig.send(trouble, other)
    assert not rig.rows("actions")[0]["obsolete"]
    rig.send(end)
    assert "it will be skipped" in rig.rows("actions")[0]["message"]
    rig.settle(later=2 * 86400)
    assert (rig.listed(), rig.outcomes()) == ([], [["skipped"]])


def test_every_word_for_trouble_or_its_end_is_one_that_is_sent():
    words = {word for trouble, (ends, _) in ENDS.items() for word in (trouble, *ends)}
    assert words - {*KNOWN_REASONS} == {"NonCompliant", "Compliant", "Removed", "open", "resolved"}


def test_a_deadline_is_over_when_its_partner_comes(rig, target):
    alarm = target.action(body={"cluster": "{{ events.start.body.clusterName }}"})
    rig.write(overdue("1 minute", alarm))
    silence = rig.silence()
    rig.feed(about("late", "ProvisionStarted"), about("stuck", "ProvisionStarted"))
    rig.state.engine.advance(time.time() + 70)
    rig.send(about("late", "ProvisionCompleted"))
    rig.end(silence)
    rig.settle()
    assert rig.ran() == ["stuck"]


def test_a_storms_members_wait_for_its_end_and_only_stragglers_are_told(rig, target):
    def storm(status, **how):
        named = {"policyNamespace": "policies", "policyName": "etcd"}
        rig.send(about(None, "-", alert="PolicyStorm", status=status, **named), **how)

    rig.write(rule(VIOLATED, target.action(storm_wait="45 seconds")))
    rig.send(verdict("early", "NonCompliant"), verdict("apart", "NonCompliant", "other"))
    rig.settle(later=30)
    storm("open", from_a_hub=False)
    rig.send(verdict("straggler", "NonCompliant"))
    rig.restart()
    rig.settle(later=60)
    assert rig.ran() == ["apart"]

    storm("resolved")  # a hub's word does not count
    rig.send(verdict("early", "Compliant"))
    rig.settle(later=60)
    assert rig.listed() == [("early", "storm"), ("straggler", "storm")]

    storm("resolved", from_a_hub=False)
    rig.settle(later=60)
    assert (rig.ran(), rig.listed()) == (["apart", "straggler"], [])


def test_skipping_never_takes_half_of_an_earlier_firing(rig, target):
    rig.write(rule(IMPORTED, [target.action(approval="required"), target.action()]))
    rig.send(about("a"))
    silence = rig.silence(actions="skip", start=-60)
    rig.decide("approve")
    rig.settle()
    rig.end(silence)
    rig.settle()
    assert rig.outcomes() == [["done", "done"]]


@pytest.mark.parametrize("silenced", [False, True])
def test_an_end_that_came_before_the_hold_counts_only_if_it_is_held(rig, target, silenced):
    rig.write(rule(VIOLATED, target.action()))
    rig.feed(verdict("a", "NonCompliant"), verdict("a", "Compliant"))
    rig.restart()
    if silenced:
        silence = rig.silence()
        rig.settle()
        rig.end(silence)
    rig.settle()
    assert rig.outcomes() == [["skipped" if silenced else "done"]]


def test_trouble_is_over_also_on_the_hub_that_its_cluster_moved_to(rig, target):
    rig.write(rule('event.body.reason == "Unavailable"', target.action(approval="required")))
    rig.send(
        about("a", "Unavailable", clusterId="1"), about("a", "Available", "west", clusterId="2")
    )
    assert not rig.rows("actions")[0]["obsolete"]
    rig.send(about("a", "Available", "west", clusterId="1"))
    assert rig.rows("actions")[0]["obsolete"]
