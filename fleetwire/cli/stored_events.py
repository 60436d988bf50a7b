"""Finds an event for `rules explain` in the lists, with what came around it and what was done."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import typer

from fleetwire.cli import lists
from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.globalhub.queries.answer import Row
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_consumers.rules.explain import history, replay
from fleetwire_consumers.rules.explain.arrivals import Arrival, Scene, of_firing, of_row, text_in
from fleetwire_consumers.rules.explain.routes import Routes
from fleetwire_consumers.rules.explain.rows import Explanation, explain
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.store.tables import opened
from fleetwire_consumers.storage import successors
from fleetwire_consumers.storage.silences import Silence
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_schemas.alerts import ALERTS_TOPIC, AlertName
from fleetwire_schemas.cloudevent import MAX_ATTRIBUTE_CHARS
from fleetwire_schemas.fleet import FLEET_TOPIC
from fleetwire_schemas.topics import Topics

_CLOCKS_DIFFER_BY = 86400
"""At most, between the time of an event in the global hub and that of its firing in a runner."""
_GLOBAL_TOPICS = (ALERTS_TOPIC, FLEET_TOPIC)
_STORMS = (AlertName.POLICY_STORM, AlertName.CLUSTERS_UNAVAILABLE)
_MOST_RULES = 20  # they must fit in a URL
_ONLY_FIRED = (
    "Incomplete: the event is known only from a firing, so only events that fired were replayed."
)


class Store:
    """The database or the server that the command's flags name."""

    def __init__(self, context: typer.Context, topics: Topics) -> None:
        self.topics = topics
        self._context = context
        self._server = lists.chosen_server(context)

    def explain(
        self, rulebook: Rulebook, its_id: str, topic: str | None, runner: str, *, only_its: bool
    ) -> list[Explanation]:
        """One for each event with the id. Without `only_its`, the runner may have another name."""
        found = self._find(its_id)
        runners = self._runners(rulebook, runner, only_its)
        explanations = []
        for asked in found:
            scene = self._with_decisions(self._scene(rulebook, asked)).on(topic)
            if not runners:
                scene.notes.append("The history has no firing of this rulebook to compare with.")
            [told] = explain(rulebook, scene)
            firings = self._firings_on(asked, runners) if runners else None
            explanations.append(
                told if firings is None else history.compared(rulebook, told, firings)
            )
        return explanations

    def staged(self, scene: Scene) -> Scene:
        """For events from a file, which need no database but can use one that is named."""
        if lists.is_typed(self._context, "db") or lists.is_typed(self._context, "server"):
            try:
                return self._with_decisions(scene)
            except Failure as failure:
                scene.notes.append(f"Incomplete: the silences are unknown, since {failure}")
        return scene

    def _with_decisions(self, scene: Scene) -> Scene:
        """The silences, and the hubs that were replaced."""
        return replace(
            scene,
            silences=list(map(_silence, self._rows("silences"))),
            successors=self._successors(),
        )

    def _find(self, its_id: str) -> list[Arrival]:
        if not (0 < len(its_id) <= MAX_ATTRIBUTE_CHARS and its_id.isprintable()):
            raise UsageError("--event takes an event's id, or a file")
        rows = self._rows("events", ids=[its_id]) if self._has_the_hub else []
        if rows:
            return [of_row(row, self.topics) for row in rows]
        fired = self._in_firings(self._rows("firings", event_ids=[its_id]))
        if found := [it for it in fired if its_id in (it.id, text_in(it.event, "body", "alertId"))]:
            return found
        raise Failure(
            f"{its_id!r} is no file, and no event in {self._server or 'the database'} has that id. "
            "Alerts, fleet events and all that a runner alone has read are kept only if they fired "
            "a rule: `fleetwire tail -o json` gives any event for a file"
        )

    def _scene(self, rulebook: Rulebook, asked: Arrival) -> Scene:
        scene = Scene(arrivals=[asked], asked=[asked], end=asked.arrived)
        if reach := replay.Reach.of(rulebook):
            scene = self._replayed(asked, reach)
            routes = Routes(rulebook)
            if asked.filtered_by:
                scene.notes.append(_ONLY_FIRED)
            elif any(routes.share_a_ruleset(asked.topic or "", it) for it in _GLOBAL_TOPICS):
                scene.notes.append("Incomplete: alerts and fleet events were not replayed.")
        if self._has_the_hub and any(it.controls.storm_wait is not None for it in rulebook.steps):
            scene.storms = self._storms(_time(asked.arrived))
        return scene

    def _replayed(self, asked: Arrival, reach: replay.Reach) -> Scene:
        end, most = reach.end_for(asked, time.time()), replay.MOST_EVENTS
        name, by_time = ("firings", "firedAt") if asked.filtered_by else ("events", "createdAt")
        wanted = {"limit": most + 1, "reasons": () if asked.filtered_by else sorted(reach.reasons)}
        middle = _time(math.floor(asked.arrived) + 1)
        before = self._rows(name, until=middle, **wanted)
        after = self._rows(name, since=middle, until=_time(end + 1), sort=by_time, **wanted)
        rows = [*before[-most:], *after[:most]]
        others = (
            self._in_firings(rows)
            if asked.filtered_by
            else [of_row(it, self.topics) for it in rows]
        )
        return replay.scene_around(
            asked, others, reach, end, (len(before) > most, len(after) > most)
        )

    def _in_firings(self, rows: Iterable[Row]) -> list[Arrival]:
        every = (each for row in rows for each in of_firing(row, self.topics))
        return list({(each.source, each.id): each for each in every}.values())

    def _runners(self, rulebook: Rulebook, runner: str, only_its: bool) -> list[str]:
        """Whose history is that of this rulebook. A draft's file is not named as its runner is."""
        if self._rows("firings", runners=[runner], limit=1):
            return [runner]
        rules = [name for ruleset in rulebook.rulesets.values() for name in ruleset.rules]
        latest = [] if only_its else self._rows("firings", rules=rules[:_MOST_RULES], limit=100)
        return sorted({row["runner"] for row in latest if row["ruleset"] in rulebook.rulesets})

    def _firings_on(self, asked: Arrival, runners: list[str]) -> list[Row]:
        since = _time(max(min(asked.arrived, asked.happened) - _CLOCKS_DIFFER_BY, 0))
        rows = self._rows("firings", event_ids=[asked.id], runners=runners, since=since)
        its = asked.source, asked.id
        return [
            row for row in rows if its in ((it.source, it.id) for it in self._in_firings([row]))
        ]

    def _storms(self, at: datetime) -> list[dict[str, Any]]:
        return [
            {"body": row | {"alert": row["name"], "leafHubName": row["hub"], "status": "open"}}
            for row in self._rows("alerts", names=_STORMS, until=at)
            if row["resolvedAt"] is None or row["resolvedAt"] > at
        ]

    def _successors(self) -> dict[str, str]:
        if self._server:
            return {
                row["name"]: row["replacedBy"] for row in self._rows("hubs") if row["replacedBy"]
            }
        with opened(self._context.params["db"]) as database, database.reading() as connection:
            return successors.load(connection)

    @cached_property
    def _has_the_hub(self) -> bool:
        if self._server:
            return True
        with opened(self._context.params["db"]) as database:
            return tables.are_in(database)

    def _rows(self, name: str, **filters: Any) -> list[Row]:
        return lists.ask(self._context, LISTS[name], Filters(**filters), self._server).rows


def _silence(row: Row) -> Silence:
    return Silence(
        **{name: row[name] for name in ("id", "hubs", "clusters", "policies", "selector")},
        starts_at=row["startsAt"],
        ends_at=row["endsAt"],
        actions=row["actions"],
        reason=row["reason"],
        created_by=row["createdBy"],
    )


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
