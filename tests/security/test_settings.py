import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from confluent_kafka import KafkaError

from fleetwire import Failure
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.kafka import Connection, KafkaSettings
from fleetwire_runtime.kafka.faults import Faults
from tests.servers.certificates import CertificateAuthority
from tests.servers.ports import reserve_port

TLS = "security.protocol=SSL\n"
SASL = "security.protocol=SASL_SSL\n"
SCRAM = SASL + "sasl.mechanism=SCRAM-SHA-512\nsasl.username=eu\n"
OAUTH = SASL + "sasl.mechanism=OAUTHBEARER\n"
HALVES = [
    ("# nothing\n", "holds no Kafka properties"),
    ("ssl.ca.location=ca.crt", "security.protocol is not SSL"),
    ("security.protocl=SSL", "Did you mean 'security.protocol'"),
    ("security.protocol=TLS", "must be one of SSL"),
    ("security.protocol=", "must be one of SSL"),
    ("security.protocol=SASL_PLAINTEXT\nssl.ca.location=ca.crt", "security.protocol is not SSL"),
    (TLS + "sasl.password=hunter2", "security.protocol is not SASL_SSL"),
    (TLS + "ssl.certificate.location=user.crt", "ssl.key.location is not"),
    (TLS + "ssl.key.location=user.key", "ssl.certificate.location is not"),
    (TLS + "ssl.key.location=\nssl.certificate.location=", "ssl.key.location is empty"),
    (TLS + "ssl.key.password=hunter2", "ssl.key.location is not"),
    (TLS + "ssl.keystore.password=hunter2", "ssl.keystore.location is not"),
    (TLS + "ssl.key.location=user.key\nssl.certificate.location=ca.crt", "mismatch"),
    (TLS + "ssl.key.location=.\nssl.certificate.location=user.crt", "cannot read . (ssl.key"),
    (TLS + "ssl.key.location=${file:user.key}\nssl.certificate.location=user.crt", "of a path"),
    (TLS + "ssl.ca.location=gone.crt", "cannot read gone.crt (ssl.ca.location)"),
    (TLS + "ssl.ca.location=empty", "ssl.ca.location failed"),
    (TLS + "ssl.truststore.location=trust.jks", "kafka.properties:2: ssl.truststore.location is"),
    (TLS + "ssl.keystore.location=user.jks", "Java key store"),
    (SASL + 'sasl.jaas.config=Module required \\\n password="hunter2";', "set sasl.username"),
    (SASL + "sasl.username=eu\nsasl.password=hunter2", "sasl.mechanism must be"),
    (
        SCRAM + 'sasl.password="hunter2"',
        "kafka.properties:4: write the value of sasl.password with",
    ),
    (SCRAM, "sasl.password is not set"),
    (SCRAM + "sasl.password hunter2", "kafka.properties:4: expected name=value"),
    (SCRAM + "sasl.password=x\nhunter2==", "kafka.properties:5: expected name=value"),
    (SCRAM + "sasl.password=${file:empty}", "sasl.password is empty"),
    (SCRAM + "sasl.password=${file:gone}", "cannot read gone"),
    (SCRAM + "sasl.password=${env:NO_SUCH_NAME}", "NO_SUCH_NAME, which is not set"),
    (SCRAM + "sasl.password=${hunter2}", "write ${env:NAME}"),
    (SCRAM + "sasl.password=hunter2\0", "not text"),
    (SCRAM + "sasl.password=hunter2\nsasl.oauthbearer.method=oidc", "does not use it"),
    (OAUTH, "needs either"),
    (OAUTH + "sasl.password=hunter2", "does not use it"),
    (OAUTH + "sasl.oauthbearer.client.secret=hunter2", "needs either"),
    (OAUTH + "sasl.oauthbearer.method=oidc", "token.endpoint.url"),
    (OAUTH + "sasl.oauthbearer.token.file=empty", "must hold one token"),
    ("stats_cb=hunter2", "stats_cb"),
]


@pytest.fixture
def settings_of(tmp_path, monkeypatch):
    authority = CertificateAuthority(tmp_path)
    identity = authority.issue_client("eu")
    monkeypatch.chdir(tmp_path)
    authority.certificate.rename("ca.crt")
    identity.certificate.rename("user.crt")
    identity.key.rename("user.key")
    (tmp_path / "empty").touch()

    def write(text, encoding="utf-8"):
        path = tmp_path / "kafka.properties"
        path.write_bytes(text.encode(encoding))
        return KafkaSettings(address, path)

    with ExitStack() as stack:
        address = f"127.0.0.1:{reserve_port(until=stack)}"
        yield write


@pytest.mark.parametrize(("text", "cause"), HALVES)
def test_half_a_configuration_is_an_error_that_holds_no_secret(settings_of, text, cause):
    with pytest.raises(Failure, match=re.escape(cause)) as raised:
        Connection(settings_of(text)).metadata()
    assert type(raised.value) is Failure  # not one that a service would wait out
    assert not re.search("hunter2|PRIVATE KEY", str(raised.value))


def test_a_file_as_people_save_it_reads_like_a_clean_one(settings_of):
    clean = settings_of(SCRAM + "sasl.password=a=b: #c").resolve()
    saved = (
        "! note\r\n\r\n  Security.Protocol = sasl_ssl \r\nsasl.mechanisms: scram-sha-512\r\n"
        "metadata.broker.list=ignored.invalid\r\nsasl.username=eu\r\nsasl.password =\ta=b: #c"
    )
    assert settings_of(saved, "utf-8-sig").resolve() == clean
    assert clean["sasl.password"] == "a=b: #c"
    with pytest.raises(Failure, match=":1: this is not UTF-8 text; save the file as UTF-8"):
        settings_of(saved, "utf-16").resolve()


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (TLS + "enable.ssl.certificate.verification=False", "anyone can pose as the broker"),
        (SCRAM.replace("_SSL", "_PLAINTEXT") + "sasl.password=x", "not encrypted"),
    ],
)
def test_weak_settings_get_one_warning(settings_of, text, warning, caplog):
    settings = settings_of(text)
    assert settings.resolve() == settings.resolve()
    assert caplog.text.count(warning) == 1


def test_settings_from_a_pipe_serve_more_than_one_client():
    reader, writer = os.pipe()
    with os.fdopen(writer, "w") as pipe:
        pipe.write(TLS)
    with os.fdopen(reader):
        settings = KafkaSettings("127.0.0.1:9093", Path(f"/dev/fd/{reader}"))
        assert [settings.resolve()["security.protocol"] for _ in range(2)] == ["SSL", "SSL"]


def test_one_fault_always_reads_the_same():
    faults = Faults({})
    for detail in ("", ", 1 identical error(s) suppressed"):
        faults.note(KafkaError(KafkaError._TRANSPORT, f"refused (after 3ms in state UP{detail})"))
        assert faults.explain(KafkaError(KafkaError._TIMED_OUT)) == "refused"


@pytest.mark.parametrize("address", [None, ",", "SSL://kafka:9093", "kafka:99999", "a b"])
def test_a_wrong_address_is_a_wrong_call(address):
    with pytest.raises(UsageError, match="HOST:PORT"):
        KafkaSettings(address).resolve()
