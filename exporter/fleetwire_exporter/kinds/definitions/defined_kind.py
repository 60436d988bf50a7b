"""A kind that reads its objects as a definition says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import RawCondition, Unreadable
from fleetwire_exporter.kinds.definitions.expressions import CelScope, Expression
from fleetwire_exporter.kinds.resources.reading import Member, Reading, Signal
from fleetwire_exporter.kinds.resources.resource import ResourceKind, rule_id

MAX_MEMBERS = 10_000
MAX_CONDITIONS = 100

_CONDITIONS_RULE = rule_id("conditions")
_RANKS = {False: 0, None: 1, True: 2}
_UNDATED = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, kw_only=True)
class SignalRule:
    """One entry of `transitions`."""

    reason: str
    when: Expression | None
    key: Expression | None
    message: Expression | None
    time: Expression | None
    warning: bool
    id: str
    """Of all that decides whether it fires, so that an edit of the wording loses no event."""

    def signal(self, scope: CelScope, cluster: str | None = None) -> Signal | None:
        if self.when and not self.when.truth(scope):
            return None
        key = self.key and self.key.value(scope)
        if key is None and self.when is None:
            return None
        return Signal(
            self.reason,
            _message(self.message, scope),
            self.time.time(scope) if self.time else None,
            "" if key is None else msgspec.json.encode(key, order="deterministic").decode(),
            self.warning,
            cluster,
            rule=self.id,
        )


@dataclass(frozen=True, kw_only=True)
class Projection:
    """What a definition says of an object, or of each of its members."""

    cluster: Expression | None = None
    status: Expression | None = None
    healthy: Expression | None = None
    fields: Mapping[str, Expression] = field(default_factory=dict)
    transitions: Sequence[SignalRule] = ()

    def values(self, scope: CelScope) -> dict[str, Any]:
        return {name: expression.value(scope) for name, expression in self.fields.items()}

    def signals(self, scope: CelScope, cluster: str | None = None) -> list[Signal]:
        return [signal for rule in self.transitions if (signal := rule.signal(scope, cluster))]


@dataclass(kw_only=True, eq=False)
class DefinedKind(ResourceKind):
    name: str
    group: str
    version: str
    place: str
    own: Projection
    message: Expression | None
    since: Expression | None
    ignore_while: Expression | None
    follows_conditions: bool
    each: Expression | None
    member: Projection
    deleted: str | None
    member_added: str | None
    member_removed: str | None

    def __post_init__(self) -> None:
        self.reasons = [rule.reason for rule in (*self.own.transitions, *self.member.transitions)]

    @cached_property
    def rules(self) -> Sequence[str]:
        members = rule_id(*(each.source for each in (self.each, self.member.cluster) if each))
        written = [rule.id for rule in (*self.own.transitions, *self.member.transitions)]
        return [members, *written, *([_CONDITIONS_RULE] if self.follows_conditions else [])]

    def read(self, found: dict[str, Any]) -> Reading:
        conditions = _conditions(found)
        own, scope = self.own, CelScope({"self": found, "conditions": conditions})
        fields, signals, members = own.values(scope), own.signals(scope), {}
        if self.follows_conditions:
            parsed = [_parsed(each) for each in conditions.values()]
            signals += self._condition_signals(parsed)
            fields.setdefault("conditions", {each.type: each.status for each in parsed} or None)
        for cluster, inner in self._members(scope):
            status, healthy = self.member.status, self.member.healthy
            members[cluster] = Member(
                status.text(inner) if status else "",
                healthy.truth(inner) if healthy else None,
                self.member.values(inner),
            )
            signals += self.member.signals(inner, cluster)
        usual_status, usual_health = _worst_of(members) or _usual_standing(found, conditions)
        return Reading(
            status=(own.status.text(scope) if own.status else usual_status) or "Unknown",
            healthy=own.healthy.truth(scope) if own.healthy else usual_health,
            message=_message(self.message, scope),
            since=self.since.time(scope) if self.since else None,
            cluster=own.cluster.text(scope) if own.cluster else None,
            fields=fields,
            members=members,
            signals=signals,
            undecided=bool(self.ignore_while and self.ignore_while.truth(scope)),
        )

    def _members(self, scope: CelScope) -> Iterator[tuple[str, CelScope]]:
        if self.each is None or self.member.cluster is None:
            return
        items = self.each.items(scope)
        if len(items) > MAX_MEMBERS:
            raise Unreadable(f"{self.place}: it has more than {MAX_MEMBERS:,} members")
        for item in items:
            inner = scope.with_item(item)
            if cluster := self.member.cluster.text(inner):
                yield cluster, inner

    def _condition_signals(self, conditions: list[RawCondition]) -> Iterator[Signal]:
        """The kind's name leads each reason, so that none passes for a cluster's."""
        for each in sorted(conditions, key=lambda each: each.last_transition_time or _UNDATED):
            cause = f" ({each.reason})" if each.reason else ""
            yield Signal(
                self.name + _condition_word(each.type, each.status),
                f"{each.type} is {each.status}{cause}"
                + (f": {each.message}" if each.message else ""),
                each.last_transition_time,
                key=each.reason or "",
                slot=each.type,
                quiet_at_first=each.status == "Unknown",
                rule=_CONDITIONS_RULE,
            )


def _message(expression: Expression | None, scope: CelScope) -> str:
    """A fault in the wording must not cost the event."""
    try:
        return expression.text(scope) if expression else ""
    except Unreadable as fault:
        return f"[{fault}]"


def _conditions(found: dict[str, Any]) -> dict[str, dict[str, Any]]:
    match found:
        case {"status": {"conditions": list(conditions)}}:
            return {
                each["type"]: each
                for each in conditions[:MAX_CONDITIONS]
                if isinstance(each, dict) and isinstance(each.get("type"), str)
            }
    return {}


def _parsed(condition: dict[str, Any]) -> RawCondition:
    """Custom resources are loose about their conditions."""
    plain = {name: str(value) for name, value in condition.items() if value not in (None, "")}
    plain.pop("lastProbeTime", None)
    try:
        return msgspec.convert(plain, RawCondition)
    except msgspec.ValidationError:
        return msgspec.convert(plain | {"lastTransitionTime": None}, RawCondition)


def _condition_word(name: str, status: str) -> str:
    return {"True": name, "False": f"Not{name}"}.get(status, f"{name}Unknown")


def _worst_of(members: dict[str, Member]) -> tuple[str, bool | None] | None:
    standings = {(member.status, member.healthy) for member in members.values()}
    return min(
        standings, key=lambda each: (_RANKS[each[1]], each[0] == "Healthy", each[0]), default=None
    )


def _usual_standing(
    found: dict[str, Any], conditions: dict[str, dict[str, Any]]
) -> tuple[str, bool | None]:
    name = next((each for each in ("Ready", "Available") if each in conditions), None)
    status = str(conditions[name].get("status")) if name else ""
    healthy = {"True": True, "False": False}.get(status)
    match found:
        case {"status": {"phase": str(phase)}}:
            return phase, healthy
    return _condition_word(name, status) if name and healthy is not None else "", healthy
