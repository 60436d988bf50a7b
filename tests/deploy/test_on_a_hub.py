"""The charts on a real API server, with their commands run as their pods would run them."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from tests.deploy import cluster
from tests.deploy.charts import (
    DEPLOY,
    EVERYTHING,
    EXPORTER,
    HUB,
    container_of,
    helm,
    objects_in,
    of_kind,
    render,
    tool,
)
from tests.doctor.test_database import migrated
from tests.objects import ManagedCluster
from tests.servers import fetch
from tests.servers.ports import LOOPBACK, reserve_port
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import Service, cluster_event, fleetwire, probe, produce, read_topic
from tests.test_main_job import RULEBOOK

CLUSTERS = "/apis/cluster.open-cluster-management.io/v1/managedclusters"
QUOTAS = {
    "plural": "resourcequotas",
    "apiVersion": "v1",
    "kind": "ResourceQuota",
    "transitions": [{"reason": "QuotaSet", "when": "has(self.spec.hard)"}],
}


@pytest.mark.parametrize("chart", [EXPORTER, HUB])
def test_every_option_is_accepted_under_the_restricted_profile(api_server, hub, chart):
    objects = render(chart, EVERYTHING[chart], namespace=hub)
    cluster.install(api_server, objects, hub)

    pod = cluster.pod_of(of_kind(objects, "Deployment")[0])
    del pod["spec"]["securityContext"]
    assert "violates PodSecurity" in cluster.create(api_server, pod, hub).text


@pytest.mark.parametrize("folder", ["exporter", "hub"])
def test_the_plain_manifests_are_accepted(api_server, hub, folder, tmp_path):
    (tmp_path / "base").symlink_to(DEPLOY / "manifests" / folder)
    (tmp_path / "kustomization.yaml").write_text(f"resources: [base]\nnamespace: {hub}\n")
    objects = objects_in(tool("kustomize", "build", tmp_path))
    for each in of_kind(objects, "ClusterRole", "ClusterRoleBinding"):
        each["metadata"]["name"] += hub  # a server from elsewhere may have an earlier run's
    cluster.install(api_server, objects, hub)
    [deployment] = of_kind(objects, "Deployment")
    [source] = container_of(deployment)["envFrom"]
    variables = api_server.client.get("ConfigMap", source["configMapRef"]["name"], hub)["data"]
    assert "FLEETWIRE_KAFKA" in variables
    assert not [each for each in container_of(deployment)["args"] if each.startswith("--kafka=")]


@pytest.mark.parametrize("chart", [EXPORTER, HUB])
def test_helm_installs_it_and_an_upgrade_keeps_the_token(api_server, hub, chart):
    def tokens_after(verb, *flags):
        kubeconfig = f"--kubeconfig={api_server.kubeconfig_path}"
        assert "helm test" in helm(verb, chart, {}, kubeconfig, *flags, namespace=hub)
        secrets = api_server.client.list("Secret", hub)
        return [each["data"]["token"] for each in secrets if "token" in each["data"]]

    tokens = tokens_after("install", "--create-namespace")
    assert len(tokens) == (chart == HUB)
    assert tokens_after("upgrade") == tokens


def as_strimzi_would(kafka, objects):
    """Grants the KafkaUsers' ACLs. Returns their Secrets and the authority's."""
    secrets = {"main-cluster-ca-cert": {"ca.crt": kafka.authority.certificate.read_text()}}
    for user in of_kind(objects, "KafkaUser"):
        name = user["metadata"]["name"]
        for acl in user["spec"]["authorization"]["acls"]:
            resource = acl["resource"]
            kafka.grant(
                name,
                resource["type"].replace("Id", "_id"),
                resource["name"] + "*" * (resource["patternType"] == "prefix"),
                *(each.replace("eConfigs", "e_configs").upper() for each in acl["operations"]),
            )
        if user["spec"]["authentication"]["type"] == "tls":
            identity = kafka.authority.issue_client(name)
            pair = {"user.crt": identity.certificate, "user.key": identity.key}
            secrets[name] = {key: file.read_text() for key, file in pair.items()}
        else:
            kafka.add_scram_user(name, "a password")
            secrets[name] = {"password": "a password"}
    return secrets


class Pods(ExitStack):
    def __init__(self, objects, root, secrets, variables=None):
        super().__init__()
        self._place = (objects, root, secrets)
        self._variables = variables or {}

    def _command(self, workload):
        objects, root, secrets = self._place
        folder = root / workload["metadata"]["name"]
        arguments, variables = cluster.as_on_this_machine(objects, workload, folder, secrets)
        return arguments, variables | self._variables

    def start(self, deployment):
        arguments, variables = self._command(deployment)
        port = reserve_port(self)
        service = Service(*arguments, f"--listen={LOOPBACK}:{port}", env=variables)
        self.enter_context(service)
        service.port = port
        return service

    def doctor(self):
        arguments, variables = self._command(of_kind(self._place[0], "Job")[0])
        rows = json.loads(fleetwire(*arguments, "-o", "json", env=variables).stdout)
        return {row["check"]: row["status"] for row in rows}


def is_ready(service, deployment):
    assert service.running
    container = container_of(deployment)
    paths = [container[each]["httpGet"]["path"] for each in ("livenessProbe", "readinessProbe")]
    return all(probe(service.port, path)[0] == 200 for path in paths)


def test_the_exporter_runs_on_the_charts_arguments_and_rights(hub_api, secure_kafka, hub, tmp_path):
    values = {
        "hub": hub,
        "kafka": {"bootstrap": secure_kafka.mutual_tls_bootstrap},
        "strimzi": {"cluster": "main"},
        "watch": [QUOTAS],
        "tasks": {"allow": EVERYTHING[EXPORTER]["tasks"]["allow"][:1]},
    }
    objects = render(EXPORTER, values, namespace=hub)
    cluster.install(hub_api, objects, hub)
    [deployment] = of_kind(objects, "Deployment")
    token = cluster.token_of(hub_api, deployment)
    variables = {"KUBECONFIG": str(hub_api.kubeconfig(tmp_path / "kubeconfig", token=token))}

    def reasons():
        records = read_topic(secure_kafka.bootstrap, f"gh-status.{hub}")
        return {json.loads(each.value())["reason"] for each in records}

    with Pods(objects, tmp_path, as_strimzi_would(secure_kafka, objects), variables) as pods:
        exporter = pods.start(deployment)
        eventually(lambda: "exporting" in exporter.stderr and is_ready(exporter, deployment), 120)
        ManagedCluster("edge-1").imported(1).write(hub_api.client)
        quota = {"metadata": {"name": "a", "namespace": hub}, "spec": {"hard": {"pods": "9"}}}
        hub_api.client.create({"apiVersion": "v1", "kind": "ResourceQuota"} | quota)
        task = {"apiVersion": "v1", "kind": "ConfigMap"}
        task["metadata"] = {"name": hub, "namespace": "team-a"}
        sender = ["--hub", hub, "--kafka", secure_kafka.bootstrap]
        fleetwire("apply", "-f", "-", *sender, input=json.dumps(task))
        assert pods.doctor()["least privilege"] == "ok"
        eventually(lambda: {"Imported", "QuotaSet", "TaskApplied"} <= reasons(), 60)
        assert exporter.stop() == 0
        assert '"warning"' not in exporter.stderr

    assert cluster.request_as(hub_api, token, "GET", CLUSTERS) == 200
    for method, path in (
        ("GET", "/api/v1/secrets"),
        ("GET", f"/api/v1/namespaces/{hub}/secrets/any"),
        ("POST", CLUSTERS),
        *((method, f"{CLUSTERS}/edge-1") for method in ("PUT", "PATCH", "DELETE")),
        ("PUT", f"{CLUSTERS}/edge-1/status"),
    ):
        assert cluster.request_as(hub_api, token, method, path) == 403


def test_the_global_hub_and_a_runner_run_on_the_charts_arguments(
    secure_kafka, postgres_url, hub, tmp_path
):
    prefix = f"{hub}-events."
    rulebook = RULEBOOK.replace("gh-status.", prefix).replace("day 2", "{{ greeting }}")
    runner = {"rulebook": rulebook, "vars": {"greeting": "hello"}}
    values = {
        "kafka": {"bootstrap": secure_kafka.sasl_bootstrap, "authentication": "scram-sha-512"},
        "strimzi": {"cluster": "main"},
        "topics": {"eventsPrefix": prefix, "statePrefix": f"{hub}-state."},
        "alertsTopic": f"{hub}-alerts",
        "fleetTopic": f"{hub}-fleet",
        "tokenSecret": "token",
        "rules": {"day-2": runner | {"extraArgs": ["--from-beginning"]}},
    }
    objects = render(HUB, values)
    secrets = as_strimzi_would(secure_kafka, objects)
    secrets |= {"token": {"token": "t" * 32}, "fleetwire-database": {"uri": postgres_url}}
    create_topic(secure_kafka, f"{prefix}east")
    produce(secure_kafka.bootstrap, f"{prefix}east", [cluster_event("east")])
    deployments = of_kind(objects, "Deployment")
    with Pods(objects, tmp_path, secrets) as pods:
        serve, rules = map(pods.start, deployments)
        eventually(lambda: all(map(is_ready, (serve, rules), deployments)), 120)
        eventually(lambda: "hello for edge-1" in rules.stdout, 60)
        assert probe(serve.port, "/metrics")[0] == 401  # so the ServiceMonitor sends the token
        checks = pods.doctor()
        assert checks["group"] == checks["tables"] == checks[f"{hub}-alerts rights"] == "ok"
        assert checks[f"{hub}-fleet rights"] == "ok"
        assert serve.stop() == rules.stop() == 0


def test_composes_role_for_grafana_gets_the_views_alone(postgres_url):
    def psql(*arguments):
        command = [fetch.postgres() / "bin/psql", "-At", postgres_url, *arguments]
        return subprocess.check_output(command, text=True, env={"GRAFANA_PASSWORD": "it's one"})

    migrated(postgres_url)
    for _ in range(2):
        psql(f"--file={DEPLOY}/compose/grafana-role.sql")
    query = "SELECT table_name FROM information_schema.table_privileges WHERE grantee = 'grafana'"
    views = psql("-c", "SELECT viewname FROM pg_views WHERE schemaname = 'public'").split()
    assert views
    assert sorted(psql("-c", query).split()) == sorted(views)
    psql("-c", "DROP OWNED BY grafana; DROP ROLE grafana")
