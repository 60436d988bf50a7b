"""Alerts that stay firing until a rule resolves them."""

import re
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr, StringConstraints, field_validator

from fleetwire_consumers.rules.actions.base import (
    ActionError,
    Firing,
    Outcome,
    Repeat,
    RetryLater,
)
from fleetwire_consumers.rules.actions.fields import AnyCase, Text, Url
from fleetwire_consumers.rules.actions.http import HttpAction, LoginArguments
from fleetwire_consumers.rules.actions.payload import to_json
from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.cloudevent import format_time

log = get_logger(__name__)

_RESOLVE_REPEATS = 4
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

    def run(self, arguments: AlertmanagerArguments, firing: Firing) -> Outcome:
        alert = _alert(arguments, firing)
        seconds = firing.time_limit / len(arguments.url)
        errors = [
            error for url in arguments.url if (error := self._post(url, arguments, alert, seconds))
        ]
        if len(errors) == len(arguments.url):
            raise next((error for error in errors if isinstance(error, RetryLater)), errors[0])
        for error in errors:
            log.warning("a replica missed an alert, until it is sent again", cause=str(error))
        replicas = sorted(url.get_secret_value().rstrip("/") for url in arguments.url)
        key = f"alertmanager/{sha256(to_json([replicas, arguments.labels])).hexdigest()}"
        times = _RESOLVE_REPEATS if arguments.state == "resolved" else None
        return Outcome(repeat=Repeat(key, arguments.resend, times))

    def _post(
        self, url: SecretStr, arguments: LoginArguments, alert: dict[str, Any], seconds: float
    ) -> ActionError | None:
        try:
            target = self.target(url, arguments, seconds)
            target.send_json("POST", target.below("/api/v2/alerts"), [alert]).ok()
        except ActionError as error:
            return error
        return None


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
