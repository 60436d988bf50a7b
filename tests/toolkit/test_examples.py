import shlex
import subprocess
import sys

import pytest

from fleetwire.testing import fleet_event
from tests.servers.waiting import eventually
from tests.support import ROOT, cluster_event, fleetwire
from tests.toolkit.feed import Feed, code_blocks, python


@pytest.fixture
def address(clean_kafka):
    events = [cluster_event("eu", "edge-0", "Available"), cluster_event("eu", cloud="AWS")]
    Feed(clean_kafka, "gh-status.").add_hub("eu", events)
    moved = fleet_event("ClusterMoved", hub="eu", previous_hub="us")
    Feed(clean_kafka, "fleetwire-").add_hub("fleet", [moved])
    return clean_kafka.bootstrap


def test_the_sample_consumer_and_the_docs_examples_run(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second, moves, day2, with_asyncio, its_tests = (
        ["-c", code.replace("localhost:9092", address)]
        for code in code_blocks("toolkit.md", "python")
    )
    for program, line in [
        ([ROOT / "consumers/examples/consumer.py", address], "eu edge-1 Imported\n"),
        (first, "eu edge-1 edge-1: Imported\n"),
        (second, "edge-1 runs on AWS\n"),
        (moves, "edge-1 moved from us to eu\n"),
        (with_asyncio, "edge-0 is Available\n"),
    ]:
        with python(*program) as process:
            assert process.stdout.readline() == line

    clusters = tmp_path / "clusters.txt"
    with python(*day2):
        eventually(lambda: clusters.exists() and clusters.read_text() == "eu edge-1\n", 90)
    (tmp_path / "day2.py").write_text(day2[1])
    (tmp_path / "test_day2.py").write_text(its_tests[1])
    assert "2 passed" in subprocess.check_output([sys.executable, "-m", "pytest"], text=True)

    [commands] = code_blocks("toolkit.md", "sh")
    for command in commands.replace("localhost:9092", address).splitlines():
        assert "edge-1" in fleetwire(*shlex.split(command)[1:]).stdout
