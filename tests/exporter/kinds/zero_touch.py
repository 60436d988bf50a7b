"""The objects of one zero-touch install, and what their controllers write to them."""

from tests.objects import ClusterDeployment, HubObject, ManagedCluster, stamp

AGENT_SPEC = {"networking": {}, "provisionRequirements": {"controlPlaneAgents": 1}}
TEMPLATES = [{"name": "ai-cluster-templates-v1", "namespace": "siteconfig"}]
INSTANCE_SPEC = {
    "baseDomain": "example.com",
    "clusterImageSetNameRef": "openshift-4.18",
    "pullSecretRef": {"name": "secret-marker"},
    "templateRefs": TEMPLATES,
    "nodes": [],
}
_MIRRORED = ("RequirementsMet", "Completed", "Failed", "Stopped")


class AgentClusterInstall(HubObject):
    def __init__(self, name, cluster, uid=None):
        spec = AGENT_SPEC | {"clusterDeploymentRef": {"name": cluster}}
        version = "extensions.hive.openshift.io/v1beta1"
        super().__init__(version, "AgentClusterInstall", name, cluster, spec, uid=uid)

    def condition(self, kind, status, reason, at, message=""):
        """The assisted installer moves both times with any change, even of the message."""
        new = {"type": kind, "status": status, "reason": reason, "message": message or reason}
        known = self.status.get("conditions", [])
        if not any(new.items() <= each.items() for each in known):
            new |= dict.fromkeys(("lastTransitionTime", "lastProbeTime"), stamp(at))
            self.status["conditions"] = [*(each for each in known if each["type"] != kind), new]
        return self


class Site:
    """`writes` has each object as it was after each write, and whether that deleted it."""

    def __init__(self, name="sno-1"):
        self.name, self.writes = name, []
        spec = INSTANCE_SPEC | {"clusterName": name}
        spec["extraLabels"] = {"ManagedCluster": {"site": "north"}}
        version = "siteconfig.open-cluster-management.io/v1alpha1"
        self.instance = HubObject(version, "ClusterInstance", f"{name}-site", name, spec)
        self._wrote(self.instance)

    def take(self):
        taken, self.writes = self.writes, []
        return taken

    def invalid(self, at):
        self.instance.condition("ClusterInstanceValidated", "False", "Failed", at, "no pull secret")
        return self._wrote(self.instance)

    def render(self, at):
        self.instance.condition("ClusterInstanceValidated", "True", "Completed", at)
        self.agent = AgentClusterInstall(f"{self.name}-agents", self.name, uid=f"agent-{at}")
        reference = {"group": "extensions.hive.openshift.io", "version": "v1beta1"}
        reference |= {"kind": "AgentClusterInstall", "name": self.agent.name}
        platform = {"agentBareMetal": {"agentSelector": {}}}
        self.deployment = ClusterDeployment(
            self.name, f"deployment-{at}", clusterInstallRef=reference, platform=platform
        )
        self.managed = ManagedCluster(self.name, uid=f"managed-{at}")
        for each in (self.agent, self.deployment, self.managed):
            each.metadata["creationTimestamp"] = stamp(at)
        return self._wrote(self.instance, self.agent, self.deployment, self.managed)

    def insufficient(self, at, why="the host has too little memory"):
        self.agent.condition("Validated", "False", "ValidationsFailing", at, why)
        self.agent.condition("RequirementsMet", "False", "ClusterNotReady", at)
        self.agent.condition("Completed", "False", "InstallationNotStarted", at)
        self.agent.condition("Failed", "False", "InstallationNotFailed", at)
        self.agent.condition("Stopped", "False", "InstallationNotStopped", at)
        return self._reached("insufficient", at)

    def stage(self, state, at, percent=0, info=""):
        self.agent.condition("Validated", "True", "ValidationsPassing", at)
        self.agent.condition("RequirementsMet", "True", "ClusterAlreadyInstalling", at)
        self.agent.condition("Completed", "False", "InstallationInProgress", at, state)
        self.agent.status["progress"] = {"totalPercentage": percent}
        self.deployment.status.setdefault("installStartedTimestamp", stamp(at))
        return self._reached(state, at, info)

    def complete(self, at):
        self.agent.condition("RequirementsMet", "True", "ClusterInstallationStopped", at)
        self.agent.condition("Completed", "True", "InstallationCompleted", at)
        self.agent.condition("Stopped", "True", "InstallationCompleted", at)
        secret = {"adminKubeconfigSecretRef": {"name": "secret-marker"}}
        identity = {"clusterID": "0f6c1a52", "infraID": "infra"}
        self.deployment.complete(at).mark_installed().spec["clusterMetadata"] = identity | secret
        return self._reached("adding-hosts", at, provisioned=("True", "Completed"))

    def fail(self, at):
        for kind, status in (("Completed", "False"), ("Failed", "True"), ("Stopped", "True")):
            self.agent.condition(kind, status, "InstallationFailed", at, "a host timed out")
        self.deployment.fail_attempt(at, "InstallationFailed", "a host timed out").give_up(at)
        return self._reached("error", at, provisioned=("False", "Failed"))

    def cancel(self, at):
        self.agent.condition("Stopped", "True", "InstallationCancelled", at)
        self.deployment.condition("ProvisionStopped", "True", "InstallationCancelled", at)
        return self._reached("cancelled", at)

    def ask_to_reinstall(self, at, reason="InProgress"):
        self.instance.spec["reinstall"] = {"generation": "2", "preservationMode": "None"}
        request = HubObject("", "", "", "", {})
        request.condition("ReinstallRequestProcessed", "False", reason, at)
        self.instance.status["reinstall"] = request.status | {"requestStartTime": stamp(at)}
        return self._wrote(self.instance)

    def tear_down(self, at):
        for each in (self.managed, self.deployment, self.agent):
            self._wrote(each.deleting(at)).writes.append((each.snapshot(), True))
        if request := self.instance.status.get("reinstall"):
            done = {"generation": "2", "requestStartTime": request["requestStartTime"]}
            request |= {"observedGeneration": "2", "history": [done]}
            self._wrote(self.instance)
        return self

    def _reached(self, state, at, info="", provisioned=("False", "InProgress")):
        """Hive copies the agent install's conditions, and SiteConfig copies Hive's."""
        links = {"eventsURL": "https://assisted/events?api_key=token-marker"}
        self.agent.status["debugInfo"] = {"state": state, "stateInfo": info} | links
        for each in self.agent.status["conditions"]:
            if each["type"] in _MIRRORED:
                told = each["status"], each["reason"], at, each["message"]
                self.deployment.condition(f"ClusterInstall{each['type']}", *told)
        self.instance.condition("Provisioned", *provisioned, at)
        self.instance.status["deploymentConditions"] = [
            each
            for each in self.deployment.status["conditions"]
            if each["type"].startswith("ClusterInstall")
        ]
        return self._wrote(self.agent, self.deployment, self.instance)

    def _wrote(self, *objects):
        self.writes += [(each.snapshot(), False) for each in objects]
        return self


def installing(site, at=0):
    site.render(at + 60).insufficient(at + 70).insufficient(at + 80, "its clock is wrong")
    site.stage("preparing-for-installation", at + 300).stage("installing", at + 400, 10)
    return site.stage("installing", at + 500, 35)
