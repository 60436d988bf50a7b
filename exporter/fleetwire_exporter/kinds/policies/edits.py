"""A root policy's own life: it is created, changed and deleted. No template's content is kept."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import Shape, Time
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.transitions import Occurrence, PolicyFacts, ResourceTransition
from fleetwire_schemas.state import PolicyState
from fleetwire_schemas.vocabulary import ResourceReason

_DIGEST_BYTES = 8
_ONCE = Occurrence("once")


@dataclass(frozen=True, slots=True)
class Root:
    state: PolicyState
    created_at: datetime | None
    non_compliant_clusters: list[str]
    plain_facts: PolicyFacts
    """As a record with no digest may have them: see `_as_known`."""


class _Templates(Shape):
    """With the rest of the spec that bears on every one of them."""

    templates: list[dict[str, Any]] | None = msgspec.field(default=None, name="policy-templates")
    dependencies: Any = None
    hub_template_options: Any = None


class _Owned(Shape):
    spec: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name="f:spec")


class _Manager(Shape):
    time: Time | None = None
    fields_v1: _Owned | None = None


_decode_templates = msgspec.json.Decoder(_Templates | None).decode
_decode_managers = msgspec.json.Decoder(list[_Manager] | None).decode


def templates_digest(spec: msgspec.Raw) -> str:
    found = _decode_templates(spec) or _Templates()
    return _digest(_without_defaults(msgspec.structs.asdict(found)))


def _digest(content: object) -> str:
    encoded = msgspec.json.encode(content, order="sorted")
    return blake2b(encoded, digest_size=_DIGEST_BYTES).hexdigest()


def _without_defaults(value: object) -> object:
    """A Go client that writes a policy back leaves out what is empty, but not in a definition."""
    if isinstance(value, list):
        return [_without_defaults(each) for each in value]
    if not isinstance(value, dict):
        return value
    inner = {k: it if k == "objectDefinition" else _without_defaults(it) for k, it in value.items()}
    return {key: each for key, each in inner.items() if each}


def spec_written_at(managed_fields: msgspec.Raw) -> datetime | None:
    managers = _decode_managers(managed_fields) or ()
    times = (it.time for it in managers if it.time and it.fields_v1 and it.fields_v1.spec)
    return max(times, default=None)


def diff_root(
    name: str, before: PolicyState | None, root: Root, hub_uid: str
) -> tuple[PolicyState, list[ResourceTransition]]:
    # With a plain digest, a reader of events who knows a template could guess at a secret in it.
    new = replace(root.state, templates_digest=_digest([hub_uid, root.state.templates_digest]))
    if before is None:
        created = ResourceReason.POLICY_CREATED
        return new, [_transition(created, _ONCE, root.created_at, f"{name} was created", None, new)]
    old = _as_known(before, root)
    if not (changes := _changes(old, new)):
        return replace(new, edits=old.edits), []
    new = replace(new, edits=old.edits + 1)
    # A write that only takes a field away leaves the time of an earlier one.
    is_dated = old.written_at and new.written_at and old.written_at < new.written_at
    changed = _transition(
        ResourceReason.POLICY_CHANGED,
        Occurrence(str(new.edits), counted=True),
        new.written_at if is_dated else None,
        f"{name} was changed: {'; '.join(changes)}",
        old,
        new,
    )
    return new, [changed]


def deletion(name: str, before: PolicyState) -> ResourceTransition:
    deleted = ResourceReason.POLICY_DELETED
    return _transition(deleted, _ONCE, None, f"{name} was deleted", before, None)


def watched_fields(state: PolicyState) -> dict[str, Any]:
    return {
        "remediationAction": state.remediation_action,
        "severity": state.severity,
        "disabled": state.disabled,
        "templatesDigest": state.templates_digest,
    }


def _as_known(before: PolicyState, root: Root) -> PolicyState:
    """The first release saw no severity in an annotation, and only the last template of a name.

    Where its record says what it would still say, nothing was edited.
    """
    if before.templates_digest is not None:
        return before
    if before.severity == root.plain_facts.severity:
        before = replace(before, severity=root.state.severity)
    if before.remediation_action == root.plain_facts.remediation_action:
        before = replace(before, remediation_action=root.state.remediation_action)
    return before


def _changes(old: PolicyState, new: PolicyState) -> list[str]:
    pairs = {
        "action": (old.remediation_action, new.remediation_action),
        "severity": (old.severity, new.severity),
    }
    changes = [
        f"its {what} went from {was or 'none'} to {now or 'none'}"
        for what, (was, now) in pairs.items()
        if was != now
    ]
    if old.disabled != new.disabled:
        changes.append("it was disabled" if new.disabled else "it was enabled")
    if old.templates_digest not in (None, new.templates_digest):
        changes.append("its templates were edited")
    return changes


def _transition(
    reason: ResourceReason,
    occurrence: Occurrence,
    at: datetime | None,
    words: str,
    previous: PolicyState | None,
    current: PolicyState | None,
) -> ResourceTransition:
    return ResourceTransition(
        reason.value,
        occurrence,
        at,
        clean_message(f"Policy {words}"),
        warning=False,
        member=None,
        previous=watched_fields(previous) if previous else None,
        current=watched_fields(current) if current else None,
    )
