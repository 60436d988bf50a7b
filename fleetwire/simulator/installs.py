"""The ways in which a ClusterDeployment comes to be installed, or does not."""

from dataclasses import dataclass

from fleetwire.simulator.cluster_deployment import SimulatedDeployment
from fleetwire.simulator.stage import MINUTE, Script, Steps
from fleetwire.simulator.writes import Verb
from fleetwire_schemas.vocabulary import ClusterReason

_PROVISIONING = ("Provisioned", "False", "Provisioning", "Cluster provision created")
_PROVISIONED = ("Provisioned", "True", "Provisioned", "Cluster is provisioned")
_LIMIT_REACHED = ("InstallAttemptsLimitReached", "Install attempts limit reached")


@dataclass(frozen=True)
class Fate:
    """How an install goes."""

    blocked: bool = False
    """It waits, before it starts, for someone to mend a requirement."""
    failures: int = 0
    """Attempts that fail."""
    gives_up: bool = False
    """After those attempts. With none, it is the DNS zone that never becomes ready."""
    minutes: tuple[float, float] = (32, 48)
    """The least and the most that the last attempt takes."""


def adopt(deployment: SimulatedDeployment, cluster_id: str) -> Script:
    metadata = deployment.cluster_metadata(cluster_id)
    yield from deployment.create(installed=True, clusterMetadata=metadata)
    deployment.status["installedTimestamp"] = deployment.created_at
    deployment.set(*_PROVISIONED)
    deployment.come_up()


def run_installer(deployment: SimulatedDeployment, cluster_id: str, fate: Fate) -> Steps[bool]:
    """Hive runs openshift-install, and tries again up to its limit. Says whether it succeeded."""
    stage = deployment.stage
    provisioning = {
        "imageSetRef": {"name": f"img{deployment.version}-x86-64"},
        "installConfigSecretRef": {"name": f"{deployment.name}-install-config"},
    }
    limit = max(fate.failures, 1) if fate.gives_up else 3
    yield from deployment.create(provisioning=provisioning, installAttemptsLimit=limit)
    if fate.blocked:
        missing = f"ClusterImageSet img{deployment.version}-x86-64 is not available"
        deployment.set("RequirementsMet", "False", "ClusterImageSetNotFound", missing)
        deployment.write(Verb.STATUS, ClusterReason.PROVISION_BLOCKED)
        yield stage.minutes(15, 90)
    if fate.gives_up and not fate.failures:
        yield from _wait_for_dns_in_vain(deployment)
        return False
    deployment.set("RequirementsMet", "True", "AllRequirementsMet", "All requirements met")
    deployment.set("ProvisionStopped", "False", "ProvisionNotStopped", "Provision is not stopped")
    deployment.set(*_PROVISIONING)
    deployment.status["installVersion"] = deployment.version
    deployment.write(Verb.STATUS)
    failure = stage.random.choice(list(deployment.site.platform.failures.items()))
    for attempt in range(fate.failures):
        yield from _begin_attempt(deployment, attempt, stage.new_uid())
        last = fate.gives_up and attempt == limit - 1
        yield stage.minutes(*fate.minutes) if last else stage.minutes(6, 20)
        yield from _fail_attempt(deployment, attempt, *failure)
    if fate.gives_up:
        _give_up(deployment, *_LIMIT_REACHED)
        return False
    yield from _begin_attempt(deployment, fate.failures, cluster_id)
    yield stage.minutes(*fate.minutes)
    deployment.set("ProvisionFailed", "False", "ProvisionSucceeded", "Provision succeeded")
    yield from _complete(deployment)
    return True


def run_agents(deployment: SimulatedDeployment, cluster_id: str, fate: Fate) -> Steps[bool]:
    """Hive only mirrors an AgentClusterInstall, as in zero-touch provisioning."""
    stage = deployment.stage
    reference = {"group": "extensions.hive.openshift.io", "version": "v1beta1"}
    reference |= {"kind": "AgentClusterInstall", "name": deployment.name}
    yield from deployment.create(clusterInstallRef=reference)
    deployment.set(*_PROVISIONING)
    _mirror(deployment, "Completed", "False", "InstallationNotStarted", "It has not yet started")
    _mirror(deployment, "Failed", "False", "InstallationNotFailed", "It has not failed")
    _mirror(deployment, "Stopped", "False", "InstallationNotStopped", "It is waiting or running")
    yield from _find_hosts(deployment, stage.minutes(3, 6), ClusterReason.PROVISION_STARTED)
    if fate.blocked:  # a host drops out, and the start time moves when it is back
        yield from _find_hosts(deployment, stage.minutes(15, 90))
    deployment.spec["clusterMetadata"] = deployment.cluster_metadata(cluster_id)
    deployment.write(Verb.UPDATE)
    running = ("InstallationInProgress", "The installation is in progress")
    _mirror(deployment, "Completed", "False", *running)
    deployment.write(Verb.STATUS, ClusterReason.PROVISION_PROGRESS)
    yield stage.minutes(*fate.minutes)
    if fate.gives_up:
        [failure] = deployment.site.platform.failures.items()
        _mirror(deployment, "Completed", "False", *failure)
        _mirror(deployment, "Failed", "True", *failure)
        _mirror(deployment, "Stopped", "True", *failure)
        _give_up(deployment, *_LIMIT_REACHED)
        return False
    for condition in ("Completed", "Stopped"):
        _mirror(deployment, condition, "True", "InstallationCompleted", "It has completed")
    deployment.status["installVersion"] = deployment.version
    yield from _complete(deployment)
    return True


def _begin_attempt(deployment: SimulatedDeployment, attempt: int, cluster_id: str) -> Script:
    yield 1
    name = f"{deployment.name}-{attempt}-{deployment.suffix()}"
    deployment.status["provisionRef"] = {"name": name}
    deployment.status.setdefault("installStartedTimestamp", deployment.stage.stamp)
    word = ClusterReason.PROVISION_PROGRESS if attempt else ClusterReason.PROVISION_STARTED
    deployment.write(Verb.STATUS, word)
    yield 40
    deployment.spec["clusterMetadata"] = deployment.cluster_metadata(cluster_id)
    deployment.write(Verb.UPDATE)


def _fail_attempt(
    deployment: SimulatedDeployment, attempt: int, reason: str, message: str
) -> Script:
    # A failure like the last one changes no condition, and shows only when the count goes up.
    shown = deployment.set("ProvisionFailed", "True", reason, message)
    if shown:
        deployment.write(Verb.STATUS, ClusterReason.PROVISION_ATTEMPT_FAILED)
    yield 2**attempt * MINUTE
    deployment.status |= {"provisionRef": None, "installRestarts": attempt + 1}
    deployment.write(Verb.STATUS, *(() if shown else (ClusterReason.PROVISION_ATTEMPT_FAILED,)))


def _wait_for_dns_in_vain(deployment: SimulatedDeployment) -> Script:
    deployment.set("DNSNotReady", "True", "DNSNotReady", "DNS Zone not yet available")
    deployment.write(Verb.STATUS, ClusterReason.PROVISION_BLOCKED)
    yield 10 * MINUTE
    timed_out = ("DNSNotReadyTimedOut", "DNS Zone timed out in DNSNotReady state")
    deployment.set("DNSNotReady", "True", *timed_out)
    _give_up(deployment, *timed_out)


def _find_hosts(deployment: SimulatedDeployment, wait: float, *words: str) -> Script:
    too_few = "The cluster currently requires 3 agents but only 2 have registered"
    _mirror(deployment, "RequirementsMet", "False", "InsufficientAgents", too_few)
    deployment.write(Verb.STATUS)
    yield wait
    _mirror(deployment, "RequirementsMet", "True", "ClusterIsReady", "The cluster is ready")
    deployment.status["installStartedTimestamp"] = deployment.stage.stamp
    deployment.write(Verb.STATUS, *words)
    yield 40


def _mirror(deployment: SimulatedDeployment, condition: str, *state: str) -> None:
    deployment.set(f"ClusterInstall{condition}", *state)
    if condition in ("Failed", "Stopped"):
        deployment.set(f"Provision{condition}", *state)


def _give_up(deployment: SimulatedDeployment, reason: str, message: str) -> None:
    deployment.set("ProvisionStopped", "True", reason, message)
    deployment.set("Provisioned", "False", "ProvisionStopped", "Provisioning failed terminally")
    deployment.write(Verb.STATUS, ClusterReason.PROVISION_FAILED)


def _complete(deployment: SimulatedDeployment) -> Script:
    deployment.status["installedTimestamp"] = deployment.stage.stamp
    deployment.set(*_PROVISIONED)
    deployment.write(Verb.STATUS, ClusterReason.PROVISION_COMPLETED)
    deployment.spec["installed"] = True
    deployment.write(Verb.UPDATE)
    yield 5
    deployment.come_up()
