"""How Hive itself installs or adopts a cluster, and how any install ends."""

from dataclasses import dataclass

from fleetwire.simulator.cluster_deployment import SimulatedDeployment
from fleetwire.simulator.stage import MINUTE, Script, Steps
from fleetwire.simulator.writes import Verb
from fleetwire_schemas.vocabulary import ClusterReason

PROVISIONING = ("Provisioned", "False", "Provisioning", "Cluster provision created")
_PROVISIONED = ("Provisioned", "True", "Provisioned", "Cluster is provisioned")
LIMIT_REACHED = ("InstallAttemptsLimitReached", "Install attempts limit reached")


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
    deployment.set(*PROVISIONING)
    deployment.status["installVersion"] = deployment.version
    deployment.write(Verb.STATUS)
    failure = stage.random.choice(list(deployment.site.platform.failures.items()))
    for attempt in range(fate.failures):
        yield from _begin_attempt(deployment, attempt, stage.new_uid())
        last = fate.gives_up and attempt == limit - 1
        yield stage.minutes(*fate.minutes) if last else stage.minutes(6, 20)
        yield from _fail_attempt(deployment, attempt, *failure)
    if fate.gives_up:
        give_up(deployment, *LIMIT_REACHED)
        return False
    yield from _begin_attempt(deployment, fate.failures, cluster_id)
    yield stage.minutes(*fate.minutes)
    deployment.set("ProvisionFailed", "False", "ProvisionSucceeded", "Provision succeeded")
    yield from complete(deployment)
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
    give_up(deployment, *timed_out)


def give_up(deployment: SimulatedDeployment, reason: str, message: str) -> None:
    deployment.set("ProvisionStopped", "True", reason, message)
    deployment.set("Provisioned", "False", "ProvisionStopped", "Provisioning failed terminally")
    deployment.write(Verb.STATUS, ClusterReason.PROVISION_FAILED)


def complete(deployment: SimulatedDeployment) -> Script:
    deployment.status["installedTimestamp"] = deployment.stage.stamp
    deployment.set(*_PROVISIONED)
    deployment.write(Verb.STATUS, ClusterReason.PROVISION_COMPLETED)
    deployment.spec["installed"] = True
    deployment.write(Verb.UPDATE)
    yield 5
    deployment.come_up()
