"""HTTP for actions: one time limit, no redirects, and errors that say what to do next."""

import base64
import json
import ssl
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path
from typing import Any, ClassVar, Self

import httpx
from pydantic import SecretStr, model_validator

from fleetwire_consumers.rules.actions.base import (
    A,
    Action,
    ActionArguments,
    ActionError,
    Environment,
    Rejected,
    RetryLater,
)
from fleetwire_consumers.rules.actions.deadline import Deadline
from fleetwire_consumers.rules.actions.fields import Token, Verify
from fleetwire_consumers.rules.actions.payload import to_json
from fleetwire_consumers.rules.actions.redaction import CallRedactor, secret_values
from fleetwire_runtime.tls import client_context
from fleetwire_schemas.cloudevent import JSON

MAX_REPLY_BYTES = 16 * 1024 * 1024
_CONNECT_SECONDS = 10.0
_LONGEST_WAIT = 86400.0


class HttpArguments(ActionArguments):
    verify: Verify = True

    def credentials(self) -> dict[str, str]:
        """The headers that log us in."""
        return {}


class LoginArguments(HttpArguments):
    token: Token | None = None
    username: str | None = None
    password: SecretStr | None = None

    @model_validator(mode="after")
    def _one_whole_login(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        if self.token and self.username:
            raise ValueError("give a token, or a username and password, not both")
        return self

    def credentials(self) -> dict[str, str]:
        if self.token:
            return {"Authorization": f"Bearer {self.token.get_secret_value()}"}
        if self.password is not None:
            return {"Authorization": _basic(f"{self.username}:{self.password.get_secret_value()}")}
        return {}


@dataclass(frozen=True)
class Reply:
    server: str
    status: int
    headers: httpx.Headers
    text: str
    redactor: CallRedactor

    @property
    def fields(self) -> dict[str, Any]:
        """The body, if it is a JSON object; else nothing."""
        try:
            body = json.loads(self.text)
        except (ValueError, RecursionError):
            return {}
        return body if isinstance(body, dict) else {}

    def describe(self) -> str:
        if httpx.codes.is_redirect(self.status):  # its body would repeat the new URL
            return f"{self.server} answered {self.status}, and redirects are not followed"
        words = self.redactor.excerpt(self.text)
        return f"{self.server} answered {self.status}" + (f": {words}" if words else "")

    def error(self) -> ActionError:
        if self.status in (408, 425, 429) or self.status >= 500:
            return RetryLater(self.describe(), _seconds(self.headers.get("Retry-After", "")))
        return Rejected(self.describe())

    def ok(self) -> Self:
        if not httpx.codes.is_success(self.status):
            raise self.error()
        return self


class HttpTarget:
    """One server, for the length of one attempt."""

    def __init__(
        self, client: httpx.Client, url: SecretStr, arguments: HttpArguments, deadline: Deadline
    ) -> None:
        self._client = client
        given = httpx.URL(url.get_secret_value())
        self.url = given.copy_with(userinfo=b"")
        self.name = f"{given.scheme}://{given.netloc.decode()}"
        self.deadline = deadline
        self._credentials = arguments.credentials()
        if given.userinfo:
            login = _basic(f"{given.username}:{given.password}")
            self._credentials.setdefault("Authorization", login)
        secrets = [*secret_values(arguments), *self._credentials.values(), given.password]
        last_words = [word for secret in secrets for word in secret.split()[-1:]]
        self.redactor = arguments.redactor(*secrets, *last_words, *self._secret_parts(given))

    def below(self, path: str) -> httpx.URL:
        """`path` under the target's URL, which may or may not end in it already."""
        return self.url.copy_with(path=self.url.path.rstrip("/").removesuffix(path) + path)

    def send_json(self, method: str, url: httpx.URL, body: object = None) -> Reply:
        content = None if body is None else to_json(body)
        return self.send(method, url, content, {"Accept": JSON, "Content-Type": JSON})

    def send(
        self, method: str, url: httpx.URL, content: bytes | None, headers: Mapping[str, str]
    ) -> Reply:
        late = RetryLater(f"{self.name} did not answer within {self.deadline.seconds:g} s")
        if not (left := self.deadline.left):
            raise late
        merged = httpx.Headers(encoding="utf-8")
        for name, value in (*headers.items(), *self._credentials.items()):
            merged[name] = value
        timeout = httpx.Timeout(left, connect=min(left, _CONNECT_SECONDS))
        body = bytearray()
        try:
            with self._client.stream(
                method, url, content=content, headers=merged, timeout=timeout
            ) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        break
                    if not self.deadline.left:
                        raise late
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            raise late from None
        except RuntimeError:
            if not self._client.is_closed:
                raise
            raise RetryLater(f"{self.name} was not called, because the runner stops") from None
        except httpx.HTTPError as error:
            cause = self.redactor.excerpt(str(error)) or type(error).__name__
            raise RetryLater(f"cannot reach {self.name}: {cause}") from None
        text = body.decode(errors="replace")
        return Reply(self.name, response.status_code, response.headers, text, self.redactor)

    @staticmethod
    def _secret_parts(url: httpx.URL) -> Iterable[str]:
        yield from (url.raw_path.decode(), url.path, *url.params.values())
        yield from (segment for segment in url.path.split("/") if len(segment) >= 12)


class HttpAction(Action[A]):
    """Keeps connections open from one call to the next."""

    keeps_cookies: ClassVar[bool] = False
    """Off, so that one rule's session never stands in for another rule's login."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._clients: dict[bool | Path, httpx.Client] = {}
        self._lock = threading.Lock()

    def target(self, url: SecretStr, arguments: HttpArguments, seconds: float) -> HttpTarget:
        with self._lock:
            if arguments.verify not in self._clients:
                self._clients[arguments.verify] = self._client(arguments.verify)
            return HttpTarget(self._clients[arguments.verify], url, arguments, Deadline(seconds))

    def close(self) -> None:
        with self._lock:
            while self._clients:
                self._clients.popitem()[1].close()

    def _client(self, verify: bool | Path) -> httpx.Client:
        trust: ssl.SSLContext | bool = False
        if verify:
            ca_file = None if verify is True else self.environment.find(verify)
            try:
                trust = client_context(ca_file)
            except OSError as error:
                raise Rejected(f"cannot use {verify} as a CA file: {error.strerror}") from None
            trust.hostname_checks_common_name = True  # as curl does, where it has no other name
        policy = DefaultCookiePolicy(allowed_domains=None if self.keeps_cookies else [])
        return httpx.Client(
            verify=trust,
            cookies=CookieJar(policy),
            headers={"User-Agent": "fleetwire"},
            # The runner limits the calls. A limit here would let one server take all connections.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )


def _basic(login: str) -> str:
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def _seconds(retry_after: str) -> float | None:
    try:
        if retry_after.isdigit():
            seconds = float(retry_after)
        else:
            seconds = (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError, OverflowError):
        return None
    return min(max(seconds, 0.0), _LONGEST_WAIT)
