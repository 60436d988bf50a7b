"""Seeded stories of a fleet, whose hubs' records are then read in any order."""

import random
from collections import defaultdict
from contextlib import closing

import pytest

from tests.globalhub.fleet import execute
from tests.globalhub.identity.world import HOUR, RESTORED, World, id_of
from tests.globalhub.offline import Offline

HUBS = ("east", "west", "north")


def play(world, chance):
    """Gives each cluster's ManagedClusters by their uids, and the hub on which it ends."""
    hubs = [world.hub(name) for name in HUBS]
    lives = [life(world, chance, hubs, number) for number in range(6)]
    truth = {}
    while lives:
        world.wait(chance.randint(1, 20))
        if outcome := next(turn := chance.choice(lives)):
            lives.remove(turn)
            truth.update([outcome])
    return truth


def life(world, chance, hubs, number):
    name, claim = f"edge-{number}", id_of(f"claim-{number}")
    labels = chance.choice([{}, {"clusterID": claim}, {"clusterID": id_of(f"label-{number}")}])
    visits = chance.sample(hubs, chance.randint(1, 3))
    uids, last = set(), None
    for hub in visits:
        is_restored = last is not None and chance.random() < 0.4
        if not is_restored and chance.random() < 0.3:
            name += "-renamed"
        cluster = world.pending(name, labels | RESTORED if is_restored else {})
        uids.add(cluster.metadata["uid"])

        def identify(cluster=cluster):
            cluster.metadata["labels"] |= labels
            return cluster.claim("id.k8s.io", claim)

        arriving = [
            lambda hub=hub, it=cluster: hub.see(it),
            lambda hub=hub, it=cluster: hub.see(world.joined(it, None)),
            lambda hub=hub, identify=identify: hub.see(identify()),
        ]
        leaving = [
            lambda last=last: last[0].see(last[1].silent(world.now)),
            lambda last=last: last[0].delete(last[1]),
        ][: chance.randint(1, 2) if last else 0]
        while arriving or leaving:
            chance.choice([each for each in (arriving, leaving) if each]).pop(0)()
            yield None
        last = hub, cluster
    yield frozenset(uids), last[0].name


def read_shuffled(offline, records, chance):
    """Each topic in its own order and at its own pace, in batches of any size."""
    by_topic = defaultdict(list)
    for batch in records:
        by_topic[batch[0]].append(batch)
    while by_topic:
        its = by_topic[topic := chance.choice(sorted(by_topic))]
        batches = [its.pop(0) for _ in range(chance.randint(1, len(its)))]
        offline.ingest(topic, [it for _, messages, _ in batches for it in messages], batches[-1][2])
        if not its:
            del by_topic[topic]
        if chance.random() < 0.3:
            offline.roll_up()


def identities(world):
    """By the uids of each cluster's ManagedClusters, the hub on which it counts."""
    rows = execute(
        world.offline.location, "SELECT cluster_key, uid, hub, is_copy, left_at FROM stays"
    )
    uids, homes = defaultdict(set), defaultdict(list)
    for key, uid, hub, is_copy, left_at in rows:
        uids[key].add(uid)
        homes[key] += [] if is_copy or left_at else [hub]
    return {frozenset(uids[key]): " and ".join(homes[key]) for key in uids}


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_the_hubs_records_gives_the_same_identities(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    databases = [Offline(str(tmp_path / f"{number}.db")) for number in range(3)]
    world = World(databases[0], monkeypatch)
    world.is_reading = False
    truth = play(world, chance)
    records, end = world.kafka, world.now
    for number, offline in enumerate(databases):
        with closing(offline.database):
            world.now = end if number % 2 else 0  # a rebuilt database, or one with a backlog
            world.use(offline)
            world.now, world.kafka, world.is_reading = end, [], True
            read_shuffled(offline, records, chance)
            told = world.told(after=2 * HOUR)
            assert identities(world) == truth
            assert sorted(world.fields("clusters", "hub")) == sorted(truth.values())
            assert [reason for reason, *_ in told] == ([] if number % 2 else ["ClusterAdded"] * 6)
