"""The loop closed: the example rulebooks as they are, with no credentials for the hub."""

import json
import re
import uuid

import pytest
import yaml

from fleetwire_consumers.rules.actions import Rejected, find_action
from fleetwire_runtime.kafka import KafkaSettings
from tests.objects import ManagedCluster
from tests.rules.actions.services import ServiceNow
from tests.rules.actions.support import TOKEN, firing, kafka_event, run
from tests.rules.examples.conftest import EXAMPLES
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire
from tests.tasks.site import LOG
from tests.tasks.test_retry import HIVE, OTHER_REGION, history


@pytest.fixture
def snow(clean_kafka):
    with ServiceNow() as server:
        yield server


def allowed_for(name):
    """As the rulebook's own comment asks."""
    return re.findall(r"--allow-tasks '(.*?)'", (EXAMPLES / name / f"{name}.yml").read_text())


def rules(site, name, snow, **changes):
    variables = yaml.safe_load((EXAMPLES / name / "vars.yml").read_text())
    login = {"servicenow_username": "robot", "servicenow_password": TOKEN}
    file = site.folder / "vars.yml"
    file.write_text(yaml.safe_dump(variables | login | {"servicenow_url": snow.url} | changes))
    rulebook = EXAMPLES / name / f"{name}.yml"
    flags = ["--kafka", site.kafka.bootstrap, "--db", site.folder / "rules.db", "--from-beginning"]
    return ["rules", "run", rulebook, "--vars", file, *flags]


def test_a_failed_install_gets_diagnostics_one_incident_and_one_retry(snow, site):
    def tasks_sent():
        there = site.tasks_topic in site.kafka.topics()
        return len(site.records("fleetwire-tasks.")) if there else 0

    site.install().write(site.client)
    site.once()
    failed = site.fail()
    labels = {"hive.openshift.io/cluster-deployment-name": site.hub}
    attempt = {"attempt": 0, "stage": "failed", "installLog": LOG}
    site.owned_by(
        failed, "ClusterProvision", "a-0", HIVE, metadata={"labels": labels}, spec=attempt
    )
    site.once()
    with Service(*rules(site, "recovery", snow, retry_install=True, retry_changes=OTHER_REGION)):
        eventually(lambda: tasks_sent() == 1, timeout=90, interval=0.3)
        with site.running(*allowed_for("recovery")):
            eventually(lambda: len(snow.incidents[0]["notes"]) == 3, timeout=90)
    [incident] = snow.incidents
    _, diagnosis, retried = incident["notes"]
    assert "ProvisionFailed: AWSEC2QuotaExceeded" in diagnosis
    assert diagnosis.splitlines()[-3:] == [
        "Attempt 1 (a-0): failed",
        "    level=info msg=Password: [redacted]",
        "    level=error msg=quota exceeded",
    ]
    assert retried.endswith("was re-created, as retry 1")
    assert site.deployment()["spec"]["platform"] == OTHER_REGION["spec"]["platform"]
    assert history(site, failed["metadata"]["resourceVersion"]) == ["DELETED", "ADDED"]
    assert tasks_sent() == 2


def test_day_2_delivers_valid_manifests_and_labels_the_cluster(snow, site):
    serve = ["serve", "--once", "--kafka", site.kafka.bootstrap, "--db", site.folder / "hub.db"]
    site.once()
    fleetwire(*serve)
    cluster_id = str(uuid.uuid4())
    labels = {"cloud": "Amazon", "clusterID": cluster_id}
    ManagedCluster(site.hub, labels).imported(1).write(site.client)
    site.once()
    fleetwire(*serve)
    fleetwire(*rules(site, "day2", snow), "--once")
    site.once(*allowed_for("day2"))
    works = {
        each["metadata"]["name"]: each["spec"]["workload"]["manifests"]
        for each in site.client.list("ManifestWork", site.hub)
    }
    assert works.keys() == {"day2-storage", "day2-agents", "day2-security", "day2-network"}
    assert works["day2-storage"][0]["parameters"] == {"type": "gp3", "encrypted": "true"}
    assert f"--tag={site.hub}.{site.hub}" in json.dumps(works["day2-agents"])
    labels = site.client.get("ManagedCluster", site.hub)["metadata"]["labels"]
    assert labels["security-baseline"] == "standard"
    assert snow.items.keys() == {cluster_id}

    for manifest in (each for work in works.values() for each in work):
        if "namespace" in manifest["metadata"]:
            manifest["metadata"]["namespace"] = site.hub
        path = site.client._path(manifest["kind"], manifest["metadata"].get("namespace"))
        manifest["metadata"]["name"] = f"{site.hub}-check"
        strictly = {"dryRun": "All", "fieldValidation": "Strict"}
        site.client.request("POST", path, manifest, params=strictly)


def test_a_repeated_firing_is_one_task_for_the_events_own_hub(site):
    event = kafka_event()
    event["meta"]["headers"]["ce_source"] = site.hub
    fired, kafka = firing(event), KafkaSettings(site.kafka.bootstrap)
    for _ in range(2):
        run("hub_task", {"task": "resync"}, fired, kafka=kafka)
    first, second = (each.value() for each in site.records("fleetwire-tasks."))
    assert first == second
    assert json.loads(first)["id"] == fired.idempotency_key
    with pytest.raises(Rejected, match="names no object"):
        run("hub_task", {"task": "diagnose"}, fired, kafka=kafka)
    with pytest.raises(Rejected, match="names no hub"):
        run("hub_task", {"task": "resync"}, firing({"i": 1}), kafka=kafka)


def test_a_dry_run_of_a_rule_shows_no_secret():
    secret = {"kind": "Secret", "stringData": {"a": "swordfish"}}
    arguments = find_action("hub_task").Arguments(task="apply", manifests=[{"items": [secret]}])
    assert "swordfish" not in arguments.model_dump_json()
