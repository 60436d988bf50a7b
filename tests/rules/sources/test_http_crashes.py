"""A runner that is killed while requests arrive."""

import itertools
import os
import random
import threading
import time
from collections import defaultdict
from contextlib import suppress

import httpx
import pytest

from tests.rules.support import rule
from tests.servers.waiting import eventually
from tests.support import Service

KILLS = int(os.environ.get("FLEETWIRE_TEST_KILLS", "4"))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["webhook", "alertmanager"])
def test_no_request_that_got_a_2xx_is_lost_through_kills(door, target, database, source):
    call = {"webhook": {"url": target.url, "body": {"n": "{{ event.payload.n }}"}}}
    door.write({source: {"port": door.port}}, rules=[rule("event.payload.n >= 0", call)])
    command = ("rules", "run", door.path, "--db", database, "--execution-strategy", "parallel")
    numbers, answered, done = itertools.count(), set(), threading.Event()
    chance = random.Random(1)

    def send():
        with httpx.Client(base_url=door.url, trust_env=False) as client:
            while not done.wait(0.01):
                with suppress(httpx.TransportError):
                    if client.post("/a", json={"n": (number := next(numbers))}).is_success:
                        answered.add(number)

    senders = [threading.Thread(target=send) for _ in range(4)]
    for sender in senders:
        sender.start()
    try:
        for _ in range(KILLS):
            with Service(*command):
                enough = len(answered) + 20
                eventually(lambda enough=enough: len(answered) > enough, timeout=60)
                time.sleep(chance.random() / 5)
    finally:
        done.set()
        for sender in senders:
            sender.join()
    with Service(*command):
        eventually(lambda: answered <= set(target.bodies("n")), timeout=90)
    keys = defaultdict(set)
    for request in target.requests:
        keys[request.body["n"]].add(request.key)
    assert {len(its) for its in keys.values()} == {1}
    print(f"{len(answered)} answered, {len(keys)} acted on, {KILLS} kills")
