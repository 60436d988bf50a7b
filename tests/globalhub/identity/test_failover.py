"""A standby hub's copies, a lost hub's last rows, and `hubs replace`."""

import pytest

from fleetwire_consumers.globalhub.queries import trends
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.alerts import AlertEvent
from tests.globalhub.fleet import execute
from tests.globalhub.identity.world import HOUR, RESTORED, World, id_of
from tests.objects import moment
from tests.support import fleetwire

NAMES = ("openshift", "other")


@pytest.fixture
def copies(world):
    """East has two clusters, and west their copies: only OpenShift's has an id in its labels."""
    labels = {"openshift": {"clusterID": id_of("openshift")}, "other": {}}
    for name in NAMES:
        world["east"].see(world.cluster(name, labels[name]), world.replica(name, "NonCompliant"))
    world.told()
    made = {name: world.pending(name, labels[name] | RESTORED) for name in NAMES}
    world["west"].see(*made.values())
    return made


def rejoin(world, copies):
    for name, copy in copies.items():
        world["west"].see(world.joined(copy, id_of(name)), world.replica(name, "NonCompliant"))


def counts(world):
    """Of the clusters with policies, as each part of the product has them."""

    def in_view(view):
        query = f"SELECT count(*) FROM {view} WHERE cluster <> 'bystander'"
        return execute(world.offline.location, query)[0][0]

    by_hour = execute(world.offline.location, "SELECT sum(change) FROM fleet_compliance_by_hour")
    return {
        len(world.places()),
        sum(world.fields("hubs", "clusters")) - 1,
        len(world.fields("compliance", "hub")),
        len(world.fields("compliance", "hub", as_of=moment(world.now))),
        sum(world.fields("policies", "nonCompliant")),
        sum(world.fields("policies", "nonCompliant", clusters=NAMES)),
        *map(in_view, ("fleet_clusters", "fleet_compliance", "fleet_compliance_by_cluster")),
        by_hour[0][0],
    }


def test_a_standbys_copies_and_a_lost_hubs_rows_count_once(world, copies):
    assert (world.told(), counts(world)) == ([], {2})
    world["east"].is_up = False
    assert (world.told(after=2 * HOUR), counts(world)) == ([], {2})
    assert world.places() == [("east", name) for name in NAMES]
    rejoin(world, copies)
    assert sorted(world.told()) == [("ClusterMoved", "west", name) for name in NAMES]
    assert (world.places(), counts(world)) == ([("west", name) for name in NAMES], {2})
    assert world.told(after=2 * HOUR) == []


def test_a_hub_that_was_replaced_has_no_say_and_its_silence_is_no_alert(world, copies):
    assert world.decide("replace", "east", "west") == 2
    rejoin(world, copies)
    assert (len(world.told()), world.alerts(), counts(world)) == (2, [], {2})
    world["east"].is_up = False
    world.told(after=HOUR)
    assert world.alerts() == []
    assert world.fields("hubs", "status", "replacedBy", hubs=["east"]) == [("replaced", "west")]
    world["west"].delete(copies["other"])
    assert world.told(after=HOUR) == [("ClusterRetired", "west", "other")]
    assert world.places() == [("west", "openshift")]
    world.decide("reinstate", "east")
    assert (world.told(), world.alerts()) == ([], [("HubStale", "east", None)])


def test_an_alert_follows_its_cluster_and_resolves_under_the_hub_that_it_opened_on(world):
    world["east"].see(old := world.cluster(labels={"env": "prod"}))
    world["east"].see(old.silent(world.now))
    world.told()
    [alert] = world.fields("alerts", "id")
    world.decide("replace", "east", "west")
    new = world.cluster(labels={"env": "dr"} | RESTORED)
    world["west"].see(new)
    world["west"].see(new.silent(world.now + 1))
    assert world.told() == [("ClusterMoved", "west", "edge-1")]
    assert world.fields("alerts", "id", "hub", "status") == [(alert, "west", "open")]
    world["west"].see(new.available(world.now))
    world.told()
    said = [
        (it["status"], it["leafHubName"], it["clusterLabels"]["env"])
        for it in world.outbox(AlertEvent)
    ]
    assert said == [("open", "east", "prod"), ("resolved", "east", "dr")]


def test_the_command_says_which_of_two_namesakes_with_no_id_was_restored(offline, monkeypatch):
    world = World(offline, monkeypatch)
    for name in ("east", "north"):
        world.hub(name, world.cluster(its_id=None))
    world.told()
    world.hub("west", copy := world.pending(labels=RESTORED))
    world.decide("replace", "east", "west")
    world["west"].see(world.joined(copy, None))
    assert world.told() == [("ClusterMoved", "west", "edge-1")]
    assert world.places() == [("north", "edge-1"), ("west", "edge-1")]


def test_forgetting_a_replaced_hub_keeps_its_clusters_past(world, copies):
    world.told()
    before = moment(world.now)
    world.wait()
    world.decide("replace", "east", "west")
    rejoin(world, copies)
    world.told()
    world["east"].is_up = False
    assert world.decide("forget", "east")
    assert (world.told(after=2 * HOUR), counts(world)) == ([], {2})
    assert world.fields("compliance", "hub", as_of=before) == ["east"] * 2
    history = world.fields("events", "hub", "reason", clusters=[id_of("other")], no_policies=True)
    assert [it for it in history if it[1] != "Available"] == [
        ("east", "Imported"),
        ("west", "Restored"),
    ]
    with pytest.raises(Failure, match="no hub called"):  # or to forget it again would drop that
        world.decide("reinstate", "east")


@pytest.mark.parametrize("known_for", [10, HOUR])
def test_a_cluster_with_no_id_counts_on_the_old_hub_until_it_joins(world, known_for):
    world["east"].see(world.cluster(its_id=None))
    world.told(after=known_for)
    world["west"].see(copy := world.pending(labels=RESTORED))
    assert world.decide("replace", "east", "west") == 1
    assert (world.told(), world.places()) == ([], [("east", "edge-1")])
    world["west"].see(world.joined(copy, None))
    moved = [("ClusterMoved", "west", "edge-1")] if known_for == HOUR else []
    assert (world.told(), world.places()) == (moved, [("west", "edge-1")])


def test_a_verdict_that_a_failover_leaves_as_it_was_is_no_change(world, copies):
    world.told()
    start = world.now
    world.wait()
    world.decide("replace", "east", "west")
    for name, verdict in zip(NAMES, ("NonCompliant", "Compliant"), strict=True):
        world["west"].see(world.joined(copies[name], id_of(name)), world.replica(name, verdict))
    world.told()
    between = {"since": moment(start), "until": moment(world.now)}
    assert world.fields("changes", "hub", "cluster", "before", "after", **between) == [
        ("west", "other", "NonCompliant", "Compliant")
    ]
    with world.offline.database.reading() as connection:
        movement = trends.movement(connection, Filters(), *between.values())
    assert movement == {"violations": 0, "recoveries": 1, "added": 0, "removed": 0}


def test_a_successor_that_is_the_silent_one_is_noticed(world):
    world["east"].is_up = False
    world.wait(HOUR)
    assert world.decide("seem_swapped", "west", "east")
    assert not world.decide("seem_swapped", "east", "west")


@pytest.mark.parametrize(
    ("decision", "complaint"),
    [
        (("replace", "eats", "west"), "no hub called 'eats'. Did you mean"),
        (("replace", "east", "standby"), "no hub called 'standby'. Start its exporter"),
        (("reinstate", "east"), "no hub has replaced east"),
        (("reinstate", "eats"), "no hub called 'eats'"),
    ],
)
def test_a_wrong_name_decides_nothing(world, decision, complaint):
    with pytest.raises(Failure, match=complaint):
        world.decide(*decision)
    assert world.fields("hubs", "replacedBy") == [None] * 3


def test_a_successor_that_had_been_replaced_itself_is_said_to_count_again(world):
    def replace(old, new):
        return fleetwire("hubs", "replace", old, new, "--db", world.offline.location).stderr

    assert "counts again" not in replace("east", "west")
    assert "It had been replaced by west, and counts again." in replace("north", "east")
    assert world.fields("hubs", "name", "replacedBy") == [
        ("east", None),
        ("north", "east"),
        ("west", None),
    ]
