"""What a ClusterDeployment's status means."""

import pytest

from tests.exporter.core import Core, words
from tests.objects import ClusterDeployment, ManagedCluster, moment, stamp


def agent_install():
    reference = {
        "group": "extensions.hive.openshift.io",
        "kind": "AgentClusterInstall",
        "name": "a",
    }
    install = ClusterDeployment(clusterInstallRef=reference, platform={"agentBareMetal": {}})
    install.condition("Provisioned", "False", "Provisioning", 1)
    return install.condition("ClusterInstallRequirementsMet", "False", "InsufficientAgents", 1)


def hosts_ready(install, at):
    install.status["installStartedTimestamp"] = stamp(at)
    return install.condition("ClusterInstallRequirementsMet", "True", "ClusterIsReady", at)


def installed():
    return ClusterDeployment().begin_attempt(10).complete(2410).mark_installed()


def test_start_and_completion_take_two_writes_each_and_are_announced_once(core):
    install = ClusterDeployment()
    assert core.see(install) == core.see(install.initialize(1)) == []
    assert core.see(install.condition("Provisioned", "False", "Provisioning", 9)) == []
    assert core.phase() == "Pending"

    [started] = core.see(install.begin_attempt(10))
    assert (started.reason, started.body.created_at) == ("ProvisionStarted", moment(10))
    assert (started.body.cloud, started.body.region) == ("Amazon", "eu-west-1")
    assert core.phase() == "Provisioning"

    [completed] = core.see(install.complete(2410))
    assert (completed.reason, completed.body.created_at) == ("ProvisionCompleted", moment(2410))
    assert (completed.body.provision.duration_seconds, completed.body.version) == (2400, "4.18.3")
    assert core.see(install.mark_installed()) == []
    assert core.phase() == "Provisioned"


def test_a_failed_attempt_is_not_final_and_an_identical_second_one_is_counted(core):
    install = ClusterDeployment().begin_attempt(10)
    core.see(install)
    [first] = core.see(install.fail_attempt(100))
    assert (first.reason, first.body.type) == ("ProvisionAttemptFailed", "Warning")
    assert first.body.provision.failure_reason == "AWSEC2QuotaExceeded"
    assert core.see(install.close_attempt()) == []
    assert words(core.see(install.begin_attempt(160))) == ["ProvisionProgress"]
    assert core.see(install.fail_attempt(300)) == []  # the hub shows no change at all
    [second] = core.see(install.close_attempt())
    assert (second.reason, second.body.provision.attempt) == ("ProvisionAttemptFailed", 1)
    assert core.phase() == "Provisioning"
    assert words(core.see(install.begin_attempt(500), install.complete(900))) == [
        "ProvisionProgress",
        "ProvisionCompleted",
    ]


def test_a_different_second_failure_is_announced_at_once_and_only_once(core):
    install = ClusterDeployment().begin_attempt(10).fail_attempt(100).close_attempt()
    core.see(install), core.see(install.begin_attempt(160))
    [failed] = core.see(install.fail_attempt(300, "BootstrapFailed"))
    assert (failed.body.provision.attempt, failed.body.created_at) == (1, moment(300))
    assert core.see(install.fail_attempt(310, "BootstrapFailed", "more detail")) == []
    assert core.see(install.close_attempt()) == []


def test_an_old_failure_is_not_laid_on_the_attempt_that_is_running(core):
    install = ClusterDeployment().begin_attempt(10).fail_attempt(100).close_attempt()
    events = core.see(install.begin_attempt(160))
    assert words(events) == ["ProvisionStarted", "ProvisionAttemptFailed", "ProvisionProgress"]
    assert [event.body.provision.attempt for event in events] == [0, 0, 1]


def test_giving_up_is_final_though_the_time_of_provisioned_does_not_move(core):
    install = ClusterDeployment().begin_attempt(10).fail_attempt(100)
    core.see(install)
    [failed] = core.see(install.close_attempt().give_up(160))
    assert (failed.reason, failed.body.created_at) == ("ProvisionFailed", moment(160))
    assert failed.body.provision.failure_reason == "AWSEC2QuotaExceeded"
    assert failed.body.provision.attempt == 0
    assert core.phase() == "ProvisionFailed"
    assert words(core.see(install.deleting(200).deprovision("Deprovisioning", 200))) == [
        "DeprovisionStarted"
    ]


def test_a_final_failure_can_come_with_no_start_and_no_attempt(core):
    install = ClusterDeployment().condition("DNSNotReady", "True", "DNSNotReadyTimedOut", 5)
    assert words(core.see(install)) == ["ProvisionBlocked"]
    [failed] = core.see(install.give_up(600, "DNSNotReadyTimedOut"))
    assert (failed.reason, failed.body.provision.started_at) == ("ProvisionFailed", None)
    assert failed.body.provision.failure_reason == "DNSNotReadyTimedOut"


def test_a_hive_without_the_provisioned_condition_can_give_up_too(core):
    install = ClusterDeployment().condition(
        "ProvisionStopped", "True", "InstallAttemptsLimitReached", 9
    )
    assert words(core.see(install)) == ["ProvisionFailed"]


@pytest.mark.parametrize(
    ("condition", "bad", "good"),
    [
        ("RequirementsMet", "False", "True"),
        ("AuthenticationFailure", "True", "False"),
        ("InstallImagesNotResolved", "True", "False"),
        ("InstallerImageResolutionFailed", "True", "False"),
        ("InstallLaunchError", "True", "False"),
    ],
)
def test_each_blocker_is_announced_each_time_it_appears(core, condition, bad, good):
    install = ClusterDeployment()
    [blocked] = core.see(install.condition(condition, bad, "Cause", 5))
    assert (blocked.reason, blocked.body.provision.failure_reason) == ("ProvisionBlocked", "Cause")
    assert core.see(install.condition(condition, bad, "Cause", 6, "new words")) == []
    assert core.see(install.condition(condition, good, "Fine", 5)) == []
    assert words(core.see(install.condition(condition, bad, "Cause", 5))) == ["ProvisionBlocked"]
    assert words(core.see(install.condition(condition, bad, "Other", 7))) == ["ProvisionBlocked"]


def test_an_agent_install_starts_once_and_its_stop_is_a_success(core):
    install = agent_install()
    assert core.see(install) == []
    [started] = core.see(hosts_ready(install, 50))
    assert (started.reason, started.body.cloud) == ("ProvisionStarted", "BareMetal")
    install.condition("ClusterInstallRequirementsMet", "False", "UnapprovedAgents", 60)
    assert core.see(install) == core.see(hosts_ready(install, 70)) == []
    install.condition("ClusterInstallCompleted", "False", "InstallationInProgress", 80)
    assert words(core.see(install)) == ["ProvisionProgress"]
    assert (
        core.see(install.condition("ProvisionStopped", "True", "InstallationCompleted", 900)) == []
    )
    assert words(core.see(install.complete(900), install.mark_installed())) == [
        "ProvisionCompleted"
    ]


def test_a_failed_agent_install_is_final_and_can_fail_again_after_a_reset(core):
    install = hosts_ready(agent_install(), 50)
    core.see(install)
    [failed] = core.see(install.fail_attempt(500, "InstallationFailed").give_up(500))
    assert (failed.reason, failed.body.provision.failure_reason) == (
        "ProvisionFailed",
        "InstallationFailed",
    )
    install.condition("ProvisionStopped", "False", "ProvisionNotStopped", 600)
    assert core.see(install.condition("Provisioned", "False", "Provisioning", 600)) == []
    assert core.phase() == "Provisioning"
    assert words(core.see(install.give_up(900))) == ["ProvisionFailed"]


def test_a_cancelled_agent_install_triggers_no_clean_up(core):
    install = hosts_ready(agent_install(), 50)
    core.see(install)
    install.condition("ProvisionStopped", "True", "InstallationCancelled", 90)
    assert words(core.see(install.condition("Provisioned", "Unknown", "Error", 90))) == [
        "ProvisionBlocked"
    ]


def test_an_adopted_cluster_was_never_installed_here(core):
    adopted = ClusterDeployment(installed=True)
    assert core.see(adopted) == core.see(adopted.complete(0)) == []
    assert core.phase() == "Provisioned"
    assert words(core.see(adopted.power("Hibernating", 50))) == ["Hibernating"]


def test_an_install_that_ends_before_it_began_has_no_duration(core):
    install = ClusterDeployment().begin_attempt(3600)  # and then the hub's clock is set back
    core.see(install)
    [done] = core.see(install.complete(90))
    assert (done.reason, done.body.provision.duration_seconds) == ("ProvisionCompleted", None)


def test_hibernation_is_announced_when_reached_and_when_over(core):
    install = installed().power("Running", 2500)
    core.see(install)
    assert core.see(install.power("Stopping", 3000)) == []
    assert words(core.see(install.power("Hibernating", 3100))) == ["Hibernating"]
    assert core.see(install.power("WaitingForNodes", 4000)) == []
    assert core.phase() == "Hibernating"
    [resumed] = core.see(install.power("Running", 4300))
    assert (resumed.reason, resumed.body.created_at) == ("Resumed", moment(4300))


@pytest.mark.parametrize("comes_back", [True, False])
def test_hibernation_is_no_outage_unless_the_cluster_stays_away_afterwards(core, comes_back):
    install, cluster = installed(), ManagedCluster().imported(2500).available(2500)
    core.see(install, cluster), core.see(install.power("Hibernating", 3000))
    assert core.see(cluster.silent(3300)) == core.tick(3600) == []
    assert core.phase() == "Hibernating"
    assert words(core.see(install.power("Running", core.now))) == ["Resumed"]
    assert core.tick(60) == []
    if comes_back:
        assert core.see(cluster.available(core.now)) == []
    assert words(core.tick(300)) == ([] if comes_back else ["Unavailable"])
    assert core.tick(300) == []


@pytest.mark.parametrize(("since", "expected"), [(9000, ["Resumed"]), (2420, [])])
def test_a_cluster_first_seen_waking_resumes_unless_it_is_only_just_installed(since, expected):
    core, install = Core(baselined=False), installed().power("WaitingForNodes", since)
    core.relist(install)
    assert words(core.see(install.power("Running", since + 300))) == expected


def test_an_outage_that_begins_just_after_a_resume_is_real(core):
    install, cluster = installed(), ManagedCluster().imported(2500).available(2500)
    core.see(install, cluster, install.power("Hibernating", 3000))
    core.see(cluster.silent(3300))
    core.see(install.power("Running", core.now), cluster.available(core.now))
    assert words(core.see(cluster.silent(core.now + 30))) == ["Unavailable"]
    assert words(core.see(cluster.available(core.now + 60))) == ["Available"]


def test_deprovisioning_is_no_failure_and_its_steps_share_one_time_of_transition(core):
    install = installed()
    core.see(install)
    assert core.see(install.deleting(5000)) == []
    assert words(core.see(install.deprovision("Deprovisioning", 5001))) == ["DeprovisionStarted"]
    install.condition("DeprovisionLaunchError", "True", "AuthenticationFailed", 5010, "bad key")
    [failed] = core.see(install.deprovision("DeprovisionFailed", 5010))
    assert (failed.reason, "bad key" in failed.body.message) == ("DeprovisionFailed", True)
    assert core.see(install.deprovision("Deprovisioning", 5100)) == []
    assert core.phase() == "Deprovisioning"
    [done] = core.see_deleted(install.deprovision("Deprovisioned", 5400))
    assert (done.reason, done.body.created_at) == ("Deprovisioned", moment(5400))


def test_an_installer_that_merely_disappears_was_not_deprovisioned(core):
    core.see(installed().deleting(5000).deprovision("Deprovisioning", 5000))
    assert core.relist() == []
    assert not any(core.topic.values())


def test_the_order_of_conditions_means_nothing():
    install = ClusterDeployment().begin_attempt(10).fail_attempt(100).close_attempt().give_up(160)
    forward = Core().see(install)
    install.status["conditions"].reverse()
    assert Core().see(install) == forward


def test_an_install_log_in_a_failure_is_cut_and_redacted(core):
    log = "level=info msg=working\n" * 5000 + 'password: "hunter2"\nlevel=fatal msg=no such zone'
    _, failed = core.see(ClusterDeployment().begin_attempt(1).fail_attempt(9, "UnknownError", log))
    assert failed.body.message.endswith("no such zone")
    assert len(failed.body.message) < 2200
    assert "hunter2" not in failed.body.message + repr(core.topic)


def test_an_absurd_count_of_restarts_rebuilds_a_bounded_history(core):
    install = ClusterDeployment().begin_attempt(1)
    install.status["installRestarts"] = 2**31
    assert len(core.see(install)) <= 201
