"""AWS's real signer, against a real broker that checks the signature."""

import re
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import pytest

from fleetwire import Failure, subscribe
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import Connection, KafkaSettings
from fleetwire_runtime.kafka.msk_settings import IamLogin, iam_login
from fleetwire_runtime.kafka.msk_tokens import signer_for
from tests.doctor.support import assert_only_fault, examine
from tests.security.roles import export_arguments, grant_role
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import fleetwire, read_topic
from tests.toolkit.feed import Feed, code_blocks

MODULE = "sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required"
SHORT = "security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\n"
DOCUMENTED = code_blocks("hosted-kafka.md", "properties")[0]
BY_OAUTH = """security.protocol=SASL_SSL
sasl.mechanism=OAUTHBEARER
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
"""
ROLE = "arn:aws:iam::123456789012:role/fleetwire"


class Sts(BaseHTTPRequestHandler):
    """Lets anyone assume a role, as the user that the session is named after."""

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.asked.append(form)
        user, expiry = form["RoleSessionName"], datetime.now(UTC) + timedelta(hours=1)
        body = f"""<AssumeRoleResponse><AssumeRoleResult><Credentials>
            <AccessKeyId>{user}</AccessKeyId><SecretAccessKey>secret-of-{user}</SecretAccessKey>
            <SessionToken>a/session+token=</SessionToken><Expiration>{expiry:%FT%TZ}</Expiration>
            </Credentials></AssumeRoleResult></AssumeRoleResponse>"""
        if self.server.status != 200:
            body = "<ErrorResponse><Error><Code>Refused</Code></Error></ErrorResponse>"
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def sts(hub, monkeypatch, tmp_path):
    """Also makes the hub's name the access key. Whatever is asked of AWS comes here."""
    signer_for.cache_clear()
    with HTTPServer(("127.0.0.1", 0), Sts) as server:
        server.asked, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", hub)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"secret-of-{hub}")
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
        yield server
        server.shutdown()


@pytest.fixture
def config(hosted_kafka, tmp_path):
    def write(text=SHORT):
        path = tmp_path / "client.properties"
        trusted, address = hosted_kafka.authority.certificate, hosted_kafka.iam_bootstrap
        path.write_text(f"ssl.ca.location={trusted}\nbootstrap.servers={address}\n{text}")
        return path

    return write


@pytest.fixture
def offline(tmp_path):
    def settings(text, address="127.0.0.1:1"):
        (path := tmp_path / "client.properties").write_text(text, "utf-8-sig", newline="\r\n")
        return KafkaSettings(address, path)

    return settings


def with_events(kafka, hub):
    Feed(kafka, "gh-status.").add_hub(hub, ["edge-1"])
    kafka.grant(hub, "topic", f"gh-status.{hub}", "READ")


def test_the_docs_example_logs_in_and_no_log_holds_a_secret(
    hosted_kafka, config, hub, capfd, caplog
):
    with_events(hosted_kafka, hub)
    events = subscribe(kafka_config=config(DOCUMENTED + "debug=all"), hubs=hub, once=True)
    assert [event.cluster for event in events] == ["edge-1"]
    assert not re.search("secret-of|aHR0cHM6", capfd.readouterr().err + caplog.text)


@pytest.mark.parametrize("text", [SHORT.lower(), BY_OAUTH], ids=["short", "oauth"])
def test_the_other_spellings_log_in(config, text):
    assert Connection(KafkaSettings(None, config(text))).metadata().brokers


@pytest.mark.slow
def test_export_a_rulebooks_source_and_its_kafka_action(
    hosted_kafka, config, hub, hub_api, tmp_path, forked_commands
):
    grant_role(hosted_kafka, hub, "export", hub)
    with_events(hosted_kafka, hub)
    create_topic(hosted_kafka, f"{hub}-out")
    hosted_kafka.grant(hub, "topic", f"{hub}-out", "WRITE")
    flags = ["--once", "--kafka-config", config()]
    logged = fleetwire(*export_arguments(hub, hub_api), *flags, "--log-level", "debug").stderr
    assert not re.search("secret-of|Signature", logged)
    assert read_topic(hosted_kafka.bootstrap, f"fleetwire-state.{hub}")
    (rulebook := tmp_path / "rules.yml").write_text(f"""
        - name: relay
          hosts: all
          sources: [ansible.eda.kafka: {{topic: gh-status.{hub}, offset: earliest}}]
          rules:
            - {{name: all, condition: true, action: {{kafka: {{topic: {hub}-out}}}}}}
    """)
    fleetwire("rules", "run", rulebook, "--db", tmp_path / "rules.db", *flags)
    assert len(read_topic(hosted_kafka.bootstrap, f"{hub}-out")) == 1


def test_a_client_that_is_never_polled_signs_anew_with_replaced_keys(
    hosted_kafka, config, hub, tmp_path, monkeypatch
):
    monkeypatch.setattr("fleetwire_runtime.kafka.bearer_tokens._RENEWAL_SECONDS", 1)
    with_events(hosted_kafka, hub)
    keys = f"[ops]\naws_access_key_id={hub}\naws_secret_access_key="
    (tmp_path / "credentials").write_text(keys + "revoked")
    connection = Connection(KafkaSettings(None, config(f"{SHORT}{MODULE} awsProfileName=ops;")))
    with pytest.raises(Failure, match="Access denied"):
        connection.metadata()
    (tmp_path / "credentials").write_text(f"{keys}secret-of-{hub}")

    def sees_the_topic():
        with suppress(Exception):
            return f"gh-status.{hub}" in connection.admin.list_topics(timeout=1).topics

    eventually(sees_the_topic)
    time.sleep(1.5)  # past the broker's limit on a login
    eventually(sees_the_topic)


def test_a_role_is_assumed_once_for_all_clients(hosted_kafka, config, hub, sts, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "has-no-rights")
    with_events(hosted_kafka, hub)
    text = f"""{SHORT}{MODULE} \\
        awsRoleArn="{ROLE}" awsRoleSessionName="{hub}" \\
        awsRoleExternalId="an id" awsStsRegion="us-west-2" awsAddDefaultProviders="false";"""
    assert len(list(subscribe(kafka_config=config(text), hubs=hub, once=True))) == 1
    assert [(each["RoleArn"], each["ExternalId"]) for each in sts.asked] == [(ROLE, "an id")]


@pytest.mark.parametrize(("status", "fault"), [(403, Failure), (503, Unavailable)])
def test_only_a_passing_fault_of_sts_is_waited_for(offline, sts, status, fault):
    sts.status = status
    with pytest.raises(Failure, match=r"cannot get AWS credentials.*AssumeRole") as raised:
        Connection(offline(f'{SHORT}{MODULE} awsRoleArn="{ROLE}";')).producer({})
    assert type(raised.value) is fault


def test_doctor_explains_a_refused_login(config, monkeypatch):
    assert examine("--kafka-config", config())["kafka login"]["detail"].startswith("AWS_MSK_IAM")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    findings = examine("--kafka-config", config())
    assert_only_fault(findings, "kafka login", says="Access denied", fix="kafka-cluster:Connect")


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("b-1.demo.abc123.c2.kafka.us-east-1.amazonaws.com", "us-east-1"),
        ("B-1-PUBLIC.DEMO.ABC.C2.KAFKA.US-GOV-WEST-1.AMAZONAWS.COM", "us-gov-west-1"),
        ("boot-abc.c1.kafka-serverless.ap-southeast-2.amazonaws.com", "ap-southeast-2"),
        ("b-2.my-app-1.abc.c4.kafka.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("my-kafka-1.example.com", None),
    ],
)
def test_the_region_is_read_from_the_brokers_name(offline, host, region):
    assert iam_login(offline(SHORT, f"{host}:9098").resolve()) == IamLogin(region)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SHORT.replace("SASL_SSL", "SSL"), "security.protocol is not SASL_SSL"),
        (f"security.protocol=SASL_SSL\n{MODULE};", "set sasl.mechanism=AWS_MSK_IAM"),
        (BY_OAUTH.split("sasl.login")[0], "only with sasl.mechanism=AWS_MSK_IAM"),
        (SHORT + "sasl.password=hunter2", "does not use it"),
        (SHORT + "sasl.oauthbearer.method=oidc", "does not use it"),
        (SHORT + MODULE + ' awsProfileName="hunter2;', "must be like"),
        (SHORT + MODULE + ' awsProfileName="";', "awsProfileName is empty"),
        (SHORT + MODULE + ' awsRoleSecretAccessKey="hunter2";', "AWS's own variables"),
        (SHORT + MODULE + " awsProfileName=gone;", "profile (gone) could not be found"),
        (SHORT + MODULE + " awsProfileName='keyless';", "found no AWS credentials"),
    ],
)
def test_a_login_that_cannot_work_is_an_error_at_once(offline, tmp_path, text, cause):
    (tmp_path / "credentials").write_text("[keyless]\n")
    with pytest.raises(Failure, match=re.escape(cause)) as raised:
        Connection(offline(text)).producer({})
    assert type(raised.value) is Failure
    assert "hunter2" not in str(raised.value)


def test_no_region(offline, monkeypatch):
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(Failure, match="set AWS_REGION"):
        Connection(offline(SHORT)).producer({})


def test_no_extra(offline, monkeypatch):
    monkeypatch.delitem(sys.modules, "fleetwire_runtime.kafka.msk_tokens")
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(Failure, match=re.escape("pip install 'fleetwire[msk]'")):
        Connection(offline(SHORT)).producer({})
