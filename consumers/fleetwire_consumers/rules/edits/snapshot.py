"""What a runner records of its rulebook, so that it can tell what the next one changes."""

import math
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, Self

import msgspec

from fleetwire_consumers.rules.conditions.entries import compile_entry, split_binding
from fleetwire_consumers.rules.conditions.leniency import as_meant
from fleetwire_consumers.rules.conditions.parser import parse
from fleetwire_consumers.rules.conditions.tree import (
    ConditionError,
    Constant,
    Node,
    Operation,
    Path,
)
from fleetwire_consumers.rules.engine.engine import RulesetHistory
from fleetwire_consumers.rules.engine.ruleset import Shadow
from fleetwire_consumers.rules.gate.versions import slow_digest
from fleetwire_consumers.rules.plan import Plan
from fleetwire_consumers.rules.rulebook.model import Rule, Rulebook, Ruleset

Tree = list[Any]
"""A parsed condition as JSON, without its layout."""


class RuleVersion(msgspec.Struct, omit_defaults=True):
    """A rule as it was once written. Its name and its actions are no part of it."""

    condition: str
    """A digest."""
    span: float
    """For how long it keeps an event."""
    actions: str
    """A digest, to tell apart two rules that are alike otherwise."""
    kind: str = ""
    has_timeout: bool = False
    entries: list[tuple[str, Tree]] = []
    """Enough to go on in shadow. None are kept of a lone condition, nor of one with a secret."""
    until: float = 0.0
    """When its shadow ends."""

    @classmethod
    def of(cls, rule: Rule, ruleset: Ruleset, rulebook: Rulebook) -> Self:
        entries = [(entry.name, _plain(entry.tree)) for entry in rule.entries]
        throttle = rule.throttle and (rule.throttle.kind, rule.throttle.group_by)
        condition = _digest(rule.kind, entries, throttle)
        if rulebook.secrets and not _is_the_same_with(rule, rulebook.sealed_variables):
            condition = slow_digest(condition)
        actions = _digest([step.written.data for step in rule.steps])
        if rule.kind == "any":
            return cls(condition, rule.throttle.window if rule.throttle else 0.0, actions)
        span = ruleset.ttl if rule.timeout is None else rule.timeout
        kept = entries if _is_the_same_with(rule, rulebook.shown_variables) else []
        return cls(condition, span, actions, rule.kind, rule.timeout is not None, kept)

    @property
    def id(self) -> str:
        return _digest(self.condition, float(self.span), self.has_timeout)

    def shadow(self, name: str) -> Shadow:
        names = [each for each, _ in self.entries]
        entries = [compile_entry(_node(t), slot, names) for slot, (_, t) in enumerate(self.entries)]
        timeout = self.span if self.has_timeout else None
        return Shadow(
            self.id, Rule(name, self.kind, tuple(entries), timeout, None, (), ()), self.span
        )


class RuleSnapshot(msgspec.Struct, omit_defaults=True):
    version: RuleVersion | None = msgspec.field(default=None, name="edition")
    """The last one. None if the rule was last run before snapshots were kept."""
    gone: bool = False
    """It is no longer in the rulebook, and is remembered while it has orphans."""
    shadows: list[RuleVersion] = []


class RulesetSnapshot(msgspec.Struct, omit_defaults=True):
    key: str
    """Its first name, under which it remembers event ids and orders actions."""
    patterns: list[str] = []
    """Of the topics that it reads."""
    consumers: dict[int, str] = {}
    """By the number of a source: the name that its offsets are saved under."""
    rules: dict[str, RuleSnapshot] = {}
    gone_until: float | None = None
    """It is no longer in the rulebook, and is remembered until then."""


class RulebookSnapshot(msgspec.Struct):
    """It is stored in this form, in the column `outline`."""

    rulesets: dict[str, RulesetSnapshot] = {}

    @classmethod
    def of(cls, plan: Plan) -> Self:
        """With no past."""
        snapshot = cls()
        for name, ruleset in plan.rulebook.rulesets.items():
            rules = {
                rule.name: RuleSnapshot(RuleVersion.of(rule, ruleset, plan.rulebook))
                for rule in ruleset.rules.values()
            }
            snapshot.rulesets[name] = RulesetSnapshot(name, rules=rules)
        for routes in plan.connections:
            for route in routes:
                snapshot.rulesets[route.ruleset].patterns += route.subscription.patterns
        return snapshot

    @property
    def next_expiry(self) -> float:
        """When something that is kept for a revert is next to go."""
        rules = [rule for each in self.rulesets.values() for rule in each.rules.values()]
        times = [each.gone_until for each in self.rulesets.values()]
        times += [shadow.until for rule in rules for shadow in rule.shadows]
        return min(filter(None, times), default=math.inf)

    def histories(self) -> list[RulesetHistory]:
        return [
            RulesetHistory(
                name,
                ruleset.key,
                [each.shadow(rule) for rule, its in ruleset.rules.items() for each in its.shadows],
            )
            for name, ruleset in self.rulesets.items()
        ]


def _digest(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def _is_the_same_with(rule: Rule, hidden: Mapping[str, Any]) -> bool:
    """Whether its conditions are the same without the secrets, and the same again from JSON."""
    names = [entry.name for entry in rule.entries]
    try:
        trees = (split_binding(parse(str(text.data), hidden))[1] for text in rule.written)
        again = [as_meant(tree, names) for tree in trees]
        stored = msgspec.json.decode(msgspec.json.encode([_plain(tree) for tree in again]))
    except (ConditionError, TypeError, ValueError, OverflowError):
        return False
    return bool(stored == [_plain(entry.tree) for entry in rule.entries])


def _plain(node: Node) -> Tree:
    match node:
        case Constant():
            return ["constant", node.value]
        case Path():
            return ["path", node.root, *node.steps]
        case Operation():
            return [node.operator, *map(_plain, node.operands)]


def _node(tree: Tree) -> Node:
    match tree:
        case ["constant", value]:
            return Constant(0, value)
        case ["path", root, *steps]:
            return Path(0, root, tuple(steps))
    return Operation(0, tree[0], tuple(map(_node, tree[1:])))
