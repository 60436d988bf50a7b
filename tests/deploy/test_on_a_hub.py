"""The charts on a real API server, with their commands run as their pods would run them."""

import base64
import json
import subprocess
from contextlib import ExitStack

import httpx
import pytest
import yaml

from tests.deploy import cluster
from tests.deploy.charts import (
    AS_A_GO_AGENT,
    DEPLOY,
    EVERYTHING,
    EXPORTER,
    HUB,
    NO_KAFKA,
    TO_A_URL,
    container_of,
    helm,
    objects_in,
    of_kind,
    render,
    tool,
)
from tests.doctor.test_database import migrated
from tests.ecosystem.registry import Registry
from tests.exporter.http.listener import Listener
from tests.objects import ManagedCluster
from tests.rules.rulebook.test_vault import Dumper, vaulted
from tests.servers import fetch
from tests.servers.certificates import CertificateAuthority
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


def pods_of_the_exporter(api, objects, namespace, root, secrets):
    """Once it is installed, with its own account."""
    cluster.install(api, objects, namespace)
    [deployment] = of_kind(objects, "Deployment")
    token = cluster.token_of(api, deployment)
    kubeconfig = cluster.kubeconfig_of(api, deployment, root / "kubeconfig", token)
    return Pods(objects, root, secrets, {"KUBECONFIG": str(kubeconfig)}), deployment, token


def exporting(pods, deployment):
    exporter = pods.start(deployment)
    eventually(lambda: "exporting" in exporter.stderr and is_ready(exporter, deployment), 120)
    return exporter


def test_the_exporter_runs_on_the_charts_arguments_and_rights(hub_api, secure_kafka, hub, tmp_path):
    values = {
        "hub": hub,
        "kafka": {"bootstrap": secure_kafka.mutual_tls_bootstrap},
        "strimzi": {"cluster": "main"},
        "watch": [QUOTAS],
        "tasks": {"allow": EVERYTHING[EXPORTER]["tasks"]["allow"][:1]},
    }
    objects = render(EXPORTER, values, namespace=hub)
    secrets = as_strimzi_would(secure_kafka, objects)
    pods, deployment, token = pods_of_the_exporter(hub_api, objects, hub, tmp_path, secrets)

    def reasons():
        records = read_topic(secure_kafka.bootstrap, f"gh-status.{hub}")
        return {json.loads(each.value())["reason"] for each in records}

    with pods:
        exporter = exporting(pods, deployment)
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


@pytest.mark.usefixtures("forked_commands")
def test_it_posts_to_a_url_and_its_next_pod_tells_what_happened_in_between(hub_api, hub, tmp_path):
    authority = CertificateAuthority(tmp_path / "authority")
    identity = authority.issue_client("exporter")
    secrets = {
        "token": {"token": "a-token"},
        "authority": {"ca.crt": authority.certificate.read_text()},
        "identity": {
            "tls.crt": identity.certificate.read_text(),
            "tls.key": identity.key.read_text(),
        },
    }
    with Listener(authority) as receiver:
        values = TO_A_URL | {"to": TO_A_URL["to"] | {"url": receiver.url}}
        objects = render(EXPORTER, values, namespace=hub)
        pods, deployment, _ = pods_of_the_exporter(hub_api, objects, hub, tmp_path, secrets)
        with pods:
            assert exporting(pods, deployment).stop() == 0
            ManagedCluster("edge-1").imported(1).write(hub_api.client)
            exporting(pods, deployment)
            eventually(lambda: "Imported" in receiver.taken().get("edge-1", ()))
            senders = {(each.client, each.headers["authorization"]) for each in receiver.requests}
            asked = len(receiver.requests)
            assert pods.doctor()["least privilege"] == "ok"
            assert len(receiver.requests) > asked
    assert senders == {("exporter", "Bearer a-token")}


@pytest.mark.usefixtures("forked_commands")
def test_it_writes_avro_under_the_registrys_ids(hub_api, kafka, hub, tmp_path):
    authority = CertificateAuthority(tmp_path / "authority")
    secrets = {
        "login": {"username": "ada", "password": "a:secret"},
        "authority": {"ca.crt": authority.certificate.read_text()},
    }
    with Registry(authority.issue_server()) as registry:
        registry.login = f"Basic {base64.b64encode(b'ada:a:secret').decode()}"
        values = {
            "hub": hub,
            "kafka": {"bootstrap": kafka.bootstrap},
            "format": "avro",
            "schemaRegistry": {
                "url": registry.url,
                "loginSecret": "login",
                "caSecret": "authority",
            },
        }
        objects = render(EXPORTER, values, namespace=hub)
        pods, deployment, _ = pods_of_the_exporter(hub_api, objects, hub, tmp_path, secrets)
        with pods:
            exporting(pods, deployment)
            ManagedCluster("edge-1").imported(1).write(hub_api.client)
            record = eventually(lambda: read_topic(kafka.bootstrap, f"gh-status.{hub}"))[0]
            assert "failed" not in pods.doctor().values()
    assert int.from_bytes(record.value()[:5]) in registry.schemas


@pytest.mark.usefixtures("forked_commands")
@pytest.mark.parametrize("told_by", ["the values", "the agent's Secret"])
def test_it_stands_in_for_a_go_agent(hub_api, secure_kafka, hub, tmp_path, told_by):
    address, status, spec = secure_kafka.mutual_tls_bootstrap, f"gh-status.{hub}", f"{hub}-spec"
    values = AS_A_GO_AGENT | {"hub": hub, "globalhub": {"specTopic": spec}}
    strimzi = {"kafka": {"bootstrap": address}, "strimzi": {"cluster": "main"}}
    objects = render(EXPORTER, values | strimzi, namespace=hub)
    secrets = as_strimzi_would(secure_kafka, objects)
    for topic in (status, spec):
        create_topic(secure_kafka, topic)
    if told_by == "the agent's Secret":
        user = secrets[f"fleetwire-exporter-{hub}"]
        transport = {"bootstrap.server": address, "topic.spec": spec, "client.secret": "client"}
        theirs = {
            "transport": {"kafka.yaml": json.dumps(transport | secrets["main-cluster-ca-cert"])},
            "client": {"tls.crt": user["user.crt"], "tls.key": user["user.key"]},
        }
        names = {"transportSecret": "transport", "certificateSecrets": ["client"]}
        objects = render(EXPORTER, values | NO_KAFKA | {"globalhub": names}, namespace=hub)
        objects += [
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}
            for name, data in theirs.items()
        ]
    pods, deployment, token = pods_of_the_exporter(hub_api, objects, hub, tmp_path, secrets)
    with pods:
        exporter = exporting(pods, deployment)
        ManagedCluster("edge-1").imported(1).write(hub_api.client)
        eventually(
            lambda: any(
                b"Imported" in it.value() for it in read_topic(secure_kafka.bootstrap, status)
            )
        )
        assert "failed" not in pods.doctor().values()
        assert exporter.stop() == 0
        assert '"warning"' not in exporter.stderr
    assert cluster.request_as(hub_api, token, "GET", f"/api/v1/namespaces/{hub}/secrets/a") == 403


@pytest.mark.usefixtures("forked_commands")
def test_a_runner_takes_requests_on_its_services_port_with_a_vaulted_token(
    kafka, postgres_url, tmp_path
):
    with ExitStack() as reserved:
        port = reserve_port(reserved)
        source = {"host": "{{ address }}", "port": port, "token": "{{ token }}"}
        say = {"debug": {"msg": "heard {{ event.payload.word }}"}}
        ruleset = {
            "name": "door",
            "hosts": "all",
            "sources": [{"ansible.eda.webhook": source}],
            "rules": [{"name": "say", "condition": "event.payload is defined", "action": say}],
        }
        runner = {
            "rulebook": yaml.safe_dump([ruleset]),
            "vars": yaml.dump({"address": LOOPBACK, "token": vaulted("a-token")}, Dumper=Dumper),
            "vaultSecret": "vault",
            "ports": {"hooks": port},
        }
        objects = render(HUB, {"kafka": {"bootstrap": kafka.bootstrap}, "rules": {"door": runner}})
        secrets = {
            "vault": {"password": "open sesame"},
            "fleetwire-database": {"uri": postgres_url},
        }
        deployment, service = (of_kind(objects, kind)[1] for kind in ("Deployment", "Service"))
        url = f"http://{LOOPBACK}:{service['spec']['ports'][1]['port']}/"
        with Pods(objects, tmp_path, secrets) as pods:
            rules = pods.start(deployment)
            eventually(lambda: is_ready(rules, deployment), 120)
            for token, status in (("wrong", 401), ("a-token", 200)):
                login = {"Authorization": f"Bearer {token}"}
                answer = httpx.post(url, json={"word": "hello"}, headers=login, trust_env=False)
                assert answer.status_code == status
            eventually(lambda: "heard hello" in rules.stdout)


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
        "goAgents": {"resync": True, "specTopic": f"{hub}-spec"},
        "tokenSecret": "token",
        "rules": {"day-2": runner | {"extraArgs": ["--from-beginning"]}},
    }
    objects = render(HUB, values)
    secrets = as_strimzi_would(secure_kafka, objects)
    secrets |= {"token": {"token": "t" * 32}, "fleetwire-database": {"uri": postgres_url}}
    create_topic(secure_kafka, f"{prefix}east")
    create_topic(secure_kafka, f"{hub}-spec")
    produce(secure_kafka.bootstrap, f"{prefix}east", [cluster_event("east")])
    deployments = of_kind(objects, "Deployment")
    with Pods(objects, tmp_path, secrets) as pods:
        serve, rules = map(pods.start, deployments)
        eventually(lambda: all(map(is_ready, (serve, rules), deployments)), 120)
        eventually(lambda: "hello for edge-1" in rules.stdout, 60)
        eventually(lambda: read_topic(secure_kafka.bootstrap, f"{hub}-spec"))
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
