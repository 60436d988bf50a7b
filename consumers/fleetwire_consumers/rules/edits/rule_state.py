"""The stored state of one rule, as it passes from one version to the next."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from fleetwire_consumers.rules.edits.snapshot import RuleVersion
from fleetwire_consumers.rules.engine.match import hub_named_in
from fleetwire_consumers.rules.engine.memory import ORPHAN, Item, orphan_key
from fleetwire_consumers.rules.engine.orphans import Orphan
from fleetwire_consumers.rules.engine.ruleset import state_kinds_of
from fleetwire_consumers.rules.engine.throttles import THROTTLES, Window
from fleetwire_consumers.rules.rulebook.model import Rule

Rows = dict[tuple[str, str], bytes]
"""By kind and key."""

MAX_SHADOWS = 5
"""Of one rule. Each holds a copy of its state."""


@dataclass
class RuleState:
    live: Rows = field(default_factory=dict)
    orphans: dict[tuple[str, str], Orphan] = field(default_factory=dict)
    shadows: dict[str, Rows] = field(default_factory=dict)
    """By the version's id."""
    loose: dict[tuple[str, str], Orphan] = field(default_factory=dict)
    """What was live until this edit. It is carried over even if it is overdue."""

    def add(self, kind: str, key: str, stored: bytes) -> None:
        plain, _, version = kind.partition("@")
        if kind == ORPHAN:
            kind, _, key = key.partition("/")
            self.orphans[kind, key] = msgspec.json.decode(stored, type=Orphan)
        elif version:
            self.shadows.setdefault(version, {})[plain, key] = stored
        else:
            self.live[kind, key] = stored

    def rows(self) -> Rows:
        rows = dict(self.live)
        for at, orphan in self.orphans.items():
            rows[ORPHAN, orphan_key(*at)] = msgspec.json.encode(orphan)
        for version, its in self.shadows.items():
            rows |= {(f"{kind}@{version}", key): stored for (kind, key), stored in its.items()}
        return rows

    def retire(self, version: RuleVersion | None, guess: float, now: float) -> None:
        """`guess` stands for the span of a version that is not on record."""
        if version and version.entries:
            self.shadows[version.id] = dict(self.live)
        span = version.span if version else guess
        for (kind, key), stored in self.live.items():
            value = _decode(kind, stored)
            kept = _with_its_hub(value) if version is None and isinstance(value, Item) else stored
            expires = (now if kind == "fact" else _began(kind, value)) + span
            exact = version is not None
            self.loose[kind, key] = Orphan(msgspec.Raw(kept), value.sequence, expires, exact)
        self.live = {}

    def merge(self, other: "RuleState") -> None:
        self.orphans |= other.orphans
        self.shadows |= other.shadows
        self.loose |= other.loose

    def hand_to(self, rule: Rule, version: RuleVersion, now: float) -> None:
        """A version that has gone on in shadow knows what has been settled meanwhile."""
        shadow = self.shadows.pop(version.id, None)
        maps = state_kinds_of(rule)
        for (kind, key), stored in (shadow or {}).items():
            waits = (kind, key) in self.loose or (kind, key) in self.orphans
            if waits or _began(kind, _decode(kind, stored)) + version.span > now:
                self.live[kind, key] = stored
        for at, orphan in (self.orphans | self.loose).items():
            if (entries := maps.get(at[0])) is None:
                continue
            value = _decode(at[0], orphan.value)
            if isinstance(value, Item) and not any(each.fits(value.data) for each in entries):
                continue
            expires = orphan.expires if orphan.exact else _began(at[0], value) + version.span
            if shadow is None and at not in self.loose and expires <= now:
                continue
            if shadow is None:
                self.live[at] = bytes(orphan.value)
            self.orphans.pop(at, None)
            self.loose.pop(at, None)

    def take_back_facts(self) -> None:
        self.live |= {at: bytes(orphan.value) for at, orphan in self.orphans.items()}
        self.orphans = {}

    def orphan_the_rest(self) -> None:
        self.orphans |= self.loose
        self.loose = {}

    @property
    def last_expiry(self) -> float:
        return max((each.expires for each in self.orphans.values()), default=0.0)


def _decode(kind: str, stored: Any) -> Item | Window:
    if kind in THROTTLES:
        return msgspec.json.decode(stored, type=Window)
    return msgspec.json.decode(stored, type=Item)


def _began(kind: str, value: Item | Window) -> float:
    """The time that its rule's span counts from."""
    if isinstance(value, Window):
        return value.opened
    return value.time if kind in ("opener", "not_all") else max(value.time, value.arrived)


def _with_its_hub(item: Item) -> bytes:
    """Events were stored without one before snapshots were kept."""
    hub = hub_named_in(item.data)
    if isinstance(hub, str) and not item.fact:
        item.hub = item.hub or hub
    return msgspec.json.encode(item)
