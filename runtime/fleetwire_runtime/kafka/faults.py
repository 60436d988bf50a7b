"""Explains why Kafka clients fail, in words that hold no secret."""

import re
from collections.abc import Mapping

from confluent_kafka import KafkaError

from fleetwire_runtime.kafka.properties import TRUST_TOPICS
from fleetwire_runtime.kafka.security import TOKEN_FILE, protocol_of, secrets_in
from fleetwire_runtime.text import did_you_mean, one_line

_VAGUE = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._ALL_BROKERS_DOWN)
_REFUSALS = (KafkaError._AUTHENTICATION, KafkaError._SSL)
# These differ from one try to the next, and would make one fault look like many.
_TIMING = re.compile(r" \((after \d+ms in state|\d+ identical error).*\)$")
_UNKNOWN_PROPERTY = re.compile(r'No such configuration property: "(.*)"')
_HINTS = {
    "certificate verify failed": "the certificate must also name the host that we connect to",
    "SSL alert number": "the broker may want a client certificate, or another one",
    "SSL connection closed by peer": "if that keeps happening, check that the listener speaks TLS",
    # librdkafka sends the client's login as it is, and RFC 6749 has the provider decode it.
    **dict.fromkeys(
        ("invalid_client", "unauthorized_client"),
        "a + or % in the client's id or secret may have to be percent-encoded",
    ),
}
NO_COMPRESSION = "put compression.type=none in --kafka-config"
# Event Hubs gives the first for a compressed batch.
_COMPRESSION = (KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT, KafkaError.UNSUPPORTED_COMPRESSION_TYPE)
_COMMON_PROPERTIES = (
    "bootstrap.servers",
    "security.protocol",
    "sasl.mechanism",
    "sasl.username",
    "sasl.password",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.key.password",
    TOKEN_FILE,
    TRUST_TOPICS,
)


class Faults:
    """Clients call `note`. It holds no client, so that a dropped one ends at once."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        self._secrets = sorted(secrets_in(properties), key=len, reverse=True)
        self._protocol = protocol_of(properties)
        self._last: str | None = None
        self.refused = False
        """A login or a certificate was turned down, so waiting longer will not help."""
        self.all_down = False

    def note(self, error: KafkaError) -> None:
        refusal = error.code() in _REFUSALS or "SSL alert number" in error.str()
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self.all_down = True
        elif refusal or not self.refused:
            self._last, self.refused = error.str(), refusal

    def start_over(self, *, mended: bool) -> None:
        """The cause outlasts a failed try, since librdkafka does not repeat itself."""
        self.refused = self.all_down = False
        if mended:
            self._last = None

    def explain(self, error: KafkaError) -> str:
        cause = error.str()
        if error.code() in _VAGUE:
            cause = self._last or f"no answer; is its security.protocol {self._protocol}?"
        if unknown := _UNKNOWN_PROPERTY.search(cause):
            return f"{one_line(cause)}.{did_you_mean(unknown[1], _COMMON_PROPERTIES)}"
        for secret in self._secrets:
            cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", cause)
        hints = [hint for sign, hint in _HINTS.items() if sign in cause]
        if error.code() in _COMPRESSION:
            hints.append(f"if the service takes no gzip, {NO_COMPRESSION}")
        return one_line("; ".join([_TIMING.sub("", cause), *hints]))
