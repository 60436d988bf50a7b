"""`Filters` as a query string, in both directions. The names are those of `get`'s flags."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from fleetwire_consumers.globalhub.queries.filters import STALE_AFTER, Filters
from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.selectors import Requirement, Selector
from fleetwire_schemas.cloudevent import format_time
from fleetwire_schemas.vocabulary import Compliance, Phase

MOST_ROWS = 10_000

_MOST_VALUES = 200
_LONGEST_VALUE = 8192
_YEARS = range(1000, 9000)  # clear of the ends of the calendar, where arithmetic fails


class Parameter(NamedTuple):
    field: str
    help: str
    parse: Callable[[str], Any] = str
    many: bool = False


def _word_of(known: Iterable[str]) -> Callable[[str], str]:
    spelt = {word.lower(): str(word) for word in known}

    def parse(text: str) -> str:
        if text.lower() not in spelt:
            raise ValueError(f"{text!r} is not one of {', '.join(spelt.values())}")
        return spelt[text.lower()]

    return parse


def _time(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.now(UTC) - parse_duration(text)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.upper())
        if moment.year in _YEARS:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ValueError(f"{text!r} is neither a duration such as 2h nor a time such as 2026-03-01")


def _limit(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MOST_ROWS):
        raise ValueError(f"{text!r} is not a number from 1 to {MOST_ROWS}")
    return int(text)


def _truth(text: str) -> bool:
    return _word_of(["true", "false"])(text) == "true"


_WHEN = "A time (UTC if it has no zone), or a duration before now such as 2h."

PARAMETERS = {
    "search": Parameter("search", "A part of a name."),
    "selector": Parameter("selector", "On the labels of clusters: env=prod.", Selector.parse),
    "hub": Parameter("hubs", "A hub's name.", many=True),
    "cluster": Parameter("clusters", "A cluster's name.", many=True),
    "policy": Parameter("policies", "A name, or namespace/name.", many=True),
    "phase": Parameter("phases", "Such as Provisioning.", _word_of(Phase), many=True),
    "compliance": Parameter("verdicts", "Such as NonCompliant.", _word_of(Compliance), many=True),
    "reason": Parameter("reasons", "An event's reason, or a policy's new verdict.", many=True),
    "kind": Parameter("kinds", "Such as ManifestWork.", many=True),
    "name": Parameter("names", "The whole name.", many=True),
    "cloud": Parameter("clouds", "Such as Amazon.", many=True),
    "version": Parameter("versions", "4.16 also matches 4.16.3.", many=True),
    "status": Parameter("statuses", "The row's status, in any letter case.", many=True),
    "since": Parameter("since", _WHEN, _time),
    "until": Parameter("until", _WHEN, _time),
    "asOf": Parameter("as_of", _WHEN, _time),
    "unhealthy": Parameter("unhealthy", "true: only the unhealthy or out of sync.", _truth),
    "noPolicies": Parameter("no_policies", "true leaves out the events of policies.", _truth),
    "sort": Parameter("sort", "A field. A leading - reverses it."),
    "cursor": Parameter("cursor", "The nextCursor of the page before."),
    "limit": Parameter("limit", f"The rows in a page, at most {MOST_ROWS}.", _limit),
    "staleAfter": Parameter("stale_after", "A hub silent this long is stale.", parse_duration),
}

_OF_ANY_LIST = "search hub sort cursor limit staleAfter"
_OF_CLUSTERS = "selector cluster phase cloud version"
_OF_REPLICAS = "selector cluster policy compliance"
_OF_RESOURCES = "selector cluster name status unhealthy"
_OF_LIST = {
    "hubs": "status",
    "clusters": f"{_OF_CLUSTERS} since",
    "installs": _OF_CLUSTERS,
    "policies": _OF_REPLICAS,
    "compliance": f"{_OF_REPLICAS} since asOf",
    "changes": f"{_OF_REPLICAS} since until",
    "events": f"{_OF_REPLICAS} reason since until noPolicies",
    "alerts": "selector cluster policy name reason status since until",
    "resources": f"{_OF_RESOURCES} kind since",
    "applications": f"{_OF_RESOURCES} kind",
    "upgrades": f"{_OF_RESOURCES} since",
    "addons": f"{_OF_RESOURCES} since",
    "tasks": f"{_OF_RESOURCES} kind since",
}


def taken_by(listing: str) -> list[str]:
    """A list that is not known here is offered every parameter."""
    own = _OF_LIST.get(listing)
    return [name for name in PARAMETERS if own is None or name in f"{_OF_ANY_LIST} {own}".split()]


def read(
    given: Iterable[tuple[str, str]], taken: Collection[str], stale_after: timedelta = STALE_AFTER
) -> Filters:
    """Passes over what is not `taken`, and the empty values that a form sends."""
    fields: dict[str, Any] = {}
    for name, text in given:
        if name in taken and name in PARAMETERS and text.strip():
            parameter = PARAMETERS[name]
            try:
                if len(text) > _LONGEST_VALUE or not text.isprintable():
                    raise ValueError("it is too long, or holds a control character")
                fields[parameter.field] = _value(parameter, text, fields.get(parameter.field))
            except ValueError as error:
                raise UsageError(f"{name}: {error}") from None
    fields.setdefault("stale_after", stale_after)
    return Filters(**fields)


def written(filters: Filters) -> Iterator[tuple[str, str]]:
    usual = Filters()
    for name, parameter in PARAMETERS.items():
        value = getattr(filters, parameter.field)
        if parameter.many:
            yield from ((name, each) for each in value)
        elif value != getattr(usual, parameter.field):
            yield name, _text(value)


def _value(parameter: Parameter, text: str, earlier: Any) -> Any:
    if not parameter.many:
        if earlier is not None:
            raise ValueError("it is given twice")
        return parameter.parse(text.strip())
    parts = filter(None, map(str.strip, text.split(",")))
    values = [*(earlier or ()), *map(parameter.parse, parts)]
    if len(values) > _MOST_VALUES:
        raise ValueError(f"it may have {_MOST_VALUES} values at most")
    return values


def _text(value: object) -> str:
    match value:
        case datetime():
            return format_time(value)
        case timedelta():
            return f"{value.days}d{value.seconds}.{value.microseconds:06}s"
        case Selector(requirements):
            return ",".join(map(_text, requirements))
        case Requirement(key, None, negated):
            return f"!{key}" if negated else key
        case Requirement(key, frozenset(values), negated):
            return f"{key} {'notin' if negated else 'in'} ({','.join(sorted(values)) or ','})"
        case _:
            return str(value)
