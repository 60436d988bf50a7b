"""Fires one rule by hand, for clusters that are there already. Its runner does the rest."""

import time
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.rules.actions import Rejected
from fleetwire_consumers.rules.conditions.compiler import Compiler
from fleetwire_consumers.rules.conditions.entries import ConditionEntry
from fleetwire_consumers.rules.conditions.tree import conjuncts, paths_in
from fleetwire_consumers.rules.edits.snapshot import RulebookSnapshot
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.engine.successors import Successors
from fleetwire_consumers.rules.gate.gate import Gate
from fleetwire_consumers.rules.gate.rehearsal import Rehearsal
from fleetwire_consumers.rules.queue.history import History
from fleetwire_consumers.rules.queue.job import ActionJob
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.sources.filters import Event, FilterFailed
from fleetwire_consumers.rules.rulebook.sources.meta import timestamp
from fleetwire_consumers.rules.store import gate, requests, runners
from fleetwire_consumers.storage import successors
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.text import did_you_mean

REASON = "Triggered"
"""Never the one that the rule waits for, which a receiver would take for a real transition."""

_OF_A_FLEET_EVENT = dict.fromkeys(["previousHub", "previousName", "addedAs"])


class Trigger:
    def __init__(self, rulebook: Rulebook, runner: str, rule: str, ruleset: str | None) -> None:
        self._rulebook = rulebook
        self._runner = runner
        rulesets = [each for each in rulebook.rulesets.values() if ruleset in (None, each.name)]
        if not rulesets:
            hint = did_you_mean(ruleset or "", rulebook.rulesets)
            raise Failure(f"{rulebook.path} has no ruleset called {ruleset!r}.{hint}")
        match [each for each in rulesets if rule in each.rules]:
            case []:
                hint = did_you_mean(rule, [name for each in rulesets for name in each.rules])
                raise Failure(f"{rulebook.path} has no enabled rule called {rule!r}.{hint}")
            case [only]:
                self._ruleset, self._rule = only, only.rules[rule]
            case several:
                names = ", ".join(repr(each.name) for each in several)
                raise Failure(f"{names} each have a rule called {rule!r}; pick one with --ruleset")

    def rehearse(
        self, connection: sa.Connection, clusters: Iterable[Mapping[str, Any]], message: str
    ) -> list[Match]:
        """A firing for each that the condition does not rule out, with what the gate would say."""
        ruleset, rule, now = self._ruleset, self._rule, time.time()
        declared = Successors(successors.load(connection))
        known = runners.load(connection, self._runner, "outline", RulebookSnapshot).rulesets
        key = known[ruleset.name].key if ruleset.name in known else ""
        its_gate = Gate(self._rulebook, *gate.load(connection, self._runner), declared)
        gate.SilenceReader(its_gate).read(connection)
        rehearsal, matches = Rehearsal(self._rulebook), []
        rehearsal.gate = its_gate
        for cluster in clusters:
            identity = str(uuid.uuid4())
            said = {"reason": REASON, "message": message, "createdAt": timestamp(now)}
            event = self._event({**_OF_A_FLEET_EVENT, **cluster, **said}, now, identity)
            if names := self._bindings(event, cluster):
                events, ids = dict.fromkeys(names, event), dict.fromkeys(names, identity)
                match = Match(ruleset.name, rule.name, events, ids, now, key, declared)
                self._render(match)
                rehearsal.judge(match)
                matches.append(match)
        return matches

    def queue(self, connection: sa.Connection, matches: Iterable[Match], actor: str) -> None:
        """If the runner's rule is not the one that was shown, its gate will ask for an approval."""
        version = Gate(self._rulebook).version_of(self._ruleset.name, self._rule.name)
        history = History()
        queued: list[ActionJob] = []
        for match in matches:
            history.begin(match, self._rule.steps)
            queued += map(history.job_for, self._rule.steps)
        for job in queued:
            job.version = version
        requests.trigger(connection, self._runner, history, queued, actor)

    def _event(self, body: Event, now: float, identity: str) -> Event:
        """Through the filters of the ruleset's source, which may give it its hosts."""
        event = {"body": body, "meta": {"source": {"name": "trigger", "type": "internal"}}}
        source = self._ruleset.source_of(event)
        try:
            return source.events(event, now, identity)[0] if source else event
        except (FilterFailed, IndexError):
            raise Failure(
                "the filters of the ruleset's source take no event of a cluster"
            ) from None

    def _bindings(self, event: Event, known: Mapping[str, Any]) -> list[str]:
        entries = self._rule.entries
        fitting = [each.name for each in entries if _fits_the_cluster(each, event, known)]
        if self._rule.kind == "all":
            return fitting if len(fitting) == len(entries) else []
        return fitting[:1] if self._rule.kind == "any" or entries[0].name in fitting else []

    def _render(self, match: Match) -> None:
        for step in self._rule.steps:
            try:
                shown: dict[str, Any] = {"arguments": self._rulebook.shown(step, match.events)}
            except Rejected as error:
                shown = {"error": self._rulebook.redact(str(error))}
            match.rehearsed.append({"action": step.action, **shown})


def _fits_the_cluster(entry: ConditionEntry, event: Event, known: Mapping[str, Any]) -> bool:
    """By the tests that read only what is known of a cluster, such as its cloud, or a variable."""
    fields = {(root, name) for root in ("body", "payload") for name in known if name != "object"}
    return all(
        Compiler(lambda path: path.steps).test(part)(event)
        for part in conjuncts(entry.tree)
        if all(path.root == "event" and path.steps[:2] in fields for path in paths_in(part))
    )
