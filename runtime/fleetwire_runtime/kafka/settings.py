"""Where Kafka is and how to log in: an address, and librdkafka properties."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from fleetwire_runtime.errors import Failure, WrongCall
from fleetwire_runtime.files import read_text

TOKEN_FILE = "sasl.oauthbearer.token.file"
"""Our own property: a file that holds a bearer token, and that something else renews."""

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?")
_REFERENCE = re.compile(r"\$\{(env|file):([^}]+)\}")
_PROPERTY_NAME = re.compile(r"[a-z][a-z0-9._]*")
_TLS_FILES = (
    "ssl.ca.location",
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.keystore.location",
    "ssl.crl.location",
)


@dataclass(frozen=True)
class KafkaSettings:
    """Files are read again for each new client, so a rotated secret needs no restart."""

    bootstrap: str | None = None
    config_file: Path | None = None
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """These win over the file's."""

    def resolve(self) -> dict[str, str]:
        """The checked properties, with `${env:NAME}` and `${file:PATH}` filled in."""
        written = _read_properties(self.config_file) if self.config_file else {}
        written.update(self.properties)
        properties = {name: _fill_in(name, str(value)) for name, value in written.items()}
        address = self.bootstrap or properties.get("bootstrap.servers")
        properties["bootstrap.servers"] = _checked_address(address)
        _check_security(properties)
        return properties


def revision(properties: Mapping[str, str]) -> bytes:
    """Changes when a property does, or a certificate or key that one names."""
    digest = sha256(repr(sorted(properties.items())).encode())
    for name in _TLS_FILES:
        path = Path(properties.get(name, ""))
        if name in properties and not path.is_dir() and str(path) != "probe":
            try:
                digest.update(path.read_bytes())
            except OSError as error:
                raise Failure(f"cannot read {path} ({name}): {error.strerror}") from None
    return digest.digest()


def _read_properties(path: Path) -> dict[str, str]:
    properties = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip() or line.lstrip().startswith(("#", "!")):
            continue
        name, equals, value = line.partition("=")
        name = name.strip().lower()
        if not equals or not _PROPERTY_NAME.fullmatch(name):
            raise Failure(f"{path}:{number}: expected name=value")
        properties[name] = value.strip()
    return properties


def _fill_in(name: str, value: str) -> str:
    def look_up(reference: re.Match[str]) -> str:
        kind, where = reference.groups()
        if kind == "file":
            return read_text(Path(where)).strip("\n")
        if where not in os.environ:
            raise Failure(f"the Kafka property {name} needs the variable {where}, which is not set")
        return os.environ[where]

    return _REFERENCE.sub(look_up, value)


def _checked_address(address: str | None) -> str:
    if not address:
        raise WrongCall("say where Kafka is: --kafka HOST:PORT")
    servers = [server.strip() for server in address.split(",") if server.strip()]
    if not servers or not all(_ADDRESS.fullmatch(server) for server in servers):
        raise WrongCall("the Kafka address must be HOST:PORT, or several with commas between")
    return ",".join(servers)


def _check_security(properties: Mapping[str, str]) -> None:
    """librdkafka would ignore half a configuration, and talk plain text."""
    protocol = properties.get("security.protocol", "plaintext").upper()
    for name in properties:
        if name.startswith(("ssl.", "enable.ssl.")) and not protocol.endswith("SSL"):
            raise Failure(f"{name} is set, but security.protocol is not SSL or SASL_SSL")
        if name.startswith("sasl.") and not protocol.startswith("SASL"):
            raise Failure(f"{name} is set, but security.protocol is not SASL_SSL or SASL_PLAINTEXT")
    certificate = {"ssl.certificate.location", "ssl.certificate.pem"} & properties.keys()
    key = {"ssl.key.location", "ssl.key.pem"} & properties.keys()
    if bool(certificate) != bool(key):
        missing = "ssl.key.location" if certificate else "ssl.certificate.location"
        raise Failure(f"{min(certificate | key)} is set, but {missing} is not")
    if protocol.startswith("SASL"):
        _check_sasl(properties)


def _check_sasl(properties: Mapping[str, str]) -> None:
    mechanism = properties.get("sasl.mechanism") or properties.get("sasl.mechanisms")
    if not mechanism:
        raise Failure(
            "sasl.mechanism is not set: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
        )
    if mechanism.upper().startswith(("PLAIN", "SCRAM")):
        for name in ("sasl.username", "sasl.password"):
            if not properties.get(name):
                raise Failure(f"sasl.mechanism is {mechanism}, but {name} is not set")
