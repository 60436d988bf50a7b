"""A firing of a rule: which rule, on which events."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fleetwire_consumers.rules.conditions.values import as_list, getter
from fleetwire_consumers.rules.engine.successors import NO_SUCCESSORS, Successors
from fleetwire_consumers.rules.rulebook import hold_event
from fleetwire_consumers.rules.templating.variables import Events
from fleetwire_schemas.fleet import FleetEvent

hub_named_in = getter(("body", "leafHubName"))

_KEYS = uuid.UUID("0f1ee7a1-4e5c-4c1e-9d55-7a0c1b6d2e93")
_CLUSTER = getter(("body", "clusterName"))
_PREVIOUS_HUB = getter(("body", "previousHub"))
_PREVIOUS_NAME = getter(("body", "previousName"))
_TYPE = getter(("meta", "headers", "ce_type"))
_SUBJECT = getter(("meta", "headers", "ce_subject"))
_SOURCE = getter(("meta", "source"))
_HOSTS = getter(("meta", "hosts"))


@dataclass(frozen=True, slots=True)
class Match:
    ruleset: str
    rule: str
    events: Events
    event_ids: Mapping[str, str]
    time: float
    """Seconds since the epoch: when the last event reached Kafka, or the deadline."""
    ruleset_key: str = ""
    """Stands for the ruleset through its renames. By default it is its name."""
    successors: Successors = NO_SUCCESSORS
    rehearsed: list[dict[str, Any]] = field(default_factory=list)
    """In a dry run, each action with its `arguments`, or the `error` that would have stopped it."""

    @property
    def cluster(self) -> str | None:
        return self._first_text(_CLUSTER)

    @property
    def hub(self) -> str | None:
        return self._first_text(hub_named_in)

    @property
    def lane(self) -> str:
        """Actions in one lane run in order: those of a ruleset for one cluster or other object."""
        return self.lane_on(self.hub and self.successors.of(self.hub))

    @property
    def lane_before_the_move(self) -> str | None:
        """For a firing on `ClusterMoved`."""
        hub = self._first_text(_PREVIOUS_HUB)
        if not hub or FleetEvent.event_type not in map(_TYPE, self.events.values()):
            return None
        return self.lane_on(self.successors.of(hub), self._first_text(_PREVIOUS_NAME))

    def lane_on(self, hub: str | None, cluster: str | None = None) -> str:
        subject = cluster or self.cluster or self._first_text(_SUBJECT)
        # A request for approval must not wait behind the action that it is about.
        if not subject or hold_event.SOURCE in map(_SOURCE, self.events.values()):
            return self.idempotency_key("", 0)
        return _key(self.ruleset_key or self.ruleset, hub, subject)

    def idempotency_key(self, action: str, occurrence: int) -> str:
        """Made from the events' ids, so a runner that lost its database still repeats the key."""
        return _key(self.ruleset, self.rule, sorted(self.event_ids.items()), action, occurrence)

    def _first_text(self, get: Any) -> str | None:
        return next((x for x in map(get, self.events.values()) if isinstance(x, str)), None)


def _key(*parts: Any) -> str:
    return str(uuid.uuid5(_KEYS, json.dumps(parts)))


def hosts_of(events: Events, default: str) -> list[str]:
    """The events' `meta.hosts`, or else the ruleset's."""

    def split(hosts: Any) -> list[str]:
        parts = hosts.replace(";", ",").split(",") if isinstance(hosts, str) else as_list(hosts)
        return [part.strip() for part in parts if isinstance(part, str) and part.strip()]

    return [host for event in events.values() for host in split(_HOSTS(event))] or split(default)
