"""Which hub owns a topic, and which rulesets read it."""

from collections.abc import Sequence

from fleetwire_consumers.rules.conditions.patterns import Pattern
from fleetwire_consumers.rules.plan import SourceRoute
from fleetwire_consumers.rules.state import RunnerState
from fleetwire_schemas.topics import Topics, hub_of


def matches_any(patterns: Sequence[str], topic: str) -> bool:
    return any(Pattern(pattern, anchored=True).found_in(topic) for pattern in patterns)


class TopicRouter:
    def __init__(self, routes: list[SourceRoute], state: RunnerState, events_prefix: str) -> None:
        self.shared_topic = Topics(events_prefix).shared
        self._routes = routes
        self._state = state
        self._events_prefix = events_prefix
        self._by_topic: dict[str, tuple[str | None, list[SourceRoute]]] = {}

    def lookup(self, topic: str) -> tuple[str | None, list[SourceRoute]]:
        if topic not in self._by_topic:
            routes = [r for r in self._routes if matches_any(r.subscription.patterns, topic)]
            internal = topic.startswith("__")
            hub = hub_of(topic, self._events_prefix)
            # A ruleset that is gone still has to learn which of its orphans are settled.
            routes += [
                route._replace(ruleset=name)
                for route in routes[:1]
                for name, past in self._state.snapshot.rulesets.items()
                if past.gone_until and matches_any(past.patterns, topic)
            ]
            self._by_topic[topic] = hub, [] if internal else routes
        return self._by_topic[topic]
