"""Reads librdkafka properties, and the secrets that they refer to."""

import os
import re
from pathlib import Path

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import read_text
from fleetwire_runtime.kafka.msk_settings import JAAS, may_be_for_iam

TRUST_TOPICS = "fleetwire.trust.topics"
"""Our own property: go on with a topic whose settings Kafka does not tell."""

# A name has a dot or an underscore, so that a stray line of a secret is never quoted as one.
_LINE = re.compile(r"([a-z]\w*[._][\w.]+|acks|debug|partitioner|retries)\s*[=:](.*)", re.I | re.A)
_REFERENCE = re.compile(r"\$\{(env|file):([^}]+)\}", re.I)
_ALIASES = {"metadata.broker.list": "bootstrap.servers", "sasl.mechanisms": "sasl.mechanism"}
_INSTEAD_OF_JAVA = {
    "sasl.jaas.config": "set sasl.username and sasl.password",
    "ssl.truststore.": "set ssl.ca.location to a PEM file",
    "ssl.keystore.type": "set ssl.certificate.location and ssl.key.location to PEM files",
    "ssl.enabled.protocols": "leave it out",
    "ssl.protocol": "leave it out",
    "sasl.client.callback.": "leave it out",
    "sasl.login.": "set sasl.oauthbearer.method=oidc",
}


def read_properties(path: Path) -> dict[str, str]:
    properties = {}
    lines = enumerate(map(str.strip, read_text(path).split("\n")), start=1)
    for number, line in lines:
        if not line or line.startswith(("#", "!")):
            continue
        if (match := _LINE.fullmatch(line)) is None:
            raise Failure(f"{path}:{number}: expected name=value, as in security.protocol=SSL")
        value = match[2].strip()
        while match[1].lower() == JAAS and value.endswith("\\"):  # a password may end in one
            value = (value[:-1] + next(lines, (0, ""))[1]).strip()
        name = canonical_name(match[1], value, f"{path}:{number}")
        if re.fullmatch("\".*\"|'.*'", value):
            raise Failure(f"{path}:{number}: write the value of {name} without quotes")
        properties[name] = value
    if not properties:
        raise Failure(f"{path} holds no Kafka properties")
    return properties


def canonical_name(written: str, value: str, place: str) -> str:
    name = written.strip().lower()
    for java, instead in _INSTEAD_OF_JAVA.items():
        if name.startswith(java) and not may_be_for_iam(name, value):
            raise Failure(f"{place}: {name} is for Java clients, and we use librdkafka: {instead}")
    return _ALIASES.get(name, name)


def fill_in(name: str, value: str) -> str:
    """Replaces `${env:NAME}` and `${file:PATH}`."""

    def look_up(reference: re.Match[str]) -> str:
        kind, where = reference[1].lower(), reference[2].strip()
        if kind == "file":
            return read_text(Path(where)).strip("\n")
        if where not in os.environ:
            raise Failure(f"the Kafka property {name} needs the variable {where}, which is not set")
        return os.environ[where].rstrip("\r\n")

    if value.startswith("${") and not _REFERENCE.match(value):
        raise Failure(f"the Kafka property {name}: write ${{env:NAME}} or ${{file:PATH}}")
    filled = _REFERENCE.sub(look_up, value)
    if re.search("[\0\ud800-\udfff]", filled):
        raise Failure(f"the Kafka property {name} holds bytes that are not text")
    return filled
