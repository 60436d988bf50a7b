import shutil
import sqlite3
from contextlib import closing

import pytest

from fleetwire.doctor.findings import Check
from fleetwire.doctor.ledger import check_ledger_file
from tests.doctor.support import assert_only_fault, examine, with_status
from tests.go.test_export import Installation
from tests.security.roles import config_file
from tests.servers.topics import create_topic
from tests.support import fleetwire, read_topic


@pytest.fixture
def go(secure_kafka, hub_api, hub, tmp_path):
    return Installation(secure_kafka, hub_api, hub, tmp_path)


def examined(go, *more):
    return examine(*(each for each in go.arguments()[1:] if "--lease-d" not in str(each)), *more)


def test_a_go_hubs_user_passes_and_nothing_is_written(go):
    findings = examined(go)
    assert not with_status("failed", findings)
    passed = {"kafka transport", f"kafka {go.status} rights", f"kafka {go.spec} rights"}
    assert passed | {"kafka login", "ledger file"} <= set(with_status("ok", findings))
    assert not {"kafka transactions", "hub HostedCluster"} & set(findings)
    assert not read_topic(go.kafka.bootstrap, go.status)
    assert not (go.folder / "ledger").exists()


def test_topics_rights_and_the_secret(go):
    findings = examined(go, "--transport-config-secret", "other")
    assert_only_fault(findings, "kafka transport", says=f"{go.hub}/other", fix="--pod-namespace")
    findings = examined(go, "--status-topic", go.spec, "--deploy-mode", "standalone")
    assert_only_fault(findings, f"kafka {go.spec} rights", says="lack Write", fix="Write")
    findings = examined(go, "--spec-topic", "hidden")
    assert_only_fault(findings, "kafka hidden rights", says="Resync", fix="Read", status="warning")


def test_a_status_topic_that_is_missing_or_takes_too_little(go):
    flags = ["--kafka", go.kafka.bootstrap, "--status-topic", go.hub]
    findings = examined(go, *flags)
    assert_only_fault(findings, f"kafka {go.hub} rights", says="missing", fix="--status-topic")
    create_topic(go.kafka, go.hub, {"max.message.bytes": "65536"})
    findings = with_status("warning", examined(go, *flags))
    assert "max.message.bytes" in findings[f"kafka {go.hub} settings"]["fix"]


def test_the_ledgers_file(go, forked_commands):
    fleetwire(*go.arguments(), "--once")
    before = (go.folder / "ledger").read_bytes()
    assert examined(go)["ledger file"]["detail"].startswith("this hub's")
    findings = examined(go, "--hub", "another")
    assert_only_fault(
        findings, "ledger file", says=f"belongs to the hub '{go.hub}'", fix="--ledger"
    )
    assert (go.folder / "ledger").read_bytes() == before
    (go.folder / "ledger").write_text("some other file, which is long enough for a header " * 9)
    assert_only_fault(examined(go), "ledger file", says="cannot be read", fix="--ledger")


def test_a_ledger_that_a_crash_left_half_written_is_no_fault(tmp_path):
    with closing(sqlite3.connect(tmp_path / "live")) as db:
        db.executescript("CREATE TABLE notes (key, value); PRAGMA cache_size = 1")
        db.execute("INSERT INTO notes VALUES ('a', zeroblob(1000000))")
        for suffix in ("", "-journal"):
            shutil.copy(tmp_path / f"live{suffix}", tmp_path / f"ledger{suffix}")
    found = check_ledger_file(Check("ledger", "file"), tmp_path / "ledger", "east", None)
    assert found.status == "skipped"


def test_serve_with_the_shared_topic_and_a_resync(secure_kafka, hub, tmp_path):
    for topic in (hub, f"spec-{hub}"):
        create_topic(secure_kafka, topic)
        secure_kafka.grant(hub, "topic", topic, "DESCRIBE")
    for prefix in (f"{hub}.*", "fleetwire-state.*"):
        secure_kafka.grant(hub, "topic", prefix, "READ")
    config = config_file(tmp_path / "kafka", secure_kafka.mutual_tls_config(hub))
    flags = ["--events-prefix", f"{hub}.", "--resync", "--spec-topic", f"spec-{hub}"]
    failed = with_status("failed", examine("--kafka-config", config, "--role", "serve", *flags))
    assert [row["detail"] for row in failed.values()] == [f"we lack Read on {hub}", "we lack Write"]
    assert f"topic {hub}" in failed[f"kafka {hub}.* rights"]["fix"]
