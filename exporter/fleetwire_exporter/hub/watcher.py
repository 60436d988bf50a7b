"""Follows one kind: where its watch has got to, and how healthy it is."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus

from urllib3 import BaseHTTPResponse

from fleetwire_exporter.by_key import ByKey
from fleetwire_exporter.changes import Change, Delivery, Listing, Wanted, read_change
from fleetwire_exporter.hub import protocol
from fleetwire_exporter.hub.catalog import Catalog, Collection
from fleetwire_exporter.hub.client import HubClient, HubError
from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_runtime.backoff import Backoff
from fleetwire_schemas.state import WatcherHealth

Deliver = Callable[[Delivery], None]

WATCHING = WatcherHealth(status="watching")
_ABSENT = WatcherHealth(status="absent")
# No watch gets past these from the same cursor. Only a list does.
_DEAD_ENDS = (
    HTTPStatus.GONE,
    HTTPStatus.GATEWAY_TIMEOUT,  # a cursor from the future
    HTTPStatus.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
)


class Watcher:
    def __init__(self, client: HubClient, kind: AnyKind, wanted: Wanted, catalog: Catalog) -> None:
        self.kind = kind
        self.health = WatcherHealth(status="starting")
        self.backoff = Backoff(longest=5.0)
        self.cursor: str | None = None
        """An opaque version. Only a whole list, a watch event or a bookmark moves it."""
        self.listed_at = self.heard_at = time.monotonic()
        self._client = client
        self._wanted = wanted
        self._catalog = catalog
        self._collection = Collection(kind.path)
        self._response: BaseHTTPResponse | None = None

    def listing(self) -> Iterator[Delivery]:
        """A page at a time. Only the last delivery says that the list is complete."""
        keys: ByKey[None] = ByKey()
        version, absence = None, _ABSENT
        if self.kind.optional:
            # Discovery lags behind a server that has just started, so only a list shows absence.
            self._collection = self._catalog.locate(self.kind) or Collection(self.kind.path)
        try:
            for selector in [self.kind.listed_first, None] if self.kind.listed_first else [None]:
                keys, version = ByKey(), None
                limit = self.kind.page_objects
                for page in protocol.list_pages(self._client, self._collection, selector, limit):
                    self.cursor = None  # it is behind these objects, and would rewind them
                    self.heard_at = time.monotonic()
                    version = version or page.metadata.resource_version
                    changes = [
                        read_change(self.kind, raw, self._wanted) for raw in page.items or ()
                    ]
                    for change in changes:
                        keys[change.key] = None
                    yield Delivery(changes, is_page=True)
        except HubError as error:
            if error.status == HTTPStatus.FORBIDDEN and self.kind.optional and not keys:
                absence = WatcherHealth(status="absent", cause=str(error))
            elif error.status != HTTPStatus.NOT_FOUND or keys:
                raise
            self.cursor = version = None
        self.listed_at = self.heard_at = time.monotonic()
        self.health = WATCHING if version is not None else absence
        forbidden = absence is not _ABSENT
        yield Delivery(listings=[Listing(self.kind, keys, version is None, forbidden)])
        self.cursor = version

    def watch(self, deliver: Deliver, seconds: int, interrupted: threading.Event) -> None:
        """One request, from the cursor."""
        assert self.cursor is not None
        try:
            with protocol.open_watch(
                self._client, self._collection, self.cursor, seconds
            ) as response:
                self._response = response
                if interrupted.is_set():
                    return
                self.health = WATCHING
                for lines in protocol.watch_lines(response):
                    self._handle(lines, deliver)
                self.heard_at = time.monotonic()
        except HubError as error:
            refused = self.kind.optional and error.status == HTTPStatus.FORBIDDEN
            if error.status in _DEAD_ENDS or (refused and not self._can_list()):
                self.cursor = None
            raise
        finally:
            self._response = None

    def probe(self) -> None:
        """Raises unless the kind can be listed and watched. Delivers nothing."""
        page = next(protocol.list_pages(self._client, self.kind, limit=1))
        with protocol.open_watch(self._client, self.kind, page.metadata.resource_version, 1):
            pass

    def is_still_absent(self) -> bool:
        """Nearly free: one answer from discovery serves every kind that waits."""
        if self.health.status != "absent" or not self._catalog.rules_out(self.kind):
            return False
        self.heard_at = time.monotonic()
        return True

    def interrupt(self) -> None:
        """From another thread, ends a blocked read."""
        if response := self._response:
            with suppress(OSError, RuntimeError, ValueError):
                response.shutdown()

    def _can_list(self) -> bool:
        with suppress(HubError):
            next(protocol.list_pages(self._client, self._collection, limit=1))
            return True
        return False

    def _handle(self, lines: list[bytes], deliver: Deliver) -> None:
        self.heard_at = time.monotonic()
        changes: list[Change] = []
        cursor = self.cursor
        try:
            for event in map(protocol.watch_event, lines):
                if event.type == "BOOKMARK":
                    cursor = protocol.bookmark_version(event) or cursor
                    continue
                deleted = event.type == "DELETED"
                changes.append(read_change(self.kind, event.object, self._wanted, deleted=deleted))
                cursor = changes[-1].resource_version or cursor
        finally:  # what came before an error did happen
            if changes:
                deliver(Delivery(changes))
            self.cursor = cursor
