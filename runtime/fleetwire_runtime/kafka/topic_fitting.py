"""Finds how much of a topic's settings a service takes, and what the rest would have given."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from confluent_kafka import KafkaError
from confluent_kafka.admin import NewTopic

REPLICAS = 3
IN_SYNC_REPLICAS = 2
BROKER_TIME = {"message.timestamp.type": "LogAppendTime"}
"""A writer's own clock then decides neither whether a record is accepted, nor when it expires."""
DAY_MS = 86_400_000
CLEANUP = "cleanup.policy"
"""The one setting without which we make no topic."""

_OBJECTIONS = (
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
    KafkaError.INVALID_PARTITIONS,
)
# A setting that is not here is tuning.
_COSTS = {
    "replicas": "the brokers' default decides whether it outlasts the loss of one",
    "min.insync.replicas": "the brokers' default decides how many have a write that is confirmed",
    "message.timestamp.type": "a writer's wrong clock cannot be allowed for",
    "retention.ms": "a reader that is away for longer than the topic keeps records misses some",
    "retention.bytes": "the brokers' limit on its size may drop records early",
    "max.compaction.lag.ms": "a task that was replaced, and any Secret in it, may stay for long",
    "max.message.bytes": "a record near the brokers' limit cannot be set aside",
}
_SHORTER_RETENTIONS = (str(7 * DAY_MS), str(DAY_MS))
_DEFAULT_REPLICAS = -1

Ask = Callable[[NewTopic, bool], KafkaError | None]
"""Sends a topic to Kafka, only to be validated if true, and returns any refusal."""


class Concession(NamedTuple):
    name: str
    wanted: str
    given: str | None
    """None for the brokers' default."""

    def __str__(self) -> str:
        instead = f" ({self.given} is allowed)" if self.given else ""
        return f"{self.name}={self.wanted}{instead}"

    @property
    def cost(self) -> str | None:
        return _COSTS.get(self.name)


@dataclass(frozen=True)
class Fit:
    refusal: KafkaError | None
    concessions: tuple[Concession, ...] = ()


def fit(ask: Ask, topic: NewTopic, replicas: int) -> Fit:
    """Asks for the topic with as much as is allowed. Services do not say what they object to."""
    found = _fit_settings(ask, topic, replicas)
    if is_objection(found.refusal):
        by_default = _fit_settings(ask, topic, _DEFAULT_REPLICAS)
        if by_default.refusal is None:
            return Fit(None, (Concession("replicas", str(replicas), None), *by_default.concessions))
    return found


def _fit_settings(ask: Ask, topic: NewTopic, replicas: int) -> Fit:
    wanted = {**(topic.config or {}), **BROKER_TIME}
    if replicas == REPLICAS:
        wanted["min.insync.replicas"] = str(IN_SYNC_REPLICAS)

    def asked(config: Mapping[str, str], only_validate: bool = False) -> KafkaError | None:
        new = NewTopic(topic.topic, topic.num_partitions, replicas, config=dict(config))
        return ask(new, only_validate)

    if not is_objection(refusal := asked(wanted)):
        return Fit(refusal)
    needed = {name: value for name, value in wanted.items() if name == CLEANUP}
    most = _most_allowed(needed, wanted, lambda config: asked(config, True) is None)
    # A service may pass in validation what it then refuses.
    for config in (most,) if most == needed else (most, needed):
        if not is_objection(refusal := asked(config)):
            break
    lost = (name for name in wanted if config.get(name) != wanted[name])
    return Fit(refusal, tuple(Concession(name, wanted[name], config.get(name)) for name in lost))


def _most_allowed(
    needed: dict[str, str], wanted: Mapping[str, str], allows: Callable[[dict[str, str]], bool]
) -> dict[str, str]:
    """Goes round until nothing is gained, as a policy may demand one setting before any other."""
    kept, before = needed, None
    while kept != before:
        before = kept
        for name in (each for each in wanted if each not in before):
            tries = (kept | {name: value} for value in _values(name, wanted[name]))
            kept = next(filter(allows, tries), kept)
    return kept


def _values(name: str, wanted: str) -> Iterator[str]:
    yield wanted
    if name == "retention.ms":
        yield from (each for each in _SHORTER_RETENTIONS if int(each) < int(wanted))


def is_objection(refusal: KafkaError | None) -> bool:
    """To what the topic is like, and not to who asks or when."""
    return refusal is not None and refusal.code() in _OBJECTIONS
