"""Clusters move between two real API servers, while the exporters and the global hub are killed."""

import json
import random
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.conftest import emptied
from tests.globalhub.fleet import execute, fields
from tests.globalhub.identity.world import id_of
from tests.objects import ManagedCluster
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, in_thread, read_topic

MOVERS, RESIDENTS = 50, 30  # enough stay that no exporter takes the moves for a restore
KILLS = 9


def joined(name, at=1):
    return ManagedCluster(name).imported(at).available(at).claim("id.k8s.io", id_of(name))


def steps_of_a_move(name, old, new, chance):
    """The two hubs' steps, mixed. The id comes as the cluster joins, or later."""
    states = [ManagedCluster(name), ManagedCluster(name).imported(9).available(9), joined(name, 9)]
    if chance.random() < 0.5:
        del states[1]
    arriving = [lambda state=state: state.write(new) for state in states]
    leaving = [
        lambda: joined(name).silent(5).write(old),
        lambda: old.delete("ManagedCluster", name),
    ]
    leaving = leaving[chance.randint(0, 1) :]
    while arriving or leaving:
        yield chance.choice([each for each in (arriving, leaving) if each]).pop(0)


@pytest.mark.slow
def test_fifty_clusters_move_once_each_through_kills(
    hub_api, api_server_with_own_crds, clean_kafka, database
):
    chance = random.Random(16)
    apis = {"east": hub_api, "west": emptied(api_server_with_own_crds)}
    kafka = ("--kafka", clean_kafka.bootstrap)
    commands = {
        hub: ("export", "--hub", hub, *kafka, "--kubeconfig", api.kubeconfig_path)
        for hub, api in apis.items()
    }
    commands["serve"] = ("serve", *kafka, "--db", database, "--listen", "127.0.0.1:0")
    moves, ends = [], {}
    for number in range(MOVERS + RESIDENTS):
        name, (old, new) = f"edge-{number:02}", sorted(apis, reverse=number % 2)
        joined(name).write(apis[old].client)
        ends[name] = new if number < MOVERS else old
        if number < MOVERS:
            moves.append(list(steps_of_a_move(name, apis[old].client, apis[new].client, chance)))
    for command in commands.values():
        fleetwire(*command, "--once")

    counts = Counter()

    def count(stop):
        while not stop.wait(0.05):
            counts[execute(database, "SELECT count(*) FROM fleet_clusters")[0][0]] += 1

    def told():
        assert "fleetwire-fleet" in clean_kafka.topics()
        records = read_topic(clean_kafka.bootstrap, "fleetwire-fleet")
        once = {dict(it.headers())["ce_id"]: json.loads(it.value()) for it in records}
        return sorted((it["reason"], it["clusterId"], it["leafHubName"]) for it in once.values())

    def has_all_been_read():
        return fields(database, "clusters", "name", "hub", copies=True, sort="name") == [
            *ends.items()
        ]

    with ExitStack() as stack:
        running = {name: stack.enter_context(Service(*it)) for name, it in commands.items()}
        stack.enter_context(in_thread(count))
        steps = sum(map(len, moves))
        victims = chance.sample([*commands] * (KILLS // 3), KILLS)
        for number in range(1, steps + 1):
            chance.choice([each for each in moves if each][:15]).pop(0)()
            time.sleep(0.15)  # spreads the moves over the lives of the processes
            if number % (steps // KILLS) == 0:
                running[victim := victims.pop()].kill()
                running[victim] = stack.enter_context(Service(*commands[victim]))
        eventually(has_all_been_read, 90)
        eventually(lambda: len(told()) >= MOVERS, 90)
    fleetwire(*commands["serve"], "--once", "--retire-after", "0s")

    movers = list(ends)[:MOVERS]
    assert told() == sorted(("ClusterMoved", id_of(name), ends[name]) for name in movers)
    assert (max(counts), len(fields(database, "clusters", "name"))) == (len(ends), len(ends))
    print(f"the fleet's count, by how often it was read: {sorted(counts.items())}")
