"""The charts against the code and the docs. No server is needed."""

import re
import tomllib
from collections import defaultdict
from functools import cache
from importlib import import_module

import pytest
import typer
import yaml
from prometheus_client import REGISTRY

from fleetwire.cli.app import build_app
from fleetwire_exporter.kinds.registry import built_in_kinds, with_kubernetes_events
from fleetwire_exporter.publish.kafka.topics import EVENTS_CONFIG, STATE_CONFIG
from fleetwire_exporter.tasks.actions.clusters import HOLDERS
from fleetwire_runtime.kafka.topic_fitting import BROKER_TIME
from fleetwire_schemas.topics import Topics
from tests.deploy import generated
from tests.deploy.charts import (
    DEPLOY,
    EVERYTHING,
    EXPORTER,
    HUB,
    Refused,
    container_of,
    helm,
    of_kind,
    render,
)
from tests.deploy.cluster import mount
from tests.security.roles import documented_rights
from tests.support import ROOT

CHARTS = pytest.mark.parametrize("chart", [EXPORTER, HUB])


@cache
def everything(chart):
    return render(chart, EVERYTHING[chart])


def granted(objects, kind="ClusterRole"):
    return {
        (role["metadata"].get("namespace"), group, resource, verb)
        for role in of_kind(objects, kind)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def to_watch(kinds):
    rights = {
        (None, kind.group, kind.spellings[1], verb) for kind in kinds for verb in ("list", "watch")
    }
    return rights | {(None, "", "namespaces", "get")}


def acls_of(user):
    return {
        (
            {"transactionalId": "transactional id"}.get(resource["type"], resource["type"]),
            resource["name"] + {"prefix": "*", "literal": ""}[resource["patternType"]],
            operation,
        )
        for acl in user["spec"]["authorization"]["acls"]
        for resource in [acl["resource"]]
        for operation in acl["operations"]
    }


def documented(role):
    rights = [each for each in documented_rights() if each.role == role]
    assert rights
    return {(each.resource, each.name_for("east"), each.operation) for each in rights}


def test_generated_files_are_in_step():
    for path, text in (generated.chart_files() | generated.manifest_files()).items():
        assert (DEPLOY / path).read_text() == text, f"{path} is behind: run `make manifests`"


@CHARTS
def test_helm_finds_no_fault_and_the_default_image_is_this_release(chart):
    assert "0 chart(s) failed" in helm("lint", chart, EVERYTHING[chart], "--strict")
    version = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.M)[1]
    image = container_of(of_kind(everything(chart), "Deployment")[0])["image"]
    assert re.fullmatch(rf"[-a-z]+:{version}", image)


def test_rights_follow_the_kinds_that_are_on():
    kinds = built_in_kinds()
    switches = yaml.safe_load((DEPLOY / f"helm/{EXPORTER}/values.yaml").read_text())["kinds"]
    assert sorted(switches) == sorted(kind.name for kind in kinds)
    for chosen, events in ((kinds, True), (kinds[:1], False)):
        values = {"kinds": {kind.name: kind in chosen for kind in kinds}}
        objects = render(EXPORTER, values | {"kubernetesEvents": events})
        assert granted(objects) == to_watch(with_kubernetes_events(chosen) if events else chosen)
        args = container_of(of_kind(objects, "Deployment")[0])["args"]
        named = {each.removeprefix("--kind=") for each in args if each.startswith("--kind=")}
        assert named == {kind.resource for kind in chosen}


def test_tasks_get_rights_only_where_they_are_allowed():
    def of_tasks(namespace, group, resource):
        return {(namespace, group, resource, v) for v in ("get", "create", "patch", "delete")}

    def more(kind):
        return granted(objects, kind) - granted(plain, kind)

    tasks = {"tasks": EVERYTHING[EXPORTER]["tasks"]}
    plain, objects = render(EXPORTER), render(EXPORTER, tasks)
    manual = (ROOT / "docs/tasks.md").read_text().split("## Rights")[1].split("```")[1]
    documented = list(yaml.safe_load_all(manual[4:]))
    holders = {(None, each.group, each.plural, "list") for each in HOLDERS}
    namespaces = (of_tasks(None, "", "namespaces") | holders) - granted(plain)
    assert more("ClusterRole") == namespaces | granted(documented)
    retries = {("edge-1", *each[1:]) for each in granted(documented, "Role")}
    assert more("Role") == of_tasks("team-a", "", "configmaps") | retries
    args = container_of(of_kind(objects, "Deployment")[0])["args"]
    verbs = "diagnose,retry-provision,clean-up"
    assert f"--allow-tasks=ClusterDeployment.hive.openshift.io:edge-1:{verbs}" in args


def test_each_kind_gets_what_its_webhook_checks_and_the_manual_names_it():
    ocm, work = "cluster.open-cluster-management.io", "work.open-cluster-management.io"
    kinds = {"ManagedCluster": ocm, "ManagedClusterSetBinding": ocm, "ManifestWork": work}
    allow = [
        {"kind": kind, "group": group, "plural": f"{kind.lower()}s"}
        for kind, group in (kinds | {"ClusterDeployment": "hive.openshift.io"}).items()
    ]
    allow[0]["verbs"] = ["patch"]
    rights = {each[2:] for each in granted(render(EXPORTER, {"tasks": {"allow": allow}}))}
    checked = {
        ("managedclustersets/join", "create"),
        ("managedclustersets/bind", "create"),
        ("managedclusters/accept", "update"),
        ("manifestworks", "execute-as"),
    }
    assert checked <= rights
    assert not {("managedclusters", "delete"), ("secrets", "get")} & rights
    manual = (ROOT / "docs/tasks.md").read_text()
    assert all(f"`{verb}` on `{resource}`" in manual for resource, verb in checked)


@CHARTS
def test_every_argument_is_one_that_the_command_takes(chart):
    workloads = of_kind(everything(chart), "Deployment", "Job")
    assert len(workloads) > 1
    for workload in workloads:
        command, args = typer.main.get_command(build_app()), list(container_of(workload)["args"])
        root = typer.Context(command)
        while hasattr(command, "commands"):
            command = command.commands[args.pop(0)]
        command.make_context("fleetwire", args, root)  # raises for an unknown flag or a wrong value


def test_kafka_users_have_the_tested_acls():
    strimzi = {"strimzi": {"cluster": "main"}}
    [exporter] = of_kind(render(EXPORTER, strimzi), "KafkaUser")
    assert acls_of(exporter) == documented("export")
    [agent] = of_kind(everything(EXPORTER), "KafkaUser")
    tasks = documented("export --allow-tasks") | {("topic", "fleetwire-tasks.east", "Write")}
    assert acls_of(agent) == documented("export") | tasks
    serve, rules = of_kind(everything(HUB), "KafkaUser")
    ours = ("fleetwire-alerts", "fleetwire-fleet")
    beside = {("topic", topic, operation) for topic in ours for operation in ("Write", "Create")}
    assert acls_of(serve) == documented("serve") | beside | {("topic", "fleetwire-tasks.*", "Read")}
    assert acls_of(rules) == documented("rules run") | {("topic", topic, "Read") for topic in ours}


@pytest.mark.parametrize(
    ("name", "made"), [("ours", ["fleetwire-alerts", "ours"]), ("", ["fleetwire-alerts"])]
)
def test_the_fleet_topic_is_made_under_its_name_unless_there_is_none(name, made):
    objects = render(HUB, {"strimzi": {"cluster": "main"}, "fleetTopic": name})
    assert [each["spec"]["topicName"] for each in of_kind(objects, "KafkaTopic")] == made
    [serve] = of_kind(objects, "KafkaUser")
    assert sorted(topic for _, topic, operation in acls_of(serve) if operation == "Write") == made


def test_the_access_file_and_its_tokens_are_mounted_and_an_edit_restarts_nothing(tmp_path):
    objects = everything(HUB)
    serve = of_kind(objects, "Deployment")[0]
    mount(objects, serve, tmp_path, defaultdict(dict, teams={"red": "its token"}))
    [flag] = [each for each in container_of(serve)["args"] if each.startswith("--access=/")]
    [entry] = yaml.safe_load((tmp_path / flag.removeprefix("--access=/")).read_text())
    assert (tmp_path / entry["token_file"][1:]).read_text() == "its token"
    edited = EVERYTHING[HUB] | {"access": EVERYTHING[HUB]["access"] | {"file": "[]"}}
    assert of_kind(render(HUB, edited), "Deployment")[0] == serve


def test_the_alertmanagers_files_are_where_serve_looks_for_them():
    serve = of_kind(everything(HUB), "Deployment")[0]
    container, volumes = container_of(serve), serve["spec"]["template"]["spec"]["volumes"]
    secrets = {each["name"]: each["secret"]["secretName"] for each in volumes if "secret" in each}
    at = {secrets.get(each["name"]): each["mountPath"] for each in container["volumeMounts"]}
    assert [each for each in container["args"] if each.startswith("--alertmanager")] == [
        *("--alertmanager=https://am-0:9093", "--alertmanager=https://am-1:9093"),
        f"--alertmanager-login-file={at['pager']}/login",
        f"--alertmanager-ca={at['pager-ca']}/ca.crt",
    ]


def test_kafka_topics_are_those_that_the_exporter_would_create():
    topics = {
        t["spec"]["topicName"]: t["spec"] for t in of_kind(everything(EXPORTER), "KafkaTopic")
    }
    always = BROKER_TIME | {"min.insync.replicas": "2"}
    assert topics["gh-status.east"]["config"] == EVENTS_CONFIG | always
    assert topics["fleetwire-state.east"]["config"] == STATE_CONFIG | always
    assert topics["fleetwire-state.east"]["partitions"] == 1


@CHARTS
def test_topics_have_three_replicas_unless_there_are_fewer_brokers(chart):
    def durability(objects):
        specs = [topic["spec"] for topic in of_kind(objects, "KafkaTopic")]
        return {(each["replicas"], each["config"].get("min.insync.replicas")) for each in specs}

    assert durability(everything(chart)) == {(3, "2")}
    assert durability(render(chart, {"strimzi": {"cluster": "main", "replicas": 1}})) == {(1, None)}


@pytest.mark.parametrize("prefix", ["fleetwire-state.", "Staging-state."])
def test_the_rights_name_the_id_and_the_lease_of_the_ledgers_prefix(prefix):
    objects = render(EXPORTER, {"strimzi": {"cluster": "main"}, "topics": {"statePrefix": prefix}})
    [user], [role] = of_kind(objects, "KafkaUser"), of_kind(objects, "Role")
    topics = Topics(state_prefix=prefix)
    assert topics.transactional_id("east") in {name for _, name, _ in acls_of(user)}
    assert role["rules"][-1]["resourceNames"] == [topics.lease("east")]


@CHARTS
def test_alerts_name_metrics_that_exist_and_are_explained(chart):
    for part in ("toolkit", "globalhub", "rules"):
        import_module(f"fleetwire_consumers.{part}.metrics")
    import_module("fleetwire_consumers.globalhub.web.access_file")
    import_module("fleetwire_exporter.metrics")
    known = {
        each.name + ("_total" if each.type == "counter" else "") for each in REGISTRY.collect()
    }
    [rules] = of_kind(everything(chart), "PrometheusRule")
    alerts = rules["spec"]["groups"][0]["rules"]
    named = {name for alert in alerts for name in re.findall(r"fleetwire_\w+", alert["expr"])}
    assert named
    assert named <= known
    manual = (ROOT / "docs/deploy.md").read_text()
    assert not [alert["alert"] for alert in alerts if f"`{alert['alert']}`" not in manual]


@pytest.mark.parametrize(
    ("chart", "values", "named"),
    [
        (EXPORTER, {"hub": ""}, "hub"),
        (EXPORTER, {"hub": "East_1"}, "hub"),
        (EXPORTER, {"kafka": {"bootstrap": ""}}, "bootstrap"),
        (EXPORTER, {"replica": 1}, "replica"),
        (EXPORTER, {"kinds": {"Policies": True}}, "Policies"),
        (EXPORTER, {"watch": [{"apiVersion": "v1", "kind": "A", "plural": "*"}]}, "plural"),
        (EXPORTER, {"watch": [{"apiVersion": "v1", "kind": "A", "plural": "secrets"}]}, "plural"),
        (EXPORTER, {"tasks": {"retryIn": ["edge-*"]}}, "retryIn"),
        (HUB, {"rules": {"empty": {}}}, "rulebook"),
        (HUB, {"ingress": {"enabled": True}}, "ingress.host"),
        (HUB, {"alertmanager": {"urls": ["https://ada:secret@am"]}}, "urls"),
        (HUB, {"access": {"tokenSecrets": ["teams"]}}, "access.file"),
        (HUB, {"alertmanager": {"loginSecret": "pager"}}, "alertmanager.urls"),
    ],
)
def test_wrong_values_are_refused_by_name(chart, values, named):
    with pytest.raises(Refused, match=named):
        render(chart, values)


def test_the_small_images_lock_is_a_part_of_the_whole():
    def pins(name):
        return set(re.findall(r"^\S+==\S+", (ROOT / "requirements" / name).read_text(), re.M))

    base = pins("base.txt")
    assert base < pins("all.txt"), "run `make lock`"
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[-\w]+", each)[0] for each in needed} <= {p.split("==")[0] for p in base}
