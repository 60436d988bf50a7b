"""Where Kafka is and how to log in: an address, and librdkafka properties."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from fleetwire_runtime.errors import Failure, Unavailable, UsageError
from fleetwire_runtime.files import read_text
from fleetwire_runtime.kafka.msk_settings import with_one_spelling
from fleetwire_runtime.kafka.properties import (
    TRUST_TOPICS,
    canonical_name,
    fill_in,
    read_properties,
)
from fleetwire_runtime.kafka.registry_settings import registry_part, registry_weaknesses
from fleetwire_runtime.kafka.security import TOKEN_FILE, check_security, protocol_of, weaknesses
from fleetwire_runtime.logs import get_logger

__all__ = ["TOKEN_FILE", "TRUST_TOPICS", "KafkaSettings", "revision"]

log = get_logger(__name__)

_ADDRESS = re.compile(r"(?:\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?")
_TLS_FILES = (
    "https.ca.location",
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.keystore.location",
    "ssl.crl.location",
)


@dataclass
class _History:
    worked_with: str | None = None
    piped: dict[str, str] | None = None
    warnings: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class KafkaSettings:
    """Files are read again for each new client, so a rotated secret needs no restart."""

    bootstrap: str | None = None
    config_file: Path | None = None
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """These win over the file's."""
    schema_registry: str | None = field(default=None, repr=False)
    """A URL, which wins over the property."""
    _history: _History = field(default_factory=_History, init=False, repr=False, compare=False)

    def resolve(self) -> dict[str, str]:
        """The checked properties, with `${env:NAME}` and `${file:PATH}` filled in."""
        try:
            written = self._read()
            registry = registry_part(written, self.schema_registry)
            properties = self._checked({k: v for k, v in written.items() if k not in registry})
        except Failure as failure:
            raise self.classify(failure) from None
        for weakness in (*weaknesses(properties), *registry_weaknesses(registry)):
            self.warn_once(weakness)
        return properties

    def warn_once(self, message: str, **details: str) -> None:
        """However often we connect again."""
        if message not in self._history.warnings:
            self._history.warnings.add(message)
            log.warning(message, **details)

    def registry(self) -> dict[str, str]:
        """The schema registry's checked properties; none if there is no registry."""
        try:
            return registry_part(self._read(), self.schema_registry)
        except Failure as failure:
            raise self.classify(failure) from None

    def note_success(self, properties: Mapping[str, str]) -> None:
        self._history.worked_with = protocol_of(properties)

    def classify(self, failure: Failure) -> Failure:
        """Settings that worked before are half-way through a rotation, which is worth a wait."""
        return Unavailable(str(failure)) if self._history.worked_with else failure

    def _checked(self, properties: dict[str, str]) -> dict[str, str]:
        address = self.bootstrap or properties.get("bootstrap.servers")
        properties["bootstrap.servers"] = _checked_address(address)
        check_security(properties)
        if properties.get(TRUST_TOPICS, "false").lower() not in ("true", "false"):
            raise Failure(f"{TRUST_TOPICS} must be true or false")
        had_tls = (self._history.worked_with or "").endswith("SSL")
        if had_tls and not protocol_of(properties).endswith("SSL"):
            raise Failure("the Kafka settings no longer ask for TLS; only a restart turns it off")
        _trust_folder(properties)
        revision(properties)  # names a file that cannot be read
        return properties

    def _read(self) -> dict[str, str]:
        written = dict(self._read_file(self.config_file)) if self.config_file else {}
        for name, value in self.properties.items():
            written[canonical_name(name, str(value), "the Kafka settings")] = str(value)
        properties = {name: fill_in(name, value) for name, value in written.items()}
        for name in {"security.protocol", "sasl.mechanism"} & properties.keys():
            properties[name] = properties[name].upper()
        return with_one_spelling(properties)

    def _read_file(self, path: Path) -> Mapping[str, str]:
        """A pipe, as in `--kafka-config <(vault read …)`, can be read only once."""
        properties = self._history.piped or read_properties(path)
        if path.is_fifo():
            self._history.piped = properties
        return properties


def revision(properties: Mapping[str, str]) -> bytes:
    """Changes when a property does, or a certificate or key that one names."""
    digest = sha256(repr(sorted(properties.items())).encode())
    for name in _TLS_FILES:
        if properties.get(name, "probe") == "probe":
            continue
        path = Path(properties[name])
        try:
            if not (name.endswith("ca.location") and path.is_dir()):
                digest.update(path.read_bytes())
        except OSError as error:
            shown = "the key given in place of a path" if "-----" in str(path) else path
            raise Failure(f"cannot read {shown} ({name}): {error.strerror}") from None
    return digest.digest()


def _trust_folder(properties: dict[str, str]) -> None:
    """OpenSSL finds only hashed names in a folder, and a mounted Secret has none."""
    if (folder := properties.get("ssl.ca.location")) is None:
        return
    try:
        files = sorted(each for each in Path(folder).iterdir() if each.suffix in (".crt", ".pem"))
    except OSError:
        return  # a file, or a fault that `revision` names
    if files:
        del properties["ssl.ca.location"]
        properties["ssl.ca.pem"] = "\n".join(read_text(each) for each in files if each.is_file())


def _checked_address(address: str | None) -> str:
    if not address:
        raise UsageError("say where Kafka is: --kafka HOST:PORT")
    servers = [server.strip() for server in address.split(",") if server.strip()]
    matches = [_ADDRESS.fullmatch(server) for server in servers]
    if not servers or not all(match and 0 < int(match[1] or 9092) < 65536 for match in matches):
        raise UsageError("the Kafka address must be HOST:PORT, or several with commas between")
    return ",".join(servers)
