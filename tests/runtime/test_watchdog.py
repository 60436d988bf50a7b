import threading
import time
from contextlib import ExitStack

import pytest

from fleetwire_runtime import watchdog
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.probes import Address, serve_probes
from tests.servers.ports import reserve_port
from tests.servers.waiting import eventually
from tests.support import probe

PATIENCE = 0.05


def test_a_stuck_loop_is_unready_then_dead_until_it_goes_round():
    with ExitStack() as stack:
        port, asked, go_on = reserve_port(until=stack), threading.Event(), threading.Event()
        stack.enter_context(serve_probes(Address("127.0.0.1", port), list))
        with watchdog.watching(
            "the mill", lambda: asked.set() or go_on.wait(60), PATIENCE
        ) as watch:
            assert asked.wait(60)
            status, text = probe(port, "/readyz")
            assert status == 503
            assert text.startswith("the mill has been stuck for")
            assert probe(port, "/healthz")[0] == 200
            go_on.set()
            eventually(lambda: probe(port, "/healthz")[0] == 503)
            go_on.clear()
            watch.beat()
            assert probe(port, "/healthz")[0] == 200
        go_on.set()
        assert probe(port, "/readyz")[0] == 200


def refused():
    raise Unavailable("refused")


@pytest.mark.parametrize("outage", [lambda: False, refused])
def test_an_outage_now_and_then_excuses_it(outage):
    verdicts = []

    def servers_answer():
        verdicts.append(watchdog.hopeless())
        return outage() if len(verdicts) % 10 == 0 else True

    with watchdog.watching("the mill", servers_answer, PATIENCE):
        eventually(lambda: len(verdicts) > 40)
    assert not any(verdicts)


def test_the_time_that_a_frozen_server_took_does_not_count():
    verdicts = []

    def servers_answer():
        verdicts.append(watchdog.hopeless())
        time.sleep(10 * PATIENCE if len(verdicts) == 1 else 0)
        return True

    with watchdog.watching("the mill", servers_answer, PATIENCE):
        eventually(lambda: len(verdicts) > 5)
    assert not any(verdicts[:5])
