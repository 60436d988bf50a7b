"""Makes an event of a transition, with the fields that it borrows from other objects."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec import UNSET, Struct, UnsetType, json

from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.diff.outgoing import OutgoingEvent
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kinds.resources.upgrade import (
    COMPLETED,
    SCOPE_ANNOTATION,
    TIMED_OUT,
    ClusterGroupUpgrade,
    clusters_that,
)
from fleetwire_exporter.kinds.transitions import (
    ClusterTransition,
    PolicyFacts,
    PolicyTransition,
    ResourceTransition,
    Transition,
)
from fleetwire_exporter.ledger.ledger import REVIVED
from fleetwire_schemas.cluster import Cluster
from fleetwire_schemas.events import (
    ClusterEvent,
    Event,
    EventBody,
    ObjectReference,
    PolicyEvent,
    Provision,
    ResourceEvent,
    UpgradeEvent,
)
from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import (
    ClusterState,
    InstallerState,
    ReplicaState,
    ResourceState,
    State,
    cluster_named,
)
from fleetwire_schemas.vocabulary import POLICY_REASON, ClusterReason, Compliance

_ID_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_DNS, "events.fleetwire.io")
_CONTROLLER = "fleetwire"
_NO_FACTS = PolicyFacts()
_FAILURES = (ClusterReason.PROVISION_ATTEMPT_FAILED, ClusterReason.PROVISION_FAILED)


class ObjectTransition(Struct, frozen=True, gc=False):
    """A transition, and the object that it happened to."""

    kind: AnyKind
    key: ObjectKey
    state: State
    transition: Transition
    at: datetime


class _Reference(Struct, rename="camel", gc=False):
    api_version: str
    kind: str
    namespace: str | None
    name: str
    uid: str


class _PolicyBody(Struct, rename="camel", gc=False):
    """The fields of `PolicyEvent`, in its order."""

    leaf_hub_name: str
    cluster_name: str
    reason: str
    message: str
    created_at: datetime
    object: _Reference
    cluster_id: str | None
    policy_id: str | None
    policy_name: str
    policy_namespace: str
    compliance: Compliance
    previous_compliance: Compliance | None
    transition: str | UnsetType
    template: str | None
    severity: str | None
    remediation_action: str | None
    standards: Sequence[str]
    categories: Sequence[str]
    controls: Sequence[str]
    cluster_labels: Mapping[str, str] | None
    id_claim: str | UnsetType


@dataclass(frozen=True, slots=True)
class EventMaker:
    hub: str
    instance: str
    joins: Joins

    def make(self, occurred: ObjectTransition, epoch: str, now: datetime) -> OutgoingEvent:
        transition, state = occurred.transition, occurred.state
        event_id = self._id(occurred, epoch)
        if isinstance(transition, PolicyTransition):
            assert isinstance(state, ReplicaState)
            subject = state.cluster or f"{occurred.key.namespace}/{occurred.key.name}"
            word = transition.transition or POLICY_REASON
            data = self._policy_body(occurred, transition, state)
            return OutgoingEvent(event_id, self.hub, subject, now, PolicyEvent, word, data)
        body: EventBody
        if isinstance(transition, ClusterTransition):
            body = self._cluster_body(occurred, transition, event_id)
        else:
            assert isinstance(state, ResourceState)
            if isinstance(occurred.kind, ClusterGroupUpgrade):
                body = self._upgrade_body(occurred, transition, state, event_id)
            else:
                body = self._resource_body(occurred, transition, state)
        assert body.object is not None
        subject = body.cluster_name or f"{body.object.namespace or ''}/{body.object.name}"
        return OutgoingEvent.of(Event(event_id, self.hub, subject, now, body))

    def _id(self, occurred: ObjectTransition, epoch: str) -> str:
        transition = occurred.transition
        reason = POLICY_REASON if isinstance(transition, PolicyTransition) else transition.reason
        parts = [
            self.hub,
            occurred.state.uid or str(occurred.key),
            reason,
            transition.occurrence.stamp,
        ]
        if transition.occurrence.counted or REVIVED in epoch:
            parts.append(epoch)
        return str(uuid.uuid5(_ID_NAMESPACE, "\n".join(parts)))

    def _cluster_body(
        self,
        occurred: ObjectTransition,
        transition: ClusterTransition,
        event_id: str,
    ) -> ClusterEvent:
        name, state = occurred.key.name, occurred.state
        cluster: Cluster | None
        if isinstance(state, ResourceState):
            name = state.cluster or name
            cluster = self.joins.cluster(name)
        else:
            assert isinstance(state, ClusterState | InstallerState)
            name = cluster_named(name, state)
            cluster = self.joins.cluster_of(name, state)
        return ClusterEvent(
            leaf_hub_name=self.hub,
            cluster_name=name,
            reason=transition.reason.value,
            message=transition.message,
            created_at=occurred.at,
            object=_reference(occurred),
            event_namespace=occurred.key.namespace or name,
            event_name=_event_name(name, event_id),
            reporting_controller=_CONTROLLER,
            reporting_instance=self.instance,
            type=_type(transition),
            # A Go manager on our topic would retry an event with no id for five minutes.
            cluster_id=(cluster.cluster_id if cluster else "") or as_uuid(f"{self.hub}/{name}"),
            id_claim=cluster.id_claim if cluster else None,
            labels=cluster.labels if cluster else None,
            cloud=cluster.cloud if cluster else None,
            region=cluster.region if cluster else None,
            version=cluster.version if cluster else None,
            provision=self._provision(occurred, transition),
        )

    def _provision(
        self, occurred: ObjectTransition, transition: ClusterTransition
    ) -> Provision | None:
        provision = transition.provision
        if provision is None or transition.reason not in _FAILURES:
            return provision
        log = self.joins.install_log(occurred.key, occurred.state.uid, provision.attempt)
        return provision.model_copy(update={"install_log": log})

    def _resource_body(
        self, occurred: ObjectTransition, transition: ResourceTransition, state: ResourceState
    ) -> ResourceEvent:
        about = transition.about or _reference(occurred)
        name = transition.member or state.cluster
        cluster = self.joins.cluster(name) if name else None
        return ResourceEvent(
            leaf_hub_name=self.hub,
            cluster_name=name,
            reason=transition.reason,
            message=transition.message,
            created_at=occurred.at,
            object=about,
            api_version=about.api_version,
            kind=about.kind,
            namespace=about.namespace,
            name=about.name,
            previous=transition.previous,
            current=transition.current,
            type=_type(transition),
            labels=state.labels,
            cluster_labels=cluster.labels if cluster else None,
        )

    def _upgrade_body(
        self,
        occurred: ObjectTransition,
        transition: ResourceTransition,
        state: ResourceState,
        event_id: str,
    ) -> UpgradeEvent:
        member = transition.member
        return UpgradeEvent(
            leaf_hub_name=self.hub,
            cluster_name=member,
            reason=transition.reason,
            message=transition.message,
            created_at=occurred.at,
            object=_reference(occurred),
            event_namespace=occurred.key.namespace,
            event_name=_event_name(occurred.key.name, event_id),
            reporting_controller=_CONTROLLER,
            reporting_instance=self.instance,
            type=_type(transition),
            cgu_name=occurred.key.name,
            event_annotations={SCOPE_ANNOTATION: "cluster" if member else "global"},
            completed_clusters=clusters_that(state, COMPLETED, member),
            timed_out_clusters=clusters_that(state, TIMED_OUT, member),
        )

    def _policy_body(
        self, occurred: ObjectTransition, transition: PolicyTransition, state: ReplicaState
    ) -> bytes:
        """The JSON of a `PolicyEvent`. These come in floods, so the model is left out."""
        cluster = self.joins.cluster(state.cluster)
        root = self.joins.root(state.policy_namespace, state.policy_name)
        own, inherited = transition.facts or _NO_FACTS, root or _NO_FACTS
        kind, key = occurred.kind, occurred.key
        body = _PolicyBody(
            self.hub,
            state.cluster,
            POLICY_REASON,
            transition.message,
            occurred.at,
            _Reference(kind.api_version, kind.name, key.namespace or None, key.name, state.uid),
            (cluster.cluster_id or None) if cluster else None,
            (root.uid or None) if root else None,
            state.policy_name,
            state.policy_namespace,
            transition.compliance,
            transition.previous,
            transition.transition or UNSET,
            transition.template,
            own.severity or inherited.severity,
            own.remediation_action or inherited.remediation_action,
            own.standards or inherited.standards,
            own.categories or inherited.categories,
            own.controls or inherited.controls,
            cluster.labels if cluster else None,
            (cluster.id_claim or UNSET) if cluster else UNSET,
        )
        return json.encode(body)


def _type(transition: ClusterTransition | ResourceTransition) -> str:
    return "Warning" if transition.warning else "Normal"


def _event_name(name: str, event_id: str) -> str:
    return f"{name}.{event_id.replace('-', '')[:16]}"


def _reference(occurred: ObjectTransition) -> ObjectReference:
    state = occurred.state
    served = state.api_version if isinstance(state, InstallerState | ResourceState) else None
    return ObjectReference(
        api_version=served or occurred.kind.api_version,
        kind=occurred.kind.name,
        namespace=occurred.key.namespace or None,
        name=occurred.key.name,
        uid=occurred.state.uid,
    )
