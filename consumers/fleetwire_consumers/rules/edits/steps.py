"""Finds each action of a rule again after an edit, so that what is queued for it stays with it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple

from fleetwire_consumers.rules.edits.renames import best_first
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.steps import ActionStep
from fleetwire_consumers.rules.templating.templates import plain

GONE = -1
"""An occurrence that no rule has."""


class Namesakes(NamedTuple):
    """The actions of one name in one rule, in order. It is stored in this form."""

    ruleset: str
    rule: str
    action: str
    marks: list[list[str]]
    """Of each, a digest for each argument."""


class Moved(NamedTuple):
    ruleset: str
    rule: str
    action: str
    occurrences: dict[int, int]


def namesakes_of(rulebook: Rulebook) -> list[Namesakes]:
    marks = defaultdict(list)
    for ruleset in rulebook.rulesets.values():
        for rule in ruleset.rules.values():
            for step in rule.steps:
                marks[ruleset.name, rule.name, step.action].append(_marks(step))
    return [Namesakes(*key, its) for key, its in marks.items()]


def moves(
    old: list[Namesakes],
    new: list[Namesakes],
    rulesets: Mapping[str, str],
    rules: Mapping[tuple[str, str], str],
) -> Iterator[Moved]:
    """Each becomes the one that it shares most arguments with. The mappings are the renames."""
    now = {each[:3]: each.marks for each in new}
    for ruleset, rule, action, before in old:
        key = rulesets.get(ruleset, ruleset), rules.get((ruleset, rule), rule), action
        if key in now and before != now[key]:
            found = best_first(
                ((len(set(ours) & set(its)) - len(set(ours) ^ set(its)), was == at), was, at)
                for was, ours in enumerate(before)
                for at, its in enumerate(now[key])
            )
            if changed := {n: found.get(n, GONE) for n in range(len(before)) if found.get(n) != n}:
                yield Moved(*key, changed)


def _marks(step: ActionStep) -> list[str]:
    """Too short to confirm a guess at a password that is written in the rule."""
    pairs = (json.dumps(plain(each), sort_keys=True) for each in (step.written.data or {}).items())
    return sorted(blake2b(each.encode(), digest_size=2).hexdigest() for each in pairs)
