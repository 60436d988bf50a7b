"""Which reasons the topics of a ruleset can carry, as far as their names tell."""

import re
from collections.abc import Iterator, Sequence

from fleetwire_consumers.rules.conditions.entries import wanted_values
from fleetwire_consumers.rules.conditions.tree import Node, Operation
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.kafka import KafkaSource
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.alerts import ALERTS_TOPIC, RESOLVED_REASON, AlertName
from fleetwire_schemas.fleet import FLEET_TOPIC, FleetReason
from fleetwire_schemas.topics import DEFAULT_TOPICS
from fleetwire_schemas.vocabulary import KNOWN_REASONS

_HUBS_TOPICS = DEFAULT_TOPICS.events("HUB")
REASONS_BY_TOPIC = {
    _HUBS_TOPICS: KNOWN_REASONS,
    ALERTS_TOPIC: (*map(str, AlertName), RESOLVED_REASON),
    FLEET_TOPIC: tuple(map(str, FleetReason)),
}

_ONLY_HUBS = re.compile(rf"{DEFAULT_TOPICS.shared}(\\\.|\[\.\])(?![?*{{])")
_OURS = re.compile(rf"{DEFAULT_TOPICS.shared}\b|{ALERTS_TOPIC}$|{FLEET_TOPIC}$")
_INNERMOST_GROUP = re.compile(r"\([^()]*\)")


def topics_read(sources: Sequence[EventSource]) -> set[str] | None:
    """As keys of `REASONS_BY_TOPIC`. None if one has another name, and so may carry anything."""
    read = {topic for source in sources for topic in _topics_of(source)}
    return read if read and read <= REASONS_BY_TOPIC.keys() else None


def are_ours(sources: Sequence[EventSource]) -> bool:
    """Whether each topic is named as only Fleetwire's are."""
    topics = [topic for source in sources for topic in _topics_of(source)]
    return bool(topics) and all(map(_OURS.match, topics))


def unread_reasons(test: Node, read: set[str]) -> Iterator[tuple[str, str, int]]:
    """Each that the test waits for in vain, with the topic that has it and its place."""
    if isinstance(test, Operation) and test.operator in ("and", "or"):
        for operand in test.operands:
            yield from unread_reasons(operand, read)
    elif (wanted := wanted_values(test)) and wanted[0].steps == ("body", "reason"):
        for reason in wanted[1]:
            topics = [topic for topic, reasons in REASONS_BY_TOPIC.items() if reason in reasons]
            if topics and read.isdisjoint(topics):
                yield str(reason), topics[0], wanted[0].at


def _topics_of(source: EventSource) -> list[str]:
    try:
        names, pattern = source.topics() if isinstance(source, KafkaSource) else ([""], None)
    except Failure:  # a variable is not set, which has a warning of its own
        return [""]
    topics = [
        _HUBS_TOPICS if DEFAULT_TOPICS.events_hub(name) or name == DEFAULT_TOPICS.shared else name
        for name in names
    ]
    while pattern and _INNERMOST_GROUP.search(pattern):
        pattern = _INNERMOST_GROUP.sub("_", pattern)
    for branch in pattern.split("|") if pattern else ():
        text = branch.removeprefix("^").removesuffix("$")
        topics.append(_HUBS_TOPICS if _ONLY_HUBS.match(text) else text)
    return topics
