"""The command as a whole, beside an exporter that runs."""

import pytest
import yaml

from fleetwire_schemas.ledger import HEARTBEAT_KEY
from tests.doctor.support import assert_only_fault, examine
from tests.objects import ManagedCluster
from tests.security.roles import config_file, grant_role
from tests.servers.topics import write
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, fleetwire_json, read_topic


def test_it_leaves_a_running_exporter_alone(secure_kafka, hub_api, hub, tmp_path):
    def ledger():
        return read_topic(secure_kafka.bootstrap, f"fleetwire-state.{hub}")

    def events():
        return read_topic(secure_kafka.bootstrap, f"gh-status.{hub}")

    grant_role(secure_kafka, hub, "export", hub)
    flags = ["--hub", hub, "--kubeconfig", hub_api.kubeconfig_path, "--leader-elect"]
    own = ["--kafka-config", config_file(tmp_path / "kafka", secure_kafka.mutual_tls_config(hub))]
    admin = ["--kafka", secure_kafka.bootstrap]
    with Service("export", *flags, *own) as exporter:
        eventually(lambda: "exporting" in exporter.stderr and ledger(), timeout=90)
        statuses = {row["check"]: row["status"] for row in fleetwire_json("doctor", *flags, *admin)}
        assert statuses["transactions"] == statuses["ledger"] == statuses["lease"] == "ok"
        # This user cannot see that the broker would refuse the probe.
        assert examine(*flags, *own)["kafka transactions"]["status"] == "skipped"
        assert not events()
        ManagedCluster("edge-1").imported(1).write(hub_api.client)
        eventually(events)
        assert exporter.stop() == 0
        assert '"warning"' not in exporter.stderr

    heartbeat = next(each for each in ledger() if each.key() == HEARTBEAT_KEY.encode())
    uid = hub_api.client.get("Namespace", "kube-system")["metadata"]["uid"]
    of_another_hub = heartbeat.value().replace(uid.encode(), b"another")
    assert not write(secure_kafka.tls_config(), heartbeat.topic(), of_another_hub, HEARTBEAT_KEY)
    findings = examine(*flags, *admin)
    assert_only_fault(findings, "kafka ledger", says="another hub", fix="--rebaseline")


def test_a_failure_exits_1_with_its_fix_and_other_checks_still_run(tmp_path):
    flags = ["doctor", "--kubeconfig", tmp_path / "none", "--db", tmp_path / "db"]
    result = fleetwire(*flags, expect=1)
    failed, fix, passed = result.stdout.splitlines()
    assert failed.split()[:3] == ["failed", "hub", "credentials:"]
    assert fix.split()[0] == "Fix:"
    assert passed.split()[:2] == ["ok", "database"]
    assert "1 of 2 checks failed" in result.stderr
    rows = yaml.safe_load(fleetwire(*flags, "-o", "yaml", expect=1).stdout)
    assert [row["status"] for row in rows] == ["failed", "ok"]


@pytest.mark.parametrize("flags", [[], ["--db", "a.db", "--leader-elect"], ["--hub", "Not_one"]])
def test_a_wrong_call(flags):
    assert "--hub" in fleetwire("doctor", *flags, expect=2).stderr
