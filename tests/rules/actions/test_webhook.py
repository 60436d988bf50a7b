import base64
import hmac
from datetime import UTC, date, datetime, timedelta
from email.utils import format_datetime

import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from pydantic import ValidationError

from fleetwire_consumers.rules.actions import Rejected, RetryLater, find_action
from tests.rules.actions.services import BASIC
from tests.rules.actions.stand_in import StandIn
from tests.rules.actions.support import AWKWARD, TOKEN, firing, kafka_event, opened, run
from tests.servers.certificates import CertificateAuthority


def received(receiver):
    """The last request, as the CloudEvents SDK reads it."""
    request = receiver.requests[-1]
    return from_http_event(HTTPMessage(dict(request.headers), request.body))


@pytest.mark.parametrize("mode", ["binary", "Structured"])
def test_an_event_travels_on_as_itself(receiver, mode):
    event = kafka_event('a "b" 5% ü', message=AWKWARD, version="4.10")
    fired = firing(event)
    run("webhook", {"url": receiver.url, "mode": mode}, fired)
    got = received(receiver)
    assert (got.get_id(), got.get_source()) == (event["meta"]["headers"]["ce_id"], "hub-a")
    assert got.get_subject() == 'a "b" 5% ü'
    assert got.get_extension("rule") == "on import"
    assert got.get_data() == event["body"]
    headers = receiver.requests[0].headers
    assert headers["Idempotency-Key"] == fired.idempotency_key
    assert ("ce-id" in headers) == (mode == "binary")
    assert "ce-datacontenttype" not in headers


def test_a_structured_record_is_unwrapped(receiver):
    body = {"specversion": "1.0", "id": "7", "source": "x", "type": "y", "data": {"a": 1}}
    run("webhook", {"url": receiver.url}, firing({"body": body, "meta": {"headers": {}}}))
    assert (received(receiver).get_id(), received(receiver).get_data()) == ("7", {"a": 1})


@pytest.mark.parametrize(
    ("events", "arguments", "data"),
    [
        ({"m": {"i": 1, "meta": {"uuid": "u"}}}, {}, {"i": 1}),
        ({"m": {"body": [1], "meta": {"headers": {}}}}, {}, [1]),
        ({"m": kafka_event()}, {"body": {"on": date(2026, 1, 2)}}, {"on": "2026-01-02"}),
        ({"m": kafka_event()}, {"body": AWKWARD}, AWKWARD),
        ({"a": {"i": 1}}, {}, {"ruleset": "fleet", "rule": "on import", "events": {"a": {"i": 1}}}),
        ({}, {}, {"ruleset": "fleet", "rule": "on import", "events": {}}),
    ],
)
def test_anything_else_is_an_event_about_the_firing(receiver, events, arguments, data):
    fired = firing(events=events)
    run("webhook", {"url": receiver.url, **arguments}, fired)
    got = received(receiver)
    assert (got.get_type(), got.get_id()) == ("io.fleetwire.rule.fired", fired.idempotency_key)
    assert got.get_data() == data


@pytest.mark.parametrize("secret", [TOKEN, "whsec_" + base64.b64encode(TOKEN.encode()).decode()])
def test_the_signature_covers_id_time_and_body(receiver, secret):
    run("webhook", {"url": receiver.url, "secret": secret})
    [request] = receiver.requests
    signed = "{webhook-id}.{webhook-timestamp}.".format_map(request.headers).encode() + request.body
    digest = base64.b64encode(hmac.digest(TOKEN.encode(), signed, "sha256")).decode()
    assert request.headers["webhook-signature"] == f"v1,{digest}"


def test_logins_and_headers(receiver):
    headers = {"X-Team": "réseau", "X-Count": 3, "content-type": "application/x-fleet"}
    run("webhook", {"url": receiver.url, "token": f"{TOKEN}\n", "headers": headers})
    run("webhook", {"url": receiver.url, "username": "robot", "password": TOKEN, "method": "PUT"})
    run("webhook", {"url": receiver.url.replace("//", f"//robot:{TOKEN}@")})
    first, second, third = receiver.requests
    assert first.headers["Authorization"] == f"Bearer {TOKEN}"
    assert first.headers["X-Team"].encode("latin-1").decode() == "réseau"
    assert first.headers["X-Count"] == "3"
    assert first.headers.get_all("Content-Type") == ["application/x-fleet"]
    assert (second.method, second.headers["Authorization"]) == ("PUT", BASIC)
    assert third.headers["Authorization"] == BASIC


@pytest.mark.parametrize("status", [302, 307, 400, 401, 404, 410, 415])
def test_a_lasting_refusal_is_rejected_and_no_redirect_followed(receiver, status):
    receiver.scripted = [(status, "", {"Location": f"{receiver.url}/elsewhere"})]
    with pytest.raises(Rejected, match=f"answered {status}"):
        run("webhook", {"url": receiver.url})
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(
    ("reply", "after"),
    [
        ((500, ""), None),
        (None, None),
        ((429, "", {"Retry-After": "120"}), 120),
        ((429, "", {"Retry-After": "9" * 400}), 86400),
        ((503, "", {"Retry-After": "soon"}), None),
    ],
)
def test_a_passing_fault_is_retried(receiver, reply, after):
    receiver.scripted = [reply]
    with pytest.raises(RetryLater) as error:
        run("webhook", {"url": receiver.url})
    assert error.value.after == after


def test_retry_after_may_be_a_date(receiver):
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    receiver.scripted = [(503, "", {"Retry-After": later})]
    with pytest.raises(RetryLater) as error:
        run("webhook", {"url": receiver.url})
    assert 3000 < error.value.after <= 3600


def test_a_silent_receiver_meets_the_time_limit(receiver):
    receiver.scripted = [lambda _: receiver.ended.wait() and None]
    with pytest.raises(RetryLater, match=r"did not answer within 0\.2 s"):
        run("webhook", {"url": receiver.url}, firing(time_limit=0.2))


def test_errors_hold_no_secret_even_if_the_receiver_echoes_it(receiver, dead_address):
    def echo(request):
        return 400, f"\x1b[2Jbad: {request.path} {request.query} {request.headers.values()[-3:]}"

    receiver.scripted = [echo]
    place = "/hook/s3cret-path?sig=s3cret-query"
    arguments = {"username": "robot", "password": TOKEN, "headers": {"X-Key": "Key s3cret-header"}}
    with pytest.raises(Rejected, match="bad: ") as echoed:
        run("webhook", {"url": receiver.url + place, **arguments})
    with pytest.raises(RetryLater, match=f"cannot reach http://{dead_address}") as refused:
        run("webhook", {"url": f"http://robot:{TOKEN}@{dead_address}{place}"})
    for hidden in ("s3cret", BASIC.split()[1], "\x1b"):
        assert hidden not in f"{echoed.value} {refused.value}"


def test_a_call_that_meets_a_stopping_runner_is_retried(receiver):
    with opened("webhook") as webhook:
        arguments = webhook.Arguments(url=receiver.url)
        target = webhook.target(arguments.url, arguments, 60)
    with pytest.raises(RetryLater, match="the runner stops"):
        target.send_json("POST", target.url, {})


def test_no_cookie_passes_from_one_call_to_the_next(receiver):
    receiver.scripted = [(200, "", {"Set-Cookie": "session=first"})]
    with opened("webhook") as webhook:
        for _ in range(2):
            webhook.run(webhook.Arguments(url=receiver.url), firing())
    assert "Cookie" not in receiver.requests[1].headers


def test_certificates_are_checked(tmp_path):
    authority = CertificateAuthority(tmp_path)
    with StandIn(authority.issue_server()) as receiver:
        with pytest.raises(RetryLater, match="CERTIFICATE_VERIFY_FAILED"):
            run("webhook", {"url": receiver.url})
        with pytest.raises(Rejected, match=r"cannot use nowhere\.crt as a CA file"):
            run("webhook", {"url": receiver.url, "verify": "nowhere.crt"})
        for verify in (authority.certificate.name, False, "no"):
            run("webhook", {"url": receiver.url, "verify": verify}, rulebook_folder=tmp_path)
    assert len(receiver.requests) == 3


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": "example.invalid/s3cret"},
        {"url": "file:///s3cret"},
        {"url": "http://example.invalid:99999/s3cret"},
        {"headers": {"X-Note": "s3cret\r\nX-Other: 1"}},
        {"headers": {"X Note": "s3cret"}},
        {"token": ""},
        {"password": "s3cret"},
        {"secret": "whsec_s3cret!"},
    ],
)
def test_wrong_arguments_are_refused_without_their_values(wrong):
    with pytest.raises(ValidationError) as error:
        find_action("webhook").Arguments.model_validate({"url": "http://example.invalid", **wrong})
    assert "s3cret" not in str(error.value)
