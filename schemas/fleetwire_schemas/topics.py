"""Hub names and the topics that belong to a hub."""

import hashlib
import re
from dataclasses import dataclass

EVENTS_PREFIX = "gh-status."
STATE_PREFIX = "fleetwire-state."
TASKS_PREFIX = "fleetwire-tasks."

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def is_hub_name(name: str) -> bool:
    return _DNS_LABEL.fullmatch(name) is not None


def hub_of(topic: str, prefix: str) -> str | None:
    """The hub that owns `topic`, if it is one of the per-hub topics under `prefix`."""
    hub = topic.removeprefix(prefix)
    return hub if topic.startswith(prefix) and is_hub_name(hub) else None


@dataclass(frozen=True, slots=True)
class Topics:
    """How topics are named: a prefix, then the hub's name."""

    events_prefix: str = EVENTS_PREFIX
    state_prefix: str = STATE_PREFIX
    tasks_prefix: str = TASKS_PREFIX

    def events(self, hub: str) -> str:
        return self.events_prefix + hub

    def state(self, hub: str) -> str:
        return self.state_prefix + hub

    def tasks(self, hub: str) -> str:
        return self.tasks_prefix + hub

    def transactional_id(self, hub: str) -> str:
        """Exporters fence each other if they share a ledger, and only then."""
        usual = self.state_prefix == STATE_PREFIX
        return f"fleetwire.{hub}" if usual else f"fleetwire.{hub}.{self.state(hub)}"

    def lease(self, hub: str) -> str:
        """One for each ledger too. A topic's name may be too long for it, or have capitals."""
        if self.state_prefix == STATE_PREFIX:
            return f"fleetwire-{hub}"
        return f"fleetwire-{hub}.{hashlib.sha256(self.state_prefix.encode()).hexdigest()[:8]}"

    def events_hub(self, topic: str) -> str | None:
        return hub_of(topic, self.events_prefix)

    @property
    def shared(self) -> str | None:
        """The one that Go agents may all write to: `gh-status`, beside `gh-status.<hub>`."""
        return self.events_prefix[:-1] if self.events_prefix.endswith(".") else None

    def state_hub(self, topic: str) -> str | None:
        return hub_of(topic, self.state_prefix)


DEFAULT_TOPICS = Topics()
