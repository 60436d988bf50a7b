"""The sources that listen for requests, `webhook` and `alertmanager`: arguments and events."""

import base64
import hmac
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, SecretStr, field_validator, model_validator

from fleetwire_consumers.rules.conditions.values import ABSENT, as_list, dotted
from fleetwire_consumers.rules.rulebook.schema import Keys
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.filters import Event
from fleetwire_runtime.errors import Failure

_LOCKS = ("token", "hmac_secret", "certfile", "cafile", "capath")
_CREDENTIAL = re.compile(
    r"auth(?!or\b)|cookie|token|secret|passw|credential|jwt"
    r"|(api|access|functions|license|private|subscription).?key",
    re.IGNORECASE,
)


def is_credential(header: str) -> bool:
    return bool(_CREDENTIAL.search(header))


class ListenerKeys(Keys):
    """Those of `webhook`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    accepted: ClassVar[int] = 200

    host: str | None = None
    port: int = Field(ge=1, le=65535)
    token: SecretStr | None = None
    certfile: str | None = None
    keyfile: str | None = None
    password: SecretStr | None = None
    cafile: str | None = None
    capath: str | None = None
    hmac_secret: SecretStr | None = None
    hmac_algo: str = "sha256"
    hmac_header: str = "x-hub-signature-256"
    hmac_format: Literal["hex", "base64"] = "hex"

    @field_validator("token", "hmac_secret", "password", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @field_validator("port", mode="before")
    @classmethod
    def _is_no_truth(cls, value: Any) -> Any:
        return str(value) if isinstance(value, bool) else value

    @field_validator("token")
    @classmethod
    def _trimmed(cls, token: SecretStr) -> SecretStr:
        """A file that it came from may end in a line break."""
        return SecretStr(token.get_secret_value().strip())

    @field_validator("hmac_algo")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            hmac.digest(b"", b"", name.lower())
        except (ValueError, TypeError):
            raise ValueError("expected a hash such as sha256") from None
        return name.lower()

    @model_validator(mode="after")
    def _has_a_certificate(self) -> Self:
        if not self.certfile and (self.keyfile or self.cafile or self.capath):
            raise ValueError("TLS needs certfile too")
        return self

    def takes_token(self, authorization: str) -> bool:
        if self.token is None:
            return True
        scheme, _, token = authorization.strip().partition(" ")
        return scheme.lower() == "bearer" and _same(token, self.token.get_secret_value())

    def takes_signature(self, signature: str, body: bytes) -> bool:
        if self.hmac_secret is None:
            return True
        digest = hmac.digest(self.hmac_secret.get_secret_value().encode(), body, self.hmac_algo)
        given = signature.strip().removeprefix(f"{self.hmac_algo}=")
        if self.hmac_format == "hex":
            return _same(given.lower(), digest.hex())
        return _same(given, base64.b64encode(digest).decode())

    def leaves_out(self, header: str) -> bool:
        """A sender may sign in several ways, and each signature would let a request be repeated."""
        is_signature = header.lower() == self.hmac_header.lower() or "signature" in header.lower()
        return is_credential(header) or (is_signature and self.hmac_secret is not None)

    def events_of(self, request: Event) -> list[Event]:
        """`request` has `payload` and `meta`."""
        return [request]

    def answer_to(self, endpoint: str) -> str:
        return endpoint


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.strip().encode(errors="replace"), expected.encode())


class AlertmanagerKeys(ListenerKeys):
    accepted: ClassVar[int] = 202

    port: int = Field(5000, ge=1, le=65535)
    data_alerts_path: str = "alerts"
    data_host_path: str = "labels.instance"
    data_path_separator: str = Field(".", min_length=1)
    skip_original_data: bool = False

    def events_of(self, request: Event) -> list[Event]:
        payload = request["payload"]
        found = self._at(self.data_alerts_path, payload) if self.data_alerts_path else [payload]
        alerts = [
            {"alert": alert, "meta": {**request["meta"], "hosts": self._hosts(alert)}}
            for alert in ([] if found is ABSENT else as_list(found))
        ]
        return alerts if self.skip_original_data else [request, *alerts]

    def answer_to(self, endpoint: str) -> str:
        return "Received"

    def _hosts(self, alert: Any) -> list[str]:
        """Without the port."""
        host = self._at(self.data_host_path, alert) if self.data_host_path else None
        if not isinstance(host, str):
            return []
        return [host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]]

    def _at(self, path: str, value: Any) -> Any:
        return dotted(path, self.data_path_separator)(value)


class WebhookSource(EventSource):
    keys: ClassVar[type[ListenerKeys]] = ListenerKeys
    roots: ClassVar[tuple[str, ...]] = ("payload", "body")
    guards = (*_LOCKS, "keyfile", "password", "hmac_algo", "hmac_header", "hmac_format")

    def _check_arguments(self) -> None:
        self.listener()

    def events(self, event: Event, now: float, uuid: str) -> list[Event]:
        """A stored event, as from an explanation or a trigger, gets the payload that it had."""
        sent = {"payload": event["body"], **event} if "body" in event else event
        return super().events(sent, now, uuid)

    def listener(self) -> ListenerKeys:
        keys = self.read(self.keys)
        for name in _LOCKS:
            # As from a variable that is not filled in. Taking it as not given would let all in.
            if name in (self.arguments.data or ()) and not getattr(keys, name):
                raise self.arguments[name].error(f"{name} is empty; give one, or leave it out")
        return keys


class AlertmanagerSource(WebhookSource):
    keys = AlertmanagerKeys
    roots = ("payload", "body", "alert")


def refuse_a_shared_port(sources: Iterable[EventSource]) -> None:
    taken = {}
    for source in (each for each in sources if isinstance(each, WebhookSource)):
        with suppress(Failure):  # which a check or a run reports
            keys = source.listener()
            taken[source] = keys.host, keys.port
        if source in taken and [*taken.values()].count(taken[source]) > 1:
            raise source.arguments["port"].error("another source listens on this port")
