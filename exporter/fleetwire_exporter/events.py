"""Makes an event of a transition, with the fields that it borrows from other objects."""

import uuid
from dataclasses import dataclass
from datetime import datetime

from fleetwire_exporter.joins import Joins
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.transitions import (
    ClusterTransition,
    PolicyFacts,
    PolicyTransition,
    Transition,
)
from fleetwire_schemas.events import ClusterEvent, Event, EventBody, ObjectReference, PolicyEvent
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import ClusterState, InstallerState, ReplicaState, State
from fleetwire_schemas.vocabulary import POLICY_REASON

_ID_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_DNS, "events.fleetwire.io")
_CONTROLLER = "fleetwire"


@dataclass(frozen=True, slots=True)
class Happening:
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

    def make(self, happening: Happening, epoch: str, now: datetime) -> Event:
        transition, state = happening.transition, happening.state
        event_id = self._id(happening, epoch)
        body: EventBody
        if isinstance(transition, ClusterTransition):
            assert isinstance(state, ClusterState | InstallerState)
            body = self._cluster_body(happening, transition, state, event_id)
        else:
            assert isinstance(state, ReplicaState)
            body = self._policy_body(happening, transition, state)
        subject = body.cluster_name or f"{happening.key.namespace}/{happening.key.name}"
        return Event(event_id, self.hub, subject, now, body)

    def _id(self, happening: Happening, epoch: str) -> str:
        transition = happening.transition
        reason = transition.reason if isinstance(transition, ClusterTransition) else POLICY_REASON
        parts = [
            self.hub,
            happening.state.uid or str(happening.key),
            reason,
            transition.occurrence.stamp,
        ]
        if transition.occurrence.counted:
            parts.append(epoch)
        return str(uuid.uuid5(_ID_NAMESPACE, "\n".join(parts)))

    def _cluster_body(
        self,
        happening: Happening,
        transition: ClusterTransition,
        state: ClusterState | InstallerState,
        event_id: str,
    ) -> ClusterEvent:
        name = happening.key.name
        cluster = self.joins.cluster_of(name, state)
        return ClusterEvent(
            leaf_hub_name=self.hub,
            cluster_name=name,
            reason=transition.reason.value,
            message=transition.message,
            created_at=happening.at,
            object=_reference(happening),
            event_namespace=happening.key.namespace or name,
            event_name=f"{name}.{event_id.replace('-', '')[:16]}",
            reporting_controller=_CONTROLLER,
            reporting_instance=self.instance,
            type="Warning" if transition.warning else "Normal",
            cluster_id=cluster.cluster_id or None,
            labels=cluster.labels,
            cloud=cluster.cloud,
            region=cluster.region,
            version=cluster.version,
            provision=transition.provision,
        )

    def _policy_body(
        self, happening: Happening, transition: PolicyTransition, state: ReplicaState
    ) -> PolicyEvent:
        cluster = self.joins.cluster(state.cluster)
        root = self.joins.root(state.policy_namespace, state.policy_name)
        own, inherited = transition.facts or PolicyFacts(), root or PolicyFacts()
        return PolicyEvent(
            leaf_hub_name=self.hub,
            cluster_name=state.cluster,
            message=transition.message,
            created_at=happening.at,
            object=_reference(happening),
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
            standards=list(own.standards or inherited.standards),
            categories=list(own.categories or inherited.categories),
            controls=list(own.controls or inherited.controls),
            cluster_labels=cluster.labels if cluster else None,
        )


def _reference(happening: Happening) -> ObjectReference:
    return ObjectReference(
        api_version=happening.kind.api_version,
        kind=happening.kind.name,
        namespace=happening.key.namespace or None,
        name=happening.key.name,
        uid=happening.state.uid,
    )
