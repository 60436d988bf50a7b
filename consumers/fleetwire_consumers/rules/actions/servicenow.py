"""ServiceNow: one incident for each key, and configuration items."""

import re
import threading
from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Any, Literal, Self
from weakref import WeakValueDictionary

from pydantic import Field, StringConstraints, field_validator, model_validator

from fleetwire_consumers.rules.actions.base import (
    Environment,
    Firing,
    Outcome,
    Rejected,
    RetryLater,
)
from fleetwire_consumers.rules.actions.fields import AnyCase, Name, Text, Token, Url, word
from fleetwire_consumers.rules.actions.http import HttpAction, HttpTarget, LoginArguments, Reply
from fleetwire_consumers.rules.actions.payload import to_json
from fleetwire_consumers.rules.actions.redaction import shorten
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.text import one_line

log = get_logger(__name__)

_INCIDENTS = "/api/now/table/incident"
_RESOLVED, _CLOSED, _CANCELED = "6", "7", "8"
_TITLE_CHARS = 160
_SYS_ID = re.compile(r"[\w-]+")
# A journal shows what follows [code] as HTML, and a value may be run if it names a script.
_ACTIVE_TEXT = re.compile(r"\[(?=/?code\])|\A\s*javascript(?=:)", re.IGNORECASE)

Level = Annotated[int, Field(ge=1, le=3)]


class ServiceNowArguments(LoginArguments):
    url: Url
    api_key: Token | None = None
    key: Name

    @model_validator(mode="after")
    def _logs_in(self) -> Self:
        if not self.credentials():
            raise ValueError("give a username and password, a token or an api_key")
        return self

    def credentials(self) -> dict[str, str]:
        if self.api_key:
            return {"x-sn-apikey": self.api_key.get_secret_value()}
        return super().credentials()


class IncidentArguments(ServiceNowArguments):
    state: Annotated[Literal["open", "update", "resolve"], AnyCase] = "open"
    short_description: Text = ""
    description: Text = ""
    work_notes: Text = ""
    impact: Level | None = None
    urgency: Level | None = None
    close_code: Name = "Solution provided"
    close_notes: Text = ""
    fields: dict[str, Text] = Field(default_factory=dict)

    @field_validator("fields")
    @classmethod
    def _leaves_the_key(cls, fields: dict[str, str]) -> dict[str, str]:
        if "correlation_id" in fields:
            raise ValueError("correlation_id is made from the key")
        return fields

    def values(self) -> dict[str, str]:
        named = {
            "short_description": _title(self.short_description),
            "description": self.description,
            "work_notes": self.work_notes,
            "impact": str(self.impact or ""),
            "urgency": str(self.urgency or ""),
        }
        return {name: value for name, value in named.items() if value} | self.fields


class Incident(HttpAction[IncidentArguments]):
    Arguments = IncidentArguments
    takes_aliases = True

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._turns: WeakValueDictionary[tuple[str, str], threading.Lock] = WeakValueDictionary()

    @classmethod
    def ends(cls, arguments: Mapping[str, Any]) -> bool:
        return bool(word(arguments.get("state")) == "resolve")

    def run(self, arguments: IncidentArguments, firing: Firing) -> Outcome:
        target = self.target(arguments.url, arguments, firing.time_limit)
        correlation = _correlation(arguments)
        correlations = sorted({correlation, *map(_correlation, firing.aliases)})
        # ServiceNow has no unique key, so looking and creating must not interleave.
        with self._lock:
            turn = self._turns.setdefault((target.name, correlations[0]), threading.Lock())
        if not turn.acquire(timeout=target.deadline.left):
            raise RetryLater("an earlier call to ServiceNow has not ended")
        try:
            unresolved = [found for each in correlations for found in _unresolved(target, each)]
            if arguments.state == "open" and not unresolved:
                unresolved = [_create(target, arguments, correlation)]
            elif changes := _changes(arguments, firing):
                for incident in unresolved:
                    url = target.below(f"{_INCIDENTS}/{incident['sys_id']}")
                    _result(target.send_json("PATCH", url, _inert(changes)), dict)
        finally:
            turn.release()
        names = (each.get("number") or each.get("sys_id") for each in unresolved)
        return Outcome(made=", ".join(f"incident {name}" for name in names) or None)


def _correlation(arguments: IncidentArguments) -> str:
    """A digest, since a query has no dependable escape for ^ or javascript:."""
    return sha256(arguments.key.encode(errors="replace")).hexdigest()


def _unresolved(target: HttpTarget, correlation: str) -> list[dict[str, Any]]:
    query = {
        "sysparm_query": f"correlation_id={correlation}^active=true",
        "sysparm_fields": "sys_id,number,correlation_id,state",
    }
    rows = _result(target.send_json("GET", target.below(_INCIDENTS).copy_merge_params(query)), list)
    return [
        row
        for row in rows
        # A term that ServiceNow cannot use is dropped, and then every incident matches.
        if isinstance(row, dict)
        and row.get("correlation_id") == correlation
        and str(row.get("state")) not in (_RESOLVED, _CLOSED, _CANCELED)
        and _SYS_ID.fullmatch(row.get("sys_id", ""))
    ]


def _create(target: HttpTarget, arguments: IncidentArguments, correlation: str) -> Any:
    values = {
        "short_description": _title(arguments.key),
        "correlation_display": "Fleetwire",
        **arguments.values(),
        "correlation_id": correlation,
    }
    created = _result(target.send_json("POST", target.below(_INCIDENTS), _inert(values)), dict)
    log.info("opened an incident", number=created.get("number"), key=arguments.key)
    return created


def _changes(arguments: IncidentArguments, firing: Firing) -> dict[str, str]:
    if arguments.state == "open":  # it is open already, and people may have edited it since
        return {"work_notes": arguments.work_notes} if arguments.work_notes else {}
    if arguments.state == "update":
        return arguments.values()
    return {
        "state": _RESOLVED,
        "close_code": arguments.close_code,
        "close_notes": arguments.close_notes or f"Resolved by the Fleetwire rule {firing.rule}",
        **arguments.values(),
    }


class CmdbArguments(ServiceNowArguments):
    data_source: Name
    class_name: Annotated[str, StringConstraints(pattern=r"^\w+$")] = "cmdb_ci_kubernetes_cluster"
    values: dict[str, Text] = Field(min_length=1)


class Cmdb(HttpAction[CmdbArguments]):
    Arguments = CmdbArguments

    def run(self, arguments: CmdbArguments, firing: Firing) -> Outcome:
        target = self.target(arguments.url, arguments, firing.time_limit)
        item = {
            "className": arguments.class_name,
            "values": _inert({name: value for name, value in arguments.values.items() if value}),
            "sys_object_source_info": _inert(
                {"source_name": arguments.data_source, "source_native_key": arguments.key}
            ),
        }
        query = {"sysparm_data_source": arguments.data_source}
        url = target.below("/api/now/identifyreconcile").copy_merge_params(query)
        reply = target.send_json("POST", url, {"items": [item]})
        match _result(reply, dict).get("items"):
            case [{"errors": [_, *_] as errors}]:
                cause = target.redactor.excerpt(to_json(errors).decode())
            case [{"sysId": str(sys_id)}] if sys_id != "Unknown":
                return Outcome(made=f"item {sys_id}")
            case _:
                cause = reply.describe()
        raise Rejected(f"the CMDB did not store the item: {cause}")


def _result(reply: Reply, kind: type) -> Any:
    result = reply.ok().fields.get("result")
    if not isinstance(result, kind):  # such as the page of an instance that hibernates
        raise RetryLater(f"not a reply of ServiceNow's API: {reply.describe()}")
    return result


def _inert(values: dict[str, str]) -> dict[str, str]:
    return {name: _inert_text(value) for name, value in values.items()}


def _inert_text(text: str) -> str:
    return _ACTIVE_TEXT.sub(r"\g<0> ", text)


def _title(text: str) -> str:
    return shorten(_inert_text(one_line(text)), _TITLE_CHARS)
