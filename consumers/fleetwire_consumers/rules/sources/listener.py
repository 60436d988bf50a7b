"""The HTTP server of a `webhook` or `alertmanager` source. A 2xx means that the event is stored."""

import asyncio
import logging
import ssl
import threading
import time
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.rulebook.sources.filters import FilterFailed
from fleetwire_consumers.rules.rulebook.sources.http import ListenerKeys
from fleetwire_consumers.rules.sources.inbox import Inbox, NotStored
from fleetwire_consumers.rules.sources.requests import read_request
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.probes import Address, is_loopback
from fleetwire_schemas.cloudevent import MAX_RECORD_BYTES, Malformed

log = get_logger(__name__)

MAX_REQUESTS = 128
"""At one time. Each may hold a whole body."""
MAX_EVENTS = 10_000
"""Of one request."""
PATIENCE_SECONDS = 20.0
"""For a body to arrive, and again for its events to be stored."""
_CERTIFICATE_SECONDS = 5.0
_QUIET_SECONDS = 60.0

# Its report of a request that it cannot parse quotes the headers.
_UNHEARD = logging.Logger("aiohttp", logging.CRITICAL)


class Listener:
    problem = None
    ended = False

    def __init__(self, name: str, keys: ListenerKeys, inbox: Inbox) -> None:
        self._name, self._keys, self._inbox = name, keys, inbox
        self._requests = 0
        self._quiet_until: dict[int, float] = {}
        self._loop = asyncio.new_event_loop()
        try:
            self._runner = self._loop.run_until_complete(self._listen())
        except BaseException:
            self._loop.close()
            raise
        self._thread = threading.Thread(target=self._loop.run_forever, name=name, daemon=True)
        self._thread.start()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self) -> None:
        await self._runner.cleanup()
        lingering = [task for task in asyncio.all_tasks() if task is not asyncio.current_task()]
        for task in lingering:  # on a body that was refused
            task.cancel()
        await asyncio.gather(*lingering, return_exceptions=True)

    async def _listen(self) -> web.AppRunner:
        keys = self._keys
        address = Address((keys.host or "127.0.0.1").strip("[]"), keys.port)
        context = _load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), keys) if keys.certfile else None
        app = web.Application(client_max_size=MAX_RECORD_BYTES + 1)
        app.add_routes([web.get("/", _up), web.post("/{endpoint:.*}", self._answer)])
        runner = web.AppRunner(app, access_log=None, logger=_UNHEARD, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, *address, ssl_context=context).start()
        except (OSError, UnicodeError) as error:
            await runner.cleanup()
            cause = str(getattr(error, "strerror", error)).rpartition(": ")[2]
            raise Failure(f"{self._name} cannot listen on {address}: {cause}") from None
        if context:
            self._renew(context, _stamps(keys))
        where = {"source": self._name, "url": f"{'https' if context else 'http'}://{address}/"}
        if keys.host:
            log.info("a source is listening", **where)
        else:
            log.info(
                "a source is listening on loopback only; give it a host to widen that", **where
            )
        if not self._is_guarded and not is_loopback(address.host):
            log.warning("whoever reaches this source can fire its rules; give it a token", **where)
        return runner

    @property
    def _is_guarded(self) -> bool:
        keys = self._keys
        return bool(keys.token or keys.hmac_secret or keys.cafile or keys.capath)

    def _renew(self, context: ssl.SSLContext, stamps: list[int]) -> None:
        with suppress(OSError, Failure):  # the files may be half replaced
            if (now := _stamps(self._keys)) != stamps:
                _load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._keys)  # a trial
                _load(context, self._keys)
                stamps = now
        self._loop.call_later(_CERTIFICATE_SECONDS, self._renew, context, stamps)

    async def _answer(self, request: web.Request) -> web.Response:
        self._requests += 1
        try:
            status, text = self._refusal(request) or await self._store(request)
        except web.HTTPRequestEntityTooLarge:
            status, text = _TOO_LARGE
        except (Malformed, web.RequestPayloadError) as error:
            status, text = 400, str(error)
        except FilterFailed as error:
            status, text = 422, str(error)
        except (NotStored, TimeoutError) as error:
            status, text = 503, f"the event was not stored: {str(error) or 'it took too long'}"
        finally:
            self._requests -= 1
        metrics.REQUESTS.labels(self._name, status).inc()
        if status >= 400 and time.monotonic() >= self._quiet_until.get(status, 0):
            self._quiet_until[status] = time.monotonic() + _QUIET_SECONDS
            log.warning("a request was refused", source=self._name, status=status, cause=text)
        return web.Response(status=status, body=text.encode(errors="replace"), headers=_TEXT)

    def _refusal(self, request: web.Request) -> tuple[int, str] | None:
        """What can be told without the body."""
        if not self._keys.takes_token(request.headers.get("Authorization", "")):
            return 401, "expected the source's token, as `Authorization: Bearer TOKEN`"
        # Any web page can make its visitor's browser post to loopback.
        if not self._is_guarded and request.headers.get("Origin", "").startswith(("http", "null")):
            return 403, "a source with no token takes no request from a web page"
        if (request.content_length or 0) > MAX_RECORD_BYTES:
            return _TOO_LARGE
        if self._requests > MAX_REQUESTS:
            return 503, f"{MAX_REQUESTS} requests are being answered already"
        return None

    async def _store(self, request: web.Request) -> tuple[int, str]:
        keys, endpoint = self._keys, request.match_info["endpoint"]
        body = await asyncio.wait_for(request.read(), PATIENCE_SECONDS)
        if keys.hmac_secret and keys.hmac_header not in request.headers:
            return 400, f"the header {keys.hmac_header} is missing"
        if not keys.takes_signature(request.headers.get(keys.hmac_header, ""), body):
            return 401, "the signature is wrong"
        event, identity = read_request(
            endpoint, request.raw_headers, body, request.charset or "utf-8", keys.leaves_out
        )
        if len(events := keys.events_of(event)) > MAX_EVENTS:
            return 413, f"a request may hold {MAX_EVENTS:,} events at most"
        stored = asyncio.wrap_future(self._inbox.put(events, identity))
        await asyncio.wait_for(stored, PATIENCE_SECONDS)
        return keys.accepted, keys.answer_to(endpoint)


_TOO_LARGE = 413, f"the body is larger than the limit of {MAX_RECORD_BYTES:,} bytes"
_TEXT = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}


async def _up(_: web.Request) -> web.Response:
    return web.Response(text="up")


def _load(context: ssl.SSLContext, keys: ListenerKeys) -> ssl.SSLContext:
    files = [keys.certfile, keys.keyfile]
    try:
        password = keys.password.get_secret_value() if keys.password else ""
        context.load_cert_chain(keys.certfile or "", keys.keyfile, password)
        if any(files := [keys.cafile, keys.capath]):
            context.load_verify_locations(keys.cafile, keys.capath)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        wrong = "expected PEM files, with the certificate's own key and its password"
        cause = wrong if isinstance(error, ssl.SSLError) else error.strerror
        raise Failure(
            f"cannot serve TLS with {' and '.join(filter(None, files))}: {cause}"
        ) from None
    return context


def _stamps(keys: ListenerKeys) -> list[int]:
    files = filter(None, (keys.certfile, keys.keyfile, keys.cafile))
    return [Path(file).stat().st_mtime_ns for file in files]
