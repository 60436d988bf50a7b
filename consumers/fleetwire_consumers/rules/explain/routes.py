"""Through which of its sources a ruleset would get an event."""

from functools import cache

from fleetwire_consumers.rules.conditions.patterns import Pattern
from fleetwire_consumers.rules.explain.arrivals import Arrival
from fleetwire_consumers.rules.explain.wording import brief
from fleetwire_consumers.rules.rulebook.model import Rulebook, Ruleset
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.kafka import KafkaSource


class NotRead(Exception):
    """No source of the ruleset reads the event's topic."""


class Routes:
    def __init__(self, rulebook: Rulebook) -> None:
        self.notes: dict[str, None] = {}
        self._redact = rulebook.redact
        self._kafka = {
            name: [source for source in ruleset.sources if isinstance(source, KafkaSource)]
            for name, ruleset in rulebook.rulesets.items()
        }
        self._readers = cache(self._find_readers)

    def source_for(self, ruleset: Ruleset, arrival: Arrival) -> EventSource | None:
        """None for a ruleset that has none. Raises `NotRead`."""
        first, topic = ruleset.source_of(arrival.event), arrival.topic
        if topic is None or not any(self._kafka.values()):
            return first
        readers = self._readers(topic)
        if ruleset.name in readers:
            return readers[ruleset.name]
        if arrival.topic_is_a_guess and not readers:
            note = f"No ruleset reads {topic}, the usual topic of such an event, so all got it."
            self.notes[note] = None
            return first
        topics = (source.topics() for source in self._kafka[ruleset.name])
        read = ", ".join(pattern or ", ".join(names) for names, pattern in topics) or "no topic"
        place = brief(ruleset.written["sources"].place(at_key=True))
        raise NotRead(f"{place}: the ruleset reads {self._redact(read)}, and this is on {topic}")

    def share_a_ruleset(self, topic: str, other: str) -> bool:
        return not self._readers(topic).keys().isdisjoint(self._readers(other))

    def _find_readers(self, topic: str) -> dict[str, KafkaSource]:
        readers: dict[str, KafkaSource] = {}
        for ruleset, sources in self._kafka.items():
            for source in sources:
                names, pattern = source.topics()
                if topic in names or (pattern and Pattern(pattern, anchored=True).found_in(topic)):
                    readers.setdefault(ruleset, source)
        return readers
