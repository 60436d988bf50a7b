"""Reads `kafka.yaml`, from the Secret `transport-config` or from a file."""

import base64
import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from fleetwire_exporter.kube.client import HubClient, HubError
from fleetwire_exporter.settings import ExportSettings, GoSettings
from fleetwire_runtime.documents.dialects import AS_TYPED
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import parse_yaml, read_yaml_text
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.go.wire import SPEC_TOPIC

_ENTRY = "kafka.yaml"
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_PEMS = {
    # The inline key: the property, and the Secret and its entry that win over it.
    "ca.crt": ("ssl.ca.pem", "ca.secret", "ca.crt"),
    "client.crt": ("ssl.certificate.pem", "client.secret", "tls.crt"),
    "client.key": ("ssl.key.pem", "client.secret", "tls.key"),
}


@dataclass(frozen=True)
class Transport:
    kafka: KafkaSettings
    status_topic: str
    spec_topic: str
    group: str

    @property
    def has_tls(self) -> bool:
        """By `kafka.yaml`."""
        return "security.protocol" in self.kafka.properties


def read_transport(settings: ExportSettings, go: GoSettings, hub: HubClient) -> Transport:
    """Flags win over `kafka.yaml`, and `--kafka-config` over its certificates."""
    kafka, written = settings.kafka, {}
    if go.transport_file or not (kafka.bootstrap or kafka.config_file):
        secrets = _Secrets(hub, go.namespace or hub.namespace)
        if file := go.transport_file:
            place, text = str(file), read_yaml_text(file)
        else:
            place = f"{_ENTRY} in the Secret {secrets.namespace}/{go.secret}"
            text = secrets.entry(go.secret, _ENTRY)
        written = _flat(text, place)
        if not (address := kafka.bootstrap or written.get("bootstrap.server")):
            raise Failure(f"{place} has no bootstrap.server")
        tls = {} if kafka.config_file else _tls(written, secrets, place)
        kafka = replace(kafka, bootstrap=address, properties={**tls, **kafka.properties})
    transport = Transport(
        kafka,
        go.status_topic or written.get("topic.status") or settings.topics.events(settings.hub),
        go.spec_topic or written.get("topic.spec") or SPEC_TOPIC,
        written.get("consumergroup.id") or settings.hub.replace("-", "_"),
    )
    for topic in (transport.status_topic, transport.spec_topic):
        if not _TOPIC.fullmatch(topic):
            raise Failure(f"{topic!r} is not one topic's name; is this the manager's {_ENTRY}?")
    return transport


@dataclass(frozen=True)
class _Secrets:
    hub: HubClient
    namespace: str

    def entry(self, name: str, entry: str) -> str:
        place = f"the Secret {self.namespace}/{name}"
        path = f"/api/v1/namespaces/{quote(self.namespace, '')}/secrets/{quote(name, '')}"
        try:
            data = self.hub.json("GET", path).get("data") or {}
        except HubError as error:
            raise HubError(f"cannot read {place}, which says where Kafka is: {error}") from None
        if entry not in data:
            raise Failure(f"{place} has no {entry}")
        return _decoded(data[entry], f"{entry} in {place}")


def _flat(text: str, place: str) -> dict[str, str]:
    documents: list[Any] = parse_yaml(text, place, AS_TYPED)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise Failure(f"{place}: expected lines such as 'bootstrap.server: broker:9092'")
    return {str(key).strip().lower(): str(it).strip() for key, it in documents[0].items() if it}


def _tls(written: dict[str, str], secrets: _Secrets, place: str) -> dict[str, str]:
    """Unlike the Go agent, we never take half of it for none."""
    properties = {}
    for key, (name, secret, entry) in _PEMS.items():
        if secret in written:
            properties[name] = secrets.entry(written[secret], entry)
        elif pem := written.get(key):
            properties[name] = pem if "-----" in pem else _decoded(pem, f"{key} in {place}")
    if ("ssl.certificate.pem" in properties) != ("ssl.key.pem" in properties):
        raise Failure(f"{place} must have both client.crt and client.key, or neither")
    return {"security.protocol": "SSL", **properties} if properties else {}


def _decoded(text: str, place: str) -> str:
    try:
        return base64.b64decode("".join(text.split()), validate=True).decode("utf-8-sig")
    except ValueError:
        raise Failure(f"{place} is not base64 of text") from None
