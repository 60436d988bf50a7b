"""The optional kinds on a real API server, from status writes to Kafka and to `get`."""

import json
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest
import yaml

from fleetwire_exporter.kinds.registry import kinds_named, load_kinds
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.kube.follower import HubFollower
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.kafka import KafkaSettings
from tests.doctor.support import examine
from tests.exporter.kinds.stories import STORIES, at, thing
from tests.exporter.kinds.test_definitions import from_the_docs
from tests.exporter.kinds.zero_touch import Site, installing
from tests.objects import ClusterDeployment
from tests.servers import providers
from tests.servers.kube_client import CRD, DEFAULT_CRDS, UPSTREAM_CRDS
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, fleetwire_json, read_topic

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture(scope="module")
def api():
    """Of its own, so that no other test's exporter meets these kinds."""
    with providers.api_server(DEFAULT_CRDS) as server:
        server.client.install_crds()
        yield server


class Served:
    """One object, addressed by its own version, since kinds can share a name."""

    def __init__(self, client, obj, plural):
        self.client, self.obj = client, obj
        group, _, version = obj["apiVersion"].partition("/")
        self.crd = _crd(group, version, obj["kind"], plural)
        self.collection = f"/apis/{obj['apiVersion']}/namespaces/{obj['metadata']['namespace']}"
        self.collection += f"/{plural}"

    def install(self):
        if not self.client.exists(CRD, self.crd["metadata"]["name"]):
            self.client.create(self.crd | {"status": None})
        return self

    def create(self):
        self.client._ensure_namespace(self.obj["metadata"]["namespace"])
        eventually(lambda: self.client.http.get(self.collection).is_success)
        self.client.request("POST", self.collection, self.obj)
        return self

    def write(self, parts):
        has_status = "status" in self.crd["spec"]["versions"][-1].get("subresources", {})
        for name, value in parts.items():
            path = f"{self.collection}/{self.obj['metadata']['name']}"
            path += "/status" if name == "status" and has_status else ""
            patch = [{"op": "add", "path": f"/{name}", "value": value}]
            headers = {"Content-Type": "application/json-patch+json"}
            self.client.request("PATCH", path, patch, headers=headers)


def _crd(group, version, kind, plural):
    upstream = UPSTREAM_CRDS / f"{plural}.{group}.yaml"
    if upstream.exists():
        return yaml.load(upstream.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": CRD,
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": {"openAPIV3Schema": anything}}],
        },
    }


class Topics:
    def __init__(self, kafka, hub):
        self.read = lambda prefix: read_topic(kafka.bootstrap, f"{prefix}.{hub}")

    def bodies(self, name):
        bodies = [json.loads(each.value()) for each in self.read("gh-status")]
        return [body for body in bodies if body["object"]["name"] == name]

    def reasons(self, name):
        """Sorted, since an object's clusters are in different partitions."""
        return sorted(body["reason"] for body in self.bodies(name))

    def watchers(self):
        *_, last = (each for each in self.read("fleetwire-state") if each.key() == b"heartbeat")
        watchers = json.loads(last.value())["state"]["watchers"]
        return {kind: health["status"] for kind, health in watchers.items()}


def test_every_built_in_kind_and_one_from_the_docs_reach_kafka_and_get(
    api, hub, clean_kafka, tmp_path
):
    definition = from_the_docs("yaml")
    assert len(definition.splitlines()) <= 15
    (tmp_path / "backups.yaml").write_text(definition)
    (tmp_path / "maps.yaml").write_text(
        "{apiVersion: v1, kind: ConfigMap, status: self.data.state}"
    )
    topics = Topics(clean_kafka, hub)
    export = ["export", "--hub", hub, "--kafka", clean_kafka.bootstrap, "--watch", tmp_path]
    export += ["--kubeconfig", api.kubeconfig_path, "--kubernetes-events", "--watch-timeout", "2s"]
    fleetwire(*export, "--once")
    assert list(topics.watchers().values()).count("absent") == len(STORIES) + 1

    with Service(*export) as exporter:
        served = {
            kind: Served(api.client, s.first, s.plural).install() for kind, s in STORIES.items()
        }
        # Neither the version nor the plural is the one that the definition would lead to.
        backup = thing("velero.io/v2", "Backup", "nightly", labels={"cluster": "edge-1"})
        backup = Served(api.client, backup, "backupruns").install()
        for each in (*served.values(), backup):
            each.create()
        eventually(lambda: set(topics.watchers().values()) == {"watching"}, timeout=90)

        for kind, story in STORIES.items():
            for parts, _ in story.steps:
                served[kind].write(parts)
        backup.write({"status": {"phase": "Failed", "completionTimestamp": at(5)}})
        api.client.create(thing("v1", "ConfigMap", "settings", data={"state": "Set"}))
        about = {
            "apiVersion": "velero.io/v2",
            "kind": "Backup",
            "name": "weekly",
            "namespace": "apps",
        }
        api.client.create(thing("v1", "Event", "note", involvedObject=about, reason="Skipped"))
        for story in STORIES.values():
            eventually(lambda s=story: topics.reasons(s.name) == sorted(s.reasons))
        assert eventually(lambda: topics.reasons("weekly")) == ["Skipped"]
        [failed] = eventually(lambda: topics.bodies("nightly"))
        assert (failed["reason"], failed["clusterName"]) == ("BackupFailed", "edge-1")
        assert (failed["apiVersion"], failed["createdAt"]) == ("velero.io/v2", at(5))
        assert exporter.stop() == 0

    ClusterDeployment("hive-1").begin_attempt(10).fail_attempt(600).write(api.client)
    before = len(topics.read("gh-status"))
    fleetwire(*export, "--once")
    assert len(topics.read("gh-status")) == before + 2
    assert topics.bodies("hive-1")[-1]["provision"]["installLog"].endswith("no quota")
    for record in topics.read("gh-status") + topics.read("fleetwire-state"):
        assert b"marker" not in record.value()
        assert b"hunter2" not in record.value()

    fleetwire("serve", "--kafka", clean_kafka.bootstrap, "--db", tmp_path / "hub.db", "--once")
    get = partial(fleetwire_json, "get", "--db", tmp_path / "hub.db")
    shown = {row["name"]: row["status"] for row in get("resources")}
    shown |= {row["name"]: row["phase"] for row in get("clusters")}
    expected = {story.name: story.status for story in STORIES.values()}
    assert shown.items() >= (expected | {"nightly": "Failed", "settings": "Set"}).items()
    assert [row["inSync"] for row in get("hubs")] == [True]


def test_a_zero_touch_install_is_one_cluster_through_restarts(api, hub, clean_kafka, tmp_path):
    site, topics = Site().invalid(10), Topics(clean_kafka, hub)
    export = ["export", "--hub", hub, "--kafka", clean_kafka.bootstrap, "--once"]
    export += ["--kubeconfig", api.kubeconfig_path]
    fleetwire(*export)
    served = {}

    def run():
        for kind, obj in {obj["kind"]: obj for obj, _ in site.take()}.items():
            if kind == "ClusterDeployment":
                site.deployment.write(api.client)
            elif kind != "ManagedCluster":
                if kind not in served:
                    served[kind] = Served(api.client, obj, f"{kind.lower()}s").install().create()
                served[kind].write({"status": obj["status"]})
        fleetwire(*export)

    run()
    installing(site)
    run()
    fleetwire("serve", "--kafka", clean_kafka.bootstrap, "--db", tmp_path / "hub.db", "--once")
    [row] = fleetwire_json("get", "installs", "--cluster", "sno-1", "--db", tmp_path / "hub.db")
    assert (row["name"], row["stage"], row["percent"]) == ("sno-1", "installing", 35)
    site.complete(900)
    run()
    (tmp_path / "own.yaml").write_text(
        "{apiVersion: extensions.hive.openshift.io/v1beta1, kind: AgentClusterInstall}"
    )
    found = examine("--kubeconfig", api.kubeconfig_path, "--watch", tmp_path / "own.yaml")
    details = {check.partition(".")[0]: row["detail"] for check, row in found.items()}
    assert "we may list and watch" in details["hub ClusterInstance"]
    assert "in place of the built-in kind" in details["hub AgentClusterInstall"]
    assert [json.loads(each.value())["reason"] for each in topics.read("gh-status")] == [
        *("ProvisionBlocked", "ProvisionStarted", "ProvisionProgress", "ProvisionProgress"),
        "ProvisionCompleted",
    ]


@pytest.fixture(scope="module")
def gadget(api):
    gadget = thing("example.com/v1", "Gadget", "old", status={"phase": "Broken"})
    return Served(api.client, gadget, "gadgets").install().create()


@pytest.fixture
def allow(api, hub, tmp_path):
    """Writes a definition, and a kubeconfig for the main kinds. Sets what it may do to gadgets."""
    client = api.client
    (tmp_path / "gadgets.yaml").write_text(
        "apiVersion: example.com/v1\nkind: Gadget\n"
        "transitions: [{reason: Changed, key: self.status.phase}]"
    )
    main = ["namespaces", "managedclusters", "clusterdeployments", "policies"]

    def allow(*verbs):
        rules = [{"apiGroups": ["*"], "resources": main, "verbs": ["get", "list", "watch"]}]
        rules += [{"apiGroups": ["*"], "resources": ["gadgets"], "verbs": ["get", *verbs]}]
        client.patch("ClusterRole", hub, {"rules": rules})

    named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": hub}}
    client.create(named | {"kind": "ClusterRole"})
    binding = {"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": hub}}
    binding["subjects"] = [{"kind": "ServiceAccount", "name": hub, "namespace": "apps"}]
    client.create(named | {"kind": "ClusterRoleBinding"} | binding)
    allow()
    client.create(thing("v1", "ServiceAccount", hub))
    token = client.request("POST", f"/api/v1/namespaces/apps/serviceaccounts/{hub}/token", {})
    config = yaml.safe_load(api.kubeconfig_path.read_text())
    config["users"][0]["user"] = {"token": token["status"]["token"]}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    return allow


def test_an_optional_kinds_trouble_leaves_the_other_watches_alone(gadget, allow, tmp_path):
    allow("list")
    client = HubClient(tmp_path / "kubeconfig")
    kinds = kinds_named("", ["Policy", "Gadget"], load_kinds([tmp_path / "gadgets.yaml"]))
    settings = ExportSettings(
        hub="hub", kafka=KafkaSettings("unused:1"), kinds=kinds, watch_timeout=timedelta(hours=1)
    )
    with closing(HubFollower(client, client.identity(), settings)) as follower:
        follower.start()
        policies, gadgets = follower.watchers
        first_watch = eventually(lambda: policies._response)
        eventually(lambda: gadgets.health.status == "failing")
        allow("list", "watch")
        eventually(lambda: gadgets._response)
        assert policies._response is first_watch


def test_a_kind_that_we_may_not_read_is_absent_until_we_may(
    api, gadget, allow, hub, kafka, tmp_path
):
    client, topics = api.client, Topics(kafka, hub)
    export = ["export", "--hub", hub, "--kafka", kafka.bootstrap, "--watch-timeout", "1s"]
    export += ["--kubeconfig", tmp_path / "kubeconfig", "--watch", tmp_path / "gadgets.yaml"]

    assert "a kind is absent" in fleetwire(*export, "--once").stderr
    assert topics.watchers()["Gadget.example.com"] == "absent"
    with Service(*export):
        allow("list", "watch")
        eventually(lambda: topics.watchers()["Gadget.example.com"] == "watching")
        gadget.write({"status": {"phase": "Mended"}})
        [event] = eventually(lambda: topics.bodies("old"))
        assert event["previous"] is not None

        allow()
        eventually(lambda: topics.watchers()["Gadget.example.com"] == "failing")
        ClusterDeployment("still-seen").begin_attempt(10).write(client)
        assert eventually(lambda: topics.reasons("still-seen")) == ["ProvisionStarted"]
    assert "403" in fleetwire(*export, "--once", expect=1).stderr
