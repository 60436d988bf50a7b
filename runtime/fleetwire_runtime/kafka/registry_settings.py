"""A schema registry's properties, which share a file with Kafka's, as they do for Java clients."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from fleetwire_runtime.errors import Failure, UsageError

PREFIX = "schema.registry."
URL = PREFIX + "url"
LOGIN = PREFIX + "basic.auth.user.info"
TOKEN = PREFIX + "bearer.auth.token"
CA = PREFIX + "ssl.ca.location"
CERTIFICATE = PREFIX + "ssl.certificate.location"
KEY = PREFIX + "ssl.key.location"

_FILES = (CA, CERTIFICATE, KEY)
_KNOWN = (URL, LOGIN, TOKEN, *_FILES)
_URL = re.compile(r"https?://(\[[0-9a-f:.]+\]|[\w.-]+)(:\d{1,5})?(/[\w./~%-]*)?", re.I | re.A)


def registry_part(properties: Mapping[str, str], url: str | None) -> dict[str, str]:
    """The checked properties of the registry; none without one. `url` wins over theirs."""
    found = {name: value.strip() for name, value in properties.items() if name.startswith(PREFIX)}
    found |= {URL: url} if url else {}
    if not found:
        return found
    if unknown := found.keys() - _KNOWN:
        raise Failure(f"{min(unknown)} is not one of {', '.join(_KNOWN)}")
    if not _URL.fullmatch(found.get(URL, "")):
        raise UsageError(
            f"--schema-registry or {URL} must be a URL such as https://registry:8081. "
            f"A login goes in --kafka-config, as {LOGIN}"
        )
    if LOGIN in found and (":" not in found[LOGIN] or TOKEN in found):
        raise Failure(f"{LOGIN} must be user:password, with no {TOKEN} beside it")
    if TOKEN in found and not re.fullmatch(r"[!-~]+", found[TOKEN]):
        raise Failure(f"{TOKEN} must be one token, and nothing else")
    for name in found.keys() & _FILES:
        if not found[URL].lower().startswith("https:"):
            raise Failure(f"{name} is set, but the schema registry's URL is not https")
        if not Path(found[name]).is_file():
            raise Failure(f"{name} does not name a file")
    return found


def registry_weaknesses(registry: Mapping[str, str]) -> Iterator[str]:
    if registry.keys() & {LOGIN, TOKEN} and registry[URL].lower().startswith("http:"):
        yield "the schema registry's URL is not https: its login is not encrypted"
