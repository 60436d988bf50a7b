"""Hive's ClusterProvision: one attempt at an install. It adds to what the deployment tells."""

from collections.abc import Sequence
from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import Conditions, DiffContext, RawCondition, Shape
from fleetwire_exporter.kinds.messages import clean_tail
from fleetwire_exporter.kinds.resources.reading import Reading, Signal
from fleetwire_exporter.kinds.resources.resource import Observed, ResourceKind
from fleetwire_exporter.kinds.transitions import ClusterTransition, Transition
from fleetwire_schemas.cluster import first_known
from fleetwire_schemas.events import Provision
from fleetwire_schemas.state import ResourceState
from fleetwire_schemas.vocabulary import ClusterReason

_LABEL = "hive.openshift.io/cluster-"
_HEALTH = {"complete": True, "failed": False}


class _Reference(Shape):
    name: str = ""
    kind: str = ""
    uid: str | None = None


class _Metadata(Shape):
    labels: dict[str, str] | None = None
    owner_references: list[_Reference] | None = None


class _Spec(Shape):
    attempt: int = 0
    stage: str = ""
    cluster_deployment_ref: _Reference | None = None
    install_log: str | None = None


class _Status(Shape):
    conditions: list[RawCondition] | None = None


class _Object(Shape):
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


class ClusterProvision(ResourceKind):
    name = "ClusterProvision"
    group = "hive.openshift.io"
    version = "v1"
    plural = "clusterprovisions"
    is_cluster_part = True
    named_after_cluster = False
    page_objects = 25

    def read(self, found: dict[str, Any]) -> Reading | None:
        provision = msgspec.convert(found, _Object)
        spec, labels = provision.spec or _Spec(), provision.metadata.labels or {}
        conditions = Conditions((provision.status or _Status()).conditions)
        deployment = spec.cluster_deployment_ref or _Reference()
        cluster = deployment.name or labels.get(_LABEL + "deployment-name")
        if not cluster:
            return None
        failed, initialized = (
            conditions[f"ClusterProvision{each}"] for each in ("Failed", "Initialized")
        )
        stage = "failed" if failed.true else spec.stage or "initializing"
        owners = provision.metadata.owner_references or ()
        # The deployment tells of an attempt's beginning and end. This stage lies between them.
        under_way = Signal(
            ClusterReason.PROVISION_PROGRESS,
            f"Attempt {spec.attempt} to install {cluster} is creating the cluster",
            initialized.last_transition_time if initialized.true else None,
        )
        # Kept before the attempt is marked as failed, since the deployment's news may come first.
        log = None if stage == "complete" else spec.install_log
        return Reading(
            status=stage.capitalize(),
            healthy=_HEALTH.get(stage),
            message=(failed.message or "") if failed.true else "",
            cluster=cluster,
            fields={
                "attempt": spec.attempt,
                "stage": stage,
                "reason": failed.reason if failed.true else None,
                "platform": first_known(labels.get(_LABEL + "platform")),
                "region": first_known(labels.get(_LABEL + "region")),
                "installLog": clean_tail(log) if log else None,
                "deploymentUid": next(
                    (each.uid for each in owners if each.kind == "ClusterDeployment"), None
                ),
            },
            signals=[under_way] if stage == "provisioning" or under_way.at else [],
        )

    def diff(
        self, name: str, before: ResourceState | None, observed: Observed, context: DiffContext
    ) -> tuple[ResourceState, Sequence[Transition]]:
        state, found = super().diff(name, before, observed, context)
        provision = Provision(attempt=state.fields["attempt"], stage="Provisioning")
        return state, [
            ClusterTransition(
                ClusterReason.PROVISION_PROGRESS,
                each.occurrence,
                each.at,
                each.message,
                provision=provision,
            )
            for each in found
        ]

    def describe(self, observed: Observed, state: ResourceState) -> dict[str, Any]:
        stage = state.fields["stage"]
        shown = {
            name: state.fields.get(name) for name in ("attempt", "reason", "platform", "region")
        }
        phase = "attempt-failed" if stage == "failed" else stage
        return super().describe(observed, state) | {"phase": phase} | shown
