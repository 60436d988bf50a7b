import socket
import time

import pytest

from tests.servers.ports import LOOPBACK
from tests.servers.proxy import FaultProxy


@pytest.fixture
def listener():
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.settimeout(10)
        yield listener


@pytest.fixture
def proxy(listener):
    with FaultProxy(listener.getsockname()[1]) as proxy:
        yield proxy


@pytest.fixture
def ends(proxy, listener):
    with connect(proxy) as client, listener.accept()[0] as server:
        server.settimeout(10)
        yield client, server


def connect(proxy):
    return socket.create_connection((LOOPBACK, proxy.port), timeout=10)


def assert_silent(end):
    end.settimeout(0.2)
    with pytest.raises(TimeoutError):
        end.recv(1)
    end.settimeout(10)


def test_cut_closes_and_refuses_until_healed(proxy, ends):
    proxy.cut()
    assert [end.recv(1) for end in ends] == [b"", b""]
    with pytest.raises(ConnectionRefusedError):
        connect(proxy)

    proxy.heal()
    connect(proxy).close()


def test_silence_holds_back_data_and_closes(proxy, ends):
    client, server = ends
    proxy.go_silent()
    client.sendall(b"?")
    server.shutdown(socket.SHUT_WR)
    assert_silent(server)
    assert_silent(client)

    proxy.heal()
    assert (server.recv(1), client.recv(1)) == (b"?", b"")


def test_dropped_reply_never_arrives(proxy, ends):
    client, server = ends
    proxy.drop_replies()
    client.sendall(b"?")
    assert server.recv(1) == b"?"
    server.sendall(b"!")
    assert_silent(client)

    proxy.heal()
    assert client.recv(1) == b""


def test_delay(proxy, ends):
    client, server = ends
    proxy.delay(0.2)
    sent = time.monotonic()
    client.sendall(b"?")
    assert server.recv(1) == b"?"
    assert time.monotonic() - sent >= 0.2
