"""Installs by Cluster API, agents and images: what is no start, no end and no failure."""

from copy import deepcopy
from datetime import datetime
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from fleetwire_schemas.ledger import decode_state, encode_state
from fleetwire_schemas.state import Condition, Mark
from tests.objects import moment

CASES = Path(__file__).parents[1] / "cases"


def case(name):
    return list(yaml.safe_load_all((CASES / f"{name}.yaml").read_text()))


def reasons(events):
    return [event.reason for event in events]


def changed(obj, *, metadata=None, spec=None, status=None, **conditions):
    obj = deepcopy(obj)
    for part, fields in ("metadata", metadata), ("spec", spec), ("status", status):
        obj[part] = obj.get(part, {}) | (fields or {})
    kept = [each for each in obj["status"].get("conditions", []) if each["type"] not in conditions]
    obj["status"]["conditions"] = kept + [
        {"type": name, "status": value, "reason": reason}
        | {"lastTransitionTime": at, "lastProbeTime": at}
        for name, (value, reason, at) in conditions.items()
    ]
    return obj


def set_clock(hub, text):
    hub.now = (datetime.fromisoformat(text) - moment(0)).total_seconds()


def as_first_released(hub, **fields):
    """Restarts on the state that the first release kept for the same object."""
    [(key, value)] = hub.topic.items()
    hub.topic[key] = encode_state(replace(decode_state(value), **fields))
    hub.restart()


# Cluster API

CREATED = "2026-03-01T10:00:00Z"
INITIALIZED = ("True", "", "2026-03-01T10:06:00Z")


def capi(version="v1beta2", **parts):
    metadata = {"name": "shop-1", "namespace": "fleet", "uid": "u1", "creationTimestamp": CREATED}
    bare = {"apiVersion": f"cluster.x-k8s.io/{version}", "kind": "Cluster", "metadata": metadata}
    return changed(bare, **parts)


def initialized(version="v1beta2", **conditions):
    return capi(
        version, status={"phase": "Provisioned"}, ControlPlaneInitialized=INITIALIZED, **conditions
    )


@pytest.mark.parametrize("name", ["first-seen-in-outage", "first-seen-failed"])
def test_a_cluster_that_was_ready_weeks_ago_has_no_install_to_end(whole, name):
    for each in case(name):
        assert whole.see(each) == []
        assert whole.phase("shop-1") == "Provisioned"


def test_nor_has_one_that_is_first_seen_when_it_has_recovered(whole):
    assert whole.see(case("first-seen-in-outage")[1]) == []


@pytest.mark.parametrize(
    ("version", "ready", "day"), [("v1beta2", "Available", "03-01"), ("v1beta1", "Ready", "04-20")]
)
def test_an_outage_of_the_control_plane_is_no_install(whole, version, ready, day):
    for status, hour in ("False", 14), ("True", 15):
        condition = {ready: (status, "", f"2026-{day}T{hour}:00:00Z")}
        assert whole.see(initialized(version, **condition)) == []


@pytest.mark.parametrize("step", [0, 1], ids=["still down", "recovered"])
def test_an_outage_that_was_stored_as_an_install_ends_in_silence(whole, step):
    down, recovered = case("first-seen-in-outage")
    whole.see(down)
    stage = Condition(status="True", reason="ControlPlaneInitialized")
    began = {"started_at": datetime.fromisoformat(CREATED), "stage": stage}
    as_first_released(whole, installed=False, installed_at=None, **began)
    assert whole.see(*[down, recovered][step:]) == []
    assert whole.phase("shop-1") == "Provisioned"


@pytest.mark.parametrize(("version", "ready"), [("v1beta2", "Available"), ("v1beta1", "Ready")])
def test_an_install_that_we_saw_take_days_completes(whole, version, ready):
    under_way = initialized(version, **{ready: ("False", "", CREATED)})
    assert reasons(whole.see(under_way)) == ["ProvisionStarted", "ProvisionProgress"]
    [done] = whole.see(changed(under_way, **{ready: ("True", "", "2026-03-04T10:00:00Z")}))
    assert (done.reason, done.body.provision.duration_seconds) == ("ProvisionCompleted", 3 * 86400)


@pytest.mark.parametrize(
    ("metadata", "paused"),
    [
        ({"finalizers": ["cluster.cluster.x-k8s.io"]}, True),
        ({"labels": {"velero.io/restore-name": "monday"}}, False),
    ],
    ids=["moved", "restored"],
)
def test_a_copy_of_a_cluster_is_no_install(whole, metadata, paused):
    endpoint = {"controlPlaneEndpoint": {"host": "api.shop-1.example"}}
    copy = capi(metadata=metadata, spec=endpoint | {"paused": paused})
    running = changed(copy, spec={"paused": False}, status={"phase": "Provisioning"})
    ready = changed(running, Available=("True", "", "2026-03-01T10:01:00Z"))
    assert whole.see(copy, running, ready) == []
    assert whole.phase("shop-1") == "Provisioned"


def test_a_hosted_cluster_that_is_restored_with_no_status_is_no_install(whole):
    annotations = {"hypershift.openshift.io/HasBeenAvailable": "true"}
    copy = capi(metadata={"annotations": annotations})
    copy |= {"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedCluster"}
    assert whole.see(copy, changed(copy, Available=("True", "", CREATED))) == []


# Holds

NOON, HALF_PAST = "2026-12-01T12:00:00Z", "2026-12-01T12:30:00Z"


def finished(install):
    done = ("True", "InstallationCompleted", HALF_PAST)
    return changed(install, status={"installedTimestamp": HALF_PAST}, ClusterInstallCompleted=done)


def running(install):
    return changed(install, ClusterInstallCompleted=("False", "InstallationInProgress", NOON))


def test_a_held_install_starts_when_it_is_released(whole):
    [held] = case("agent-on-hold")
    assert whole.see(held) == []
    assert whole.phase("sno1") == "Pending"
    whole.restart()
    started, _ = whole.see(running(held))
    assert (started.reason, started.body.created_at.hour) == ("ProvisionStarted", 12)
    [done] = whole.see(finished(held))
    assert done.body.provision.duration_seconds == 1800


def test_a_hold_that_was_lifted_unseen_leaves_the_duration_unknown(whole):
    [held] = case("agent-on-hold")
    set_clock(whole, "2026-12-02T00:00:00Z")
    _, done = whole.see(held, finished(held))
    assert (done.reason, done.body.provision.duration_seconds) == ("ProvisionCompleted", None)


def test_a_hold_that_was_stored_as_a_start_does_not_count(whole):
    [held] = case("agent-on-hold")
    whole.see(held)
    began = datetime.fromisoformat(held["status"]["installStartedTimestamp"])
    told = {"ProvisionStarted": Mark("once", 0)}
    as_first_released(whole, held=False, held_since=None, started_at=began, announced=told)
    assert whole.see(held) == []
    _, done = whole.see(running(held), finished(held))
    assert done.body.provision.duration_seconds == 1800


def test_hives_pause_holds_an_install_too(whole):
    install = running(case("agent-on-hold")[0])
    pause = {"annotations": {"hive.openshift.io/reconcile-pause": "True"}}
    assert whole.see(changed(install, metadata=pause)) == []
    assert reasons(whole.see(install)) == ["ProvisionStarted", "ProvisionProgress"]


def test_a_pause_in_the_middle_is_taken_off_the_duration(whole):
    install = capi(status={"phase": "Provisioning"})
    paused = changed(install, spec={"paused": True}, Paused=("True", "", "2026-03-01T10:05:00Z"))
    resumed = changed(install, Paused=("False", "", "2026-03-01T15:00:00Z"))
    ready = changed(resumed, Available=("True", "", "2026-03-01T15:10:00Z"))
    _, done = whole.see(install, paused, resumed, ready)
    assert done.body.provision.duration_seconds == 15 * 60


def test_a_hosted_cluster_that_is_created_paused_starts_later(whole):
    hosted = capi(spec={"pausedUntil": "true"}, ReconciliationActive=("False", "", CREATED))
    hosted |= {"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedCluster"}
    assert whole.see(hosted) == []
    [started] = whole.see(changed(hosted, ReconciliationActive=("True", "", NOON)))
    assert started.body.created_at == datetime.fromisoformat(NOON)


# Teardown


def test_an_agent_cluster_is_torn_down_though_hive_sets_no_condition(whole):
    installed, going, _ = case("agent-deleted")
    whole.see(installed)
    assert reasons(whole.see(going)) == ["DeprovisionStarted"]
    assert whole.phase("sno1") == "Deprovisioning"
    assert reasons(whole.see_deleted(going)) == ["Deprovisioned"]


@pytest.mark.parametrize(
    "parts",
    [
        {"spec": {"preserveOnDelete": True}},
        {"metadata": {"annotations": {"hive.openshift.io/relocate": "west/complete"}}},
    ],
)
def test_one_that_lives_on_is_not(whole, parts):
    installed, going = (changed(each, **parts) for each in case("agent-deleted")[:2])
    whole.see(installed)
    assert whole.see(going) == whole.see_deleted(going) == []


def test_a_deletion_that_was_stored_is_no_news(whole):
    _, going, _ = case("agent-deleted")
    whole.see(going)
    told = dict.fromkeys(["ProvisionStarted", "ProvisionCompleted"], Mark("once", 0))
    as_first_released(whole, deprovision=None, announced=told)
    assert whole.see(going) == []
    assert reasons(whole.see_deleted(going)) == ["Deprovisioned"]


# Image-based installs


def test_a_timeout_is_a_failure_that_may_recover(whole):
    under_way, timed_out = case("ibi-timeout")
    whole.see(under_way)
    assert reasons(whole.see(timed_out)) == ["ProvisionAttemptFailed"]
    assert whole.phase("sno1") == "ProvisionFailed"
    recovered = changed(finished(timed_out), ProvisionFailed=("False", "Succeeded", HALF_PAST))
    assert reasons(whole.see(recovered)) == ["ProvisionCompleted"]
    assert whole.phase("sno1") == "Provisioned"


def unmet(reason, at=NOON):
    install = case("ibi-timeout")[0] | {"status": {}}
    return changed(install, ClusterInstallRequirementsMet=("False", reason, at))


@pytest.mark.parametrize(
    "step", ["Configuration", "HostValidation", "ImageCreation", "HostConfiguration"]
)
def test_the_operators_failures_block_and_its_waits_do_not(whole, step):
    assert whole.see(unmet(f"{step}Pending")) == []
    [blocked] = whole.see(unmet(f"{step}Failed"))
    assert blocked.reason == "ProvisionBlocked"
    assert blocked.body.provision.failure_reason == f"{step}Failed"
    assert whole.see(unmet(f"{step}Failed", HALF_PAST)) == []
    as_first_released(whole, blockers={}, announced={})
    assert whole.see(unmet(f"{step}Failed", HALF_PAST)) == []
