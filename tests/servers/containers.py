"""The same servers through testcontainers, published on this machine's loopback only."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from testcontainers.core.container import DockerContainer

from tests.servers.api_server import KubeApi
from tests.servers.kafka import CLUSTER_ID, SETTINGS, Kafka
from tests.servers.local import LocalServer, ServerFailed
from tests.servers.ports import LOOPBACK, reserve_port
from tests.servers.postgres import Postgres

KAFKA_IMAGE = "apache/kafka:4.1.1"
POSTGRES_IMAGE = "postgres:18"
K3S_IMAGE = "rancher/k3s:v1.34.3-k3s1"


@contextmanager
def kafka() -> Iterator[Kafka]:
    with ExitStack() as stack:
        port = reserve_port(until=stack)
        server = Kafka(f"{LOOPBACK}:{port}")
        # The broker's own requests need a listener whose address holds inside the container.
        inside = "CONTROLLER://localhost:9093,INSIDE://localhost:9094"
        settings = SETTINGS | {
            "node.id": 1,
            "process.roles": "broker,controller",
            "controller.quorum.voters": "1@localhost:9093",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "INSIDE",
            "listeners": f"{inside},OUTSIDE://:9092",
            "advertised.listeners": f"{inside},OUTSIDE://{server.bootstrap}",
            "listener.security.protocol.map": (
                "CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT"
            ),
        }
        variables = {f"KAFKA_{k.upper().replace('.', '_')}": str(v) for k, v in settings.items()}
        container = DockerContainer(KAFKA_IMAGE, env=variables | {"CLUSTER_ID": CLUSTER_ID})
        stack.enter_context(_published(container, 9092, port))
        _wait(container, server.is_ready)
        yield server


@contextmanager
def postgres() -> Iterator[Postgres]:
    with ExitStack() as stack:
        port = reserve_port(until=stack)
        server = Postgres(f"postgresql://postgres@{LOOPBACK}:{port}/postgres")
        container = DockerContainer(POSTGRES_IMAGE, env={"POSTGRES_HOST_AUTH_METHOD": "trust"})
        stack.enter_context(_published(container, 5432, port))
        _wait(container, server.is_ready)
        yield server


@contextmanager
def api_server(crds: Path) -> Iterator[KubeApi]:
    with ExitStack() as stack:
        port = reserve_port(until=stack)
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = KubeApi(directory / "kubeconfig", crds)
        container = DockerContainer(K3S_IMAGE, command="server --disable-agent", privileged=True)
        stack.enter_context(_published(container, 6443, port))
        read_kubeconfig = ["cat", "/etc/rancher/k3s/k3s.yaml"]
        _wait(container, lambda: b"client-key-data" in container.exec(read_kubeconfig).output)
        server.kubeconfig_path.write_bytes(container.exec(read_kubeconfig).output)
        server.kubeconfig(server.kubeconfig_path, server=f"https://{LOOPBACK}:{port}")
        _wait(container, server.is_ready)
        yield server


def _published(container: DockerContainer, inside: int, outside: int) -> DockerContainer:
    # with_bind_ports takes no address, and would publish on every interface.
    container.ports[f"{inside}/tcp"] = (LOOPBACK, outside)
    return container


def _wait(container: DockerContainer, is_ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + LocalServer.start_timeout
    process = container.get_wrapped_container()
    while True:
        process.reload()
        if process.status == "exited" or time.monotonic() > deadline:
            log = process.logs(tail=40).decode(errors="replace")
            raise ServerFailed(f"{container.image} did not start. Its log ends:\n{log}")
        if is_ready():
            return
        time.sleep(0.5)
