"""Hub objects for tests, changed step by step as their controllers change them.

Each is valid under the upstream CRDs. `at` is a number of seconds after `EPOCH`.
"""

import copy
from datetime import UTC, datetime, timedelta

EPOCH = datetime(2026, 3, 1, 12, tzinfo=UTC)
POLICY_PREFIX = "policy.open-cluster-management.io/"


def moment(at):
    return EPOCH + timedelta(seconds=at)


def stamp(at):
    return moment(at).strftime("%Y-%m-%dT%H:%M:%SZ")


class HubObject:
    """Every step returns the object itself, so steps chain."""

    probes = False

    def __init__(self, api_version, kind, name, namespace, spec, labels=None, uid=None):
        self.kind, self.name, self.namespace = kind, name, namespace
        self.metadata = {"name": name, "labels": labels or {}, "creationTimestamp": stamp(0)}
        self.metadata["uid"] = uid or f"uid-{kind}-{namespace}-{name}"
        if namespace:
            self.metadata["namespace"] = namespace
        self.spec, self.status = spec, {}
        self._header = {"apiVersion": api_version, "kind": kind}

    def snapshot(self):
        parts = {"metadata": self.metadata, "spec": self.spec, "status": self.status}
        return copy.deepcopy(self._header | parts)

    def condition(self, kind, status, reason, at, message=""):
        """The time of transition moves only with the status."""
        conditions = self.status.setdefault("conditions", [])
        old = next((each for each in conditions if each["type"] == kind), None)
        new = {"type": kind, "status": status, "reason": reason, "message": message or reason}
        if old and new.items() <= old.items():
            return self
        same = old and old["status"] == status
        new["lastTransitionTime"] = old["lastTransitionTime"] if same else stamp(at)
        if self.probes:
            new["lastProbeTime"] = stamp(at)
        conditions[:] = [new, *(each for each in conditions if each is not old)]
        return self

    def label(self, labels):
        """None takes a label away."""
        merged = self.metadata["labels"] | labels
        self.metadata["labels"] = {key: value for key, value in merged.items() if value is not None}
        return self

    def deleting(self, at):
        self.metadata["deletionTimestamp"] = stamp(at)
        return self

    def write(self, client):
        """Creates it on a real API server, or brings the one there up to date."""
        obj = self.snapshot()
        for owned_by_the_server in ("uid", "creationTimestamp", "deletionTimestamp"):
            obj["metadata"].pop(owned_by_the_server, None)
        if not client.exists(self.kind, self.name, self.namespace):
            return client.create(obj)
        client.replace_status(self.kind, self.name, obj["status"], self.namespace)
        changes = {"metadata": obj["metadata"], "spec": obj["spec"]}
        return client.patch(self.kind, self.name, changes, self.namespace)

    def delete(self, client):
        client.delete(self.kind, self.name, self.namespace)


class ManagedCluster(HubObject):
    def __init__(self, name="edge-1", labels=None, uid=None):
        version = "cluster.open-cluster-management.io/v1"
        super().__init__(
            version, "ManagedCluster", name, None, {"hubAcceptsClient": True}, labels, uid
        )

    def accepted(self, at, accepted=True):
        """The hub's answer to `hubAcceptsClient`."""
        reason = "HubClusterAdminAccepted" if accepted else "HubClusterAdminDenied"
        return self.condition("HubAcceptedManagedCluster", str(accepted), reason, at)

    def accepts_client(self, accepts):
        self.spec["hubAcceptsClient"] = accepts
        return self

    def taint(self, at):
        """As the hub does, in a write of its own, while the cluster is not known to be up."""
        self.spec.pop("taints", None)
        conditions = {each["type"]: each["status"] for each in self.status.get("conditions", [])}
        if conditions.get("ManagedClusterConditionAvailable") != "True":
            key = "cluster.open-cluster-management.io/unreachable"
            self.spec["taints"] = [{"key": key, "effect": "NoSelect", "timeAdded": stamp(at)}]
        return self

    def importing(self, at, reason="ManagedClusterImporting", message=""):
        return self.condition("ManagedClusterImportSucceeded", "False", reason, at, message)

    def join(self, at):
        return self.condition("ManagedClusterJoined", "True", "ManagedClusterJoined", at)

    def imported(self, at):
        return self.join(at).condition(
            "ManagedClusterImportSucceeded", "True", "ManagedClusterImported", at
        )

    def available(self, at):
        return self.condition(
            "ManagedClusterConditionAvailable", "True", "ManagedClusterAvailable", at
        )

    def silent(self, at):
        reason = "ManagedClusterLeaseUpdateStopped"
        return self.condition("ManagedClusterConditionAvailable", "Unknown", reason, at)

    def claim(self, name, value):
        others = [each for each in self.status.get("clusterClaims", []) if each["name"] != name]
        self.status["clusterClaims"] = [*others, {"name": name, "value": value}]
        return self


class ClusterDeployment(HubObject):
    probes = True

    def __init__(self, name="edge-1", uid=None, **spec):
        spec = {
            "baseDomain": "example.com",
            "clusterName": name,
            "platform": {"aws": {"region": "eu-west-1"}},
            **spec,
        }
        super().__init__("hive.openshift.io/v1", "ClusterDeployment", name, name, spec, uid=uid)

    def initialize(self, at):
        for kind in ("Provisioned", "ProvisionFailed", "ProvisionStopped", "RequirementsMet"):
            self.condition(kind, "Unknown", "Initialized", at)
        return self

    def begin_attempt(self, at):
        self.condition("Provisioned", "False", "Provisioning", at)
        self.condition("ProvisionStopped", "False", "ProvisionNotStopped", at)
        attempt = self.status.get("installRestarts", 0)
        self.status["provisionRef"] = {"name": f"{self.name}-{attempt}-abcde"}
        self.status.setdefault("installStartedTimestamp", stamp(at))
        return self

    def fail_attempt(self, at, reason="AWSEC2QuotaExceeded", message="AWS EC2 quota exceeded"):
        return self.condition("ProvisionFailed", "True", reason, at, message)

    def close_attempt(self):
        del self.status["provisionRef"]
        self.status["installRestarts"] = self.status.get("installRestarts", 0) + 1
        return self

    def give_up(self, at, reason="InstallAttemptsLimitReached"):
        self.condition("ProvisionStopped", "True", reason, at)
        return self.condition("Provisioned", "False", "ProvisionStopped", at)

    def complete(self, at):
        self.status |= {"installedTimestamp": stamp(at), "installVersion": "4.18.3"}
        self.condition("ProvisionFailed", "False", "ProvisionSucceeded", at)
        return self.condition("Provisioned", "True", "Provisioned", at)

    def mark_installed(self):
        self.spec["installed"] = True
        return self

    def power(self, state, at):
        self.status["powerState"] = state
        self.condition("Hibernating", str(state == "Hibernating"), state, at)
        return self.condition("Ready", str(state == "Running"), state, at)

    def deprovision(self, reason, at):
        return self.condition("Provisioned", "False", reason, at)


class Policy(HubObject):
    """A root; or, given a cluster, its replica there."""

    def __init__(
        self,
        name="baseline",
        cluster=None,
        templates=("config",),
        root_namespace="policies",
        uid=None,
        created=0,
    ):
        labels, namespace = {}, root_namespace
        if cluster:
            name, namespace = f"{root_namespace}.{name}", cluster
            labels = {
                POLICY_PREFIX + "root-policy": name,
                POLICY_PREFIX + "cluster-name": cluster,
                POLICY_PREFIX + "cluster-namespace": cluster,
            }
        spec = {"disabled": False, "remediationAction": "Inform"}
        super().__init__(POLICY_PREFIX + "v1", "Policy", name, namespace, spec, labels, uid)
        self.metadata["annotations"] = {POLICY_PREFIX + "standards": "NIST SP 800-53, CIS"}
        self.metadata["creationTimestamp"] = stamp(created)
        self.edit(*templates)
        self._entries = 0
        self._unlisted = {}

    @property
    def templates(self):
        definitions = (each["objectDefinition"] for each in self.spec["policy-templates"])
        return [each["metadata"]["name"] for each in definitions]

    def edit(self, *templates):
        """Gives the spec these templates. The status follows only with `sync`."""
        self.spec["policy-templates"] = [_template(each) for each in templates]
        return self

    def specify(self, **spec):
        self.spec |= spec
        return self

    def definition(self, index=0):
        return self.spec["policy-templates"][index]["objectDefinition"]

    def sync(self):
        """Lists the spec's templates. One that was there before gets its history back."""
        for each in self.status.get("details", []):
            self._unlisted[each["templateMeta"]["name"]] = each
        self.status["details"] = [
            self._unlisted.setdefault(name, {"templateMeta": {"name": name}})
            for name in self.templates
        ]
        return self._sum_up()

    def blank(self):
        """The cluster's own copy was deleted, and is made again with no past."""
        self.status, self._unlisted = {}, {}
        return self.sync()

    def inherit(self, earlier):
        """The cluster missed the end of an earlier replica, and gives this one its status."""
        self.status, self._entries = copy.deepcopy(earlier.status), earlier._entries
        return self

    def hosted_copy(self):
        """What an add-on that runs on the hub keeps there, for the cluster that it serves."""
        copied, namespace = self.snapshot(), f"klusterlet-{self.namespace}"
        copied["metadata"] |= {"namespace": namespace, "uid": f"copy-{self.metadata['uid']}"}
        copied["metadata"]["labels"][POLICY_PREFIX + "cluster-namespace"] = namespace
        return copied

    def entry(self, message, at, template="config"):
        """Adds to a template's history, and changes nothing else."""
        self._entries += 1
        nanoseconds = int(moment(at).timestamp()) * 10**9 + self._entries
        history = self.detail(template).setdefault("history", [])
        history.append(
            {
                "eventName": f"{self.name}.{nanoseconds:x}",
                "lastTimestamp": stamp(at),
                "message": message,
            }
        )
        history.sort(key=lambda each: each["eventName"], reverse=True)
        del history[10:]
        return self

    def report(self, verdict, at, template="config", text="as reported"):
        """An entry, and the verdicts that follow from it, in one write."""
        self.entry(f"{verdict}; {text}", at, template)
        self.detail(template)["compliant"] = self.detail(template)["history"][0][
            "message"
        ].partition(";")[0]
        return self._sum_up()

    def _sum_up(self):
        """With a silent template, the verdict may stay as it was."""
        verdicts = [each.get("compliant") for each in self.status["details"]]
        for decisive in ("NonCompliant", "Pending"):
            if decisive in verdicts:
                return self.overall(decisive)
        everyone_spoke = all(verdicts) and len(verdicts) == len(self.spec["policy-templates"])
        return self.overall("Compliant") if everyone_spoke else self

    def overall(self, verdict):
        self.status["compliant"] = verdict
        return self

    def detail(self, template="config"):
        details = self.status.setdefault("details", [])
        if all(each["templateMeta"]["name"] != template for each in details):
            details.append({"templateMeta": {"name": template}})
        return next(each for each in details if each["templateMeta"]["name"] == template)


def _template(name):
    definition = {
        "apiVersion": POLICY_PREFIX + "v1",
        "kind": "ConfigurationPolicy",
        "metadata": {"name": name},
        "spec": {"severity": "high" if name == "config" else "low"},
    }
    return {"objectDefinition": definition}
