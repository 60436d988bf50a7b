"""Follows one kind: where its watch has got to, and how healthy it is."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus

from urllib3 import BaseHTTPResponse

from fleetwire_exporter.changes import (
    ChangeSet,
    CompleteList,
    ObservedChange,
    Wanted,
    read_change,
    revision_of,
)
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kube import protocol
from fleetwire_exporter.kube.client import HubClient, HubError, Severed
from fleetwire_exporter.kube.discovery import ApiDiscovery, Collection
from fleetwire_exporter.kube.recent_changes import RecentChange
from fleetwire_exporter.kube.timeline import Timeline
from fleetwire_exporter.ledger.by_key import ByKey
from fleetwire_runtime.backoff import Backoff
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import WatcherHealth

Deliver = Callable[[ChangeSet], None]

WATCHING = WatcherHealth(status="watching")
_ABSENT = WatcherHealth(status="absent")
_REPLAYS_UNDONE = WatcherHealth(
    status="failing",
    cause="etcd was restored under a running kube-apiserver, whose watches replay changes that "
    "were undone: restart it. Until then, changes are found by listing",
)
# No watch gets past these from the same resourceVersion. Only a list does.
_DEAD_ENDS = (
    HTTPStatus.GONE,
    HTTPStatus.GATEWAY_TIMEOUT,  # a resourceVersion from the future
    HTTPStatus.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
)


class _UndoneChanges(Exception):
    """Ends a watch, and drops what it has just told."""


class Watcher:
    def __init__(
        self,
        client: HubClient,
        kind: AnyKind,
        wanted: Wanted,
        discovery: ApiDiscovery,
        timeline: Timeline,
    ) -> None:
        self.kind = kind
        self._health = WatcherHealth(status="starting")
        self.backoff = Backoff(longest=5.0)
        self.resource_version: str | None = None
        """An opaque version. Only a whole list, a watch event or a bookmark moves it."""
        self.listed_at = self.heard_at = time.monotonic()
        self._client = client
        self._wanted = wanted
        self._discovery = discovery
        self._collection = Collection(kind.path)
        self._response: BaseHTTPResponse | None = None
        self._hung_up = False
        self._timeline = timeline
        self._list_began_at = time.monotonic()
        self._revision = 0
        """The highest that the hub has told us of."""
        self._looked_for_undone = False

    @property
    def health(self) -> WatcherHealth:
        if self._health == WATCHING and self.in_doubt:
            return WatcherHealth(status="failing", cause=f"{self._timeline.doubt}; listing again")
        return (
            _REPLAYS_UNDONE if self._health == WATCHING and self._replays_undone else self._health
        )

    @health.setter
    def health(self, health: WatcherHealth) -> None:
        self._health = health

    @property
    def in_doubt(self) -> bool:
        """Whether the hub may have been restored since the last list."""
        return self._list_began_at < self._timeline.doubted_at

    @property
    def is_following(self) -> bool:
        return self._health == WATCHING and not self.in_doubt

    @property
    def _replays_undone(self) -> bool:
        return self.kind.resource in self._timeline.replaying_undone

    def listing(self) -> Iterator[ChangeSet]:
        """A page at a time. Only the last one says that the list is complete."""
        keys: ByKey[None] = ByKey()
        version, absence, began = None, _ABSENT, time.monotonic()
        if self.kind.optional:
            # Discovery lags behind a server that has just started, so only a list shows absence.
            self._collection = self._discovery.locate(self.kind) or Collection(self.kind.path)
        self._timeline.recent_changes.forget(self.kind)
        try:
            began = self._prepare_to_list()
            for selector in [self.kind.listed_first, None] if self.kind.listed_first else [None]:
                keys, version = ByKey(), None
                # A first page comes from etcd, and further ones may come from the cache.
                limit = (
                    protocol.UNPAGED if self._timeline.cache_is_stale else self.kind.page_objects
                )
                for page in protocol.list_pages(self._client, self._collection, selector, limit):
                    # It is behind these objects, and would rewind them.
                    self.resource_version = None
                    self.heard_at = time.monotonic()
                    version = version or page.metadata.resource_version
                    changes = [
                        read_change(self.kind, raw, self._wanted, listed=True)
                        for raw in page.items or ()
                    ]
                    for change in changes:
                        keys[change.key] = None
                    yield ChangeSet(changes, is_page=True)
        except HubError as error:
            if error.status == HTTPStatus.FORBIDDEN and self.kind.optional and not keys:
                absence = WatcherHealth(status="absent", cause=str(error))
            elif error.status != HTTPStatus.NOT_FOUND or keys:
                raise
            self.resource_version = version = None
            self._timeline.replaying_undone.discard(self.kind.resource)
        self._list_began_at, self._revision = began, revision_of(version)
        self.listed_at = self.heard_at = time.monotonic()
        self.health = WATCHING if version is not None else absence
        forbidden = absence is not _ABSENT
        yield ChangeSet(
            listings=[CompleteList(self.kind, keys, version is None, forbidden, version or "")]
        )
        self.resource_version = version

    def watch(self, deliver: Deliver, seconds: int, interrupted: threading.Event) -> None:
        """One request, from the resourceVersion."""
        assert self.resource_version is not None
        if self._replays_undone:
            interrupted.wait(seconds)
            return
        self._hung_up = False
        try:
            with protocol.open_watch(
                self._client, self._collection, self.resource_version, seconds
            ) as response:
                self._response = response
                if interrupted.is_set():
                    return
                self.health = WATCHING
                for lines in protocol.watch_lines(response):
                    self._handle(lines, deliver)
                self.heard_at = time.monotonic()
        except _UndoneChanges:
            return
        except HubError as error:
            if self._hung_up:
                return
            if isinstance(error, Severed):
                self._timeline.note_break()
            refused = self.kind.optional and error.status == HTTPStatus.FORBIDDEN
            if error.status in _DEAD_ENDS or (refused and not self._can_list()):
                self.resource_version = None
            raise
        finally:
            self._response = None

    def probe(self) -> None:
        """Raises unless the kind can be listed and watched. Delivers nothing."""
        page = next(protocol.list_pages(self._client, self.kind, limit=1))
        with protocol.open_watch(self._client, self.kind, page.metadata.resource_version, 1):
            pass

    def ask_revision(self) -> int:
        """The hub's, now. One that is lower than we have known is noted as a rewind."""
        known = self._revision
        page = next(protocol.list_pages(self._client, self._collection, limit=1))
        if revision := revision_of(page.metadata.resource_version):
            if revision < known:
                self._timeline.note_rewind(known)
            self._revision = revision
        return revision

    def has_undone(self, recent: RecentChange) -> bool:
        """Whether the object is older than its watch said, or is gone."""
        key = ObjectKey.parse(recent.key)
        page = protocol.list_one(self._client, self._collection, key.namespace, key.name)
        if not (revision_of(recent.version) and revision_of(page.metadata.resource_version)):
            return False
        if not page.items:
            return not recent.deleted
        return 0 < revision_of(protocol.version_of(page.items[0])) < int(recent.version)

    def is_still_absent(self) -> bool:
        """Nearly free: one answer from discovery serves every kind that waits."""
        if self.health.status != "absent" or not self._discovery.rules_out(self.kind):
            return False
        self.heard_at = time.monotonic()
        return True

    def interrupt(self) -> None:
        """From another thread, ends a blocked read."""
        if response := self._response:
            self._hung_up = True
            protocol.hang_up(response)

    def _prepare_to_list(self) -> float:
        """Returns when the list begins: after any doubt that it has raised itself."""
        if self._revision:
            self.ask_revision()
        self._looked_for_undone = False
        if self._timeline.is_rewound or self._replays_undone:
            self._look_for_undone()
        return time.monotonic()

    def _look_for_undone(self, heard: str | None = None) -> None:
        """Whether a watch tells of changes at a revision that the hub has not reached."""
        now = self.ask_revision()
        replayed = protocol.last_replayed(self._client, self._collection, str(now)) if now else None
        latest = max(revision_of(heard), revision_of(replayed))
        if 0 < now < latest and self.ask_revision() < latest:
            self._timeline.replaying_undone.add(self.kind.resource)
            self._timeline.cache_is_stale = True
            self._timeline.note_rewind(latest)
        else:
            self._timeline.replaying_undone.discard(self.kind.resource)
        self._looked_for_undone = True

    def _may_be_undone(self, recent: RecentChange) -> bool:
        try:
            return 0 < self.ask_revision() < revision_of(recent.version) or self.has_undone(recent)
        except (HubError, Malformed):
            return True

    def _can_list(self) -> bool:
        with suppress(HubError):
            next(protocol.list_pages(self._client, self._collection, limit=1))
            return True
        return False

    def _handle(self, lines: list[bytes], deliver: Deliver) -> None:
        self.heard_at = time.monotonic()
        changes: list[ObservedChange] = []
        resource_version = self.resource_version
        try:
            for event in map(protocol.watch_event, lines):
                if event.type == "BOOKMARK":
                    resource_version = protocol.version_of(event.object) or resource_version
                    continue
                deleted = event.type == "DELETED"
                changes.append(read_change(self.kind, event.object, self._wanted, deleted=deleted))
                resource_version = changes[-1].resource_version or resource_version
        finally:  # what came before an error did happen
            if changes:
                self._check_not_undone(changes)
                deliver(ChangeSet(changes))
            self.resource_version = resource_version
            self._revision = max(self._revision, revision_of(resource_version))

    def _check_not_undone(self, changes: list[ObservedChange]) -> None:
        """Undone changes come first or not at all, so one look after each list is enough."""
        version = changes[-1].resource_version
        # The look takes a while, in which other kinds' changes would overtake ours.
        if not self._looked_for_undone and self._may_be_undone(RecentChange.of(changes[-1])):
            self._look_for_undone(version)
        self._looked_for_undone = True
        if self._replays_undone:
            raise _UndoneChanges
        if not self.in_doubt:
            self._timeline.recent_changes.note(changes)
            self._timeline.note_change(revision_of(version))
