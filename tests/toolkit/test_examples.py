import shlex

import pytest

from tests.support import ROOT, cluster_event, fleetwire
from tests.toolkit.feed import Feed, code_blocks, python


@pytest.fixture
def address(clean_kafka):
    events = [cluster_event("eu", "edge-0", "Available"), cluster_event("eu", cloud="AWS")]
    Feed(clean_kafka, "gh-status.").add_hub("eu", events)
    return clean_kafka.bootstrap


def test_the_sample_consumer_and_the_docs_examples_run(address):
    first, second = (
        ["-c", code.replace("localhost:9092", address)]
        for code in code_blocks("toolkit.md", "python")
    )
    for program, line in [
        ([ROOT / "consumers/examples/consumer.py", address], "eu edge-1 Imported\n"),
        (first, "eu edge-1 edge-1: Imported\n"),
        (second, "edge-1 runs on AWS\n"),
    ]:
        with python(*program) as process:
            assert process.stdout.readline() == line

    [commands] = code_blocks("toolkit.md", "sh")
    for command in commands.replace("localhost:9092", address).splitlines():
        assert "edge-1" in fleetwire(*shlex.split(command)[1:]).stdout
