"""The fleet that the failover guide begins with, and what ACM's restore does in it."""

from fleetwire_runtime.errors import Failure
from tests.globalhub.fleet import fields
from tests.globalhub.identity.world import RESTORED, id_of
from tests.objects import ManagedCluster, Policy
from tests.servers.waiting import eventually

NAMES = ("edge-1", "edge-2")
LABELS = {"edge-1": {"clusterID": id_of("edge-1")}, "edge-2": {}}  # the second is no OpenShift
RULEBOOK = """
- name: Fleet
  hosts: localhost
  sources:
    - ansible.eda.kafka: {topic_pattern: "gh-status.*|fleetwire-fleet"}
  match_multiple_rules: true
  rules:
    - name: Set up
      condition: event.body.reason in ["Imported", "ClusterAdded"]
      action:
        debug: {msg: "set up {{ event.body.clusterName }} on {{ event.body.leafHubName }}"}
    - name: Back again
      condition:
        all:
          - events.down << event.body.reason == "Unavailable"
          - event.body.reason == "Available"
            and event.body.createdAt != "2026-03-01T12:00:10Z"
            and event.body.leafHubName == events.down.body.leafHubName
            and event.body.clusterName == events.down.body.clusterName
      action:
        debug: {msg: "{{ events.down.body.clusterName }} is back"}
"""


def join(client, name, labels, at):
    cluster = ManagedCluster(name, labels).imported(at).available(at)
    cluster.claim("id.k8s.io", id_of(name)).write(client)
    Policy(cluster=name).report("NonCompliant", at).write(client)
    return cluster


def run_and_lose_east(terminal, east, broker):
    """Both clusters are set up once, and one is in an outage when the hub is lost."""
    (terminal.folder / "fleet.yml").write_text(RULEBOOK)
    join(east.client, "local-cluster", {"local-cluster": "true"}, 1)
    terminal.run(
        f"export FLEETWIRE_KAFKA={broker.bootstrap}\n"
        "fleetwire serve --listen 127.0.0.1:0 &\n"
        "fleetwire rules run fleet.yml --from-beginning &\n"
        f"fleetwire export --hub east --kubeconfig {east.kubeconfig_path} &\nEAST=$!"
    )
    eventually(lambda: "local-cluster" in listed(terminal, "compliance", "cluster"), 60)
    [cluster, _] = [join(east.client, name, LABELS[name], 10) for name in NAMES]
    eventually(lambda: terminal.output.count("set up ") == 4)
    cluster.silent(20).write(east.client)
    eventually(lambda: listed(terminal, "alerts", "name") == ["ClusterUnavailable"])
    terminal.run("kill -9 $EAST")


def restore(client):
    for name in NAMES:
        ManagedCluster(name, LABELS[name] | RESTORED).write(client)
    return ""


def rejoin(client):
    for name in NAMES:
        join(client, name, LABELS[name] | RESTORED, 500)


def listed(terminal, what, *names, **filters):
    try:
        return fields(str(terminal.folder / "fleetwire.db"), what, *names, **filters)
    except Failure:  # `serve` has yet to make it
        return []
