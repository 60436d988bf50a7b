"""What the events of a ruleset hold, as far as its sources tell."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from typing import Any, Self, get_args, get_origin

from pydantic import BaseModel

from fleetwire_consumers.rules.conditions.entries import wanted_values
from fleetwire_consumers.rules.conditions.tree import Steps, walk
from fleetwire_consumers.rules.conditions.values import ABSENT, getter
from fleetwire_consumers.rules.rulebook.carriers import REASONS_BY_TOPIC, are_ours, topics_read
from fleetwire_consumers.rules.rulebook.hold_event import HELD_REASON
from fleetwire_consumers.rules.rulebook.model import Rulebook, Ruleset
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.filters import RESHAPING, Event
from fleetwire_consumers.rules.rulebook.sources.generated import GeneratedSource
from fleetwire_consumers.rules.rulebook.sources.kafka import KafkaSource
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.catalog import PUBLIC_TOPICS
from fleetwire_schemas.vocabulary import POLICY_REMOVED, Compliance

Shape = Mapping[str, "Shape"] | type | None
"""The fields of a map, or the type of a value. None may be anything."""

LABELS: Shape = {"": str}
"""Text under any key."""

_VERDICTS = [*map(str, Compliance)]
WORDS = {
    "reason": [HELD_REASON, *(each for its in REASONS_BY_TOPIC.values() for each in its)],
    "transition": [*_VERDICTS, POLICY_REMOVED],
    "compliance": _VERDICTS,
    "previousCompliance": _VERDICTS,
}
"""The fields of a body that hold one of a few words."""

_SAMPLES = 500


@dataclass(frozen=True)
class Expected:
    roots: frozenset[str] | None = None
    """The keys at the top of a source's event. None if they are not known."""
    posted: frozenset[str] | None = frozenset()
    """The same, of the rulebook's own facts and events."""
    kinds: tuple[type[BaseModel], ...] = ()
    """Fleetwire's events that may come."""
    surely_in: str | None = None
    """The root that holds nothing but those. Of any other, only a near miss is worth a word."""
    samples: tuple[Event, ...] = ()
    only_requests: bool = False

    @classmethod
    def of(cls, ruleset: Ruleset, rulebook: Rulebook) -> Self:
        sources, posted = ruleset.sources, _posted(rulebook)
        known = [_roots(source) for source in sources]
        if not known or not all(known):
            return cls(samples=tuple(_samples(sources)))
        roots = frozenset({"meta"}.union(*known))
        from_kafka = [source for source in sources if isinstance(source, KafkaSource)]
        is_sure = are_ours(from_kafka)
        read = topics_read(from_kafka) if posted is not None and "body" not in posted else None
        topics = [topic for topic in PUBLIC_TOPICS if topic.address in (read or ())]
        if not read or len(topics) < len(read) or len(from_kafka) < len(sources):
            topics = list(PUBLIC_TOPICS)
        kinds = tuple(model for topic in topics for model in topic.models)
        if not (is_sure or _speaks_of_our_events(ruleset)):
            kinds = ()
        return cls(roots, posted, kinds, "body" if is_sure else None, (), not from_kafka)

    def only(self, kinds: Collection[type[BaseModel]]) -> Self:
        return replace(self, kinds=tuple(kinds))

    def with_kind(self, kind: type[BaseModel]) -> Self:
        """One that the runner makes, and that comes as a body whatever the sources."""
        return replace(self, kinds=(*self.kinds, kind), roots=self.roots and self.roots | {"body"})

    def may_be_ours(self, steps: Steps) -> bool:
        """Whether the path leads into the body of a Fleetwire event."""
        holders = {"body", "payload"}.intersection(self.roots or ())
        return bool(self.kinds) and len(steps) > 1 and steps[0] in holders

    def is_ours(self, steps: Steps) -> bool:
        return self.may_be_ours(steps) and steps[0] == self.surely_in

    @property
    def body(self) -> dict[str, Shape]:
        return {key: of for kind in self.kinds for key, of in fields_of(kind).items()}

    def shape_at(self, steps: Steps) -> Shape:
        if self.samples:
            found = (getter(steps)(event) for event in self.samples)
            types = {_plain(type(each)) for each in found if each not in (ABSENT, None)}
            return types.pop() if len(types) == 1 else None
        shape: Shape = self.body if self.may_be_ours((*steps, "")) else None
        for step in steps[1:]:
            shape = shape.get(str(step), shape.get("")) if isinstance(shape, Mapping) else None
        return shape


def fields_of(model: type[BaseModel]) -> dict[str, Shape]:
    return {it.alias or name: _shape(it.annotation) for name, it in model.model_fields.items()}


def nearly(word: str, known: Collection[str]) -> bool:
    """Closer than for a hint, as this decides whether there is a warning at all."""
    return bool(get_close_matches(word.lower(), [each.lower() for each in known], 1, 0.85))


def _shape(annotation: Any) -> Shape:
    inner = () if get_origin(annotation) in (list, dict) else get_args(annotation)
    for each in (annotation, *inner):
        if each == dict[str, str]:
            return LABELS
        if isinstance(each, type) and issubclass(each, BaseModel):
            return fields_of(each)
        if isinstance(each, type) and (plain := _plain(each)):
            return plain
    return None


def _plain(kind: type) -> type | None:
    """Any number is a float."""
    if issubclass(kind, str | bool):
        return bool if kind is bool else str
    return float if issubclass(kind, int | float) else None


def _roots(source: EventSource) -> tuple[str, ...]:
    return () if RESHAPING.intersection(source.filter_names) else source.roots


def _samples(sources: Collection[EventSource]) -> Iterator[Event]:
    if all(isinstance(each, GeneratedSource) and not each.filter_names for each in sources):
        for source in sources:
            assert isinstance(source, GeneratedSource)
            with suppress(Failure):  # which the source's own check reports
                yield from (it for it in islice(source.script(), _SAMPLES) if isinstance(it, dict))


def _posted(rulebook: Rulebook) -> frozenset[str] | None:
    if rulebook.gathers_facts:
        return None
    keys: set[str] = set()
    for step in rulebook.steps:
        data = step.arguments.get({"set_fact": "fact", "post_event": "event"}.get(step.action, ""))
        if isinstance(data, str) or any(map(step.arguments.get, ("set_facts", "post_events"))):
            return None
        keys.update(data or ())
    return frozenset(keys)


def _speaks_of_our_events(ruleset: Ruleset) -> bool:
    trees = (entry.tree for rule in ruleset.rules.values() for entry in rule.entries)
    return any(
        nearly(str(wanted[0].steps[-1]), [field]) and nearly(str(value), words)
        for tree in trees
        for wanted in filter(None, map(wanted_values, walk(tree)))
        for field, words in WORDS.items()
        for value in wanted[1]
    )
