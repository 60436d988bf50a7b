import threading
from types import SimpleNamespace

import pytest

from fleetwire_runtime import startup
from fleetwire_runtime.errors import Unavailable


class Server:
    """Each try takes `seconds` on the test's own clock, and the first `failures` fail."""

    def __init__(self, monkeypatch, seconds, failures):
        self.seconds, self.failures, self.tries = seconds, failures, 0
        clock = SimpleNamespace(monotonic=lambda: self.tries * seconds)
        monkeypatch.setattr(startup, "time", clock)

    def connect(self):
        self.tries += 1
        if self.tries <= self.failures:
            raise Unavailable("no answer")
        return "connected"


class NeverStopped(threading.Event):
    def wait(self, timeout=None):
        return False


def test_a_first_try_that_outlasts_the_patience_is_not_the_last(monkeypatch):
    server = Server(monkeypatch, seconds=20, failures=1)
    assert startup.retry_until_up(server.connect, NeverStopped(), once=False) == "connected"


@pytest.mark.parametrize(("once", "tries"), [(False, 4), (True, 1)])
def test_a_server_that_never_answers_is_an_error(monkeypatch, once, tries):
    server = Server(monkeypatch, seconds=5, failures=100)
    with pytest.raises(Unavailable, match="no answer"):
        startup.retry_until_up(server.connect, NeverStopped(), once=once)
    assert server.tries == tries
