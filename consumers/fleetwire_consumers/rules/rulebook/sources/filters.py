"""The built-in event filters. None changes its input, which other rulesets may share."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fleetwire_consumers.rules.conditions.values import ABSENT, as_list, dotted
from fleetwire_consumers.rules.rulebook.schema import Keys
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

Event = dict[str, Any]

_NOT_A_WORD = re.compile(r"\W+")


class FilterFailed(Exception):
    """The event lacks what a filter needs, and is set aside."""


class EventFilter(Keys):
    def apply(self, event: Event) -> list[Event]:
        return [event]


class JsonFilter(EventFilter):
    exclude_keys: Annotated[list[str], BeforeValidator(as_list)] | None = None
    include_keys: Annotated[list[str], BeforeValidator(as_list)] | None = None

    def apply(self, event: Event) -> list[Event]:
        return [self._pruned(event)]

    def _pruned(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            key: self._pruned(each)
            for key, each in value.items()
            if _among(key, self.include_keys) or not _among(key, self.exclude_keys)
        }


def _among(key: str, globs: list[str] | None) -> bool:
    return any(key == glob or fnmatchcase(key, glob) for glob in globs or ())


class DashesToUnderscores(EventFilter):
    overwrite: bool = True

    def apply(self, event: Event) -> list[Event]:
        # A key that was renamed wins over the one that had the name.
        def wins(key: str, new: str) -> bool:
            return (new != key) == self.overwrite

        return [_renamed(event, lambda key: key.replace("-", "_"), wins)]


class NormalizeKeys(EventFilter):
    overwrite: bool = True

    def apply(self, event: Event) -> list[Event]:
        # Here the later key wins.
        def wins(key: str, new: str) -> bool:
            return self.overwrite or new == key

        return [_renamed(event, lambda key: _NOT_A_WORD.sub("_", key), wins)]


def _renamed(value: Any, rename: Callable[[str], str], wins: Callable[[str, str], bool]) -> Any:
    if isinstance(value, list):
        return [_renamed(each, rename, wins) for each in value]
    if not isinstance(value, dict):
        return value
    renamed: Event = {}
    for key, each in value.items():
        new = rename(key)
        if new not in renamed or wins(key, new):
            renamed[new] = _renamed(each, rename, wins)
    return renamed


class InsertHostsToMeta(EventFilter):
    host_path: str | None = None
    host_separator: str | None = None
    path_separator: str = Field(".", min_length=1)
    raise_error: bool = False
    log_error: bool = True

    def apply(self, event: Event) -> list[Event]:
        if not self.host_path:
            return [event]
        hosts = dotted(self.host_path, self.path_separator)(event)
        if hosts is ABSENT or hosts is None:
            return _lacking(event, self.host_path, self.raise_error, self.log_error)
        if isinstance(hosts, str) and self.host_separator:
            hosts = hosts.split(self.host_separator)
        if not all(isinstance(host, str) for host in as_list(hosts)):
            raise FilterFailed(f"{self.host_path} holds something other than host names")
        meta = event.get("meta")
        meta = meta if isinstance(meta, dict) else {}
        return [{**event, "meta": {**meta, "hosts": as_list(hosts)}}]


class InsertMetaInfo(EventFilter):
    """With no arguments it adds nothing, as the source itself is named after the last filter."""

    source_name: str | None = None
    source_type: str | None = None

    def apply(self, event: Event) -> list[Event]:
        meta = event.get("meta")
        if not (self.source_name and self.source_type):
            return [event]
        source = {"source": {"name": self.source_name, "type": self.source_type}}
        return [{**event, "meta": source | (meta if isinstance(meta, dict) else {})}]


class EventSplitter(EventFilter):
    splitter_key: str
    attributes_key_map: dict[str, str] | None = None
    extras: dict[str, Any] | None = None
    raise_error: bool = False

    def apply(self, event: Event) -> list[Event]:
        items = dotted(self.splitter_key)(event)
        if items is ABSENT or items is None:
            return _lacking(event, self.splitter_key, self.raise_error, warn=True)
        items = as_list(items)  # a Go agent's batch comes here as single events
        if not all(isinstance(item, dict) for item in items):
            raise FilterFailed(f"{self.splitter_key} is not a list of maps")
        copied = {key: dotted(path)(event) for key, path in (self.attributes_key_map or {}).items()}
        added = {key: value for key, value in copied.items() if value is not ABSENT}
        return [item | added | (self.extras or {}) for item in items]


def _lacking(event: Event, path: str, refuse: bool, warn: bool) -> list[Event]:
    if refuse:
        raise FilterFailed(f"the event has no {path}")
    if warn:
        log.warning("an event lacks what a filter reads", path=path)
    return [event]


FILTERS: dict[str, type[EventFilter]] = {
    "json_filter": JsonFilter,
    "dashes_to_underscores": DashesToUnderscores,
    "normalize_keys": NormalizeKeys,
    "insert_hosts_to_meta": InsertHostsToMeta,
    "event_splitter": EventSplitter,
    "insert_meta_info": InsertMetaInfo,
    "noop": EventFilter,
}
PLUGIN = "plugin"
"""Stands for the name of any filter that is not built in."""
RESHAPING = frozenset({"event_splitter", PLUGIN})
