"""One cluster's upgrade, as its ManagedClusterInfo and its curator tell it."""

import pytest

from tests.exporter.kinds.hub import reasons
from tests.exporter.kinds.stories import (
    CLUSTER_INFO,
    CURATOR,
    PREHOOK_DONE,
    at,
    curating,
    distribution,
    step,
)

INFO = CLUSTER_INFO.first
FAILURE = " Version (4.18.9;;;;) Failed - AnsibleJob ocp-2/posthookjob-x exited with an error"
POSTHOOK_FAILED = step("posthook-ansiblejob", "True", 9, reason="Job_failed")
FAILED = CURATOR.first | curating("True", 9, PREHOOK_DONE, POSTHOOK_FAILED, end=FAILURE)


def short(events):
    return [each.removeprefix("Curator") for each in reasons(events)]


@pytest.mark.parametrize(
    ("parts", "status", "healthy"),
    [
        (distribution("4.18.3"), "UpToDate", True),
        (distribution("4.18.3", availableUpdates=["4.18.9"]), "UpgradeAvailable", True),
        (distribution("4.18.3", "4.18.9", availableUpdates=["4.19.0"]), "Upgrading", None),
        (distribution("4.18.3", "4.18.9", upgradeFailed=True), "UpgradeFailed", False),
        (distribution("", "4.18.9", upgradeFailed=True), "Unknown", None),
        ({"status": {"distributionInfo": {"ocp": {}}}}, "Unknown", None),
    ],
)
def test_a_clusters_upgrade_has_one_status(whole, parts, status, healthy):
    whole.see(INFO | parts)
    state = whole.state(INFO)
    assert (state.status, state.healthy, state.cluster) == (status, healthy, "ocp-1")


def test_the_newest_updates_are_kept_in_one_order(whole):
    offered = [{"version": f"4.18.{patch}"} for patch in range(50)]
    whole.see(INFO | distribution("4.17.1", versionAvailableUpdates=offered))
    assert whole.state(INFO).fields["availableUpdates"] == [f"4.18.{n}" for n in range(49, 29, -1)]


def test_nodes_labels_and_a_blank_moment_write_nothing(whole):
    upgrading = INFO | distribution("4.18.3", "4.18.9")
    whole.see(upgrading)
    for other in (
        upgrading | {"metadata": INFO["metadata"] | {"labels": {"feature": "unreachable"}}},
        upgrading | {"status": upgrading["status"] | {"nodeList": []}},
        upgrading | {"status": {"distributionInfo": {"type": "OCP"}}},
        upgrading,
    ):
        assert (whole.see(other), whole.writes) == ([], [])
    assert reasons(whole.see(INFO | distribution("4.18.9", "4.19.1"))) == ["ClusterUpgradeStarted"]


def test_a_running_curator_shows_its_step_and_progress(whole):
    started, *_ = whole.see(CURATOR.after(1))
    state = whole.state(CURATOR.first)
    assert (state.status, state.healthy) == ("InProgress", None)
    assert (state.fields["step"], state.fields["percent"]) == ("monitor-upgrade", 12)
    assert started.body.message == "The curator's upgrade of ocp-2 to 4.18.9 has started"
    assert (started.subject, started.body.created_at.minute) == ("ocp-2", 1)


def test_a_run_that_passed_in_a_gap_gives_the_same_reasons(whole):
    whole.see(CURATOR.first)
    assert reasons(whole.see(CURATOR.after(-1))) == CURATOR.reasons


def test_the_start_outlasts_the_end_and_an_edit_of_the_spec_is_no_run(whole):
    whole.see(CURATOR.after(0), CURATOR.after(-1))
    fields = whole.state(CURATOR.first).fields
    assert (fields["startedAt"], fields["completedAt"]) == (at(1), at(42))
    edited = {"spec": {"desiredCuration": "upgrade", "upgrade": {"desiredUpdate": "4.19.0"}}}
    assert (whole.see(CURATOR.after(-1) | edited), whole.writes) == ([], [])


def test_a_failed_runs_steps_are_not_those_of_the_next(whole):
    *_, hook, failed = whole.see(FAILED)
    assert short([hook, failed]) == ["PosthookFailed", "UpgradeFailed"]
    assert (failed.body.type, failed.body.message[-20:]) == ("Warning", "exited with an error")
    again = curating("False", 20, PREHOOK_DONE, POSTHOOK_FAILED, job="b")
    assert short(whole.see(CURATOR.first | again)) == ["UpgradeStarted"]
    steps = step("prehook-ansiblejob", "True", 21, reason="Job_failed"), POSTHOOK_FAILED
    again = curating("True", 21, *steps, job="b", end=FAILURE)
    told = ["PrehookStarted", "PrehookFailed", "UpgradeFailed"]
    assert short(whole.see(CURATOR.first | again)) == told


@pytest.mark.parametrize("seen", [True, False])
def test_a_retried_posthook_is_no_second_upgrade(whole, seen):
    whole.see(FAILED)
    running = curating("False", 20, PREHOOK_DONE, step("posthook-ansiblejob", "False", 20), job="b")
    retry = CURATOR.first | running | {"operation": {"retryPosthook": "upgradePosthook"}}
    done = CURATOR.first | curating("True", 25, job="b", end=" Version (4.18.9;;;;)")
    told = whole.see(retry, done) if seen else whole.see(done)
    assert short(told) == ["PosthookStarted", "PosthookCompleted", "UpgradeCompleted"]


def test_an_install_is_no_upgrade_though_the_spec_forgets_it(whole):
    first = CURATOR.first | {"spec": {"desiredCuration": "install"}}
    assert reasons(whole.see(first | curating("False", 1, curation="install"))) == [
        "CurationStarted"
    ]
    done = first | {"spec": {}} | curating("True", 50, curation="install")
    assert reasons(whole.see(done)) == ["CurationCompleted"]


def test_a_failure_that_quotes_a_variable_does_not_publish_it(whole):
    whole.see(CURATOR.first | curating("True", 9, end=" Failed - no site called vars-marker"))
    assert "no site called" in whole.published()
    assert "marker" not in whole.published()


def test_a_restored_curators_past_is_not_told_again(whole):
    labels = {"labels": {"velero.io/restore-name": "restore"}}
    assert whole.see(FAILED | {"metadata": FAILED["metadata"] | labels}) == []
