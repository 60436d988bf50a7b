"""The differ for every kind that is neither a cluster nor a policy."""

from abc import abstractmethod
from base64 import urlsafe_b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import (
    DiffContext,
    Json,
    Kind,
    Metadata,
    Unreadable,
    api_server_of,
    kept_labels,
    word,
)
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.resources.payloads import opened
from fleetwire_exporter.kinds.resources.reading import Reading, Signal
from fleetwire_exporter.kinds.resources.values import clean_fields, clean_word
from fleetwire_exporter.kinds.transitions import (
    Occurrence,
    ResourceTransition,
    Transition,
    next_occurrence,
)
from fleetwire_schemas.events import ObjectReference
from fleetwire_schemas.state import Mark, ResourceState

# Two entries of `signs` that are no signals: the rules that wrote the others, and when the record
# began. A record that is dropped and begun again counts from 1 again, and must not repeat an id.
_RULES, _BEGUN = "r", "t"
_RULE_CHARS = 4


def digest(*parts: str, chars: int = 8) -> str:
    hashed = blake2b("\0".join(parts).encode(errors="replace"), digest_size=12)
    return urlsafe_b64encode(hashed.digest())[:chars].decode()


def rule_id(*parts: str) -> str:
    return digest(*parts, chars=_RULE_CHARS)


@dataclass(frozen=True, slots=True)
class Observed:
    state: ResourceState
    signals: Sequence[Signal]
    undecided: bool
    about: ObjectReference | None


class ResourceKind(Kind[Observed, ResourceState]):
    """A subclass sets `name`, `group` and `version`, and implements `read`."""

    optional = True
    keeps = ResourceState
    plural = ""
    """Needed only where the hub's discovery cannot be read."""
    revision = "1"
    """Change it when `read` changes its meaning: the next reading is then adopted silently."""
    reasons: Sequence[str] = ()
    """Those of its signals. A Kubernetes Event with one of them is not passed on."""
    deleted: str | None = None
    """The reason to give when an object is gone."""
    member_added: str | None = None
    member_removed: str | None = None

    @abstractmethod
    def read(self, found: dict[str, Any]) -> Reading | None:
        """Must depend on the object alone. None leaves the object out."""

    @cached_property
    def rules(self) -> Sequence[str]:
        """A rule that is new to a record gives no events for it. The first is the members'."""
        return [rule_id("python", self.revision)]

    def wrote(self, state: ResourceState) -> bool:
        """False for a record of another revision, or of a definition that had the kind's place."""
        return self.rules[0] in _rules_in(state.signs)

    def reduce(self, metadata: Metadata, raw: Json) -> Observed | None:
        try:
            found = opened(self, raw)
            reading = self.read(found)
            return self._observed(metadata, found, reading) if reading else None
        except (Unreadable, msgspec.ValidationError):
            raise
        except Exception as error:  # a plugin's fault must not stop the other objects
            raise Unreadable(clean_message(f"{type(error).__name__}: {error}")) from None

    def _observed(self, metadata: Metadata, found: dict[str, Any], reading: Reading) -> Observed:
        members = {
            word(name): {"status": clean_word(member.status), "healthy": member.healthy}
            | clean_fields(member.fields)
            for name, member in sorted(reading.members.items())
        }
        cluster = reading.cluster or ""
        by_url = "://" in cluster
        state = ResourceState(
            uid=metadata.uid,
            api_version=word(str(found.get("apiVersion") or self.api_version)),
            cluster=None if by_url else clean_word(cluster) or None,
            api_server=api_server_of(cluster) if by_url else None,
            status=clean_word(reading.status),
            healthy=None if reading.healthy is None else bool(reading.healthy),
            message=clean_message(reading.message),
            since=_aware(reading.since),
            labels=kept_labels(metadata),
            fields=clean_fields(reading.fields),
            members=members,
        )
        signals = [
            replace(
                each,
                reason=clean_word(each.reason),
                message=clean_message(each.message),
                at=_aware(each.at),
                key=digest(str(each.key)) if each.key else "",
                cluster=each.cluster and word(each.cluster),
            )
            for each in reading.signals
        ]
        return Observed(state, signals, reading.undecided, reading.about)

    def diff(
        self, name: str, before: ResourceState | None, observed: Observed, context: DiffContext
    ) -> tuple[ResourceState, Sequence[Transition]]:
        new = observed.state
        old_signs = before.signs if before else self._first_signs(context)
        raised: list[Signal]
        if observed.undecided:
            signs, raised = old_signs, []
        else:
            signs, raised = self._compare(old_signs, observed.signals)
        if self.rules[0] in _rules_in(old_signs):
            raised += self._comings_and_goings(name, before, new)
        if context.quiet:  # only what is dated can be backfilled
            raised = [each for each in raised if each.at]
        announced = dict(before.announced) if before else {}
        state = msgspec.structs.replace(
            new, since=new.since or _since(before, new, context), signs=signs, announced=announced
        )
        return state, [
            self._transition(name, each, before, state, announced, observed.about)
            for each in raised
        ]

    def vanish(self, name: str, before: ResourceState) -> Sequence[Transition]:
        raised = list(self._comings_and_goings(name, before, None))
        if self.deleted:
            raised.append(Signal(self.deleted, f"{self.name} {name} is deleted"))
        announced = dict(before.announced)
        return [self._transition(name, each, before, None, announced) for each in raised]

    def describe(self, observed: Observed, state: ResourceState) -> dict[str, Any]:
        shown = ("cluster", "status", "healthy", "message", "since", "labels", "fields", "members")
        return {"apiVersion": state.api_version} | {name: getattr(state, name) for name in shown}

    def _first_signs(self, context: DiffContext) -> dict[str, str]:
        begun = {_BEGUN: f"{context.now.hub.timestamp():.0f}"} if context.quiet else {}
        return {_RULES: "".join(self.rules)} | begun

    def _compare(
        self, old: dict[str, str], signals: Sequence[Signal]
    ) -> tuple[dict[str, str], list[Signal]]:
        signs = {_RULES: "".join(self.rules)} | ({_BEGUN: old[_BEGUN]} if _BEGUN in old else {})
        known_rules, raised = _rules_in(old), []
        for signal in signals:
            rule = signal.rule or self.rules[0]
            slot = digest(rule, signal.slot or signal.reason, signal.cluster or "")
            if slot in signs:
                continue
            signs[slot] = digest(signal.reason, signal.key) if signal.slot else signal.key
            is_news = signs[slot] != old[slot] if slot in old else not signal.quiet_at_first
            if is_news and rule in known_rules:
                raised.append(signal)
        return dict(sorted(signs.items())), raised

    def _comings_and_goings(
        self, name: str, before: ResourceState | None, after: ResourceState | None
    ) -> Iterator[Signal]:
        old, new = (each.members.keys() if each else set() for each in (before, after))
        for reason, clusters, verb in (
            (self.member_removed, old - new, "no longer has"),
            (self.member_added, new - old, "now has"),
        ):
            if reason:
                for cluster in sorted(clusters):
                    yield Signal(reason, f"{self.name} {name} {verb} {cluster}", cluster=cluster)

    def _transition(
        self,
        name: str,
        signal: Signal,
        before: ResourceState | None,
        after: ResourceState | None,
        announced: dict[str, Mark],
        about: ObjectReference | None = None,
    ) -> Transition:
        state = after or before
        assert state is not None
        occurrence = next_occurrence(announced, signal.reason, signal.at)
        begun = state.signs.get(_BEGUN, "") if occurrence.counted else ""
        stamp = "/".join((occurrence.stamp, signal.cluster or "", signal.key, begun))
        # A stamp that has not moved since the last such event does not date this one.
        stale = occurrence.counted and not signal.cluster
        where = f" on {signal.cluster}" if signal.cluster else ""
        return ResourceTransition(
            signal.reason,
            Occurrence(stamp, occurrence.counted),
            None if stale else signal.at,
            signal.message or f"{self.name} {name}{where}: {signal.reason}",
            signal.warning,
            signal.cluster,
            _watched(before, signal.cluster),
            _watched(after, signal.cluster),
            about,
        )


def _rules_in(signs: dict[str, str]) -> set[str]:
    text = signs.get(_RULES, "")
    return {text[start : start + _RULE_CHARS] for start in range(0, len(text), _RULE_CHARS)}


def _watched(state: ResourceState | None, member: str | None) -> dict[str, Any] | None:
    if state is None or member is None:
        return state.fields if state else None
    return state.fields | state.members[member] if member in state.members else None


def _since(
    before: ResourceState | None, new: ResourceState, context: DiffContext
) -> datetime | None:
    if before is None:
        return None if context.quiet else context.now.hub
    return before.since if before.status == new.status else context.now.hub


def _aware(moment: datetime | None) -> datetime | None:
    if moment is not None and moment.tzinfo is None:
        raise Unreadable(f"the time {moment} has no time zone")
    return moment
