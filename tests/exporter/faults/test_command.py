"""The command: its probes, its rights, and what it says of bad input."""

import codecs
import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from fleetwire_runtime.errors import Failure
from tests.exporter.faults.rig import documented_rules
from tests.servers.proxy import FaultProxy
from tests.servers.waiting import eventually
from tests.support import fleetwire, probe

SECRET = "hunter2-hunter2"


def refusal(*arguments, expect=1):
    """The one line that the command ends with."""
    result = fleetwire(*arguments, expect=expect)
    assert result.stdout == ""
    assert SECRET not in result.stderr
    [message] = [line for line in result.stderr.splitlines() if not line.startswith("{")]
    assert message.startswith("fleetwire: ")
    return message


def test_probes_tell_how_the_exporter_is(rig):
    with rig.process() as exporter:
        rig.add_clusters("a")
        hub = f'hub="{rig.hub}"'
        imported = f'fleetwire_exporter_events_total{{{hub},reason="Imported"}} 1.0'
        eventually(lambda: imported in probe(exporter.port, "/metrics")[1])
        text = probe(exporter.port, "/metrics")[1]
        assert f'fleetwire_exporter_objects{{{hub},kind="ManagedCluster"}} 1.0' in text
        assert f'fleetwire_exporter_watch_age_seconds{{{hub},kind="Policy"}}' in text
        rig.hub_proxy.cut()
        eventually(lambda: "Policy: cannot reach the hub" in probe(exporter.port, "/readyz")[1])
        assert probe(exporter.port, "/readyz")[0] == 503
        assert probe(exporter.port, "/healthz")[0] == 200
        unhealthy = f'fleetwire_exporter_watch_healthy{{{hub},kind="Policy"}} 0.0'
        assert unhealthy in probe(exporter.port, "/metrics")[1]
        assert exporter.stop() == 0


def test_unreachable_or_silent_servers_end_in_one_message(rig):
    kafka_port = int(rig.kafka.bootstrap.rpartition(":")[2])
    with FaultProxy(kafka_port) as refusing, FaultProxy(kafka_port) as silent:
        refusing.cut()
        silent.go_silent()
        cases = {}
        for address in (refusing.address, silent.address):
            path = rig.folder / address.rpartition(":")[2]
            rig.api.kubeconfig(path, token=SECRET, server=f"https://me:{SECRET}@{address}")
            cases[f"cannot reach the hub at https://{address}"] = ("--kubeconfig", path)
            cases[f"cannot use Kafka at {address}"] = ("--kafka", address)
        with ThreadPoolExecutor(len(cases)) as pool:  # each mostly waits
            messages = pool.map(lambda each: refusal(*rig.command("--once", *each)), cases.values())
            for expected, message in zip(cases, messages, strict=True):
                assert expected in message


@pytest.mark.parametrize(
    ("plural", "flags"),
    [("namespaces", []), ("policies", []), ("leases", ["--leader-elect"])],
)
def test_a_missing_right_is_named(rig, plural, flags):
    rules = documented_rules("ClusterRole") + documented_rules("Role")
    _, kubeconfig = rig.account([rule for rule in rules if plural not in rule["resources"]])
    message = refusal(*rig.command("--once", "--kubeconfig", kubeconfig, *flags))
    assert "403" in message
    assert f'resource "{plural}"' in message


@pytest.mark.parametrize(
    "flags",
    [
        ("--hub", "Hub_1"),
        ("--events-prefix", "no spaces/"),
        ("--state-prefix", "x" * 250),
        ("--state-prefix", "gh-status."),
        ("--kind", "Pod"),
        ("--namespace", "Policies"),
        ("--selector", "a in b"),
        ("--lease-namespace", "../x"),
        ("--lease-duration", "0s"),
        ("--backfill", "yesterday"),
        ("--rebaseline", "--accept-deletes"),
        ("--restore-id", "r0"),
    ],
    ids=lambda flags: " ".join(flags)[:30],
)
def test_a_wrong_call_names_its_flag(flags):
    assert flags[0] in refusal("export", "--hub", "a", *flags, expect=2)


def broken_kubeconfigs(good):
    def changed(section, **fields):
        config = copy.deepcopy(good)
        config["users"][0]["user"] = {"token": SECRET}
        config[f"{section}s"][0][section] |= fields
        return yaml.safe_dump(config)

    yield "", "is not a kubeconfig"
    yield f"users: [{{token: {SECRET}", "not valid YAML"
    yield f"users: {SECRET}", "is not usable"
    yield yaml.safe_dump(good | {"current-context": "other"}), "is not usable"
    yield changed("user"), r"does not accept our credentials \(401\)"
    yield changed("user", token=f"{SECRET}\nx"), "line break"
    yield changed("user", token=f"{SECRET}…"), "foreign character"
    yield changed("user", **{"client-key": "missing.pem"}), "is not usable"
    yield changed("cluster", server="hub.invalid"), "not an https:// URL"
    yield changed("cluster", server=f"https://me:{SECRET}@127.0.0.1:port"), "not an https:// URL"
    yield changed("cluster", **{"certificate-authority-data": "AAAA"}), "no PEM certificate"
    yield changed("context", cluster="other"), "is not usable"


def test_a_broken_kubeconfig_is_explained_and_shows_no_secret(rig, caplog):
    for text, expected in broken_kubeconfigs(yaml.safe_load(rig.kubeconfig.read_text())):
        rig.kubeconfig.write_text(text)
        with pytest.raises(Failure, match=expected) as failure:
            rig.once()
        assert SECRET not in f"{failure.value}{caplog.text}"
        assert "\n" not in str(failure.value)
    rig.kubeconfig.unlink()
    assert "there is no kubeconfig" in refusal(*rig.command("--once"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows_works(rig, encoding):
    config = yaml.safe_load(rig.kubeconfig.read_text())
    user = config["users"][0]["user"]
    (rig.folder / "token").write_bytes(codecs.BOM_UTF8 + user.pop("token").encode() + b"\r\n")
    user["tokenFile"] = "token"
    rig.kubeconfig.write_text(yaml.safe_dump(config), encoding, newline="\r\n")
    rig.once()
    assert rig.heartbeats()[-1].healthy
