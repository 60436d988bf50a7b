"""The rulebook as this runner would run it, and its later versions."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.queue.workers import Workers
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.generated import GeneratedSource
from fleetwire_consumers.rules.rulebook.sources.http import ListenerKeys, WebhookSource
from fleetwire_consumers.rules.rulebook.sources.kafka import KafkaSource, Subscription
from fleetwire_consumers.rules.rulebook.sources.plugin import PluginCall, PluginSource
from fleetwire_consumers.rules.rulebook.variables import read_variables
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import read_yaml_text
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)


class SourceRoute(NamedTuple):
    ruleset: str
    source: KafkaSource
    subscription: Subscription
    number: int
    """Which of the ruleset's sources this is."""


class PushRoute(NamedTuple):
    ruleset: str
    source: EventSource
    settings: ListenerKeys | PluginCall


@dataclass(frozen=True)
class Plan:
    rulebook: Rulebook
    connections: list[list[SourceRoute]] = field(default_factory=list)
    """Sources that reach Kafka in the same way share a client."""
    generated: list[tuple[str, GeneratedSource]] = field(default_factory=list)
    pushed: list[PushRoute] = field(default_factory=list)


class Planner:
    def __init__(self, settings: RunnerSettings, workers: Workers) -> None:
        self._settings = settings
        self._workers = workers
        self._tried = self._last_seen = self._texts()
        self.plan = self._load()

    @property
    def sees_an_edit(self) -> bool:
        """One that it has yet to load or refuse."""
        return self._last_seen != self._tried

    def reload(self) -> bool:
        """Whether there is a new plan. An edit counts once two looks in a row have seen it."""
        before, self._last_seen = self._last_seen, self._texts()
        if self._last_seen != before or self._last_seen == self._tried:
            return False
        self._tried = self._last_seen
        try:
            self._settings.vault.read_passwords()
            self.plan = self._load()
        except Failure as failure:
            metrics.RELOADS.labels("refused").inc()
            log.error("the edit was refused; the earlier rulebook stays", cause=str(failure))
            return False
        metrics.RELOADS.labels("loaded").inc()
        log.info("the rulebook was reloaded", rulebook=str(self._settings.rulebook))
        return True

    def _texts(self) -> list[str]:
        settings = self._settings
        try:
            texts = [read_yaml_text(p) for p in (settings.rulebook, settings.vars_file) if p]
            return texts + settings.vault.stamps()
        except Failure:
            return []

    def _load(self) -> Plan:
        settings = self._settings
        variables = read_variables(settings.vars_file, settings.env_vars, settings.vault)
        plan = Plan(
            load_rulebook(settings.vault.read(settings.rulebook), variables, settings.plugins)
        )
        for warning in plan.rulebook.warnings:
            log.warning("part of the rulebook is passed over", cause=warning)
        for ruleset in plan.rulebook.rulesets.values():
            for number, source in enumerate(ruleset.sources):
                if isinstance(source, KafkaSource):
                    subscription = source.subscription(settings.kafka)
                    _route(plan, SourceRoute(ruleset.name, source, subscription, number))
                elif isinstance(source, GeneratedSource):
                    source.script()
                    plan.generated.append((ruleset.name, source))
                elif settings.since:
                    log.warning(
                        "a replay reads only Kafka, and not this source", source=source.name
                    )
                elif isinstance(source, PluginSource):
                    plan.pushed.append(PushRoute(ruleset.name, source, source.call()))
                elif settings.once:
                    log.warning("under --once, a source does not listen", source=source.name)
                elif isinstance(source, WebhookSource):
                    plan.pushed.append(PushRoute(ruleset.name, source, source.listener()))
        if settings.since and not (plan.connections or plan.generated):
            raise Failure(f"{settings.rulebook} has no Kafka source, and only Kafka keeps a past")
        if not settings.dry_run:
            self._workers.check(plan.rulebook)
        return plan


def _route(plan: Plan, route: SourceRoute) -> None:
    for routes in plan.connections:
        if routes[0].subscription.kafka == route.subscription.kafka:
            routes.append(route)
            return
    route.subscription.kafka.resolve()
    plan.connections.append([route])
