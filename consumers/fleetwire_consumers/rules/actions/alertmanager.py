"""Alerts that stay firing until a rule resolves them."""

import re
import threading
from collections.abc import Mapping
from concurrent.futures import Future, as_completed, wait
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr, StringConstraints, field_validator

from fleetwire_consumers.rules.actions.base import Firing, Outcome, Repeat, RetryLater
from fleetwire_consumers.rules.actions.fields import AnyCase, Text, Url, word
from fleetwire_consumers.rules.actions.http import HttpAction, LoginArguments
from fleetwire_consumers.rules.actions.payload import to_json
from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.cloudevent import format_time

log = get_logger(__name__)

_RESOLVE_REPEATS = 4
_STRAGGLER_SECONDS = 1.0
_SHORTEST_LIFE = timedelta(minutes=15)
"""How long an alert outlives its last sending, so that a restart of the runner resolves nothing."""

LabelName = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _in_seconds(value: Any) -> Any:
    if not isinstance(value, str) or value.isdigit():
        return value
    # Also as a rulebook writes it: "30 seconds".
    short = re.sub(r"(?i)(s)econds?|(m)inutes?|(h)ours?", lambda unit: unit[0][0], value)
    return parse_duration(short).total_seconds()


class AlertmanagerArguments(LoginArguments):
    url: Annotated[list[Url], BeforeValidator(_listed), Field(min_length=1)]
    labels: dict[LabelName, Text]
    annotations: dict[LabelName, Text] = Field(default_factory=dict)
    state: Annotated[Literal["firing", "resolved"], AnyCase] = "firing"
    generator_url: str | None = None
    resend: Annotated[float, BeforeValidator(_in_seconds), Field(ge=1, le=86400)] = 60

    @field_validator("labels")
    @classmethod
    def _identity(cls, labels: dict[str, str]) -> dict[str, str]:
        if not labels.get("alertname"):
            raise ValueError("the label alertname is missing")
        return {name: value for name, value in sorted(labels.items()) if value}


class Alertmanager(HttpAction[AlertmanagerArguments]):
    Arguments = AlertmanagerArguments
    takes_aliases = True

    @classmethod
    def ends(cls, arguments: Mapping[str, Any]) -> bool:
        return bool(word(arguments.get("state")) == "resolved")

    def run(self, arguments: AlertmanagerArguments, firing: Firing) -> Outcome:
        resolves, key = arguments.state == "resolved", _key(arguments)
        aliases = {_key(each): each for each in firing.aliases if _key(each) != key}
        sent = [arguments, *(aliases.values() if resolves else ())]
        self._tell_replicas(arguments, [_alert(each, firing) for each in sent], firing.time_limit)
        repeat = Repeat(key, arguments.resend, _RESOLVE_REPEATS if resolves else None)
        return Outcome(repeat=repeat, cancel=list(aliases))

    def _tell_replicas(
        self, arguments: AlertmanagerArguments, alerts: list[dict[str, Any]], seconds: float
    ) -> None:
        """All at once. When one has accepted, another that hangs is not waited for."""

        def post(url: SecretStr, sent: Future[None]) -> None:
            try:
                target = self.target(url, arguments, seconds)
                target.send_json("POST", target.below("/api/v2/alerts"), alerts).ok()
            except Exception as error:
                sent.set_exception(error)
            else:
                sent.set_result(None)

        posts: list[Future[None]] = [Future() for _ in arguments.url]
        for url, sent in zip(arguments.url, posts, strict=True):
            # An executor's threads would keep the process from ending.
            threading.Thread(target=post, args=[url, sent], name="replica", daemon=True).start()
        if all(sent.exception() for sent in as_completed(posts)):
            errors = [error for sent in posts if (error := sent.exception())]
            raise next((error for error in errors if isinstance(error, RetryLater)), errors[0])
        wait(posts, _STRAGGLER_SECONDS)
        for sent in posts:
            sent.add_done_callback(_warn_if_missed)


def _key(arguments: AlertmanagerArguments) -> str:
    replicas = sorted(url.get_secret_value().rstrip("/") for url in arguments.url)
    return f"alertmanager/{sha256(to_json([replicas, arguments.labels])).hexdigest()}"


def _warn_if_missed(sent: Future[None]) -> None:
    if error := sent.exception():
        log.warning("a replica missed an alert, until it is sent again", cause=str(error))


def _alert(arguments: AlertmanagerArguments, firing: Firing) -> dict[str, Any]:
    now = datetime.now(UTC)
    start = min(firing.fired_at, now)
    life = max(timedelta(seconds=4 * arguments.resend), _SHORTEST_LIFE)
    alert = {
        "labels": arguments.labels,
        "annotations": arguments.annotations,
        "startsAt": format_time(start),
        "endsAt": format_time(start if arguments.state == "resolved" else now + life),
    }
    if arguments.generator_url:
        alert["generatorURL"] = arguments.generator_url
    return alert
