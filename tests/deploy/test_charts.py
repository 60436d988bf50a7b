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
    ADDON,
    AS_A_GO_AGENT,
    DEPLOY,
    EVERYTHING,
    EXPORTER,
    HUB,
    NO_KAFKA,
    TO_A_URL,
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
STRIMZI = {"strimzi": {"cluster": "main"}}


def kafka(**values):
    return {"kafka": {"bootstrap": "kafka:9092"} | values}


def listening(source="{ansible.eda.webhook: {host: 0.0.0.0, port: 5000}}", **values):
    runner = {"rulebook": f"- sources: [{source}]", "ports": {"hooks": 5000}}
    return {"rules": {"door": runner | values}}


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
    [exporter] = of_kind(render(EXPORTER, STRIMZI), "KafkaUser")
    assert acls_of(exporter) == documented("export")
    [agent] = of_kind(everything(EXPORTER), "KafkaUser")
    tasks = documented("export --allow-tasks") | {("topic", "fleetwire-tasks.east", "Write")}
    assert acls_of(agent) == documented("export") | tasks
    serve, rules = of_kind(everything(HUB), "KafkaUser")
    ours = ("fleetwire-alerts", "fleetwire-fleet")
    beside = {("topic", topic, operation) for topic in ours for operation in ("Write", "Create")}
    assert acls_of(serve) == documented("serve") | beside | {("topic", "fleetwire-tasks.*", "Read")}
    assert acls_of(rules) == documented("rules run") | {("topic", topic, "Read") for topic in ours}


def test_a_strimzi_users_name_is_shortened_only_where_it_would_get_no_secret():
    def name(hub, authentication="tls"):
        objects = render(EXPORTER, STRIMZI | kafka(authentication=authentication) | {"hub": hub})
        [user], [deployment] = of_kind(objects, "KafkaUser"), of_kind(objects, "Deployment")
        volumes = deployment["spec"]["template"]["spec"]["volumes"]
        assert {"secretName": user["metadata"]["name"]} in [it.get("secret") for it in volumes]
        return user["metadata"]["name"]

    assert name("a" * 45) == "fleetwire-exporter-" + "a" * 45
    assert name("a" * 63, "scram-sha-512") == "fleetwire-exporter-" + "a" * 63
    shortened = {name(hub) for hub in ("a" * 46, "a" * 47, "a" * 25 + "-" * 9 + "a" * 29)}
    assert len(shortened) == 3
    assert all(len(it) <= 64 and re.fullmatch(r"[-a-z]+a\.[0-9a-f]+", it) for it in shortened)


def test_a_login_that_strimzi_cannot_make_still_works_with_its_secrets():
    values = kafka(authentication="plain") | {"strimzi": {"cluster": "main", "resources": False}}
    [settings] = of_kind(render(EXPORTER, values), "ConfigMap")
    assert "sasl.mechanism=PLAIN\n" in settings["data"]["kafka.properties"]


@CHARTS
def test_msks_login_is_the_documented_one_under_the_accounts_role(chart):
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/fleetwire"}
    values = kafka(authentication="aws-msk-iam") | {"serviceAccount": {"annotations": role}}
    objects = render(chart, values)
    [settings], [account] = of_kind(objects, "ConfigMap"), of_kind(objects, "ServiceAccount")
    needed = (ROOT / "docs/hosted-kafka.md").read_text().split("```properties")[1].split()[:2]
    assert set(settings["data"]["kafka.properties"].split()) == {"client.id=fleetwire", *needed}
    assert account["metadata"]["annotations"] == role


def test_the_go_dialect_has_a_go_hubs_topic_and_rights():
    def made(values):
        objects = render(EXPORTER, STRIMZI | AS_A_GO_AGENT | values)
        [user] = of_kind(objects, "KafkaUser")
        return [it["spec"]["topicName"] for it in of_kind(objects, "KafkaTopic")], acls_of(user)

    acls = {("topic", "gh-status.east", "Write"), ("topic", "gh-spec", "Read")}
    assert made({}) == (["gh-status.east"], acls)
    shared = {"globalhub": {"statusTopic": "gh-status", "deployMode": "standalone"}}
    assert made(shared) == ([], {("topic", "gh-status", "Write")})
    watched = {each[2] for each in granted(render(EXPORTER, AS_A_GO_AGENT)) if each[3] == "watch"}
    assert {"managedclusters", "policies"} <= watched
    assert "applications" not in watched


def test_the_global_hub_may_read_go_agents_shared_topic_and_ask_them_for_their_state():
    agents = {"sharedTopic": True, "resync": True, "specTopic": "asks", "makeSpecTopic": True}
    objects = render(HUB, EVERYTHING[HUB] | {"goAgents": agents})
    users = zip(of_kind(objects, "KafkaUser"), of_kind(everything(HUB), "KafkaUser"), strict=True)
    shared = ("topic", Topics().shared, "Read")
    more = [acls_of(now) - acls_of(before) for now, before in users]
    assert more == [{shared, ("topic", "asks", "Write")}, {shared}]
    assert "asks" in [each["spec"]["topicName"] for each in of_kind(objects, "KafkaTopic")]
    args = container_of(of_kind(objects, "Deployment")[0])["args"]
    assert {"--resync", "--spec-topic=asks"} <= set(args)


@pytest.mark.parametrize("values", [TO_A_URL, AS_A_GO_AGENT])
def test_a_ledger_file_has_one_pod_and_a_volume_that_it_can_write_and_that_stays(values):
    def rendered(more, *flags):
        objects = render(EXPORTER, values | more, *flags)
        [deployment], [job] = of_kind(objects, "Deployment"), of_kind(objects, "Job")
        assert "persistentVolumeClaim" not in str(job)
        spec = deployment["spec"]
        pod = spec["template"]["spec"]
        [claim] = [it["persistentVolumeClaim"] for it in pod["volumes"] if it["name"] == "ledger"]
        assert spec["strategy"] == {"type": "Recreate"}
        made = [each["metadata"] for each in of_kind(objects, "PersistentVolumeClaim")]
        return spec["replicas"], pod["securityContext"].get("fsGroup"), claim["claimName"], made

    replicas, group, claim, [made] = rendered({})
    assert (replicas, group, claim) == (1, 65532, made["name"])
    assert made["annotations"] == {"helm.sh/resource-policy": "keep"}
    own = {"replicas": 0, "ledger": {"existingClaim": "mine", "fsGroup": 1000660000}}
    assert rendered(own) == (0, 1000660000, "mine", [])
    assert rendered({}, "--api-versions=security.openshift.io/v1")[1] is None


def test_a_runners_ports_are_in_its_service_and_open_to_its_peers_alone():
    def its(kind):
        named = {each["metadata"]["name"]: each for each in of_kind(everything(HUB), kind)}
        return named["fleetwire-hub-rules-triage"]

    ports = {
        each["name"]: each["containerPort"] for each in container_of(its("Deployment"))["ports"]
    }
    service, policy = its("Service")["spec"], its("NetworkPolicy")["spec"]
    served = {each["port"]: ports[each["targetPort"]] for each in service["ports"]}
    assert served == {8080: 8080, 5000: 5000, 5001: 5001}
    assert policy["podSelector"]["matchLabels"] == service["selector"]
    peers = EVERYTHING[HUB]["rules"]["triage"]["from"]
    assert policy["ingress"] == [{"ports": [{"port": 5000}, {"port": 5001}], "from": peers}]


@pytest.mark.parametrize("text", ["{not: a list}", "[1, {sources: [null, 2]}]", "[unclosed"])
def test_a_rulebook_of_the_wrong_shape_is_left_to_the_runner(text):
    maps = of_kind(render(HUB, listening(rulebook=text)), "ConfigMap")
    assert text in [each["data"].get("rulebook.yml") for each in maps]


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
        (EXPORTER, STRIMZI | kafka(authentication="plain"), "Strimzi makes tls and scram-sha-512"),
        (HUB, STRIMZI | kafka(authentication="scram-sha-256"), "Strimzi makes tls and scram"),
        (EXPORTER, STRIMZI | kafka(userSecret="a" * 65), "64 characters"),
        (HUB, STRIMZI | kafka(userSecret="a" * 60) | listening(), "64 characters"),
        (HUB, STRIMZI | kafka(userSecret="a", rulesUserSecret="a") | listening(), "must differ"),
        (HUB, STRIMZI | kafka(authentication="scram-sha-512", username="ada"), "kafka.username"),
        (HUB, kafka(authentication="aws-msk-iam", userSecret="a"), "takes no kafka.userSecret"),
        (HUB, NO_KAFKA, "kafka.bootstrap"),
        (HUB, {"schemaRegistry": {"caSecret": "a"}}, "schemaRegistry.url"),
        (HUB, {"schemaRegistry": {"url": "https://ada:secret@registry"}}, "url"),
        (EXPORTER, TO_A_URL | kafka(), "kafka.bootstrap has no meaning with to.url"),
        (EXPORTER, TO_A_URL | {"tasks": {"retryIn": ["a"]}}, "tasks has no meaning"),
        (EXPORTER, TO_A_URL | {"replicas": 2}, "one pod has at a time"),
        (EXPORTER, {"to": {"tokenSecret": "a"}}, "without to.url"),
        (EXPORTER, AS_A_GO_AGENT | {"format": "avro"}, "format has no meaning"),
        (EXPORTER, {"globalhub": {"statusTopic": "a"}}, "without dialect=globalhub"),
        (EXPORTER, kafka(userSecret="{{CLUSTER_NAME}}"), "only with addon.enabled"),
        (EXPORTER, ADDON | {"hub": "east"}, "hub has no meaning"),
        (EXPORTER, ADDON | STRIMZI, "addon.hubs"),
        (
            EXPORTER,
            ADDON | kafka(authentication="plain", userSecret="all"),
            "log in to Kafka as all",
        ),
        (EXPORTER, ADDON | kafka(properties={"sasl.password": "a"}), "sasl.password would be in"),
        (EXPORTER, ADDON | {"podAnnotations": {"a": "{{ .Data }}"}}, "OCM would erase"),
        (EXPORTER, ADDON | {"podAnnotations": {"a": "{{"}}, "OCM would erase"),
        (HUB, listening(replicas=2), "rules.door.replicas"),
        (HUB, listening("{eda.builtin.webhook: {port: 5000, token: !vault a}}"), "host: 0.0.0.0"),
        (HUB, listening("{name: a, ansible.eda.alertmanager: null}"), "host: 0.0.0.0"),
        (HUB, listening(ports={"probes": 8080}), "ports"),
        (HUB, listening(ports={"a": 5000, "b": 5000}), "twice"),
        (HUB, listening() | {"networkPolicy": {"enabled": True}}, "rules.door.from"),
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
