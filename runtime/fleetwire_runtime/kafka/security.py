"""Refuses half a security configuration, which librdkafka would take for none."""

from collections.abc import Iterator, Mapping

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka.msk_settings import MECHANISM as MSK_IAM

TOKEN_FILE = "sasl.oauthbearer.token.file"
"""Our own property: a file that holds a bearer token, and that something else renews."""

_TLS = ("ssl.", "enable.ssl.")
_SASL = ("sasl.", "enable.sasl.")
_LOGIN = ("sasl.username", "sasl.password")
_PROTOCOLS = ("SSL", "SASL_SSL", "SASL_PLAINTEXT", "PLAINTEXT")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", MSK_IAM, "GSSAPI")
_SECRETS = ("password", "passphrase", "secret", "key.pem")


def protocol_of(properties: Mapping[str, str]) -> str:
    return properties.get("security.protocol", "PLAINTEXT")


def check_security(properties: Mapping[str, str]) -> None:
    protocol = protocol_of(properties)
    if protocol not in _PROTOCOLS:
        raise Failure(f"security.protocol must be one of {', '.join(_PROTOCOLS)}")
    for name, value in properties.items():
        if name.startswith(_TLS) and not protocol.endswith("SSL"):
            raise Failure(f"{name} is set, but security.protocol is not SSL or SASL_SSL")
        if name.startswith(_SASL) and not protocol.startswith("SASL"):
            raise Failure(f"{name} is set, but security.protocol is not SASL_SSL or SASL_PLAINTEXT")
        if name.startswith(_TLS + _SASL) and not value:
            raise Failure(f"the Kafka property {name} is empty")
    _check_identity(properties)
    if protocol.startswith("SASL"):
        _check_sasl(properties)


def weaknesses(properties: Mapping[str, str]) -> Iterator[str]:
    """What is allowed, but lets someone on the network read or pose as a server."""
    if properties.get("enable.ssl.certificate.verification", "").lower() in ("false", "f", "0"):
        yield "enable.ssl.certificate.verification is off: anyone can pose as the broker"
    if properties.get("ssl.endpoint.identification.algorithm", "").lower() == "none":
        yield "ssl.endpoint.identification.algorithm is none: host names are not verified"
    if protocol_of(properties) == "SASL_PLAINTEXT":
        yield "security.protocol is SASL_PLAINTEXT: the login and the events are not encrypted"
    if properties.get("sasl.oauthbearer.token.endpoint.url", "").lower().startswith("http:"):
        yield "sasl.oauthbearer.token.endpoint.url is not https: the secret is not encrypted"


def secrets_in(properties: Mapping[str, str]) -> list[str]:
    return [value for name, value in properties.items() if value and name.endswith(_SECRETS)]


def _check_identity(properties: Mapping[str, str]) -> None:
    certificate = {"ssl.certificate.location", "ssl.certificate.pem"} & properties.keys()
    key = {"ssl.key.location", "ssl.key.pem"} & properties.keys()
    keystore = properties.get("ssl.keystore.location")
    if bool(certificate) != bool(key):
        missing = "ssl.key.location" if certificate else "ssl.certificate.location"
        raise Failure(f"{min(certificate | key)} is set, but {missing} is not")
    if "ssl.key.password" in properties and not (key or keystore):
        raise Failure("ssl.key.password is set, but ssl.key.location is not")
    if "ssl.keystore.password" in properties and not keystore:
        raise Failure("ssl.keystore.password is set, but ssl.keystore.location is not")
    if keystore and keystore.lower().endswith(".jks"):
        raise Failure("ssl.keystore.location is a Java key store: give a PKCS#12 file")


def _check_sasl(properties: Mapping[str, str]) -> None:
    mechanism = properties.get("sasl.mechanism")
    if mechanism not in _MECHANISMS:
        raise Failure(f"sasl.mechanism must be one of {', '.join(_MECHANISMS[:-1])}")
    by_token = mechanism in ("OAUTHBEARER", MSK_IAM)
    for name in properties:
        if ("oauthbearer" in name and mechanism != "OAUTHBEARER") or (by_token and name in _LOGIN):
            raise Failure(f"{name} is set, but sasl.mechanism={mechanism} does not use it")
    if mechanism == "OAUTHBEARER":
        _check_token_source(properties)
    elif mechanism not in ("GSSAPI", MSK_IAM):
        for name in _LOGIN:
            if name not in properties:
                raise Failure(f"sasl.mechanism is {mechanism}, but {name} is not set")


def _check_token_source(properties: Mapping[str, str]) -> None:
    oidc = properties.get("sasl.oauthbearer.method", "").lower() == "oidc"
    unsigned = properties.get("enable.sasl.oauthbearer.unsecure.jwt", "").lower() == "true"
    if oidc + unsigned + (TOKEN_FILE in properties) != 1:
        raise Failure(f"OAUTHBEARER needs either {TOKEN_FILE} or sasl.oauthbearer.method=oidc")
