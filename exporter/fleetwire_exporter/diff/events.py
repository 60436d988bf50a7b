"""Makes an event of a transition, with the fields that it borrows from other objects."""

import uuid
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from fleetwire_exporter.diff.joins import Joins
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
    ObjectReference,
    PolicyBody,
    PolicyReference,
    Provision,
    ResourceEvent,
    UpgradeEvent,
)
from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.outgoing import Body, OutgoingEvent
from fleetwire_schemas.state import (
    ClusterState,
    InstallerState,
    PolicyState,
    ReplicaState,
    ResourceState,
    State,
    cluster_named,
)
from fleetwire_schemas.vocabulary import POLICY_REASON, ClusterReason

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


@dataclass(frozen=True, slots=True)
class EventMaker:
    hub: str
    instance: str
    joins: Joins

    def make(self, found: ObjectTransition, epoch: str, now: datetime) -> OutgoingEvent:
        transition, state = found.transition, found.state
        event_id = self._id(found, epoch)
        body: Body
        if isinstance(transition, PolicyTransition):
            assert isinstance(state, ReplicaState)
            body = self._policy_body(found, transition, state)
        elif isinstance(transition, ClusterTransition):
            body = self._cluster_body(found, transition, event_id)
        elif isinstance(found.kind, ClusterGroupUpgrade):
            assert isinstance(state, ResourceState)
            body = self._upgrade_body(found, transition, state, event_id)
        else:
            assert isinstance(state, ResourceState | PolicyState)
            body = self._resource_body(found, transition, state)
        return OutgoingEvent(event_id, self.hub, subject_of(body), now, body)

    def _id(self, found: ObjectTransition, epoch: str) -> str:
        transition = found.transition
        reason = POLICY_REASON if isinstance(transition, PolicyTransition) else transition.reason
        parts = [
            self.hub,
            found.state.uid or str(found.key),
            reason,
            transition.occurrence.stamp,
        ]
        if transition.occurrence.counted or REVIVED in epoch:
            parts.append(epoch)
        return str(uuid.uuid5(_ID_NAMESPACE, "\n".join(parts)))

    def _cluster_body(
        self,
        found: ObjectTransition,
        transition: ClusterTransition,
        event_id: str,
    ) -> ClusterEvent:
        name, state = found.key.name, found.state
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
            created_at=found.at,
            object=_reference(found),
            event_namespace=found.key.namespace or name,
            event_name=_event_name(name, event_id),
            reporting_controller=_CONTROLLER,
            reporting_instance=self.instance,
            type=_type(transition),
            # A Go manager on our topic would retry an event with no id for five minutes.
            cluster_id=(cluster.cluster_id if cluster else "") or as_uuid(f"{self.hub}/{name}"),
            id_claim=cluster.id_claim if cluster else None,
            labels=cluster.labels if cluster else None,
            cluster_labels=cluster.labels if cluster else None,
            previous_labels=transition.previous_labels,
            cloud=cluster.cloud if cluster else None,
            region=cluster.region if cluster else None,
            version=cluster.version if cluster else None,
            provision=self._provision(found, transition),
        )

    def _provision(
        self, found: ObjectTransition, transition: ClusterTransition
    ) -> Provision | None:
        provision = transition.provision
        if provision is None or transition.reason not in _FAILURES:
            return provision
        log = self.joins.install_log(found.key, found.state.uid, provision.attempt)
        return provision.model_copy(update={"install_log": log})

    def _resource_body(
        self,
        found: ObjectTransition,
        transition: ResourceTransition,
        state: ResourceState | PolicyState,
    ) -> ResourceEvent:
        about = transition.about or _reference(found)
        name = transition.member or (state.cluster if isinstance(state, ResourceState) else None)
        return ResourceEvent(
            leaf_hub_name=self.hub,
            cluster_name=name,
            reason=transition.reason,
            message=transition.message,
            created_at=found.at,
            object=about,
            api_version=about.api_version,
            kind=about.kind,
            namespace=about.namespace,
            name=about.name,
            previous=transition.previous,
            current=transition.current,
            type=_type(transition),
            labels=state.labels,
            cluster_labels=cluster_labels(self.joins, name),
        )

    def _upgrade_body(
        self,
        found: ObjectTransition,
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
            created_at=found.at,
            object=_reference(found),
            event_namespace=found.key.namespace,
            event_name=_event_name(found.key.name, event_id),
            reporting_controller=_CONTROLLER,
            reporting_instance=self.instance,
            type=_type(transition),
            cgu_name=found.key.name,
            event_annotations={SCOPE_ANNOTATION: "cluster" if member else "global"},
            completed_clusters=clusters_that(state, COMPLETED, member),
            timed_out_clusters=clusters_that(state, TIMED_OUT, member),
            cluster_labels=cluster_labels(self.joins, member),
        )

    def _policy_body(
        self, found: ObjectTransition, transition: PolicyTransition, state: ReplicaState
    ) -> PolicyBody[datetime]:
        cluster = self.joins.cluster(state.cluster)
        root = self.joins.root(state.policy_namespace, state.policy_name)
        own, inherited = transition.facts or _NO_FACTS, root or _NO_FACTS
        kind, key = found.kind, found.key
        return PolicyBody(
            leaf_hub_name=self.hub,
            cluster_name=state.cluster,
            reason=POLICY_REASON,
            message=transition.message,
            created_at=found.at,
            object=PolicyReference(
                kind.api_version, kind.name, key.namespace or None, key.name, state.uid
            ),
            cluster_id=(cluster.cluster_id or None) if cluster else None,
            policy_id=(root.uid or None) if root else None,
            policy_name=state.policy_name,
            policy_namespace=state.policy_namespace,
            compliance=transition.compliance,
            previous_compliance=transition.previous,
            transition=transition.transition,
            template=transition.template,
            severity=own.severity or inherited.severity,
            remediation_action=own.remediation_action or inherited.remediation_action,
            standards=own.standards or inherited.standards,
            categories=own.categories or inherited.categories,
            controls=own.controls or inherited.controls,
            cluster_labels=cluster.labels if cluster else None,
            id_claim=(cluster.id_claim or None) if cluster else None,
        )


def cluster_labels(joins: Joins, name: str | None) -> dict[str, str] | None:
    cluster = joins.cluster(name) if name else None
    return cluster.labels if cluster else None


def subject_of(body: Body) -> str:
    """The key of its record, which keeps each cluster's events in order."""
    assert body.object is not None
    return body.cluster_name or f"{body.object.namespace or ''}/{body.object.name}"


def _type(transition: ClusterTransition | ResourceTransition) -> str:
    return "Warning" if transition.warning else "Normal"


def _event_name(name: str, event_id: str) -> str:
    return f"{name}.{event_id.replace('-', '')[:16]}"


def _reference(found: ObjectTransition) -> ObjectReference:
    state = found.state
    served = state.api_version if isinstance(state, InstallerState | ResourceState) else None
    return ObjectReference(
        api_version=served or found.kind.api_version,
        kind=found.kind.name,
        namespace=found.key.namespace or None,
        name=found.key.name,
        uid=found.state.uid,
    )
