import base64
import json
import shutil
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from fleetwire import Failure, subscribe
from fleetwire_runtime.kafka import Connection, KafkaSettings
from tests.servers.certificates import CertificateAuthority
from tests.servers.waiting import eventually
from tests.support import fleetwire
from tests.toolkit.feed import Feed, code_blocks

SECRET = "s3cret = with#odd:signs"
EXAMPLES = ["tls", "mutual-tls", "scram", "token-file", "oidc"]


def unsigned_token(user):
    parts = [{"alg": "none"}, {"sub": user, "iat": int(time.time()), "exp": int(time.time()) + 900}]
    encoded = [base64.urlsafe_b64encode(json.dumps(each).encode()).rstrip(b"=") for each in parts]
    return b".".join([*encoded, b""]).decode()


class TokenEndpoint(BaseHTTPRequestHandler):
    """Client credentials. A refusal quotes the secret, as a careless provider might."""

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        login = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        user, _, secret = login.partition(":")
        good = secret == SECRET and "grant_type=client_credentials" in form
        answer = {"access_token": unsigned_token(user)} if good else {"error": f"wrong: {secret}"}
        body = json.dumps(answer).encode()
        self.send_response(200 if good else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def token_url(secure_kafka, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    identity = secure_kafka.authority.issue_server()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.certificate, identity.key)
    with HTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}/token"
        server.shutdown()


@pytest.fixture
def example(secure_kafka, hub, token_url, tmp_path, monkeypatch):
    """Gives a file with one of the docs' examples, for Secrets laid out as Strimzi's are."""
    trusted, user = tmp_path / "cluster-ca", tmp_path / "user"
    trusted.mkdir()
    user.mkdir()
    shutil.copy(CertificateAuthority(tmp_path / "old").certificate, trusted / "ca-2020.crt")
    shutil.copy(secure_kafka.authority.certificate, trusted / "ca.crt")
    (trusted / "ca.p12").write_bytes(b"\x30\x82\xff")
    identity = secure_kafka.authority.issue_client(hub)
    shutil.copy(identity.certificate, user / "user.crt")
    shutil.copy(identity.key, user / "user.key")
    (user / "password").write_text(f"{SECRET}\n")
    (user / "token").write_text(f"{unsigned_token(hub)}\n")
    monkeypatch.setenv("KAFKA_USER", hub)
    secure_kafka.grant(hub, "topic", f"gh-status.{hub}", "READ")
    Feed(secure_kafka, "gh-status.").add_hub(hub, ["edge-1"])
    texts = dict(zip(EXAMPLES, code_blocks("kafka.md", "properties"), strict=True))
    listeners = {"tls": secure_kafka.tls_bootstrap, "mutual-tls": secure_kafka.mutual_tls_bootstrap}

    def write(name, *more_lines):
        if name == "scram":
            secure_kafka.add_scram_user(hub, SECRET)
        text = texts[name].replace("/etc/kafka", str(tmp_path))
        text = text.replace("https://sso.example.com/token", token_url)
        assert text.count("://") == text.count(token_url)
        address = f"bootstrap.servers={listeners.get(name, secure_kafka.sasl_bootstrap)}"
        path = tmp_path / "kafka.properties"
        path.write_text("\n".join([text, address, *more_lines]))
        return path

    return write


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_docs_examples_log_in_and_even_a_debug_log_holds_no_secret(
    example, name, hub, tmp_path, capfd, caplog
):
    events = subscribe(kafka_config=example(name, "debug=all"), hubs=hub, once=True)
    assert [event.cluster for event in events] == ["edge-1"]
    logged = capfd.readouterr().err + caplog.text
    assert "rdkafka#" in logged or "fleetwire#" in logged
    key_line = (tmp_path / "user/user.key").read_text().splitlines()[1]
    for secret in (SECRET, key_line, unsigned_token(hub)[:40]):
        assert secret not in logged


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("scram", "password", "invalid credentials"),
        ("token-file", "token", "invalid_token"),
        ("oidc", "password", "token"),
    ],
)
def test_a_wrong_secret_is_refused_and_not_shown(example, name, file, cause, tmp_path):
    config = example(name)
    (tmp_path / "user" / file).write_text("not-the-secret")
    result = fleetwire("tail", "--kafka-config", config, expect=1)
    [message] = result.stderr.splitlines()
    assert cause in message
    assert "not-the-secret" not in message


def test_a_renewed_token_is_used_and_a_missing_one_waited_for(example, hub, tmp_path, monkeypatch):
    monkeypatch.setattr("fleetwire_runtime.kafka.bearer_tokens._RENEWAL_SECONDS", 1)
    token = tmp_path / "user/token"
    token.write_text("expired")
    connection = Connection(KafkaSettings(None, example("token-file")))
    with pytest.raises(Failure, match="invalid_token"):
        connection.metadata()
    token.unlink()
    connection.admin.poll(2)
    token.write_text(unsigned_token(hub))

    def sees_the_topic():
        with suppress(Failure):
            return f"gh-status.{hub}" in connection.metadata().topics

    eventually(sees_the_topic)


def test_sasl_plain(secure_kafka, hub):
    feed = Feed(secure_kafka, f"{hub}.")
    feed.add_hub("eu", ["edge-1"])
    secure_kafka.grant("bob", "topic", f"{hub}.*", "READ")
    properties = secure_kafka.plain_config("bob") | {"sasl.mechanism": "plain"}
    assert feed.read(kafka=secure_kafka.sasl_bootstrap, kafka_config=properties) == ["edge-1"]


def test_scram_sha_256(secure_kafka, hub):
    feed = Feed(secure_kafka, f"{hub}.")
    feed.add_hub("eu", ["edge-1"])
    secure_kafka.grant(hub, "topic", f"{hub}.*", "READ")
    properties = secure_kafka.add_scram_user(hub, SECRET, 256)
    assert feed.read(kafka=secure_kafka.sasl_bootstrap, kafka_config=properties) == ["edge-1"]


def test_a_pkcs12_key_store_logs_in(secure_kafka, hub, tmp_path):
    feed = Feed(secure_kafka, f"{hub}.")
    feed.add_hub("eu", ["edge-1"])
    secure_kafka.grant(hub, "topic", f"{hub}.*", "READ")
    identity = secure_kafka.authority.issue_client(hub)
    key = serialization.load_pem_private_key(identity.key.read_bytes(), None)
    certificate = x509.load_pem_x509_certificate(identity.certificate.read_bytes())
    locked = serialization.BestAvailableEncryption(SECRET.encode())
    store = tmp_path / "user.p12"
    store.write_bytes(pkcs12.serialize_key_and_certificates(b"me", key, certificate, None, locked))

    def read(password):
        login = {"ssl.keystore.location": str(store), "ssl.keystore.password": password}
        properties = secure_kafka.tls_config() | login
        return feed.read(kafka=secure_kafka.mutual_tls_bootstrap, kafka_config=properties)

    assert read(SECRET) == ["edge-1"]
    with pytest.raises(Failure, match="PKCS#12") as refusal:
        read("not-the-secret")
    assert "not-the-secret" not in str(refusal.value)


def test_host_names_are_verified_unless_that_is_switched_off(secure_kafka, tmp_path, caplog):
    properties = secure_kafka.tls_config()
    address = secure_kafka.wrong_host_bootstrap
    with pytest.raises(Failure, match=r"verify failed.*name the host"):
        Connection(KafkaSettings(address, None, properties)).metadata()
    properties["ssl.endpoint.identification.algorithm"] = "none"
    assert Connection(KafkaSettings(address, None, properties)).metadata().brokers
    assert "host names are not verified" in caplog.text


def test_a_broker_of_an_unknown_authority_is_refused(secure_kafka, tmp_path):
    stranger = {"ssl.ca.location": CertificateAuthority(tmp_path).certificate}
    with pytest.raises(Failure, match="verify failed"):
        Connection(KafkaSettings(properties=secure_kafka.tls_config() | stranger)).metadata()


def test_the_wrong_listener_is_explained(secure_kafka):
    tls = secure_kafka.tls_config()
    for address, properties, cause in [
        (secure_kafka.mutual_tls_bootstrap, tls, "client certificate"),
        (secure_kafka.bootstrap, tls, "listener speaks TLS"),
        (secure_kafka.tls_bootstrap, {}, "is its security.protocol PLAINTEXT"),
    ]:
        with pytest.raises(Failure, match=cause):
            Connection(KafkaSettings(address, None, properties)).metadata()
