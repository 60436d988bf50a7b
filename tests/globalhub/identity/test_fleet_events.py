"""ClusterAdded, ClusterMoved and ClusterRetired: once each, and none invented."""

from contextlib import closing
from datetime import timedelta

import pytest

from fleetwire_consumers.globalhub.identity.news import ID_WAIT, UNEXPLAINED_ABSENCE
from fleetwire_schemas.state import WatcherHealth
from tests.globalhub.fleet import execute
from tests.globalhub.identity.world import HOUR, RESTORED, World, id_of
from tests.globalhub.offline import Offline
from tests.objects import ClusterDeployment

ADDED = [("ClusterAdded", "east", "edge-1")]
MOVED = [("ClusterMoved", "west", "edge-1")]
RETIRED = [("ClusterRetired", "east", "edge-1")]
ID = id_of("edge-1")


@pytest.fixture
def edge(world):
    """A cluster on east, of which the fleet has been told."""
    world["east"].see(cluster := world.cluster(labels={"env": "prod"}))
    assert world.told() == ADDED
    return cluster


def test_a_cluster_is_added_when_it_has_joined_and_has_its_id(world):
    world["east"].see(cluster := world.pending(labels={"env": "prod", "cloud": "Amazon"}))
    assert world.told() == []
    world["east"].see(world.joined(cluster, None))
    assert world.told() == []
    world["east"].see(cluster.claim("id.k8s.io", ID))
    assert world.told() == ADDED
    [body] = world.bodies
    assert (body["clusterId"], body["cloud"]) == (ID, "Amazon")
    assert body["clusterLabels"] == cluster.metadata["labels"]
    assert body["object"]["uid"] == cluster.metadata["uid"]
    assert world.told(after=2 * HOUR) == []


def test_an_id_that_comes_after_the_stand_in_gives_no_second_event(world):
    world["east"].see(cluster := world.cluster(its_id=None))
    assert world.told(after=ID_WAIT) == ADDED
    assert world.bodies[0]["clusterId"] == (stand_in := cluster.metadata["uid"])
    world["east"].see(cluster.claim("id.k8s.io", ID))
    assert world.told() == []
    world["east"].delete(cluster)
    assert world.told(after=HOUR) == RETIRED
    assert (world.bodies[0]["clusterId"], world.bodies[0]["addedAs"]) == (ID, stand_in)


def test_where_no_cluster_has_an_id_none_is_waited_for(offline, monkeypatch):
    world = World(offline, monkeypatch)
    for name in ("east", "west"):
        world.hub(name).see(world.cluster(its_id=None))
    assert sorted(world.told()) == [*ADDED, ("ClusterAdded", "west", "edge-1")]
    assert len(world.places()) == 2


def test_an_event_that_is_read_after_its_state_still_adds_the_cluster(world):
    world.is_reading = False
    world["east"].see(world.cluster())
    imported = world.kafka.pop()
    world.is_reading = True
    assert world.told() == []
    world.send(*imported)
    assert world.told() == ADDED


@pytest.mark.parametrize("id_is_late", [False, True])
@pytest.mark.parametrize("order", ["leave join", "join leave", "join fade leave", "fade join"])
def test_a_move_is_one_event_in_any_order_and_never_counts_twice(world, edge, order, id_is_late):
    east, west, told = world["east"], world["west"], []
    arrival = world.pending()

    def check():
        assert len(world.places()) <= 1
        told.extend(world.told())
        assert len(world.places()) <= 1

    west.see(arrival)
    check()
    for step in order.split():
        if step == "join":
            west.see(world.joined(arrival, None if id_is_late else ID))
        elif step == "fade":
            east.see(edge.silent(world.now))
        else:
            east.delete(edge)
        check()
    west.see(arrival.claim("id.k8s.io", ID))
    check()
    assert told + world.told(after=2 * HOUR) == MOVED
    assert world.fields("fleetevents", "previousHub", "clusterId")[0] == ("east", ID)
    assert (world.places(), world.alerts()) == ([("west", "edge-1")], [])


def test_a_cluster_is_known_by_either_of_its_ids_under_any_name(world):
    old = world.cluster(labels={"clusterID": id_of("openshift")})
    world["east"].see(old)
    assert world.told() == ADDED
    world["east"].delete(old)
    world["west"].see(world.cluster("renamed", its_id=id_of("openshift")))
    assert world.told() == [("ClusterMoved", "west", "renamed")]
    assert (world.bodies[0]["clusterId"], world.bodies[0]["previousName"]) == (ID, "edge-1")


def test_the_hub_that_it_left_does_not_get_it_back_when_the_new_one_falls_silent(world, edge):
    world["west"].see(world.cluster())
    world["east"].is_up = False
    assert world.told(after=120) == MOVED
    world["east"].is_up, world["west"].is_up = True, False
    assert world.told(after=120) == []
    assert world.places() == [("west", "edge-1")]


def test_a_cluster_can_move_back_to_the_object_that_it_left(world, edge):
    world["west"].see(abroad := world.cluster())
    for left, came, reached in ((edge, abroad, "west"), (abroad, edge, "east")) * 2:
        other = "east" if reached == "west" else "west"
        world[other].see(left.silent(world.now))
        world[reached].see(came.available(world.now))
        assert world.told() == [("ClusterMoved", reached, "edge-1")]
    assert len(set(world.fields("fleetevents", "id"))) == 5


def test_a_cluster_that_is_imported_again_in_time_is_no_news(world, edge):
    world["east"].delete(edge)
    assert world.told(after=HOUR - 20) == []
    world["east"].see(world.cluster())
    assert world.told(after=2 * HOUR) == []


def test_a_cluster_is_retired_once_and_is_new_if_it_returns(world, edge):
    world["east"].delete(edge)
    assert world.told(after=HOUR - 1) == []
    assert world.told(after=1) == RETIRED
    assert world.bodies[0]["clusterLabels"] == {"env": "prod"}
    assert world.told(after=HOUR) == []
    world["west"].see(world.cluster())
    assert world.told() == [("ClusterAdded", "west", "edge-1")]


def test_a_shorter_retire_after_applies_to_those_that_wait(world, edge):
    world["east"].delete(edge)
    assert world.told() == []
    world.settings["retire_after"] = timedelta(seconds=5)
    assert world.told() == RETIRED


def test_nothing_is_retired_while_its_hub_is_stale_or_a_live_one_is_unread(world, edge):
    world["east"].delete(edge)
    world["east"].is_up = False
    assert world.told(after=2 * HOUR) == []
    world["east"].is_up, world["north"].is_up = True, False
    assert world.told(unreadable=["north"]) == []
    for trouble in (
        {"paused": "?"},
        {"watchers": {"ManagedCluster": WatcherHealth(status="starting")}},
    ):
        world["north"].beat(**trouble)
        assert world.told() == []
    assert world.told(after=120) == RETIRED  # north is only stale


def test_a_cluster_that_its_hub_never_detached_is_waited_for(world, edge):
    world["east"].baseline()  # as of a passive hub that is still to be restored
    assert world.told(after=UNEXPLAINED_ABSENCE - 1) == []
    assert world.told() == RETIRED


def test_a_cluster_whose_installer_stays_behind_counts_once_and_is_not_retired(world):
    installer = ClusterDeployment(installed=True)
    world["east"].see(installer, old := world.cluster())
    assert world.told() == ADDED
    world["east"].delete(old)
    assert world.told(after=2 * HOUR) == []
    world["west"].see(world.cluster())
    assert (world.told(), world.places()) == (MOVED, [("west", "edge-1")])
    assert world.places(copies=True) == [("east", "edge-1"), ("west", "edge-1")]


def test_an_install_that_fails_is_neither_added_nor_retired(world):
    world["east"].see(never := world.pending())
    assert world.told() == []
    world["east"].delete(never)
    assert world.told(after=2 * HOUR) == []


@pytest.mark.parametrize("keeps_its_object", [False, True])
def test_a_name_that_is_used_again_is_another_cluster(world, edge, keeps_its_object):
    if keeps_its_object:
        world["east"].see(edge.claim("id.k8s.io", id_of("other")))
    else:
        world["east"].see(world.cluster(its_id=id_of("other")))
    assert world.told() == ADDED
    assert world.bodies[0]["clusterId"] == id_of("other")
    assert world.told(after=HOUR) == RETIRED
    assert world.bodies[0]["clusterId"] == ID


def test_namesakes_with_their_own_ids_or_api_servers_are_two_clusters(world, edge):
    edge.spec["managedClusterClientConfigs"] = [{"url": "https://one.example.com"}]
    world["east"].see(edge)
    unknown = world.pending()
    unknown.spec["managedClusterClientConfigs"] = [{"url": "https://two.example.com"}]
    world["north"].see(unknown)
    assert len(world.places()) == 2
    world["north"].delete(unknown)
    world["west"].see(world.cluster(its_id=id_of("other")))
    assert (world.told(), len(world.places())) == ([("ClusterAdded", "west", "edge-1")], 2)


@pytest.mark.parametrize(("hub", "name", "rows"), [("west", "edge-1", 1), ("east", "clone", 2)])
def test_one_id_twice_is_an_alert_and_no_event(world, edge, hub, name, rows):
    world[hub].see(clone := world.cluster(name, its_id=ID))
    assert (world.told(), world.alerts()) == ([], [("DuplicateCluster", "east", "edge-1")])
    assert len(world.places()) == rows
    assert world.told(after=HOUR) == []
    world["east"].is_up = False  # a duplicate of long standing is not where the cluster has gone
    assert world.told(after=HOUR) == []
    world["east"].is_up = True
    world[hub].see(clone.claim("id.k8s.io", id_of("mended")))
    assert (world.told(), world.alerts()) == ([("ClusterAdded", hub, name)], [])
    assert world.told(after=2 * HOUR) == []


def test_clones_on_several_hubs_all_count_where_it_is_plain_that_they_are_clones(world, edge):
    clone = world.cluster("clone", its_id=ID)
    for cluster, hub in ((edge, "east"), (clone, "west")):
        cluster.spec["managedClusterClientConfigs"] = [{"url": f"https://{cluster.name}.invalid"}]
        world[hub].see(cluster)
    assert (world.told(), len(world.places())) == ([], 2)
    world["east"].see(edge.silent(world.now))
    assert world.told() == []
    world["north"].see(world.cluster("third", its_id=ID), world.cluster("fourth", its_id=ID))
    assert len(world.places()) == 4


def test_a_duplicate_can_be_given_time(world, edge):
    world.settings["duplicate_after"] = timedelta(minutes=10)
    world["west"].see(world.cluster())
    world.told(after=599)
    assert world.alerts() == []
    world.told()
    assert world.alerts() == [("DuplicateCluster", "east", "edge-1")]


def test_first_baselines_add_nothing_and_tell_no_old_move(world):
    world.hub("old", world.cluster().silent(world.now))
    assert world.told() == []
    world.hub(
        "new",
        world.cluster(),
        world.cluster("edge-2"),
        world.joined(world.pending("x", RESTORED), None),
    )
    assert world.told() + world.told(after=2 * HOUR) == []
    assert world.places() == [("new", "edge-1"), ("new", "edge-2"), ("new", "x")]


@pytest.mark.parametrize(("made", "hubs"), [(0.2, ["east"]), (0.8, ["east", "west"])])
def test_only_what_follows_a_new_database_is_news_even_within_its_second(world, edge, made, hubs):
    second = world.now
    world.now = second + made
    world.use(world.offline)
    world.kafka = []
    world.now = second + 0.5
    world["west"].see(world.cluster(its_id=None))
    assert world.places() == [(hub, "edge-1") for hub in hubs]  # news waits for its id


def test_a_rebuilt_database_tells_nothing_again_and_goes_on(world, edge, tmp_path):
    world["east"].see(gone := world.cluster("gone"), leaving := world.cluster("leaving"))
    world["east"].delete(edge, gone)
    world["west"].see(world.cluster())
    world.told(after=2 * HOUR)
    world["east"].delete(leaving)
    world.wait()
    rebuilt = Offline(str(tmp_path / "rebuilt.db"))
    with closing(rebuilt.database):
        world.use(rebuilt)
        # Compaction has left only the last record of each key.
        last = {(it[0], each.key): each for it in world.kafka if "state" in it[0] for each in it[1]}
        world.kafka = [
            (topic, [it for it in messages if last.get((topic, it.key), it) is it], at)
            for topic, messages, at in world.kafka
        ]
        assert world.told() == []
        history = world.fields("events", "hub", "reason", clusters=[ID])
        assert {("east", "Imported"), ("east", "Detached"), ("west", "Imported")} <= set(history)
        world["north"].see(world.cluster("leaving"))
        assert world.told(after=2 * HOUR) == [("ClusterMoved", "north", "leaving")]


def test_with_no_topic_the_events_are_only_kept(world):
    world.settings["fleet_topic"] = None
    world["east"].see(world.cluster())
    world.told()
    assert execute(world.offline.location, "SELECT count(*) FROM alert_outbox") == [(0,)]
    assert world.fields("fleetevents", "reason") == ["ClusterAdded"]
