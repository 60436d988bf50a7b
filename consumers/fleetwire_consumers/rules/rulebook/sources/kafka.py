"""The options of `ansible.eda.kafka`, as topics to read and librdkafka properties."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from fleetwire_consumers.rules.conditions.patterns import Pattern
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.sources.avro import NOT_SUPPORTED, AvroBodies, RegistryKeys
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.lookup import PluginFolders
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.kafka import KafkaSettings

_ADDRESS = ("host", "port")
_TLS_FILES = {
    "cafile": "ssl.ca.location",
    "certfile": "ssl.certificate.location",
    "keyfile": "ssl.key.location",
    "password": "ssl.key.password",
}
_LOGIN = {
    "sasl_plain_username": "sasl.username",
    "sasl_plain_password": "sasl.password",
    "sasl_kerberos_service_name": "sasl.kerberos.service.name",
}
_SECURITY = (*_TLS_FILES, *_LOGIN, "check_hostname", "verify_mode")
_SECURITY += ("security_protocol", "sasl_mechanism", "sasl_kerberos_domain_name")
_REGISTRY = tuple(RegistryKeys.model_fields)


class _KafkaKeys(RegistryKeys):
    host: str | None = None
    port: int | None = None
    topic: str | None = None
    topics: list[str] | None = None
    topic_pattern: str | None = None
    offset: Literal["latest", "earliest"] = "latest"
    encoding: str = "utf-8"
    message_format: Literal["json", "avro"] = "json"
    avro_schema_file: Path | dict[str, Any] | None = None
    cafile: str | None = None
    certfile: str | None = None
    keyfile: str | None = None
    password: str | None = None
    check_hostname: bool = True
    verify_mode: Literal["CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE"] = "CERT_REQUIRED"
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    sasl_mechanism: Literal["PLAIN", "GSSAPI", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = (
        "PLAIN"
    )
    sasl_plain_username: str | None = None
    sasl_plain_password: str | None = None
    sasl_kerberos_service_name: str | None = None
    sasl_kerberos_domain_name: str | None = None

    @field_validator("topic_pattern")
    @classmethod
    def _compiles(cls, text: str | None) -> str | None:
        Pattern(text or "", anchored=True)
        return text

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            b"x".decode(name, errors="ignore")
        except (LookupError, ValueError):
            raise ValueError("not a text encoding") from None
        return name

    @model_validator(mode="after")
    def _names_topics(self) -> Self:
        self.one_of("topic", "topics", "topic_pattern")
        return self

    @property
    def names(self) -> list[str]:
        return self.topics or ([self.topic] if self.topic else [])


@dataclass(frozen=True, slots=True)
class Subscription:
    kafka: KafkaSettings
    patterns: tuple[str, ...]
    """Each is matched at the start of a topic's name."""
    from_beginning: bool
    encoding: str
    named_topics: tuple[str, ...]
    avro: AvroBodies | None = None


class KafkaSource(EventSource):
    keys = _KafkaKeys
    roots = ("body",)
    guards = (*_SECURITY, *_REGISTRY)
    # Offsets are kept in the database, and new topics are found within seconds.
    without_effect = (
        "group_id",
        "feedback",
        "feedback_timeout",
        "metadata_max_age_ms",
        *NOT_SUPPORTED,
    )
    given_by_flags = (*_ADDRESS, *_SECURITY, *_REGISTRY)

    def __init__(
        self, plugin: str, written: Document, variables: dict[str, Any], folders: PluginFolders
    ) -> None:
        super().__init__(plugin, written, variables, folders)
        self.warnings += [
            self.arguments[key].say(f"{key} is not supported, and has no effect", at_key=True)
            for key in NOT_SUPPORTED
            if self.arguments[key].data is not None
        ]

    def _check_arguments(self) -> None:
        self.topics()

    def topics(self) -> tuple[list[str], str | None]:
        """Those that it names, or else its pattern."""
        keys = self.read(_KafkaKeys, self.given_by_flags)
        return keys.names, keys.topic_pattern

    def subscription(self, given: KafkaSettings) -> Subscription:
        """`--kafka` replaces the address, and `--kafka-config` the TLS and SASL options."""
        elsewhere = given.bootstrap or (given.config_file and not self.arguments["host"].data)
        ignored = (*(_ADDRESS if elsewhere else ()), *(_SECURITY if given.config_file else ()))
        keys = self.read(_KafkaKeys, (*ignored, *(_REGISTRY if given.registry() else ())))
        kafka = replace(given, properties={**_properties(keys), **given.properties})
        if not elsewhere:
            if not keys.host:
                raise UsageError(
                    self.arguments.say("say where Kafka is: host and port, or --kafka")
                )
            # It may be a list, of which only the last host has no port of its own.
            is_ipv6 = keys.host.count(":") > 1 and not {"[", ","}.intersection(keys.host)
            host = f"[{keys.host}]" if is_ipv6 else keys.host
            kafka = replace(kafka, bootstrap=f"{host}:{keys.port or 9092}")
        names = keys.names
        patterns = [rf"\Q{name}\E$" for name in names] or [keys.topic_pattern or "(?!)"]
        avro = None
        if keys.message_format == "avro":
            avro = AvroBodies(keys.avro_schema_file, kafka, self.arguments["avro_schema_file"])
        return Subscription(
            kafka, tuple(patterns), keys.offset == "earliest", keys.encoding, tuple(names), avro
        )


def _properties(keys: _KafkaKeys) -> dict[str, str]:
    def named(names: dict[str, str]) -> dict[str, str]:
        return {name: value for key, name in names.items() if (value := getattr(keys, key))}

    protocol: str = keys.security_protocol or "PLAINTEXT"
    if protocol == "PLAINTEXT" and (keys.cafile or keys.certfile or keys.keyfile):
        protocol = "SSL"
    properties = {} if protocol == "PLAINTEXT" else {"security.protocol": protocol}
    if protocol.endswith("SSL"):
        properties |= named(_TLS_FILES)
        if keys.certfile and not keys.keyfile:
            properties["ssl.key.location"] = keys.certfile  # one file may hold both
        if not keys.check_hostname:
            properties["ssl.endpoint.identification.algorithm"] = "none"
        if keys.verify_mode == "CERT_NONE":
            properties["enable.ssl.certificate.verification"] = "false"
    if protocol.startswith("SASL"):
        properties |= {"sasl.mechanism": keys.sasl_mechanism, **named(_LOGIN)}
    if keys.message_format == "avro":
        properties |= keys.registry_properties(keys.model_dump(include={*_TLS_FILES}))
    return properties
