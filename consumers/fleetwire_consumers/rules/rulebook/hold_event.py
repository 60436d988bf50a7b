"""`ActionHeld`, which a runner gives to those of its own rules that ask for it by name."""

from typing import Any

from fleetwire_consumers.rules.conditions.values import bucket
from fleetwire_consumers.rules.rulebook.model import Rule
from fleetwire_schemas.events import EventBody, Time

HELD_REASON = "ActionHeld"
SOURCE = {"name": "gate", "type": "internal"}
"""Its `meta.source`."""


class ActionHeld(EventBody):
    reason: str = HELD_REASON
    cluster_labels: dict[str, Any] | None
    action_id: int
    held_for: str
    held_until: Time
    ruleset: str
    rule: str
    action: str
    arguments: dict[str, Any] | None


def listens(rule: Rule) -> bool:
    """A rule that takes any event must not be set off by the holding of its own actions."""
    wanted = (entry.needs.values.get(("body", "reason"), ()) for entry in rule.entries)
    return any(bucket(HELD_REASON) in reasons for reasons in wanted)
