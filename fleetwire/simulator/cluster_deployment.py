"""A ClusterDeployment, as Hive writes it: conditions, power, and deprovisioning."""

import string

from fleetwire.simulator.conditions import Conditions
from fleetwire.simulator.sites import AZURE, BARE_METAL, RELEASES, ClusterSite
from fleetwire.simulator.stage import Resource, Script, Stage, without_empty
from fleetwire.simulator.writes import CLUSTER_DEPLOYMENT, Object, Verb
from fleetwire_schemas.vocabulary import ClusterReason

_TRUE_IS_GOOD = ("Provisioned", "RequirementsMet", "Ready")
_TRUE_IS_BAD = (
    "ProvisionFailed",
    "ProvisionStopped",
    "AuthenticationFailure",
    "DNSNotReady",
    "InstallImagesNotResolved",
    "InstallerImageResolutionFailed",
    "InstallLaunchError",
    "DeprovisionLaunchError",
    "Hibernating",
)


class SimulatedDeployment(Resource):
    """Scripts replace the values in `spec` and `status`, and never change one in place."""

    kind = CLUSTER_DEPLOYMENT
    finalizers = ("hive.openshift.io/deprovision",)

    def __init__(self, stage: Stage, site: ClusterSite, release: int) -> None:
        super().__init__(stage, site.name, site.name, site.name)
        self.site = site
        self.version = RELEASES[release].openshift
        self.spec: Object = {
            "baseDomain": site.domain,
            "clusterName": site.name,
            "installed": False,
            "platform": _platform(site),
            "pullSecretRef": {"name": f"{site.name}-pull-secret"},
        }
        self.status: Object = {}
        self._labels: Object = {}
        self._conditions = Conditions(stage, probed=True)

    def create(self, **spec: object) -> Script:
        self.spec |= spec
        self.write(Verb.CREATE)
        yield 1
        for name in (*_TRUE_IS_GOOD, *_TRUE_IS_BAD):
            self.set(name, "Unknown", "Initialized", "Condition Initialized")
        self.write(Verb.STATUS)
        labels = {"platform": self.site.platform.hive, "region": self.site.region}
        self._labels = without_empty(
            {f"hive.openshift.io/cluster-{key}": value for key, value in labels.items()}
        )
        self.write(Verb.UPDATE)
        yield 2

    def set(self, name: str, status: str, reason: str, message: str) -> bool:
        """Sets a condition for the next write, and says whether that changed it."""
        return self._conditions.set(name, status, reason, message)

    def install_conditions(self) -> list[Object]:
        """Those that are an agent install's."""
        return [it for name, it in self._conditions.items() if name.startswith("ClusterInstall")]

    def suffix(self) -> str:
        return "".join(self.stage.random.choices(string.ascii_lowercase + string.digits, k=5))

    def cluster_metadata(self, cluster_id: str) -> Object:
        return {
            "clusterID": cluster_id,
            "infraID": f"{self.name}-{self.suffix()}",
            "adminKubeconfigSecretRef": {"name": f"{self.name}-admin-kubeconfig"},
        }

    def come_up(self) -> None:
        self.status |= {"apiURL": self.site.api_url, "webConsoleURL": self.site.console_url}
        self._run()

    def hibernate(self) -> Script:
        self.spec["powerState"] = "Hibernating"
        self.write(Verb.UPDATE)
        yield 1
        self.set("Ready", "False", "StoppingOrHibernating", "Cluster is stopping or hibernating")
        self._power("Stopping", "False", "Stopping", "Stopping cluster machines")
        yield self.stage.minutes(1, 2)
        stopped = ("Hibernating", "True", "Hibernating", "Cluster is stopped")
        self._power(*stopped, ClusterReason.HIBERNATING)

    def start_machines(self) -> Script:
        self.spec["powerState"] = "Running"
        self.write(Verb.UPDATE)
        yield 1
        self.set("Ready", "False", "StartingMachines", "Starting cluster machines")
        self._power("StartingMachines", "False", "ResumingOrRunning", "Cluster is resuming")

    def finish_resuming(self) -> None:
        self._run(ClusterReason.RESUMED)

    def delete(self, *, stumble: bool) -> Script:
        """Hive tears down only what it has built in a cloud. Agents go with no condition set."""
        by_agents = "clusterInstallRef" in self.spec
        unmarked = by_agents and "installStartedTimestamp" in self.status
        self.write(Verb.DELETE, *[ClusterReason.DEPROVISION_STARTED] * unmarked)
        if "clusterMetadata" in self.spec and not by_agents:
            yield from self._deprovision(stumble)
        yield 1
        self.write(Verb.REMOVE, *[ClusterReason.DEPROVISIONED] * unmarked)

    def _deprovision(self, stumble: bool) -> Script:
        under_way = ("Provisioned", "False", "Deprovisioning", "Cluster is being deprovisioned")
        self.set(*under_way)
        self.write(Verb.STATUS, ClusterReason.DEPROVISION_STARTED)
        if stumble:
            yield 30
            rejected = "The cloud provider rejected the credentials"
            self.set("DeprovisionLaunchError", "True", "AuthenticationFailed", rejected)
            self.set("Provisioned", "False", "DeprovisionFailed", rejected)
            self.write(Verb.STATUS, ClusterReason.DEPROVISION_FAILED)
            yield self.stage.minutes(15, 60)
            self.set("DeprovisionLaunchError", "False", "AuthenticationSucceeded", "Accepted")
            self.set(*under_way)
            self.write(Verb.STATUS)
        yield self.stage.minutes(4, 10)
        self.set("Provisioned", "False", "Deprovisioned", "Cluster is deprovisioned")
        self.write(Verb.STATUS, ClusterReason.DEPROVISIONED)

    def _run(self, *words: str) -> None:
        self.set("Ready", "True", "Running", "Cluster is running")
        self._power("Running", "False", "ResumingOrRunning", "Cluster is running", *words)

    def _power(self, state: str, hibernating: str, reason: str, message: str, *words: str) -> None:
        self.status["powerState"] = state
        self.set("Hibernating", hibernating, reason, message)
        self.write(Verb.STATUS, *words)

    def content(self) -> Object:
        conditions = sorted(self._conditions.values(), key=_bad_good_unknown)
        return {
            "metadata": {"labels": self._labels},
            "spec": dict(self.spec),
            "status": without_empty(self.status | {"conditions": conditions}),
        }


def _bad_good_unknown(condition: Object) -> tuple[int, str]:
    if condition["status"] == "Unknown":
        return 2, condition["type"]
    bad = (condition["status"] == "True") == (condition["type"] in _TRUE_IS_BAD)
    return 0 if bad else 1, condition["type"]


def _platform(site: ClusterSite) -> Object:
    if site.platform is BARE_METAL:
        return {"agentBareMetal": {"agentSelector": {"matchLabels": {"cluster-name": site.name}}}}
    cloud: Object = {"region": site.region, "credentialsSecretRef": {"name": f"{site.name}-creds"}}
    if site.platform is AZURE:
        cloud["baseDomainResourceGroupName"] = "dns"
    return {site.platform.hive: cloud}
