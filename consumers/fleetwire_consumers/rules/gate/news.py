"""Tells a rulebook of each action that is held, so that one of its rules can ask a person."""

import uuid
from datetime import UTC, datetime
from typing import Any

from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.gate.candidate import Candidate
from fleetwire_consumers.rules.gate.concerns import body_of, labels_in
from fleetwire_consumers.rules.rulebook.hold_event import SOURCE, ActionHeld, listens
from fleetwire_consumers.rules.rulebook.sources.meta import with_meta


class HoldNews:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._listeners = {
            name: positions
            for name, ruleset in engine.rulebook.rulesets.items()
            if (positions := {n for n, rule in enumerate(ruleset.rules.values()) if listens(rule)})
        }

    def tell(self, action: Candidate, arguments: dict[str, Any] | None) -> None:
        if not self._listeners or action.held_for is None:
            return
        events = action.bound().values()
        if any(event["meta"].get("source") == SOURCE for event in events):
            return  # the holding of a request for approval would ask for another, for ever
        now = self._engine.memory.now
        body = ActionHeld(
            message=f"The {action.action} of the rule {action.rule!r}"
            f"{f' for {action.cluster}' if action.cluster else ''} is held: {action.held_because}",
            created_at=datetime.fromtimestamp(now, UTC),
            leaf_hub_name=action.hub or "",
            cluster_name=action.cluster,
            cluster_labels=next(filter(None, map(labels_in, map(body_of, events))), None),
            action_id=action.id,
            held_for=action.held_for,
            held_until=datetime.fromtimestamp(action.held_until or now, UTC),
            ruleset=action.ruleset,
            rule=action.rule,
            action=action.action,
            arguments=arguments,
        )
        identity = str(uuid.uuid4())
        event = with_meta({"body": body.model_dump(mode="json")}, SOURCE, now, identity)
        for ruleset, positions in self._listeners.items():
            hits = self._engine.matchers[ruleset].hits(event)
            asked = {position: hits[position] for position in hits if position in positions}
            self._engine.accept(ruleset, Item(event, identity, now, now), asked)
