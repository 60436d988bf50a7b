"""An install by agents: the assisted installer leads, Hive mirrors it, and SiteConfig Hive."""

from fleetwire.simulator import installs
from fleetwire.simulator.cluster_deployment import SimulatedDeployment
from fleetwire.simulator.installs import Fate
from fleetwire.simulator.stage import Script, Steps
from fleetwire.simulator.writes import AGENT_CLUSTER_INSTALL, Verb
from fleetwire.simulator.zero_touch import HOSTS, AgentClusterInstall, ClusterInstance
from fleetwire_schemas.vocabulary import ClusterReason

_STAGES = (
    # The state, its percent, and the share of the install's time that it lasts.
    ("preparing-for-installation", 0, 0.1),
    ("installing", 10, 0.15),
    ("installing", 35, 0.2),
    ("installing", 60, 0.2),
    ("finalizing", 80, 0.2),
    ("finalizing", 95, 0.15),
)


class AgentInstall:
    def __init__(self, deployment: SimulatedDeployment) -> None:
        self.instance = ClusterInstance(deployment)
        self._agents = AgentClusterInstall(deployment)
        self._deployment = deployment

    def run(self, cluster_id: str, fate: Fate) -> Steps[bool]:
        """Says whether it succeeded."""
        deployment, stage = self._deployment, self._deployment.stage
        kind = AGENT_CLUSTER_INSTALL
        reference = {"group": kind.group, "version": kind.version, "kind": kind.name}
        self._agents.write(Verb.CREATE)
        yield from deployment.create(clusterInstallRef=reference | {"name": deployment.name})
        deployment.set(*installs.PROVISIONING)
        self._set("Completed", "False", "InstallationNotStarted", "It has not yet started")
        self._set("Failed", "False", "InstallationNotFailed", "It has not failed")
        self._set("Stopped", "False", "InstallationNotStopped", "It is waiting or running")
        yield from self._find_hosts(stage.minutes(3, 6), ClusterReason.PROVISION_STARTED)
        if fate.blocked:  # a host drops out, and the start time moves when it is back
            yield from self._find_hosts(stage.minutes(15, 90), fault="A host is disconnected")
        deployment.spec["clusterMetadata"] = deployment.cluster_metadata(cluster_id)
        deployment.write(Verb.UPDATE)
        yield from self._install(fate)
        if fate.gives_up:
            [failure] = deployment.site.platform.failures.items()
            self._set("Completed", "False", *failure)
            self._set("Failed", "True", *failure)
            self._set("Stopped", "True", *failure)
            self._agents.reach("error", 60)
            installs.give_up(deployment, *installs.LIMIT_REACHED)
            self.instance.follow("error")
            return False
        for condition in ("Completed", "Stopped"):
            self._set(condition, "True", "InstallationCompleted", "It has completed")
        self._agents.reach("adding-hosts", 100)
        deployment.status["installVersion"] = deployment.version
        yield from installs.complete(deployment)
        self.instance.follow("adding-hosts")
        return True

    def remove(self) -> None:
        self._agents.write(Verb.REMOVE)
        self.instance.write(Verb.REMOVE)

    def _find_hosts(self, wait: float, *words: str, fault: str | None = None) -> Script:
        too_few = f"The cluster currently requires {HOSTS} agents but only 2 have registered"
        self._set("RequirementsMet", "False", "InsufficientAgents", too_few)
        self._agents.validate(fault)
        self._agents.reach("insufficient", 0, *[ClusterReason.PROVISION_BLOCKED] * bool(fault))
        self._mirror("insufficient")
        yield wait
        self._set("RequirementsMet", "True", "ClusterIsReady", "The cluster is ready")
        self._agents.validate(None)
        self._agents.reach("ready", 0)
        self._deployment.status["installStartedTimestamp"] = self._deployment.stage.stamp
        self._mirror("ready", *words)
        yield 40

    def _install(self, fate: Fate) -> Script:
        """One that is to fail never gets as far as its operators."""
        self._set("Completed", "False", "InstallationInProgress", "The installation is in progress")
        lasts = self._deployment.stage.minutes(*fate.minutes)
        stages = [each for each in _STAGES if not (fate.gives_up and each[0] == "finalizing")]
        whole, last = sum(share for *_, share in stages), None
        for state, percent, share in stages:
            self._agents.reach(
                state, percent, *[ClusterReason.PROVISION_PROGRESS] * (state != last)
            )
            if last is None:
                self._mirror(state, ClusterReason.PROVISION_PROGRESS)
            last = state
            yield lasts * share / whole

    def _set(self, condition: str, *state: str) -> None:
        self._deployment.set(f"ClusterInstall{condition}", *state)
        if condition in ("Failed", "Stopped"):
            self._deployment.set(f"Provision{condition}", *state)

    def _mirror(self, state: str, *words: str) -> None:
        self._deployment.write(Verb.STATUS, *words)
        self.instance.follow(state)
