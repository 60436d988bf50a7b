"""Splunk's HTTP Event Collector, in batches."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import httpx
from cloudevents.core.base import BaseCloudEvent
from pydantic import Field

from fleetwire_consumers.rules.actions.base import (
    ActionError,
    Firing,
    Outcome,
    Rejected,
    Result,
    RetryLater,
)
from fleetwire_consumers.rules.actions.cloud_events import cloud_event, structured
from fleetwire_consumers.rules.actions.fields import Name, Text, Token, Url
from fleetwire_consumers.rules.actions.http import HttpAction, HttpArguments, HttpTarget, Reply
from fleetwire_consumers.rules.actions.payload import to_json
from fleetwire_runtime.backoff import Backoff
from fleetwire_schemas.cloudevent import JSON

MAX_REQUEST_BYTES = 1_000_000
_COLLECTOR = "/services/collector"
_ACCEPTED = (0, 24, 25)
_WRONG_INDEX = 7


class SplunkArguments(HttpArguments):
    url: Url
    token: Token
    index: Name | None = None
    host: Name | None = None
    source: Name = "fleetwire"
    sourcetype: Name = "fleetwire:event"
    fields: dict[str, list[Text] | Text] = Field(default_factory=dict)
    event: Any = None
    ack: bool = False

    def credentials(self) -> dict[str, str]:
        return {"Authorization": f"Splunk {self.token.get_secret_value()}"}


class Splunk(HttpAction[SplunkArguments]):
    Arguments = SplunkArguments
    batch_size = 200
    only_appends = True
    keeps_cookies = True  # a load balancer must send us back to the indexer that owes an ack
    _channel = str(uuid.uuid4())

    def run(self, arguments: SplunkArguments, firing: Firing) -> Outcome:
        [result] = self.run_batch([(arguments, firing)])
        if isinstance(result, ActionError):
            raise result
        return result

    def run_batch(self, calls: Sequence[tuple[SplunkArguments, Firing]]) -> list[Result]:
        # One index to a request, since Splunk is vague about which event named a wrong one.
        groups = defaultdict(list)
        for position, (each, _) in enumerate(calls):
            groups[each.url, each.token, each.verify, each.ack, each.index].append(position)
        results: dict[int, Result] = {}
        for positions in groups.values():
            group = [calls[position] for position in positions]
            seconds = min(firing.time_limit for _, firing in group) / len(groups)
            results.update(zip(positions, self._deliver(group, seconds), strict=True))
        return [results[position] for position in range(len(calls))]

    def _deliver(
        self, calls: Sequence[tuple[SplunkArguments, Firing]], seconds: float
    ) -> list[Result]:
        arguments = calls[0][0]
        records = [_record(*call) for call in calls]
        results: list[Result] = []
        try:
            target = self.target(arguments.url, arguments, seconds)
            while len(results) < len(records):
                results += self._send(target, list(_fitting(records[len(results) :])), arguments)
        except ActionError as error:
            results += [error] * (len(records) - len(results))
        return results

    def _send(
        self, target: HttpTarget, records: list[bytes], arguments: SplunkArguments
    ) -> list[Result]:
        """The results of the first records: at least one, and those after are still to send."""
        reply = self._post(target, "event", b"\n".join(records))
        if reply.status == httpx.codes.OK and reply.fields.get("code") in _ACCEPTED:
            if arguments.ack:
                self._await_indexing(target, reply)
            return [Outcome()] * len(records)
        if reply.status == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            half = records[: len(records) // 2]
            return self._send(target, half, arguments) if half else [reply.error()]
        refused = reply.fields.get("invalid-event-number")
        if reply.status != httpx.codes.BAD_REQUEST or not isinstance(refused, int):
            raise reply.error()
        if refused == 1 and reply.fields.get("code") == _WRONG_INDEX:
            refused = 0  # with this code, the number can point one past the event
        taken = min(max(refused, 0), len(records) - 1)
        return [*[Outcome()] * taken, reply.error()]

    def _await_indexing(self, target: HttpTarget, accepted: Reply) -> None:
        ack = accepted.fields.get("ackId")
        if ack is None:
            raise Rejected(f"{target.name} took the event, but its token has no acknowledgement")
        backoff = Backoff(first=0.1, longest=5)
        while (pause := backoff.next()) < target.deadline.left:
            time.sleep(pause)
            acks = self._post(target, "ack", to_json({"acks": [ack]})).ok().fields.get("acks")
            if isinstance(acks, dict) and acks.get(str(ack)):
                return
        raise RetryLater(f"{target.name} did not confirm in time that it indexed the event")

    def _post(self, target: HttpTarget, endpoint: str, body: bytes) -> Reply:
        base = target.url.path.partition(_COLLECTOR)[0].rstrip("/")
        url = target.url.copy_with(path=f"{base}{_COLLECTOR}/{endpoint}")
        headers = {"Content-Type": JSON, "X-Splunk-Request-Channel": self._channel}
        return target.send("POST", url, body, headers)


def _record(arguments: SplunkArguments, firing: Firing) -> bytes:
    event = cloud_event(firing)
    record = {
        "event": structured(event) if arguments.event is None else arguments.event,
        "time": round(_when(event, firing).timestamp(), 3),
        "host": arguments.host or event.get_source(),
        "source": arguments.source,
        "sourcetype": arguments.sourcetype,
        "index": arguments.index,
        "fields": {"event_id": event.get_id(), **arguments.fields},
    }
    return to_json({name: value for name, value in record.items() if value is not None})


def _when(event: BaseCloudEvent, firing: Firing) -> datetime:
    data = event.get_data()
    created = data.get("createdAt") if isinstance(data, dict) else None
    for text in (created, event.get_attributes().get("time")):
        with suppress(ValueError):
            if (moment := datetime.fromisoformat(str(text))).tzinfo:
                return moment
    return firing.fired_at


def _fitting(records: Sequence[bytes]) -> Iterator[bytes]:
    """As many as one request holds, and always the first."""
    size = 0
    for count, record in enumerate(records):
        size += len(record) + 1
        if count and size > MAX_REQUEST_BYTES:
            return
        yield record
