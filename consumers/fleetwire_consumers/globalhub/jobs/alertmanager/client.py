"""One Alertmanager's API. No error holds its login."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

import msgspec
import urllib3

from fleetwire_consumers.globalhub.alertmanagers import Alertmanager
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.text import one_line
from fleetwire_runtime.tls import client_context
from fleetwire_schemas.cloudevent import JSON, format_time

_TIMEOUT_SECONDS = 10.0
_MAX_ANSWER_BYTES = 64 * 1024 * 1024


class Refused(Unavailable):
    """It answers, but will not do this."""


class _Matcher(msgspec.Struct):
    value: str


class _Status(msgspec.Struct):
    state: str


class Mute(msgspec.Struct, rename="camel"):
    """One of Alertmanager's own silences."""

    id: str
    created_by: str
    ends_at: datetime
    matchers: list[_Matcher]
    status: _Status


class Client:
    """It reads the login and the CA anew, so a rotated secret needs no restart."""

    def __init__(self, server: Alertmanager) -> None:
        self._url = server.url
        self._headers = {"Content-Type": JSON, "User-Agent": "fleetwire", **server.login()}
        try:
            trust = client_context(server.ca_file) if server.url.startswith("https:") else None
        except OSError as error:
            raise Unavailable(self._cannot(f"{server.ca_file}: {error.strerror}")) from None
        # With no retries there are no redirects, which could carry the login elsewhere.
        self._pool = urllib3.PoolManager(ssl_context=trust, timeout=_TIMEOUT_SECONDS, retries=False)

    def close(self) -> None:
        self._pool.clear()

    def send(self, alerts: Sequence[Mapping[str, Any]]) -> None:
        self._ask("POST", "alerts", alerts)

    def mutes(self, author: str) -> list[Mute]:
        """Those of this author that are not over."""
        try:
            every = msgspec.json.decode(self._ask("GET", "silences"), type=list[Mute])
        except msgspec.DecodeError:
            raise Unavailable(self._cannot("its answer is not an Alertmanager's")) from None
        return [it for it in every if it.created_by == author and it.status.state != "expired"]

    def mute(
        self, label: str, pattern: str, period: tuple[datetime, datetime], author: str, comment: str
    ) -> None:
        silence = {
            "matchers": [{"name": label, "value": pattern, "isRegex": True}],
            "startsAt": format_time(period[0]),
            "endsAt": format_time(period[1]),
            "createdBy": author,
            "comment": comment,
        }
        self._ask("POST", "silences", silence)

    def unmute(self, mute: Mute) -> None:
        self._ask("DELETE", f"silence/{quote(mute.id, safe='')}")

    def _ask(self, method: str, path: str, body: object = None) -> bytes:
        try:
            with self._pool.request(
                method,
                f"{self._url}/api/v2/{path}",
                body=None if body is None else json.dumps(body).encode(),
                headers=self._headers,
                preload_content=False,
            ) as response:
                status, answer = response.status, response.read(_MAX_ANSWER_BYTES)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # Without the connection's address in memory, so that one fault is logged once.
            raise Unavailable(self._cannot(re.sub(r"<[^>]*>:? ?", "", str(error)))) from None
        if status // 100 == 2:
            return answer
        # Its own reason for a 400 is of use. Another answer may be a proxy's echo of our request.
        reason = f": {answer[:300].decode(errors='replace')}" if status == 400 else ""
        hint = "; check its login" if status in (401, 403) else ""
        passes = status >= 500 or status in (408, 429)
        cause = self._cannot(f"HTTP {status} for {method} /api/v2/{path}{hint}{reason}")
        raise Unavailable(cause) if passes else Refused(cause)

    def _cannot(self, cause: str) -> str:
        return f"cannot use the Alertmanager at {self._url}: {one_line(cause)}"
