"""CloudEvents over HTTP, signed as the Standard Webhooks specification says."""

import base64
import hmac
import time
from typing import Annotated, Any, Literal

from cloudevents.core.bindings.http import to_binary, to_structured
from pydantic import Field, SecretStr, field_validator

from fleetwire_consumers.rules.actions.base import Firing, Outcome
from fleetwire_consumers.rules.actions.cloud_events import FORMAT, Mode, cloud_event
from fleetwire_consumers.rules.actions.fields import AnyCase, HeaderName, HeaderValue, Token, Url
from fleetwire_consumers.rules.actions.http import HttpAction, LoginArguments

_ENCODED_KEY = "whsec_"


class WebhookArguments(LoginArguments):
    url: Url
    method: Annotated[Literal["post", "put", "patch"], AnyCase] = "post"
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    body: Any = None
    mode: Annotated[Mode, AnyCase] = "binary"
    secret: Token | None = None

    @field_validator("secret")
    @classmethod
    def _decodes(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret:
            _signing_key(secret)
        return secret


class Webhook(HttpAction[WebhookArguments]):
    Arguments = WebhookArguments

    def run(self, arguments: WebhookArguments, firing: Firing) -> Outcome:
        encode = to_structured if arguments.mode == "structured" else to_binary
        message = encode(cloud_event(firing, arguments.body), FORMAT)
        headers, body = message.headers, message.body
        headers["Content-Type"] = headers.pop("content-type")  # some receivers mind the case
        headers["Idempotency-Key"] = firing.idempotency_key
        headers |= {name: value.get_secret_value() for name, value in arguments.headers.items()}
        if arguments.secret:
            headers |= _signature(arguments.secret, firing.idempotency_key, body)
        target = self.target(arguments.url, arguments, firing.time_limit)
        target.send(arguments.method.upper(), target.url, body, headers).ok()
        return Outcome()


def _signature(secret: SecretStr, message_id: str, body: bytes) -> dict[str, str]:
    now = int(time.time())
    digest = hmac.digest(_signing_key(secret), f"{message_id}.{now}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


def _signing_key(secret: SecretStr) -> bytes:
    text = secret.get_secret_value()
    if not text.startswith(_ENCODED_KEY):
        return text.encode()
    encoded = text.removeprefix(_ENCODED_KEY)
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        raise ValueError(f"what follows {_ENCODED_KEY} must be base64") from None
