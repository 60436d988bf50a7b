"""The past by the labels and the hub that a cluster had then."""

import random
from collections import Counter
from datetime import UTC, timedelta

import pytest

from fleetwire_consumers.globalhub.jobs import retention
from fleetwire_consumers.globalhub.queries import trends
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.report import figures
from fleetwire_consumers.globalhub.report.period import Period
from fleetwire_runtime.selectors import Selector
from tests.globalhub.fleet import execute
from tests.globalhub.identity.world import HOUR, id_of
from tests.objects import moment

PROD = Selector.parse("env=prod")


def relabel(hub, cluster, env):
    cluster.metadata["labels"]["env"] = env
    hub.see(cluster)


def report(world, start, end, **filters):
    with world.offline.database.reading() as connection:
        period = Period(moment(start), moment(end), UTC)
        return figures.gather(connection, period, Filters(**filters), now=moment(world.now))


@pytest.mark.parametrize("in_a_backlog", [False, True])
def test_relabelling_leaves_the_past_as_it_was(world, in_a_backlog):
    world.is_reading = False
    world["east"].see(edge := world.cluster(labels={"env": "prod"}))
    world["east"].see(world.replica("edge-1", "NonCompliant"))
    for env in ("test", "dev"):
        world.wait(HOUR)
        relabel(world["east"], edge, env)
    if in_a_backlog:  # of which only the last state is left
        superseded = [it for it in world.kafka if b"edge-1" in it[1][0].key and "state" in it[0]]
        for _, messages, _ in (superseded[0], superseded[2]):
            del messages[0]
    world.is_reading = True
    world.told()
    for at, env in ((HOUR // 2, "prod"), (HOUR * 3 // 2, "test"), (world.now, "dev")):
        for wanted in ("prod", "test", "dev"):
            then = {"as_of": moment(at), "selector": Selector.parse(f"env={wanted}")}
            assert world.fields("compliance", "cluster", **then) == ["edge-1"] * (env == wanted)
    assert world.fields("compliance", "cluster", selector=PROD) == []
    first_hour = report(world, 5, HOUR, selector=PROD)
    assert first_hour["clusters"]["imported"] == first_hour["compliance"]["violations"] == 1
    assert first_hour["compliance"]["end"]["nonCompliant"] == 1
    assert report(world, 5, HOUR, selector=Selector.parse("env=dev"))["clusters"]["imported"] == 0


def test_a_report_has_a_move_as_one_and_not_as_an_import_and_a_removal(world):
    world["east"].see(old := world.cluster(), gone := world.cluster("gone"))
    world.told()
    start = world.now
    world["east"].delete(old, gone)
    world["west"].see(world.cluster())
    world.told()
    fleet, east = report(world, start, HOUR), report(world, start, HOUR, hubs=["east"])
    assert [(it["figure"], it["cluster"]) for it in fleet["changes"]] == [("removed", "gone")]
    assert [(it["previousHub"], it["hub"]) for it in fleet["moves"]] == [("east", "west")]
    assert (east["clusters"]["removed"], east["moves"]) == (2, fleet["moves"])


def test_a_history_by_id_leaves_out_another_cluster_of_the_same_name(world):
    world["east"].see(world.cluster())
    world.wait()
    world["east"].see(world.cluster(its_id=id_of("other")))  # made again while nobody watched
    world.told()

    def history(word):
        return world.fields("events", "reason", clusters=[id_of(word).upper()])

    assert history("edge-1") == ["Imported", "Available", "Detached"]
    assert history("other") == ["Imported", "Available"]
    assert world.fields("clusters", "name", clusters=[id_of("edge-1")]) == []


def test_what_is_left_of_a_cluster_goes_with_its_history(world):
    world["east"].see(edge := world.cluster(labels={"env": "prod"}))
    world.told()
    world["east"].delete(edge)
    world["west"].see(edge := world.cluster(labels={"env": "prod"}))
    world.told()
    relabel(world["west"], edge, "dev")
    world.told(after=HOUR)
    with world.offline.database.writing() as connection:
        while retention.step(connection, moment(world.now - 10)):
            pass
    for table, left in (("stays", 2), ("label_spans", 2), ("copy_spans", 0), ("fleet_history", 0)):
        assert execute(world.offline.location, f"SELECT count(*) FROM {table}") == [(left,)]
    assert (world.told(), world.places()) == ([], [("west", "edge-1")])


def test_every_point_of_a_trend_counts_each_cluster_once_by_its_labels_of_that_time(world):
    chance, hubs, verdicts = (
        random.Random(7),
        list(world.hubs.values()),
        ("Compliant", "NonCompliant"),
    )
    fleet, truth = {}, {}

    def arrive(name, hub, env):
        cluster = world.cluster(name, {"env": env})
        verdict = chance.choice(verdicts)
        # A cluster brings its old verdicts along, with their old stamps.
        replica = world.replica(
            name, verdict, at=world.now - chance.choice([0, 3 * HOUR]) * (name in fleet)
        )
        hub.see(cluster, replica)
        fleet[name] = [hub, cluster, replica, verdict]

    for number in range(4):
        arrive(f"edge-{number}", chance.choice(hubs), "prod")
    for _ in range(24):
        truth[moment(world.now)] = [
            (it[1].metadata["labels"]["env"], it[3]) for it in fleet.values()
        ]
        world.told(after=chance.randint(600, 2 * HOUR))
        hub, cluster, replica, verdict = fleet[name := chance.choice(sorted(fleet))]
        match chance.choice(["flip", "relabel", "move"]):
            case "flip":
                fleet[name][3] = verdicts[verdict == "Compliant"]
                hub.see(replica.report(fleet[name][3], world.now))
            case "relabel":
                relabel(hub, cluster, chance.choice(["prod", "dev"]))
            case "move":  # its old hub keeps the cluster, and its last verdict
                hub.see(cluster.silent(world.now))
                arrive(
                    name,
                    chance.choice([it for it in hubs if it is not hub]),
                    cluster.metadata["labels"]["env"],
                )
    truth[moment(world.now)] = [(it[1].metadata["labels"]["env"], it[3]) for it in fleet.values()]
    world.told()

    for text in ("", "env=prod", "env!=prod"):
        selector = Selector.parse(text) if text else None
        for start in (min(truth), moment(world.now) - timedelta(hours=10)):
            points = world.offline.ask(trends.trend, start, moment(world.now), selector=selector)
            points += [world.offline.ask(trends.counts_at, at, selector=selector) for at in truth]
            assert len(points) > len(truth) + 20
            for point in points:
                then = truth[max(at for at in truth if at <= point["time"])]
                known = Counter(
                    it for env, it in then if not selector or selector.matches({"env": env})
                )
                assert (point["compliant"], point["nonCompliant"]) == tuple(
                    known[it] for it in verdicts
                ), (text, point)
