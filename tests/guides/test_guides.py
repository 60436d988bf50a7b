"""Each guide, followed from its Markdown on real servers. `skip` marks all that is not run."""

import json
import re
import shutil
import threading
from collections import Counter
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.deploy import cluster, ocm
from tests.deploy.charts import of_kind
from tests.guides import failover
from tests.guides.pods import Pods
from tests.guides.reader import Reader, missing_lines
from tests.objects import ManagedCluster
from tests.rules.actions.real_alertmanager import PROGRAM as ALERTMANAGER
from tests.servers.api_server import ApiServer
from tests.servers.kube_client import OWN_CRDS
from tests.servers.ports import LOOPBACK
from tests.servers.programs import give_up
from tests.servers.secure_kafka import SecureKafkaServer
from tests.servers.waiting import eventually
from tests.support import ROOT, probe, read_topic

NO_KUBELET = "there is no kubelet"


@pytest.fixture(scope="module")
def own_api_server():
    """Not the run's, since the guides use fixed names, and the first begins with no CRDs."""
    with ApiServer(crds=OWN_CRDS) as server:
        yield server


@pytest.fixture(scope="module")
def own_kafka():
    """Not the run's, since the guides read every hub. Its plain-text listener needs no ACLs."""
    with SecureKafkaServer() as server:
        yield server


@pytest.fixture
def broker(own_kafka):
    own_kafka.delete_topics()
    return own_kafka


@pytest.fixture
def practice_hub(own_api_server):
    own_api_server.client.install_crds()
    own_api_server.client.clear()
    return own_api_server


@pytest.fixture
def empty_cluster(practice_hub):
    for kind in ("ManagedCluster", "ClusterDeployment", "Policy"):
        practice_hub.client.remove_crd(kind)
    return practice_hub


@pytest.fixture
def pager():
    """Takes Alertmanager's webhooks, and keeps each alert's status and cluster in `pages`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
            server.pages += [(each["status"], each["labels"]["cluster"]) for each in alerts]
            self.send_response(200)
            self.end_headers()

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        server.pages = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_first_hub(empty_cluster, broker, terminal, free_port):
    port = free_port()
    reader = Reader(
        "first-hub.md",
        terminal,
        KUBECONFIG=empty_cluster.kubeconfig_path,
        FLEETWIRE_KAFKA=broker.bootstrap,
        PORT=port,
        WEBHOOK_PORT=free_port(),
    )
    reader.skip("make install", because="the tests run from what it has installed")
    no_engine = "there is no container engine; the fixtures are the servers"
    reader.skip("kind create", because=no_engine)
    reader.skip("docker run", because=no_engine)
    reader.follow_to("kill")
    eventually(lambda: "fleetwire-trial is detached" in probe(port, "/")[1])
    reader.finish()


def test_first_rule(practice_hub, broker, terminal):
    reader = Reader(
        "first-rule.md",
        terminal,
        KUBECONFIG=practice_hub.kubeconfig_path,
        FLEETWIRE_KAFKA=broker.bootstrap,
    )
    reader.follow_to("fleetwire rules run departures.yml -i inventory.yml &")
    assert not (terminal.folder / "departed.txt").exists()
    reader.finish()


def test_page_for_a_failed_install(practice_hub, broker, pager, terminal, free_port):
    if not shutil.which(ALERTMANAGER):
        give_up(f"{ALERTMANAGER} is not installed")
    reader = Reader(
        "page-for-a-failed-install.md",
        terminal,
        KUBECONFIG=practice_hub.kubeconfig_path,
        FLEETWIRE_KAFKA=broker.bootstrap,
        PORT=free_port(),
        ALERTMANAGER=f"{LOOPBACK}:{free_port()}",
        PAGER_URL=f"http://{LOOPBACK}:{pager.server_port}/",
    )
    reader.follow_to("kubectl delete")
    eventually(lambda: pager.pages == [("firing", "drill")])
    reader.follow_to("kill")
    eventually(lambda: pager.pages == [("firing", "drill"), ("resolved", "drill")])
    reader.finish()


def test_unattended(practice_hub, broker, terminal, free_port):
    reader = Reader(
        "unattended.md",
        terminal,
        KUBECONFIG=practice_hub.kubeconfig_path,
        FLEETWIRE_KAFKA=broker.bootstrap,
        PORT=free_port(),
    )
    backed_up = partial(re.findall, r"(?m)^Backing up (\S+) for (\S+)$")
    reader.follow_to("fleetwire actions approve")
    assert not backed_up(terminal.output)
    reader.follow_to("fleetwire silences end")
    assert sorted(backed_up(terminal.output)) == [("lab-1", "shop"), *[("lab-2", "shop")] * 2]
    reader.finish()
    assert backed_up(terminal.output)[3:] == [("lab-1", "web")]


def test_fail_over_a_hub(hub_api, practice_hub, broker, terminal):
    reader = Reader(
        "fail-over-a-hub.md",
        terminal,
        KUBECONFIG=practice_hub.kubeconfig_path,
        FLEETWIRE_KAFKA=broker.bootstrap,
        FLEETWIRE_DB="fleetwire.db",
    )
    failover.run_and_lose_east(terminal, hub_api, broker)
    restore = partial(failover.restore, practice_hub.client)
    reader.skip("kubectl create", because="there is no ACM", instead=restore)
    reader.follow_to("fleetwire get fleetevents")
    assert "is back" not in terminal.output
    failover.rejoin(practice_hub.client)
    reader.finish()

    listed = partial(failover.listed, terminal)
    eventually(lambda: "edge-1 is back" in terminal.output)
    eventually(lambda: listed("alerts", "status") == ["resolved"])
    assert re.findall(r"set up \S+ on (\S+)", terminal.output) == ["east"] * 4
    assert listed("compliance", "hub", "cluster") == [("standby", it) for it in failover.NAMES]
    for name, outage in zip(failover.NAMES, (["Unavailable"], []), strict=True):
        history = listed("events", "hub", "transition", clusters=[failover.id_of(name)])
        assert Counter(each for each in history if each[1]) == Counter(
            [("east", word) for word in ("Imported", "Available", "NonCompliant", *outage)]
            + [("standby", word) for word in ("Restored", "Available", "NonCompliant")]
        )


def make_kafka_users(kafka, markdown, home):
    """With exactly the ACLs in the guide's table."""
    rows = re.findall(r"(?m)^\| `(.*?)` \| (.*?) \| (.*?) \| (.*?) \|$", markdown)
    for user, resource, names, operations in rows:
        operations = re.sub(r"\B(?=[A-Z])", "_", operations).upper().split(", ")
        for name in re.findall("`(.*?)`", names):
            kafka.grant(user, resource.replace(" ", "_"), name, *operations)
    for user in {row[0] for row in rows}:
        kafka.add_scram_user(user, f"{user}'s password")
        (home / f"{user}.password").write_text(f"{user}'s password")


def test_production(practice_hub, broker, postgres_url, terminal, free_port, tmp_path):
    port = free_port()
    reader = Reader(
        "production.md",
        terminal,
        CENTRAL_KUBECONFIG=practice_hub.kubeconfig_path,
        HUB_KUBECONFIG=practice_hub.kubeconfig_path,
        REGISTRY="registry.invalid",
        BROKERS=broker.sasl_bootstrap,
        KAFKA_CA=broker.authority.certificate,
        DATABASE_URL=postgres_url,
        PORT=port,
    )
    for kind in ("ServiceMonitor", "PrometheusRule"):
        cluster.install_crd(practice_hub, tmp_path, "monitoring.coreos.com/v1", kind)
    make_kafka_users(broker, reader.markdown, tmp_path)
    builds = reader.skip("podman build", because="it needs a registry; see `make image-test`")
    with Pods(practice_hub, tmp_path) as pods:
        reader.skip(
            "kubectl rollout status -n fleetwire ",
            because=NO_KUBELET,
            instead=lambda: pods.roll_out_and_test("fleetwire-hub", "fleetwire", port),
        )
        reader.skip(
            "kubectl rollout status -n fleetwire-exporter ",
            because=NO_KUBELET,
            instead=lambda: pods.roll_out_and_test("fleetwire-exporter", "fleetwire-exporter"),
        )
        reader.skip("kubectl --kubeconfig $CENTRAL_KUBECONFIG port-forward", because=NO_KUBELET)
        reader.finish()
        assert probe(port, "/api/v1/hubs")[0] == 401

    upgraded = practice_hub.client.list("Deployment", "fleetwire")
    assert [each["spec"]["replicas"] for each in upgraded] == [2, 1]  # the runner is kept
    pushed = re.findall(r"podman push (\S+)", builds.replace("$REGISTRY", "registry.invalid"))
    assert set(pushed) == pods.images
    for target in re.findall(r"--target (\S+)", builds):
        assert f" AS {target}\n" in (ROOT / "deploy/Containerfile").read_text()
    terminal.run("pg_restore --list fleetwire.dump | grep 'TABLE DATA' >/dev/null")


def test_many_hubs(broker, terminal, tmp_path):
    """One server is both the central cluster and the hub, whose name YAML takes for a number."""
    hub = "4711"
    with ApiServer() as api, Pods(api, tmp_path) as pods:
        client = api.client
        client.install_crds()
        ocm.install_crds(api, tmp_path)
        ManagedCluster(hub).imported(1).write(client)
        client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": hub}})
        reader = Reader(
            "many-hubs.md",
            terminal,
            KUBECONFIG=api.kubeconfig_path,
            REGISTRY="registry.invalid",
            BROKERS=broker.sasl_bootstrap,
            KAFKA_CA=broker.authority.certificate,
            HUB=hub,
        )
        make_kafka_users(broker, reader.markdown.replace("HUB", hub), tmp_path)
        reader.skip("kubectl wait", because="OCM's controllers are not here")

        [addon] = client.list("ClusterManagementAddOn")
        [picker] = addon["spec"]["installStrategy"]["placements"]
        placement = client.get("Placement", picker["name"], picker["namespace"])
        wanted = placement["spec"]["predicates"][0]["requiredClusterSelector"]["labelSelector"]
        labels = client.get("ManagedCluster", hub)["metadata"]["labels"]
        assert wanted["matchLabels"].items() <= labels.items()
        template = client.get("AddOnTemplate", addon["metadata"]["name"])
        work = client.get("ManifestWork", "fleetwire-credentials", hub)
        objects = ocm.manifests_for([template], hub) + work["spec"]["workload"]["manifests"]
        cluster.install(api, objects, "fleetwire-exporter")
        cluster.token_of(api, of_kind(objects, "Deployment")[0])
        pods.roll_out(objects)
        state = f"fleetwire-state.{hub}"
        eventually(lambda: state in broker.topics() and read_topic(broker.bootstrap, state))
        ManagedCluster("edge-1").imported(1).write(client)

        def told_of():
            records = read_topic(broker.bootstrap, f"gh-status.{hub}")
            events = [json.loads(each.value()) for each in records]
            return [(each["leafHubName"], each["clusterName"]) for each in events]

        eventually(lambda: (hub, "edge-1") in told_of())
        reader.finish()
        assert not client.list("ManifestWork")


@pytest.mark.parametrize(
    ("shown", "is_there"),
    [
        ("09:00:00 east    live", True),
        ("… live", True),
        ("09:00:00 east stale", False),
        ("east live", False),
    ],
)
def test_a_line_that_has_drifted_is_missed(shown, is_there):
    assert (not missing_lines(shown, "other\n12:34:56  east  live\n")) == is_there
