"""What the tests of several parts share: running the command, and raw Kafka traffic."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from fleetwire_schemas.cloudevent import encode_event
from fleetwire_schemas.events import ClusterEvent, Event
from tests import tiers
from tests.forking import run_forked

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "fleetwire"]


def fleetwire(*arguments, expect=0, env=None, timeout=90, **options):
    """Runs the command to its end. It must exit as expected, and never show a traceback."""
    arguments, env = list(map(str, arguments)), env or {}
    options |= {"timeout": timeout, "env": os.environ | env}
    if (tiers.quick or tiers.forks) and not any(name.startswith("PYTHON") for name in env):
        result = run_forked(arguments, **options)
    else:
        result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == expect, result.stderr
    return result


def fleetwire_json(*arguments, **options):
    return json.loads(fleetwire(*arguments, "-o", "json", **options).stdout)


class Service:
    """The command in the background. Leaving the `with` block kills it."""

    def __init__(self, *arguments, env=None, command=COMMAND):
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._folder.name, "out"), Path(self._folder.name, "err")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)],
                stdout=out,
                stderr=err,
                env=os.environ | (env or {}),
            )

    def __enter__(self):
        return self

    def __exit__(self, failed, *_):
        self.kill()
        if failed:
            print(self.stderr[-8000:], file=sys.stderr)
        self._folder.cleanup()

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    @property
    def running(self):
        return self.process.poll() is None

    def stop(self, number=signal.SIGTERM, timeout=40):
        self.process.send_signal(number)
        return self.process.wait(timeout)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def in_thread(run):
    """Calls `run(stop)` in the background, and raises what it raised."""
    stop, errors = threading.Event(), []

    def guarded():
        try:
            run(stop)
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=guarded, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        stop.set()
        thread.join(60)
        if errors:
            raise errors[0]
    assert not thread.is_alive()


def probe(port, path):
    """The status and text of a service's answer; status 0 while it does not listen."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def cluster_event(hub, cluster="edge-1", reason="Imported", **fields):
    now = datetime.now(UTC)
    fields = {"created_at": now, "message": f"{cluster}: {reason}", **fields}
    body = ClusterEvent(leaf_hub_name=hub, cluster_name=cluster, reason=reason, **fields)
    return Event(str(uuid.uuid4()), hub, cluster, now, body)


def produce(bootstrap, topic, messages, partition=-1, **properties):
    """Writes events, or raw `Message`s, to a topic that exists."""
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True, **properties})
    errors = []
    for each in messages:
        message = encode_event(each) if isinstance(each, Event) else each
        producer.produce(
            topic,
            message.value,
            message.key,
            partition,
            headers=message.headers,
            on_delivery=lambda error, _: error and errors.append(error),
        )
    assert producer.flush(30) == 0
    assert not errors


def read_topic(bootstrap, topic, **properties):
    """Every record now in the topic, as a plain Kafka consumer sees it."""
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "plain-reader",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
            **properties,
        }
    )
    try:
        unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unread])
        records = []
        while unread:
            message = consumer.poll(30)
            assert message is not None, f"{topic} was not read to its end"
            if message.error() is None:
                records.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(message.partition())
        return records
    finally:
        consumer.close()
