"""The records of a hub's state topic: one per watched object, and a heartbeat.

They are stored, so a field may be added with a default but never renamed or reused.
Anything else needs a new `FORMAT`, and a way to read the old one.
"""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from fleetwire_schemas.vocabulary import Compliance, Phase

FORMAT = 1


class _Record(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    pass


class Mark(_Record, frozen=True, array_like=True):
    """The latest stamp that a reason has had, and how often a stamp failed to advance."""

    stamp: str
    repeats: int


class ClusterPart(_Record, frozen=True, kw_only=True):
    """What a ManagedCluster and an installer object both say about their cluster."""

    uid: str
    phase: Phase
    since: datetime | None = None
    created_at: datetime | None = None
    labels: dict[str, str] = {}
    cloud: str | None = None
    region: str | None = None
    version: str | None = None
    announced: dict[str, Mark] = {}
    """The reasons published so far, for the exporter's own use."""


class Condition(_Record, frozen=True, kw_only=True):
    status: str
    reason: str = ""
    message: str = ""
    since: datetime | None = None


class ClusterState(ClusterPart, frozen=True, kw_only=True, tag="cluster"):
    """A ManagedCluster."""

    cluster_id: str | None = None
    """The claim `id.k8s.io`, else the label `clusterID`."""
    openshift_id: str | None = None
    """The claim `id.openshift.io`, which can differ from that."""
    console_url: str | None = None
    api_url: str | None = None
    cluster_set: str | None = None
    openshift_version: str | None = None
    joined: bool = False
    joined_at: datetime | None = None
    imported: bool = False
    importing: Condition | None = None
    availability: Condition | None = None
    available: bool | None = None
    """As last published: an outage that hibernation explains leaves it true."""
    detaching: bool = False
    detaching_at: datetime | None = None
    api_servers: tuple[str, ...] = ()
    """Each as `host:port`, and any path."""
    predates_restore: bool = False
    """It was waiting for its import already when a restore labelled it."""
    rejoined_at: datetime | None = None
    """When we saw it join the hub that it was restored to, by the broker's clock."""
    annotations: dict[str, str] | None = None
    """Only in a Go agent's place."""


class InstallFailure(_Record, frozen=True, kw_only=True):
    reason: str
    message: str = ""
    at: datetime | None = None
    first_at: datetime | None = None


class InstallerState(ClusterPart, frozen=True, kw_only=True, tag="installer"):
    """The object that installs a cluster: a ClusterDeployment, a HostedCluster or a Cluster."""

    role: Literal["installer", "request", "agent"] = "installer"
    """A ClusterInstance (`request`) and an AgentClusterInstall (`agent`) add to an installer."""
    reinstall_at: datetime | None = None
    """When a request last asked for the cluster to be installed anew."""
    api_version: str | None = None
    """Where the hub may serve the kind in more than one version."""
    cluster: str | None = None
    """The name of its ManagedCluster, where that is not its own."""
    openshift_id: str | None = None
    """The id that it gave the cluster."""
    platform: str | None = None
    agent_based: bool = False
    started_at: datetime | None = None
    installed: bool = False
    installed_at: datetime | None = None
    attempt: int = 0
    attempts_begun: int = 0
    attempts_failed: int = 0
    stage: Condition | None = None
    percent: int | None = None
    failure: InstallFailure | None = None
    """The latest failed attempt. The installer may still be retrying."""
    gave_up: InstallFailure | None = None
    blockers: dict[str, Condition] = {}
    waiting_for: str | None = None
    held: bool = False
    """A person has held or paused the install."""
    held_since: datetime | None = None
    held_seconds: int = 0
    """Of the holds that are over, and came after its start."""
    released_at: datetime | None = None
    """The end of the last hold before its start."""
    looks_adopted: bool = False
    """It may be older than its object. That counts at first sight only, and is never stored."""
    power_state: str | None = None
    hibernating: bool = False
    power_since: datetime | None = None
    resumed_at: datetime | None = None
    """By the broker's clock."""
    deprovision: Condition | None = None
    deleting_at: datetime | None = None


class PolicyDetails(_Record, frozen=True, kw_only=True):
    digest: str
    """Of all that its replicas copy, so that an edit shows."""
    description: str = ""
    labels: dict[str, str] = {}


class PolicyState(_Record, frozen=True, kw_only=True, tag="policy"):
    """A root Policy. Its verdicts per cluster are in its replicas."""

    uid: str
    compliance: Compliance = Compliance.UNKNOWN
    disabled: bool = False
    severity: str | None = None
    remediation_action: str | None = None
    standards: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    details: PolicyDetails | None = None
    """Only in a Go agent's place."""
    labels: dict[str, str] = {}
    templates_digest: str | None = None
    """None if a Go agent or an earlier release wrote it."""
    edits: int = 0
    """How many were published, for the exporter's own use."""
    written_at: datetime | None = None
    """When its spec's owners last wrote to it, by its `managedFields`."""


class TemplateState(_Record, frozen=True, array_like=True):
    verdict: Compliance | None
    declared: Compliance | None
    """What the status itself said, which can lag behind its history."""
    seen: bytes
    """Short hashes of the history entries that are published."""


class ReplicaState(_Record, frozen=True, kw_only=True, tag="replica"):
    """A replicated Policy: one root policy on one cluster."""

    uid: str
    cluster: str
    policy_namespace: str
    policy_name: str
    compliance: Compliance
    message: str = ""
    since: datetime | None = None
    templates: dict[str, TemplateState] = {}
    unexplained_changes: int = 0
    """Changes of verdict that came with no history entry, which have no stamp of their own."""
    blank_since: datetime | None = None
    """When we saw its status go blank, by the broker's clock. `compliance` is the verdict from
    before, for a while."""
    carried_over: bool = False
    """`compliance` is that of the replica from before a restore, until this one has its own."""


class ResourceState(_Record, frozen=True, kw_only=True, tag="resource"):
    """An object of any other kind. Its kind and group are in its key.

    `fields` and `members` by built-in kind (docs/kinds.md has the meanings):

    | Kind | `fields` | each of `members` also has |
    |---|---|---|
    | ClusterGroupUpgrade | policies, startedAt, completedAt, reason | policy |
    | ClusterCurator | curation, version, job, startedAt, completedAt, step, percent, hooks, … | |
    | ManagedClusterInfo | version, desiredVersion, availableUpdates | |
    | ClusterProvision | attempt, stage, reason, platform, region, installLog, deploymentUid | |
    | PolicySet | compliant, policies | |
    | ManagedClusterAddOn | available, degraded | |
    | PlacementDecision | placement | nothing more |
    | ManifestWork | applied, available, degraded, resources | |
    | MulticlusterApplicationSetReport | application, clusters | sync, health, revision |
    | Application | application, sync, health, operation, revision, destination | |
    | Subscription | application, phase, channel | |
    | SubscriptionReport | application, reportType | nothing more |
    | Rollout | phase, revision, step, aborted | |

    A field with no value is left out.
    """

    uid: str
    api_version: str
    cluster: str | None = None
    """The one cluster that it belongs to. An object that spans clusters has `members`."""
    api_server: str | None = None
    """That cluster's, where the object knows it by nothing else."""
    status: str = ""
    """One word, for display."""
    healthy: bool | None = None
    """None while that is not known, or has no meaning."""
    message: str = ""
    since: datetime | None = None
    """When `status` took its value."""
    labels: dict[str, str] = {}
    fields: dict[str, Any] = {}
    members: dict[str, dict[str, Any]] = {}
    """By cluster name. Each has `status` and `healthy`."""

    signs: dict[str, str] = {}
    """For the exporter's own use, like `announced`: how each transition's trigger last read."""
    announced: dict[str, Mark] = {}


class KeptVerdict(_Record, frozen=True, kw_only=True, tag="kept"):
    """A replica whose cluster a restore has yet to bring back. It is no part of the fleet."""

    uid: str
    replica: ReplicaState
    kept_at: datetime


State = ClusterState | InstallerState | PolicyState | ReplicaState | ResourceState | KeptVerdict


def cluster_named(name: str, state: State | None) -> str:
    """The cluster that an installer or a ManagedCluster of this name stands for."""
    return state.cluster or name if isinstance(state, InstallerState) else name


class Horizon(_Record, frozen=True, array_like=True):
    """No deleted object of a kind was created or written later than this."""

    created_at: datetime
    revision: int


class WatcherHealth(_Record, frozen=True, kw_only=True):
    status: Literal["starting", "watching", "absent", "failing"]
    """`absent` is healthy: the kind's CRD is not installed, or an optional kind is forbidden."""
    cause: str | None = None

    @property
    def healthy(self) -> bool:
        return self.status in ("watching", "absent")


class SpentFlag(_Record, frozen=True, kw_only=True):
    by_service: bool = False
    """An exporter has had it without `--once`."""
    freed_at: datetime | None = None
    """When one started without it, after which it counts again."""


class Decisions(_Record, frozen=True, kw_only=True):
    """What keeps `--rebaseline` and `--accept-deletes` from applying twice."""

    last: str = ""
    """Changes whenever one is applied."""
    spent: dict[str, SpentFlag] = {}


class Heartbeat(_Record, frozen=True, kw_only=True, tag="heartbeat"):
    """Ends every batch, and is sent alone every 15 s while nothing changes."""

    id: str
    time: datetime
    instance: str
    """The exporter process that wrote it."""
    hub_uid: str
    """The uid of the hub's kube-system namespace."""
    epoch: str
    """Changes with each new baseline, so that counters which start again make new ids."""
    count: int
    digest: str
    """With `count`, the `Tally` of the live object records up to here."""
    baselined: tuple[str, ...] = ()
    watchers: dict[str, WatcherHealth] = {}
    paused: str | None = None
    atomic: bool = False
    """Batches are transactions, so no record of the exporter's can follow the last heartbeat."""
    filtered_at: dict[str, datetime] = {}
    """For each kind, when the youngest object that a filter left out was created."""
    horizons: dict[str, Horizon] = {}
    """For each kind, what tells an object that a restore of etcd brought back from a new one."""
    lost_at: datetime | None = None
    """When the ledger was last found lost or damaged: an older task may have run unrecorded."""
    tasks_answered: dict[str, int] = {}
    """By the id of the tasks topic, an offset up to which a missing result was forgotten."""
    clock_skew: float | None = None
    """Seconds by which the hub's clock, and so `time`, is ahead of the broker's. None: unknown."""
    transactional_id: str | None = None
    """The one that wrote it, unless that is `fleetwire.<hub>`. A successor must fence it."""
    decisions: Decisions | None = None
    """None: its writer kept no record of them."""

    @property
    def healthy(self) -> bool:
        return self.paused is None and all(each.healthy for each in self.watchers.values())
