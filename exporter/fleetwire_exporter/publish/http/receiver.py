"""Posts one event, and says what came of it."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import urllib3
from urllib3.exceptions import HTTPError

from fleetwire_exporter.publish.http.binding import request_of
from fleetwire_exporter.publish.http.credentials import Credentials
from fleetwire_exporter.settings import ReceiverSettings
from fleetwire_runtime.probes import is_loopback
from fleetwire_runtime.text import one_line
from fleetwire_schemas.formats import Mode

_FINAL = (400, 413, 422)
_LONGEST_RETRY_AFTER = 600
_MAX_ANSWER_BYTES = 64 * 1024
_EXCERPT_CHARS = 300
_HUNG_UP = re.compile("EOF|closed connection|reset by peer|Broken pipe|alert")
_PIECE = re.compile(r"[A-Za-z0-9]{8,}")


@dataclass(frozen=True, slots=True)
class Answer:
    status: int | None
    """None if there was no answer."""
    cause: str = ""
    """Why the event was not taken. It holds no secret."""
    retry_after: float = 0

    @property
    def is_taken(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def is_refused(self) -> bool:
        """For good: the fault is the event's."""
        return self.status in _FINAL


class Receiver:
    """Any thread may use it."""

    def __init__(self, to: ReceiverSettings, mode: Mode) -> None:
        self._to, self._mode = to, mode
        self._url = urllib3.util.parse_url(to.url)
        self._credentials = Credentials(to)

    @property
    def weakness(self) -> str | None:
        if self._url.scheme == "http" and self._credentials.current().token and not self._is_local:
            return f"{self._to.origin} is not https: the token is not encrypted on its way there"
        return None

    def post(self, event: bytes) -> Answer:
        return self._ask("POST", *request_of(event, self._mode))

    def probe(self) -> Answer:
        """With no event."""
        return self._ask("OPTIONS", {}, None)

    def close(self) -> None:
        self._credentials.current().pool.clear()

    @property
    def _is_local(self) -> bool:
        return is_loopback((self._url.host or "").strip("[]"))

    def _ask(self, method: str, headers: dict[str, str], body: bytes | None) -> Answer:
        pool, token = self._credentials.current()
        login = {"Authorization": f"Bearer {token}"} if token else {}
        seconds = self._to.timeout.total_seconds()
        deadline = time.monotonic() + seconds
        try:
            response = pool.urlopen(
                method,
                self._to.url,
                body=body,
                headers={"User-Agent": "fleetwire", **headers, **login},
                timeout=urllib3.Timeout(total=seconds),
                retries=False,
                redirect=False,  # which could carry the token elsewhere, or turn into a GET
                preload_content=False,
                decode_content=False,
            )
        except (HTTPError, OSError) as error:
            cause = self._excerpt(_cause_of(error), token)
            # TLS 1.3 refuses a client's certificate only after the handshake, by hanging up.
            if self._url.scheme == "https" and _HUNG_UP.search(cause):
                cause += " (if it wants a client certificate, check --to-cert)"
            return Answer(None, f"no answer: {cause}")
        text = _text_of(response, deadline)
        if (answer := Answer(response.status)).is_taken:
            return answer
        said = self._excerpt(text, token)
        cause = _named(response.status) + (f": {said}" if said else "")
        return Answer(response.status, cause, _retry_after(response))

    def _excerpt(self, text: str, token: str | None) -> str:
        """A receiver may echo the token or the URL, and escape the signs in them as it does."""
        secrets = [each for each in (token, self._url.query) if each]
        pieces = _PIECE.findall(" ".join([*secrets, self._url.path or ""]))
        for secret in (*secrets, *sorted(pieces, key=len, reverse=True)):
            text = text.replace(secret, "***")
        return one_line(text[: 10 * _EXCERPT_CHARS])[:_EXCERPT_CHARS]


def _cause_of(error: BaseException) -> str:
    """The innermost, as urllib3 wraps it in the names of its own objects."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)


def _named(status: int) -> str:
    name = f"HTTP {status}"
    with suppress(ValueError):
        name += f" {HTTPStatus(status).phrase}"
    if 300 <= status < 400:
        return f"{name} (a redirect is never followed: give --to the URL that it leads to)"
    return f"{name} (check the token or the certificate)" if status in (401, 403) else name


def _text_of(response: urllib3.BaseHTTPResponse, deadline: float) -> str:
    """The status stands, whatever becomes of the body. One read to its end frees the connection."""
    body = b""
    with suppress(HTTPError, OSError):
        while len(body) < _MAX_ANSWER_BYTES and time.monotonic() < deadline:
            if not (chunk := response.read1(_MAX_ANSWER_BYTES)):
                break
            body += chunk
    response.close()
    response.release_conn()
    return body.decode(errors="replace")


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    if response.status in (429, 503):
        with suppress(HTTPError, ValueError, OverflowError):
            return min(urllib3.Retry().get_retry_after(response) or 0, _LONGEST_RETRY_AFTER)
    return 0
