"""The examples' own cases, and the examples without a playbook from Kafka to their target."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from fleetwire.testing import fleet_event
from fleetwire_consumers.rules.cases import run_cases
from fleetwire_consumers.rules.rulebook.variables import read_variables
from fleetwire_schemas.events import Event, PolicyEvent
from tests.rules.actions.real_alertmanager import AlertmanagerServer
from tests.rules.actions.services import Collector
from tests.rules.actions.support import AWKWARD, TOKEN
from tests.rules.examples.conftest import EXAMPLES
from tests.support import cluster_event, fleetwire

NAMES = sorted(cases.parent.name for cases in EXAMPLES.glob("*/cases.yml"))


def verdict(number, policy, transition):
    now = datetime.now(UTC)
    body = PolicyEvent(
        leaf_hub_name="hub-a",
        cluster_name="edge-1",
        policy_namespace="policies",
        policy_name=policy,
        severity="high",
        compliance="Compliant" if transition == "Compliant" else "NonCompliant",
        transition=transition,
        created_at=now,
    )
    return Event(str(number), "hub-a", "edge-1", now, body)


@pytest.mark.parametrize("name", NAMES)
def test_an_example_has_no_warning_and_its_cases_pass(name):
    folder = EXAMPLES / name
    fleetwire("rules", "check", folder / f"{name}.yml", "--vars", folder / "vars.yml", "--strict")
    results = list(run_cases([folder / "cases.yml"], read_variables(folder / "vars.yml")))
    assert results
    assert [each for each in results if not each["passed"] or "warnings" in each] == []


@pytest.mark.parametrize("name", ["day2", "recovery"])
def test_an_example_with_playbooks_has_no_warning(name):
    rulebook, variables = EXAMPLES / name / "with-playbooks.yml", EXAMPLES / name / "vars.yml"
    fleetwire("rules", "check", rulebook, "--vars", variables, "--strict")


def test_a_dry_run_needs_no_inventory_and_calls_nothing(run_example, snow):
    result = run_example("day2", [fleet_event("ClusterAdded")], "--dry-run")
    assert json.loads(result.stdout)["rule"] == "A cluster is added"
    assert not snow.requests


def test_one_cmdb_record_follows_a_cluster_until_it_is_retired(run_example, snow):
    managed = {"apiVersion": "v1", "kind": "ManagedCluster", "name": "edge-1", "uid": "1"}
    later = {"hub": "hub-b", "cluster": "renamed", "cluster_id": "own", "added_as": "stand-in"}
    added = fleet_event("ClusterAdded", hub="hub-a", cluster_id="stand-in", object=managed)
    run_example(
        "day2",
        [added, fleet_event("ClusterMoved", previous_hub="hub-a", previous_name="edge-1", **later)],
    )
    values = snow.items["stand-in"]["values"]
    assert (values["name"], values["k8s_uid"], values["install_status"]) == ("renamed", "own", "1")
    assert values["short_description"].startswith("Managed by hub-b")
    run_example("day2", [fleet_event("ClusterRetired", **later)])
    [item] = snow.items.values()
    assert (item["values"]["install_status"], item["values"]["operational_status"]) == ("7", "6")


def test_tracking_alerts_on_the_stalled_install_until_it_completes(run_example):
    def happened(cluster, reason, minutes_ago):
        at = datetime.now(UTC) - timedelta(minutes=minutes_ago)
        return cluster_event("hub-a", cluster, reason, created_at=at)

    story = [
        happened("stalled", "ProvisionStarted", 120),
        happened("quick", "ProvisionStarted", 110),
        happened("quick", "ProvisionCompleted", 70),
        happened("young", "ProvisionStarted", 10),
    ]
    with AlertmanagerServer() as alertmanager:
        run_example("tracking", story, alertmanager_url=alertmanager.url)
        assert [alert["labels"]["cluster"] for alert in alertmanager.alerts()] == ["stalled"]
        ending = [happened("stalled", "ProvisionCompleted", 0)]
        run_example("tracking", ending, alertmanager_url=alertmanager.url)
        assert not alertmanager.alerts()


def test_compliance_keeps_one_incident_for_each_violation_that_lasts(run_example, snow):
    story = [("a", "NonCompliant"), ("b", "NonCompliant"), ("c", "NonCompliant")]
    story += [("a", "Compliant"), ("b", "Removed"), ("c", "NonCompliant")]
    story += [("brief", "NonCompliant"), ("brief", "Compliant")]
    events = [verdict(number, *step) for number, step in enumerate(story)]
    run_example("compliance", events[:3])
    run_example("compliance", events[3:])
    assert [(each["short_description"], each["state"]) for each in snow.incidents] == [
        ("edge-1 violates a", "6"),
        ("edge-1 violates b", "6"),
        ("edge-1 violates c", "1"),
    ]
    assert snow.incidents[0]["urgency"] == "1"


def test_splunk_gets_every_event_in_batches(run_example):
    events = [cluster_event("hub-a", f"edge-{n}", message=AWKWARD) for n in range(100)]
    with Collector() as hec:
        run_example("splunk", events, splunk_url=hec.url, splunk_token=TOKEN)
    assert sorted(each["event"]["id"] for each in hec.indexed) == sorted(e.id for e in events)
    assert {each["event"]["data"]["message"] for each in hec.indexed} == {AWKWARD}
    assert len(hec.requests) < len(events)
