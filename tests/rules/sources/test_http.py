"""The `webhook` and `alertmanager` sources, on a real socket."""

import base64
import gzip
import hmac
import json
import logging
import shutil
import socket
import ssl
import time

import httpx
import pytest

from fleetwire_consumers.rules.sources import listener, pushed
from fleetwire_consumers.rules.store import memory
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_schemas.cloudevent import MAX_RECORD_BYTES, attributes_of, to_structured
from tests.rules.support import SAY_CLUSTER, ago, overdue, rule
from tests.servers.certificates import CertificateAuthority
from tests.servers.waiting import eventually
from tests.support import cluster_event, fleetwire, fleetwire_json, probe

TOKEN = "S3CR3T-0123456789"


def binary(event, **changes):
    headers = {f"Ce-{name}": text for name, text in (attributes_of(event) | changes).items()}
    return {"headers": headers, "json": event.body.model_dump(mode="json")}


def structured(event):
    return {
        "headers": {"Content-Type": "application/cloudevents+json"},
        "json": to_structured(event),
    }


@pytest.mark.parametrize("name", ["ansible.eda.webhook", "eda.builtin.webhook", "webhook"])
def test_a_request_is_the_peers_event(door, name, caplog):
    caplog.set_level(logging.INFO)
    door.write({name: {"port": str(door.port)}})
    with door.running():
        answer = door.post("/a/b?key=1", json={"n": 1}, headers={"X-GitHub-Event": "push"})
        assert (answer.status_code, answer.text) == (200, "a/b")
        [event] = door.events
    assert event.keys() == {"payload", "meta"}
    assert (event["payload"], event["meta"]["endpoint"]) == ({"n": 1}, "a/b")
    assert event["meta"]["headers"]["X-GitHub-Event"] == "push"
    assert event["meta"]["source"] == {"name": name, "type": name}
    assert f"loopback only; give it a host to widen that source='{name}' url='{door.url}/" in (
        caplog.text
    )
    assert probe(door.port, "/") == (0, "")


def test_bodies_as_they_are_sent(door, caplog):
    door.write(door.webhook())
    latin = {"Content-Type": "application/json; charset=latin-1"}
    huge = b'"' + b"x" * MAX_RECORD_BYTES + b'"'
    with door.running():
        taken = [
            door.post(content='\ufeff{"a": "é"}\r\n'.encode()),
            door.post(content='{"a": "é"}'.encode("latin-1"), headers=latin),
            door.post(content=gzip.compress(b"[1]"), headers={"Content-Encoding": "gzip"}),
            door.post("/%ff", json="text", headers={"X-Odd": b"\xff"}),
            door.post(content=rb'[NaN, "\ud83d x"]'),
        ]
        refused = [
            door.post(content=b"{nope"),
            door.post(content=b""),
            door.post(content=b"\xff\xfe"),
            door.post(content=b"[" * 5000 + b"]" * 5000),
            door.post(content=b"{}", headers={"Content-Type": "text/plain; charset=nope"}),
            door.post(content=b"{}", headers={"Content-Encoding": "gzip"}),
            door.post(content=huge),
            door.post(content=iter([huge])),
            door.post(content=gzip.compress(huge), headers={"Content-Encoding": "gzip"}),
            door.post(json={}, headers={"Origin": "https://a-page.invalid"}),
        ]
    assert [each.status_code for each in taken] == [200] * 5
    assert [each["payload"] for each in door.events] == [
        {"a": "é"},
        {"a": "é"},
        [1],
        "text",
        [None, "? x"],
    ]
    assert [each.status_code for each in refused] == [400] * 6 + [413] * 3 + [403]
    assert "4,194,304 bytes" in refused[7].text
    assert caplog.text.count("a request was refused") == len({400, 403, 413})
    assert "Task was destroyed" not in caplog.text


@pytest.mark.parametrize("source", ["ansible.eda.webhook", "ansible.eda.alertmanager"])
def test_a_token_is_needed_and_no_credential_is_kept(door, source):
    door.write({source: {"port": door.port, "token": TOKEN + "\n"}})
    others = dict.fromkeys(["Cookie", "Proxy-Authorization", "X-Gitlab-Token", "x-api-key"], TOKEN)
    others |= {"X-Functions-Key": TOKEN, "X-Original-URI": f"/?code={TOKEN}"}
    with door.running():
        for wrong in ("", "Bearer", "Bearer é".encode(), f"Basic {TOKEN}", f"Bearer {TOKEN}x"):
            assert door.post(json={}, headers={"Authorization": wrong}).status_code == 401
        assert not door.events
        right = {"authorization": f"bearer {TOKEN}", **others}
        assert door.post(json={"alerts": [{}]}, headers=right).is_success
    assert door.events
    assert TOKEN not in str(door.events)


@pytest.mark.parametrize(
    ("keys", "header", "sign"),
    [
        (
            {},
            "X-Hub-Signature-256",
            lambda key, body: "sha256=" + hmac.new(key, body, "sha256").hexdigest(),
        ),
        (
            {"hmac_algo": "sha1", "hmac_format": "base64", "hmac_header": "X-Mac"},
            "x-mac",
            lambda key, body: base64.b64encode(hmac.digest(key, body, "sha1")),
        ),
    ],
)
def test_a_signature_is_checked_and_left_out(door, keys, header, sign):
    door.write(door.webhook(hmac_secret=TOKEN, **keys))
    signed = dict.fromkeys([header, "X-Hub-Signature"], sign(TOKEN.encode(), b'{"n": 1}'))
    with door.running():
        assert door.post(content=b'{"n": 1}').status_code == 400
        assert door.post(content=b'{"n": 2}', headers=signed).status_code == 401
        assert door.post(content=b'{"n": 1}', headers=signed).status_code == 200
    [event] = door.events
    assert signed.keys().isdisjoint(event["meta"]["headers"])


def test_mutual_tls_and_a_renewed_certificate(door, monkeypatch):
    monkeypatch.setattr(listener, "_CERTIFICATE_SECONDS", 0.05)
    first, second = (CertificateAuthority(door.folder / name) for name in "12")
    server, client = first.issue_server(), first.issue_client("sender")
    files = {"certfile": server.certificate, "keyfile": server.key, "cafile": first.certificate}
    door.write(door.webhook(**{key: str(file) for key, file in files.items()}))
    door.url = door.url.replace("http", "https")

    def is_taken(authority, identity):
        context = ssl.create_default_context(cafile=authority.certificate)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if identity:
            context.load_cert_chain(identity.certificate, identity.key)
        try:
            return door.post(json={}, verify=context).is_success
        except httpx.TransportError:
            return False

    with door.running():
        assert not is_taken(first, None)
        assert not is_taken(first, second.issue_client("stranger"))
        assert is_taken(first, client)
        renewed = second.issue_server()
        shutil.copy(renewed.key, server.key)
        shutil.copy(renewed.certificate, server.certificate)
        eventually(lambda: is_taken(second, client))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"port": None}, "port is missing"),
        ({"port": True}, "port: Input should be a valid integer"),
        ({"token": ""}, "token is empty"),
        ({"token": None}, "token is empty"),
        ({"hmac_secret": "{{ '' }}"}, "hmac_secret is empty"),
        ({"tokn": "a"}, "Did you mean 'token'"),
        ({"cafile": "ca.pem"}, "TLS needs certfile too"),
        ({"certfile": "absent.pem"}, "absent.pem: No such file"),
        ({"hmac_secret": "a", "hmac_algo": "rot13"}, "expected a hash"),
    ],
)
def test_a_guard_is_never_off_by_mistake(door, arguments, complaint):
    door.write(door.webhook(**arguments))
    with pytest.raises(Failure, match=complaint):
        door.run_to_its_end()


def test_a_port_that_is_taken_is_named(door):
    door.write(door.webhook(), door.webhook())
    with pytest.raises(Failure, match=r"rules.yml:\d+:\d+: another source listens on this port"):
        door.runner()
    door.write(door.webhook())
    with (
        socket.create_server(("127.0.0.1", door.port)),
        pytest.raises(Failure, match=rf"cannot listen on 127.0.0.1:{door.port}: .*in use"),
    ):
        door.run_to_its_end()


@pytest.mark.parametrize(
    ("keys", "payload", "expected"),
    [
        (
            {},
            {"alerts": [{"labels": {"instance": i}} for i in ("a:9100", "[::1]:80", 5)] + [{}]},
            [None, ["a"], ["::1"], [], []],
        ),
        ({}, {"no": "alerts"}, [None]),
        ({"skip_original_data": True}, {"alerts": {"labels": {"instance": "a"}}}, [["a"]]),
        ({"data_alerts_path": "", "data_host_path": ""}, {"labels": {"instance": "a"}}, [None, []]),
        (
            {"data_alerts_path": "a/b", "data_host_path": "c.d/e", "data_path_separator": "/"},
            {"a": {"b": [{"c.d": {"e": "h"}}]}},
            [None, ["h"]],
        ),
    ],
)
def test_a_notification_is_its_payload_and_then_each_alert(door, keys, payload, expected):
    door.write({"ansible.eda.alertmanager": {"port": door.port, **keys}})
    with door.running():
        assert probe(door.port, "/") == (200, "up")
        assert door.post("/alerts", json=payload).status_code == 202
    assert [each["meta"].get("hosts") for each in door.events] == expected
    assert ["alert" in each for each in door.events] == [each is not None for each in expected]
    assert {each["meta"]["endpoint"] for each in door.events} == {"alerts"}


def test_a_cloud_event_reads_as_on_kafka_and_fires_once(door):
    one, other = cluster_event("east", "edge-1"), cluster_event("east", "edge-2")
    door.write(door.webhook())
    with door.running():
        for request in (binary(one, subject="%C3%A9"), structured(other), structured(one)):
            assert door.post(**request).status_code == 200
    with door.running():
        assert door.post(**binary(other)).status_code == 200
        assert door.post(**binary(other, source="west")).status_code == 200
    assert [
        (it["meta"]["headers"]["ce_source"], it["body"]["clusterName"]) for it in door.events
    ] == [
        ("east", "edge-1"),
        ("east", "edge-2"),
        ("west", "edge-2"),
    ]
    assert door.events[0]["payload"] == door.events[0]["body"]
    assert door.events[0]["meta"]["headers"]["ce_subject"] == "é"


def test_the_gate_counts_the_clusters_of_posted_events(door, target):
    action = target.action(blast_radius={"clusters": 1, "within": "1 hour"})
    door.write(door.webhook(), rules=[rule('event.payload.reason == "Imported"', action)])
    with door.running():
        for name in ("edge-1", "edge-2", "edge-1"):
            door.post(**binary(cluster_event("east", name)))
        eventually(lambda: len(target.requests) == 2)
    assert target.bodies() == ["edge-1", "edge-1"]


def test_what_could_not_be_stored_gets_503_and_fires_when_it_comes_again(door, monkeypatch):
    def fail(*_):
        monkeypatch.undo()
        raise Unavailable("the database is away")

    door.write(door.webhook(), rules=[rule("event.body is defined", SAY_CLUSTER)])
    request = binary(cluster_event("east"))
    with door.running():
        monkeypatch.setattr(memory, "save", fail)
        assert [door.post(**request).status_code for _ in range(3)] == [503, 200, 200]
    assert door.lines == ["edge-1"]


def test_an_event_that_a_filter_refuses_gets_422(door):
    splitter = {"event_splitter": {"splitter_key": "payload.items", "raise_error": True}}
    door.write({**door.webhook(), "filters": [splitter]})
    with door.running():
        refused = door.post(json={})
        assert (refused.status_code, refused.text) == (422, "the event has no payload.items")
        assert door.post(json={"items": [{"n": 1}, {"n": 2}]}).status_code == 200
    assert [each["n"] for each in door.events] == [1, 2]


def test_after_a_restart_a_deadline_waits_for_what_the_sender_holds(door, monkeypatch):
    def step(cluster, reason, seconds_ago):
        event = cluster_event("east", cluster, reason, created_at=ago(seconds=seconds_ago))
        assert door.post(**binary(event)).status_code == 200

    monkeypatch.setattr(pushed, "RECOVERY_SECONDS", 4)
    monkeypatch.setattr("fleetwire_consumers.rules.state.GRACE_SECONDS", 0)
    door.write(door.webhook(), rules=[overdue("60 seconds")])
    with door.running():
        step("done", "ProvisionStarted", 58)
        step("stalled", "ProvisionStarted", 58)
    time.sleep(2)
    with door.running():
        step("done", "ProvisionCompleted", 30)
        eventually(lambda: door.lines)
    assert door.lines == ["overdue stalled"]


def test_an_edit_keeps_the_socket_unless_it_changes_the_source(door):
    def says(word):
        return [rule("event.payload is defined", {"debug": {"msg": word}})]

    door.write(door.webhook(), rules=says("one"))
    with door.running(), httpx.Client(base_url=door.url, trust_env=False) as client:
        door.write(door.webhook(), rules=says("two"))
        eventually(lambda: client.post("/", json={}).raise_for_status() and door.lines[-1] == "two")
        door.write(door.webhook(token=TOKEN), rules=says("two"))

        def is_refused():
            try:
                return client.post("/", json={}).status_code == 401
            except httpx.TransportError:
                return False

        eventually(is_refused)


def test_the_request_that_shuts_the_runner_down_is_answered(door):
    door.write(door.webhook(), rules=[rule("event.payload.last == true", {"shutdown": None})])
    with door.running():
        assert door.post(json={"last": True}).status_code == 200
        eventually(lambda: probe(door.port, "/")[0] == 0)


def test_no_request_is_taken_into_a_database_that_was_deleted(door):
    door.write(door.webhook())
    answers = []

    def post_after_a_delete():
        with door.running():
            for file in door.folder.glob("fleetwire.db*"):
                file.unlink()
            answers.append(door.post(json={}).status_code)

    with pytest.raises(Failure, match="has been deleted"):
        post_after_a_delete()
    assert answers == [503]


@pytest.mark.usefixtures("forked_commands")
def test_a_case_and_an_explanation_take_an_event_through_its_own_source(door):
    alerts = {"alertmanager": None, "filters": [{"dashes_to_underscores": None}]}
    rules = [rule('event.alert.app_name == "x"'), rule("event.payload.n == 1", name="posted")]
    door.write({"kafka": {"topic": "a"}}, door.webhook(), alerts, rules=rules)
    events = [{"alert": {"app-name": "x"}}, {"payload": {"n": 1}}]
    case = {
        "rulebook": "rules.yml",
        "events": events,
        "fired": [{"rule": "hit"}, {"rule": "posted"}],
    }
    (door.folder / "case.json").write_text(json.dumps(case))
    fleetwire("rules", "test", door.folder / "case.json")
    door.write(door.webhook(), alerts, rules=rules)
    explain = ("rules", "explain", door.path, "--event", "-")
    for event, name in ((events[0], "hit"), ({"n": 1}, "posted")):
        [found] = fleetwire_json(*explain, "--rule", name, input=json.dumps(event))
        assert found["outcome"] == "fired"
    refused = fleetwire("rules", "replay", door.path, "--since", "1d", expect=1)
    assert "has no Kafka source" in refused.stderr
