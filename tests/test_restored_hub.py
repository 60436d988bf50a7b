"""A failover as the manual describes it, from the API server to `get`."""

from functools import partial

from tests.objects import ManagedCluster, Policy
from tests.support import fleetwire, fleetwire_json

NAMES = [f"edge-{number}" for number in range(12)]


def test_clusters_that_rejoin_start_no_automation(hub, hub_api, clean_kafka, tmp_path):
    client, kafka = hub_api.client, ("--kafka", clean_kafka.bootstrap)
    database = ("--db", tmp_path / "fleetwire.db")
    kubeconfig = ("--kubeconfig", hub_api.kubeconfig_path)
    export = partial(fleetwire, "export", "--once", "--hub", hub, *kafka, *kubeconfig)

    def join(labels, verdicts, at):
        for name, verdict in zip(NAMES, verdicts, strict=True):
            ManagedCluster(name, labels).imported(at).available(at).write(client)
            Policy(cluster=name).report(verdict, at).write(client)

    join({}, ["NonCompliant"] * 12, 10)
    export()
    client.clear()
    restored = {"velero.io/restore-name": "restore-acm"}
    for name in NAMES:
        ManagedCluster(name, restored).write(client)
    assert "--rebaseline" in export(expect=1).stderr
    export("--rebaseline")
    join(restored, ["Compliant"] + ["NonCompliant"] * 11, 500)
    export()

    fleetwire("serve", "--once", *kafka, *database)
    told = {}
    for event in fleetwire_json("get", "events", *database):
        if word := event["transition"] if event["policyName"] else event["reason"]:
            told.setdefault(event["cluster"], set()).add(word)
    assert told == {name: {"Restored", "Available"} for name in NAMES} | {
        "edge-0": {"Restored", "Available", "Compliant"}
    }
    verdicts = [row["compliance"] for row in fleetwire_json("get", "compliance", *database)]
    assert verdicts == ["Compliant"] + ["NonCompliant"] * 11
