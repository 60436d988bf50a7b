"""Policy: a root in the user's namespace, and a replica of it in each cluster's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import (
    DiffContext,
    Json,
    Kind,
    Metadata,
    Shape,
    kept_labels,
    word,
)
from fleetwire_exporter.kinds.policies.compliance import (
    BLANK_GRACE,
    Replica,
    diff_replica,
    verdict_named,
)
from fleetwire_exporter.kinds.policies.edits import (
    Root,
    deletion,
    diff_root,
    spec_written_at,
    templates_digest,
    watched_fields,
)
from fleetwire_exporter.kinds.policies.history import RawHistoryEntry
from fleetwire_exporter.kinds.policies.template import Template
from fleetwire_exporter.kinds.transitions import (
    Occurrence,
    PolicyFacts,
    PolicyTransition,
    Transition,
)
from fleetwire_schemas.state import PolicyState, ReplicaState
from fleetwire_schemas.vocabulary import POLICY_REMOVED, Compliance

_PREFIX = "policy.open-cluster-management.io/"
_ROOT_LABEL = _PREFIX + "root-policy"
_SEVERITIES = ("low", "medium", "high", "critical")
MAX_ANNOTATION_ITEMS = 64
_NULL = msgspec.Raw(b"null")
_REMEMBERED_BYTES = 16 * 1024
_CLUSTER_LABEL = _PREFIX + "cluster-name"

_NoObject = str | float | bool | list[Any] | None


class _Annotations(Shape, rename=lambda field: _PREFIX + field):
    standards: str | None = None
    categories: str | None = None
    controls: str | None = None


class _AnnotatedMetadata(Shape):
    annotations: _Annotations | None = None


class _Named(Shape):
    name: Any = None


class _DefinitionAnnotations(Shape, rename=lambda field: _PREFIX + field):
    severity: Any = None


class _DefinitionMetadata(_Named):
    annotations: _DefinitionAnnotations | _NoObject = None


class _DefinitionSpec(Shape):
    severity: Any = None  # no schema checks what is inside a template
    remediation_action: Any = None


class _Definition(Shape):
    metadata: _DefinitionMetadata | _NoObject = None
    spec: _DefinitionSpec | _NoObject = None


class _SpecTemplate(Shape):
    object_definition: _Definition | None = None


class _Spec(Shape):
    disabled: bool | None = None
    remediation_action: str | None = None
    templates: list[_SpecTemplate] | None = msgspec.field(default=None, name="policy-templates")


class _Detail(Shape):
    template_meta: _Named | None = None
    compliant: str | None = None
    history: list[RawHistoryEntry] | None = None


class _ClusterStatus(Shape):
    clustername: str = ""
    compliant: str | None = None


class _Status(Shape):
    compliant: str | None = None
    details: list[_Detail] | None = None
    status: list[_ClusterStatus] | None = None


class _Copied(Shape):
    """What is the same in a root and in its replicas."""

    metadata: _AnnotatedMetadata
    spec: _Spec | None = None


class _RawMetadata(Shape):
    annotations: msgspec.Raw = _NULL
    managed_fields: msgspec.Raw = _NULL


class _Object(Shape):
    metadata: _RawMetadata
    spec: msgspec.Raw = _NULL
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Object).decode
_decode_copied = msgspec.json.Decoder(_Copied).decode


@dataclass(frozen=True, slots=True)
class _Demands:
    facts: PolicyFacts
    plain_facts: PolicyFacts
    disabled: bool
    template_count: int
    """Those of one name count as one."""
    severities: dict[str, str | None]
    """By template."""


class Policy(Kind[Root | Replica, PolicyState | ReplicaState]):
    name = "Policy"
    group = "policy.open-cluster-management.io"
    version = "v1"
    plural = "policies"
    listed_first = f"!{_ROOT_LABEL}"

    def reduce(self, metadata: Metadata, raw: Json) -> Root | Replica | None:
        policy = _decode(raw)
        status, demands = policy.status or _Status(), _demands_of(policy)
        verdict = verdict_named(status.compliant)
        root = _root_of(metadata)
        if root is None:
            state = PolicyState(
                uid=metadata.uid,
                compliance=verdict or Compliance.UNKNOWN,
                disabled=demands.disabled,
                labels=kept_labels(metadata),
                templates_digest=templates_digest(policy.spec),
                written_at=spec_written_at(policy.metadata.managed_fields),
                **msgspec.structs.asdict(demands.facts),
            )
            clusters = status.status or []
            violating = [each.clustername for each in clusters if each.compliant == "NonCompliant"]
            return Root(state, metadata.creation_timestamp, violating, demands.plain_facts)
        cluster = (metadata.labels or {}).get(_CLUSTER_LABEL) or metadata.namespace or ""
        if is_hosted_copy(metadata.namespace, cluster):
            return None
        return Replica(
            uid=metadata.uid,
            cluster=cluster,
            policy_namespace=root[0],
            policy_name=root[1],
            created_at=metadata.creation_timestamp,
            verdict=verdict,
            templates=_templates(status, demands),
            template_count=demands.template_count,
            facts=demands.facts,
        )

    def diff(
        self,
        name: str,
        before: PolicyState | ReplicaState | None,
        observed: Root | Replica,
        context: DiffContext,
    ) -> tuple[PolicyState | ReplicaState, Sequence[Transition]]:
        if isinstance(observed, Root):
            known = before if isinstance(before, PolicyState) else None
            return diff_root(name, known, observed, context.hub_uid)
        return diff_replica(before if isinstance(before, ReplicaState) else None, observed, context)

    def vanish(self, name: str, before: PolicyState | ReplicaState) -> Sequence[Transition]:
        if isinstance(before, PolicyState):
            return [deletion(name, before)]
        removal = PolicyTransition(
            occurrence=Occurrence(POLICY_REMOVED),
            at=None,
            message=f"The policy no longer applies to {before.cluster}",
            compliance=Compliance.UNKNOWN,  # a removal is no recovery, and no new violation
            previous=before.compliance,
            transition=POLICY_REMOVED,
        )
        return [removal]

    def to_recheck(
        self, observed: Root | Replica | None, state: PolicyState | ReplicaState
    ) -> Root | Replica | None:
        """A verdict outlasts a blank status only for a while. Every start lists these again."""
        return observed if isinstance(state, ReplicaState) and state.blank_since else None

    def is_due(self, state: PolicyState | ReplicaState, context: DiffContext) -> bool:
        since = state.blank_since if isinstance(state, ReplicaState) else None
        return since is not None and since + BLANK_GRACE <= context.now.broker

    def describe(
        self, observed: Root | Replica, state: PolicyState | ReplicaState
    ) -> dict[str, Any]:
        if isinstance(observed, Root):
            assert isinstance(state, PolicyState)
            return {
                "role": "root",
                "compliance": state.compliance,
                **watched_fields(state),
                "standards": state.standards,
                "categories": state.categories,
                "controls": state.controls,
                "nonCompliantClusters": observed.non_compliant_clusters,
            }
        assert isinstance(state, ReplicaState)
        return {
            "role": "replicated",
            "cluster": state.cluster,
            "policyNamespace": state.policy_namespace,
            "policyName": state.policy_name,
            "compliance": state.compliance,
            "violatedTemplates": [
                name
                for name, template in state.templates.items()
                if template.verdict is Compliance.NON_COMPLIANT
            ],
            "message": state.message,
            "since": state.since,
            "severity": observed.facts.severity,
        }

    def namespaces_of(self, metadata: Metadata) -> set[str]:
        root = _root_of(metadata)
        return super().namespaces_of(metadata) | ({root[0]} if root else set())


def is_hosted_copy(namespace: str | None, cluster: str) -> bool:
    """An add-on that runs on the hub keeps its copies there, outside the cluster's namespace."""
    return bool(namespace) and namespace != cluster


def _root_of(metadata: Metadata) -> tuple[str, str] | None:
    """A replica's root, as namespace and name. A name may hold dots; a namespace cannot."""
    namespace, dot, name = (metadata.labels or {}).get(_ROOT_LABEL, "").partition(".")
    return (namespace, name) if dot else None


def _lowered(value: object) -> str | None:
    return word(value).lower() if isinstance(value, str) and value else None


def _demands_of(policy: _Object) -> _Demands:
    """A root's replicas all have its spec, and reading that would be a sixth of their cost."""
    copied = b'{"metadata":{"annotations":%b},"spec":%b}' % (
        policy.metadata.annotations,
        policy.spec,
    )
    return _read_before(copied) if len(copied) <= _REMEMBERED_BYTES else _read_demands(copied)


def _read_demands(copied: bytes) -> _Demands:
    policy = _decode_copied(copied)
    spec = policy.spec or _Spec()
    definitions = _definitions(spec)
    return _Demands(
        _facts(policy, spec, definitions),
        _facts(policy, spec, _plain_definitions(spec)),
        bool(spec.disabled),
        len(definitions),
        {name: _lowered(each.severity) for name, each in definitions.items()},
    )


_read_before = lru_cache(maxsize=512)(_read_demands)


def _definitions(spec: _Spec) -> dict[str, _DefinitionSpec]:
    definitions: dict[str, _DefinitionSpec] = {}
    for index, template in enumerate(spec.templates or ()):
        definition = template.object_definition or _Definition()
        own = definition.spec if isinstance(definition.spec, _DefinitionSpec) else _DefinitionSpec()
        # Other projects' kinds, such as Gatekeeper's constraints, have no field for a severity.
        annotated = getattr(getattr(definition.metadata, "annotations", None), "severity", None)
        name = _name_of(template, index)
        earlier = definitions.get(name, _DefinitionSpec())
        definitions[name] = _DefinitionSpec(
            own.severity or annotated or earlier.severity,
            own.remediation_action or earlier.remediation_action,
        )
    return definitions


def _plain_definitions(spec: _Spec) -> dict[str, _DefinitionSpec]:
    """Only what a spec itself says, and of the templates of one name only the last."""
    return {
        _name_of(template, index): template.object_definition.spec
        for index, template in enumerate(spec.templates or ())
        if template.object_definition
        and isinstance(template.object_definition.spec, _DefinitionSpec)
    }


def _name_of(template: _SpecTemplate, index: int) -> str:
    """As the status lists it."""
    metadata = template.object_definition and template.object_definition.metadata
    return word(str(getattr(metadata, "name", None) or f"template-{index}"))


def _facts(policy: _Copied, spec: _Spec, definitions: dict[str, _DefinitionSpec]) -> PolicyFacts:
    annotations = policy.metadata.annotations or _Annotations()
    severities = {_lowered(each.severity) for each in definitions.values()}
    actions = {_lowered(each.remediation_action) for each in definitions.values()} - {None}
    # The policy's own action overrides its templates'. Without one, any that enforces counts.
    action = "enforce" if "enforce" in actions else min(filter(None, actions), default=None)
    return PolicyFacts(
        severity=next((each for each in reversed(_SEVERITIES) if each in severities), None),
        remediation_action=_lowered(spec.remediation_action) or action,
        standards=_items(annotations.standards),
        categories=_items(annotations.categories),
        controls=_items(annotations.controls),
    )


def _items(text: str | None) -> tuple[str, ...]:
    items = (word(item.strip()) for item in (text or "").split(",")[:MAX_ANNOTATION_ITEMS])
    return tuple(item for item in items if item)


def _templates(status: _Status, demands: _Demands) -> dict[str, Template]:
    templates: dict[str, Template] = {}
    for index, detail in enumerate(status.details or ()):
        written = detail.template_meta.name if detail.template_meta else None
        name = word(str(written or f"template-{index}"))
        template = Template(
            verdict_named(detail.compliant), detail.history or [], demands.severities.get(name)
        )
        # The cluster files results by name, so templates that share one mostly share a history.
        first = templates.setdefault(name, template)
        if first is not template and first != template:
            templates[f"{name}#{index}"] = template
    return templates
