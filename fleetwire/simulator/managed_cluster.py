"""A ManagedCluster, as the hub, the agent and ACM's import controller write it."""

from fleetwire.simulator.cluster_info import ClusterInfo
from fleetwire.simulator.conditions import Conditions
from fleetwire.simulator.sites import RELEASES, TEAMS, Identity
from fleetwire.simulator.stage import MINUTE, Resource, Script, Stage, without_empty
from fleetwire.simulator.writes import MANAGED_CLUSTER, Object, Verb
from fleetwire_schemas.vocabulary import ClusterReason

LEASE_GRACE = 5 * MINUTE
"""How long the hub waits for a silent agent."""

_ACCEPTED = "HubAcceptedManagedCluster"
_AVAILABLE = "ManagedClusterConditionAvailable"
_IMPORT = "ManagedClusterImportSucceeded"
_OCM = "open-cluster-management.io"


class SimulatedManagedCluster(Resource):
    kind = MANAGED_CLUSTER
    finalizers = (f"cluster.{_OCM}/resource-cleanup", f"cluster.{_OCM}/api-resource-cleanup")

    def __init__(
        self,
        stage: Stage,
        identity: Identity,
        created_via: str | None,
        *,
        restored: bool,
    ) -> None:
        """With no `created_via` this is plain OCM, which has no import controller or claims."""
        self.site, self.release, self.cluster_id = identity
        super().__init__(stage, self.site.name, None, self.site.name)
        self.info = ClusterInfo(stage, self.name, self.release)
        self.joined = False
        self.available = False
        self._created_via = created_via
        self._claimed = False
        self._restored = restored
        self._accepted = bool(created_via)  # on plain OCM, the agent asks to be let in
        self._taint: Object | None = None
        self._labels = self._first_labels()
        self._conditions = Conditions(stage)

    def register(self) -> Script:
        self.write(Verb.CREATE)
        self._retaint("unreachable")
        yield 1 if self._accepted else 20
        self.accept()
        if self._created_via:
            self._set(_IMPORT, "False", "ManagedClusterWaitForImporting", "Wait for importing")
        self.stage.begin(self._miss_the_first_lease(), LEASE_GRACE)

    def accept(self) -> None:
        if not self._accepted:
            self._accepted = True
            self.write(Verb.UPDATE)
        self._set(_ACCEPTED, "True", "HubClusterAdminAccepted", "Accepted by hub cluster admin")

    def deny(self) -> Script:
        """The agent loses its rights at once, and the hub then waits for its lease in vain."""
        self._accepted = self.available = False
        self.write(Verb.UPDATE)
        self._set(_ACCEPTED, "False", "HubClusterAdminDenied", "Denied by hub cluster admin")
        yield LEASE_GRACE
        self.fall_silent()

    def join(self, *, stumble: bool = False) -> Script:
        if self._created_via:
            yield from self._deploy_agent(stumble)
        yield self.stage.minutes(0.5, 1.5)
        self.joined = True
        joined = "ManagedClusterJoined"
        self._conditions.set(joined, "True", joined, "Managed cluster joined")
        if self._created_via:
            self.write(Verb.STATUS)
            yield 5
            self.come_back()
        else:  # the agent's two controllers can share a write
            self._be_available(ClusterReason.IMPORTED, ClusterReason.AVAILABLE)
        clock = ("ManagedClusterClockSynced", "The cluster's clock is synced with the hub's.")
        self._set("ManagedClusterConditionClockSynced", "True", *clock)
        if self._created_via:
            yield 15
            done = ("ManagedClusterImported", "Import succeeded")
            word = ClusterReason.RESTORED if self._restored else ClusterReason.IMPORTED
            self._set(_IMPORT, "True", *done, word)
            yield 30
            self._claimed = True
            self._report_version()
            self.info.write(Verb.CREATE)

    def come_back(self, *, expected: bool = False) -> None:
        """A change that hibernation explains is `expected`, and no transition."""
        self._be_available(*() if expected else (ClusterReason.AVAILABLE,))

    def fall_silent(self, *, expected: bool = False) -> None:
        self.available = False
        words = () if expected else (ClusterReason.UNAVAILABLE,)
        message = "Registration agent stopped updating its lease."
        self._set(_AVAILABLE, "Unknown", "ManagedClusterLeaseUpdateStopped", message, *words)
        self._retaint("unreachable")

    def lose_api_server(self) -> None:
        self.available = False
        reason = "ManagedClusterKubeAPIServerUnavailable"
        message = "The kube-apiserver is not ok, status code: 503"
        self._set(_AVAILABLE, "False", reason, message, ClusterReason.UNAVAILABLE)
        self._retaint("unavailable")

    @property
    def up_to_date(self) -> bool:
        return self.release == len(RELEASES) - 1

    def upgrade(self) -> None:
        if not self.up_to_date:
            self.release += 1
            self.info.reach(self.release)
            self._report_version(ClusterReason.UPGRADED)

    def label(self, labels: dict[str, str | None], *words: str) -> None:
        """None takes one away."""
        merged = self._labels | labels
        self._labels = {key: value for key, value in merged.items() if value is not None}
        self.write(Verb.UPDATE, *words)

    def hand_to_another_team(self) -> None:
        others = [team for team in TEAMS if team != self._labels["team"]]
        self.label({"team": self.stage.random.choice(others)}, ClusterReason.LABELS_CHANGED)

    def start_detaching(self) -> Script:
        forced = "" if self.available else "Force"
        self.available = False
        self.write(Verb.DELETE, ClusterReason.DETACHING)
        yield 1
        if self._created_via:
            message = "The managed cluster is being detached now"
            self._set(_IMPORT, "False", f"ManagedCluster{forced}Detaching", message)
        self._set("Deleting", "False", "ResourceRemaining", "The cluster's resources remain.")

    def finish_detaching(self) -> None:
        self._set("Deleting", "True", "NoResource", "No resources are left.")
        if self.info.exists:
            self.info.write(Verb.REMOVE)
        self.write(Verb.REMOVE, ClusterReason.DETACHED)

    def _be_available(self, *words: str) -> None:
        self.available = True
        available = ("ManagedClusterAvailable", "Managed cluster is available")
        self._set(_AVAILABLE, "True", *available, *words)
        self._retaint(None)

    def _retaint(self, name: str | None) -> None:
        """The hub keeps placements away from a cluster that is not known to be up."""
        key = name and f"cluster.{_OCM}/{name}"
        if key != (self._taint and self._taint["key"]):
            taint = {"key": key, "effect": "NoSelect", "timeAdded": self.stage.stamp}
            self._taint = taint if key else None
            self.write(Verb.UPDATE)

    def _deploy_agent(self, stumble: bool) -> Script:
        importing = ("ManagedClusterImporting", "Importing resources are applied")
        self._set(_IMPORT, "False", *importing)
        if stumble:
            yield 30
            message = f"Try to import managed cluster, error: {self.site.api_url}: i/o timeout"
            failed = "ManagedClusterImportFailed"
            self._set(_IMPORT, "False", failed, message, ClusterReason.IMPORT_FAILED)
            yield self.stage.minutes(4, 12)
            self._set(_IMPORT, "False", *importing)

    def _miss_the_first_lease(self) -> Script:
        """The hub does not know that there is no agent yet."""
        if not self.joined and not self.deleted_at:
            self.fall_silent(expected=True)
        yield from ()

    def _report_version(self, *words: str) -> None:
        """The claims change first, and the hub then copies the version into labels."""
        self.write(Verb.STATUS, *words)
        if self._claimed:
            version = RELEASES[self.release].openshift
            labels: dict[str, str | None] = {
                "clusterID": self.cluster_id,
                "openshiftVersion": version,
                "openshiftVersion-major": version.partition(".")[0],
                "openshiftVersion-major-minor": version.rpartition(".")[0],
            }
            self.label(labels)

    def _set(self, name: str, status: str, reason: str, message: str, *words: str) -> None:
        self._conditions.set(name, status, reason, message)
        self.write(Verb.STATUS, *words)

    def content(self) -> Object:
        annotations = {"open-cluster-management/created-via": self._created_via}
        status: Object = {"conditions": list(self._conditions.values())}
        if self.joined:
            status |= {
                "version": {"kubernetes": RELEASES[self.release].kubernetes},
                "capacity": {"cpu": "48", "memory": "193273528Ki", "pods": "1500"},
                "allocatable": {"cpu": "45", "memory": "186367672Ki", "pods": "1500"},
                "clusterClaims": self._claims() if self._claimed else None,
            }
        return {
            "metadata": {"labels": self._labels, "annotations": without_empty(annotations)},
            "spec": {
                "hubAcceptsClient": self._accepted,
                "leaseDurationSeconds": 60,
                "managedClusterClientConfigs": [{"url": self.site.api_url}],
                **({"taints": [self._taint]} if self._taint else {}),
            },
            "status": without_empty(status),
        }

    def _first_labels(self) -> Object:
        site = self.site
        labels = {
            "environment": site.environment,
            "team": site.team,
            "region": site.region,
            f"cluster.{_OCM}/clusterset": site.environment,
            "velero.io/restore-name": "restore-acm" if self._restored else None,
        }
        if self._created_via:
            labels |= {"name": self.name, "cloud": site.platform.label, "vendor": "OpenShift"}
        return without_empty(labels)

    def _claims(self) -> list[Object]:
        claims = {
            "id.k8s.io": self.cluster_id,
            "id.openshift.io": self.cluster_id,
            "version.openshift.io": RELEASES[self.release].openshift,
            f"kubeversion.{_OCM}": RELEASES[self.release].kubernetes,
            f"platform.{_OCM}": self.site.platform.claim,
            f"product.{_OCM}": "OpenShift",
            f"region.{_OCM}": self.site.region,
            f"consoleurl.cluster.{_OCM}": self.site.console_url,
        }
        return [{"name": name, "value": value} for name, value in without_empty(claims).items()]
