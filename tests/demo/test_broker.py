import ctypes
import os
import signal
import sys
from contextlib import closing

import psutil
import pytest

from fleetwire.demo.broker import MockBroker


def thread_ids():
    return {each.id for each in psutil.Process().threads()}


@pytest.mark.skipif(sys.platform != "linux", reason="it needs tgkill")
def test_the_broker_outlives_a_signal_whichever_thread_gets_it():
    before, handler = thread_ids(), signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with closing(MockBroker(["topic"])) as broker:
            for thread in thread_ids() - before:
                ctypes.CDLL(None).tgkill(os.getpid(), thread, signal.SIGINT)
            assert broker.count(["topic"]) == 0
    finally:
        signal.signal(signal.SIGINT, handler)
