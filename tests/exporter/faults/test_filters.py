"""Leaving or entering a filter is nothing that happened to a cluster."""

import time

from fleetwire_exporter.kinds import POLICY
from fleetwire_exporter.kinds.filters import ObjectFilter
from fleetwire_runtime.selectors import Selector
from tests.objects import ClusterDeployment, Policy
from tests.servers.waiting import eventually
from tests.support import fleetwire

PROD = ObjectFilter(selectors={"ManagedCluster": Selector.parse("env=prod")})


def relabel(rig, name, env):
    rig.client.patch("ManagedCluster", name, {"metadata": {"labels": {"env": env}}})


def next_second():
    """Creation times have whole seconds."""
    began = int(time.time())
    eventually(lambda: int(time.time()) > began)


def test_w10_a_selector_counts_what_it_drops_and_its_edge_gives_no_event(rig):
    [leaver] = rig.add_clusters("leaver", env="prod")
    with rig.running(filters=PROD):
        [comer] = rig.add_clusters("comer", env="dev")
        rig.add_clusters("new", env="prod")
        relabel(rig, "leaver", "dev")
        relabel(rig, "comer", "prod")
        leaver.delete(rig.client)
        rig.client.replace_status("ManagedCluster", "comer", comer.available(5).status)
        rig.expect({"new": ["Imported"], "comer": ["Available"]})
    assert rig.ledger().keys() == {"comer", "new"}
    assert rig.metric("filtered_total", kind="ManagedCluster") == 3


def test_a_restart_with_other_selectors_invents_nothing_and_loses_nothing(rig):
    rig.add_clusters("listed", env="dev")
    with rig.running(filters=PROD):
        next_second()
        rig.add_clusters("watched", env="dev")
        rig.add_clusters("prod", env="prod")
        rig.expect({"prod": ["Imported"]})
    next_second()
    rig.add_clusters("new", env="dev")
    fleetwire(*rig.command("--once", "-l", "managedclusters:env in (dev)"))
    assert rig.ledger().keys() == {"listed", "watched", "new"}
    rig.once()
    assert rig.ledger().keys() == {"listed", "watched", "new", "prod"}
    assert rig.transitions() == {"prod": ["Imported"], "new": ["Imported"]}


def test_a_namespace_lets_in_its_policies_with_their_replicas(rig):
    rig.add_clusters("a")
    ClusterDeployment("a").begin_attempt(1).write(rig.client)
    for namespace in ("ours", "theirs"):
        Policy(f"of-{namespace}", root_namespace=namespace).write(rig.client)
        Policy(f"of-{namespace}", "a", root_namespace=namespace).report("Compliant", 1).write(
            rig.client
        )
    fleetwire(*rig.command("--once", "--namespace", "ours"))
    assert rig.ledger().keys() == {"a", "of-ours", "ours.of-ours"}
    assert rig.heartbeats()[-1].count == 3
    rig.once()
    assert (rig.heartbeats()[-1].count, rig.events()) == (6, [])


def test_a_kind_that_is_dropped_or_added_gives_no_events(rig):
    rig.add_clusters("a")
    Policy(cluster="a").report("Compliant", 1).write(rig.client)
    rig.once()
    fleetwire(*rig.command("--once", "--kind", "managedcluster"))
    assert rig.ledger().keys() == {"a"}
    assert rig.heartbeats()[-1].watchers.keys() == {"ManagedCluster"}
    rig.once(kinds=(POLICY,))
    assert rig.ledger().keys() == {"policies.baseline"}
    rig.once()
    assert (len(rig.ledger()), rig.events()) == (2, [])
