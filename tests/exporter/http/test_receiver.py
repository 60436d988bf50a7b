"""One request: what it holds, whom it trusts, and what its answer means."""

import json
import os
import time
from dataclasses import replace
from datetime import timedelta
from email.utils import formatdate
from pathlib import Path
from urllib.parse import quote

import pytest
import yaml
from cloudevents.core.bindings.http import HTTPMessage, from_http_event

from fleetwire_exporter.publish.http.receiver import Receiver
from fleetwire_exporter.settings import ReceiverSettings
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.formats import Encoding, Mode
from tests.exporter.http.listener import Listener
from tests.servers.certificates import CertificateAuthority
from tests.support import cluster_event

ODD = 'a "b" 100% €😀\r\nX-Evil: 1\x7f\x85\u2028\uffff '


def receiver(url, mode=Mode.BINARY, **more):
    return Receiver(ReceiverSettings(url=url, ledger=Path(), **more), mode)


def stored(event=None):
    return Encoding(mode=Mode.STRUCTURED).encode(event or cluster_event("east")).value


@pytest.mark.parametrize("mode", Mode)
def test_the_sdk_reads_what_is_sent_and_so_does_a_yaml_parser(listener, mode):
    event = replace(cluster_event("east", message=ODD), subject=ODD)
    assert receiver(listener.url + "?a=b", mode).post(stored(event)).is_taken
    [request] = listener.requests
    read = from_http_event(HTTPMessage(request.headers, request.body))
    assert (read.get_id(), read.get_source(), read.get_subject()) == (event.id, "east", ODD)
    assert (read.get_type(), read.get_time()) == (event.body.event_type, event.time)
    assert read.get_data() == event.body.model_dump(mode="json")
    assert yaml.safe_load(request.body.decode()) == json.loads(request.body)
    assert request.path == "/fleet?a=b"
    assert not request.headers.keys() & {"x-evil", "ce-datacontenttype", "authorization"}
    if mode is Mode.BINARY:
        assert request.headers["content-type"] == "application/json"
        assert "%" not in request.headers["ce-time"]
        assert request.headers["ce-subject"].startswith("a%20%22b%22%20100%25%20%E2%82%AC")


def test_only_400_413_and_422_are_final_and_no_redirect_is_followed(listener):
    sender, answers = receiver(listener.url), {}
    statuses = (200, 202, 299, 301, 302, 307, 308, 400, 401, 403, 404, 409, 410, 413, 422, 429, 599)
    for status in statuses:
        listener.answer = lambda _, status=status: (status, {"Location": "/elsewhere"}, "why")
        answers[status] = sender.post(stored())
    assert [it for it in statuses if answers[it].is_taken] == [200, 202, 299]
    assert [it for it in statuses if answers[it].is_refused] == [400, 413, 422]
    assert [each.path for each in listener.requests] == ["/fleet"] * len(statuses)
    assert len({each.port for each in listener.requests}) == 1
    assert answers[400].cause == "HTTP 400 Bad Request: why"


def test_no_answer_is_not_final(listener):
    sender = receiver(listener.url, timeout=timedelta(seconds=0.1))
    for answer in (lambda _: None, lambda _: time.sleep(1) or 400):
        listener.answer = answer
        result = sender.post(stored())
        assert (result.status, result.is_refused, result.is_taken) == (None, False, False)
    assert result.cause == "no answer: timed out"


def test_a_status_stands_though_its_body_never_comes(listener):
    listener.answer = lambda _: (200, {"Content-Length": 10**9}, "")
    assert receiver(listener.url, timeout=timedelta(seconds=0.5)).post(stored()).is_taken


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("soon", 0), ("-1", 0), ("9" * 30, 600), (None, 120)]
)
def test_retry_after_is_read_as_seconds_or_a_date(listener, header, seconds):
    header = header or formatdate(time.time() + 120, usegmt=True)
    listener.answer = lambda _: (429, {"Retry-After": header}, "")
    waited = receiver(listener.url).post(stored()).retry_after
    assert waited == pytest.approx(seconds, rel=0.25)


def test_an_answer_that_echoes_the_token_or_the_url_gives_neither_away(listener, monkeypatch):
    token = "0123456789abcdef/ghijklmnop=="
    monkeypatch.setenv("FLEETWIRE_TO_TOKEN", token)
    listener.answer = lambda it: (401, {}, f"\x1b[2J{token} {quote(token, '')} {it.path} is wrong")
    cause = receiver(listener.url + "/hiddenpath?sig=x").post(stored()).cause
    assert listener.requests[0].headers["authorization"] == f"Bearer {token}"
    assert cause.endswith("is wrong")
    assert not [it for it in ("01234567", "ghijklmn", "hidden", "sig=", "\x1b") if it in cause]


def test_the_token_and_the_certificate_rotate_with_no_restart(tmp_path):
    authority = CertificateAuthority(tmp_path / "ca")
    files = {name: tmp_path / name for name in ("token_file", "cert", "key")}
    first, second = authority.issue_client("first"), authority.issue_client("second")

    def sent_as(**contents):
        for name, content in contents.items():
            files[name].write_bytes(content)
        assert sender.post(stored()).is_taken
        return listener.requests[-1].client, listener.requests[-1].headers["authorization"]

    with Listener(authority) as listener:
        refused = receiver(listener.url, ca=authority.certificate).post(stored())
        assert refused.status is None
        assert "--to-cert" in refused.cause
        files["token_file"].write_bytes(b"\xef\xbb\xbfone\r\n\r\n")
        first.certificate.rename(files["cert"])
        first.key.rename(files["key"])
        sender = receiver(listener.url, ca=authority.certificate, **files)
        assert sent_as() == ("first", "Bearer one")
        assert sent_as(token_file=b"") == ("first", "Bearer one")
        assert sent_as(cert=second.certificate.read_bytes()) == ("first", "Bearer one")
        assert sent_as(token_file=b"two", key=second.key.read_bytes()) == ("second", "Bearer two")


def test_a_token_may_come_through_a_pipe(listener):
    ours, theirs = os.pipe()
    os.write(theirs, b"piped\n")
    os.close(theirs)
    sender = receiver(listener.url, token_file=Path(f"/dev/fd/{ours}"))
    assert all(sender.post(stored()).is_taken for _ in range(2))
    assert {each.headers["authorization"] for each in listener.requests} == {"Bearer piped"}
    os.close(ours)


@pytest.mark.parametrize("setting", ["token_file", "ca", "cert"])
@pytest.mark.parametrize("content", [None, "", "Bearer hunter2", "hunter2\nhunter2"])
def test_a_file_that_cannot_be_used_is_named_and_not_quoted(tmp_path, setting, content):
    if content is not None:
        (tmp_path / "given").write_text(content)
    with pytest.raises(Failure, match="given") as failure:
        receiver("https://unused.invalid", **{setting: tmp_path / "given"})
    assert "hunter2" not in str(failure.value)


def test_a_token_in_the_clear_beyond_loopback_is_a_weakness(monkeypatch):
    urls = ("http://a.invalid", "https://a.invalid", "http://localhost:1", "http://[::1]:1")
    assert not receiver(urls[0]).weakness
    monkeypatch.setenv("FLEETWIRE_TO_TOKEN", "t")
    assert [url for url in urls if receiver(url).weakness] == [urls[0]]
