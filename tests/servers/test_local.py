"""Servers on this machine: faults, restarts and cleaning up."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.servers import fetch
from tests.servers.api_server import ApiServer
from tests.servers.kafka import KafkaServer
from tests.servers.local import ServerFailed
from tests.servers.postgres import PostgresServer
from tests.servers.topics import create_topic, read_values, write
from tests.servers.waiting import eventually

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def assert_listens_on_loopback_only(server):
    if sys.platform != "linux":
        return
    process = Path(f"/proc/{server.pids[0]}")
    owned = set()
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            owned.add(str(descriptor.readlink()))
    lines = [line for table in process.glob("net/tcp*") for line in table.read_text().splitlines()]
    listening = {
        address.partition(":")[0]
        for _, address, _, state, _, _, _, _, _, inode, *_ in map(str.split, lines)
        if state == "0A" and f"socket:[{inode}]" in owned
    }
    assert listening == {"0100007F"}


def is_alive(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


@pytest.mark.slow
def test_kafka_is_lost_to_one_client_and_survives_a_kill():
    with KafkaServer(proxied=True) as kafka:
        assert_listens_on_loopback_only(kafka)
        create_topic(kafka, "notes")
        proxied = {"bootstrap.servers": kafka.proxied_bootstrap}

        kafka.proxy.cut()
        assert write(proxied, "notes", "lost", timeout=0.5)
        assert not write({"bootstrap.servers": kafka.bootstrap}, "notes", "direct")
        kafka.proxy.heal()

        kafka.kill()
        kafka.start()
        assert not write(proxied, "notes", "proxied")
        assert read_values(kafka, "notes") == [b"direct", b"proxied"]


def test_secure_kafka_listens_on_loopback_only(secure_kafka):
    assert_listens_on_loopback_only(secure_kafka)


def test_api_server_freezes_and_survives_a_kill():
    with ApiServer() as api:
        assert_listens_on_loopback_only(api)
        assert_listens_on_loopback_only(api.etcd)
        before = api.client.get("Namespace", "kube-system")

        api.freeze()
        with pytest.raises(httpx.TimeoutException):
            api.client.http.get("/readyz", timeout=0.3)
        api.thaw()

        api.kill()
        api.etcd.kill()
        api.start()
        assert api.client.get("Namespace", "kube-system") == before


def test_postgres_survives_a_stop_and_a_kill():
    with PostgresServer() as postgres:
        url = postgres.new_database()
        postgres.restart()
        postgres.kill()
        postgres.start()
        psycopg.connect(url).close()


@needs_proc
def test_frozen_server_does_not_outlive_a_killed_run():
    script = """
from tests.servers.postgres import PostgresServer
server = PostgresServer().start()
server.freeze()
print(server.directory, *server.pids, sep="\\t", flush=True)
input()
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as run:
        directory, *pids = run.stdout.readline().strip().split("\t")
        assert len(pids) > 1
        run.kill()

    eventually(lambda: not any(map(is_alive, pids)) and not Path(directory).exists())


def test_failed_start_shows_the_log():
    with pytest.raises(ServerFailed, match="unknown flag: --nonsense"), ApiServer("--nonsense"):
        pass


def test_interrupted_download_is_done_again(monkeypatch, tmp_path):
    def interrupted(target):
        (target / "half").mkdir(parents=True)
        raise KeyboardInterrupt

    monkeypatch.setenv("FLEETWIRE_TEST_CACHE", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        fetch.cached("program", "1.0", interrupted)

    assert not (fetch.cached("program", "1.0", Path.mkdir) / "half").exists()
    fetch.cached("program", "1.0", interrupted)
