"""Where the fixtures' servers come from: a variable, this machine, or containers."""

import os
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from rattler.exceptions import SolverError

from tests.servers import containers, fetch
from tests.servers.api_server import ApiServer, KubeApi
from tests.servers.kafka import Kafka, KafkaServer
from tests.servers.postgres import Postgres, PostgresServer
from tests.tiers import need_server


def kafka() -> AbstractContextManager[Kafka]:
    need_server()
    if bootstrap := os.environ.get("FLEETWIRE_TEST_KAFKA"):
        return nullcontext(Kafka(bootstrap))
    return KafkaServer() if runs_locally(fetch.kafka_jars) else containers.kafka()


def postgres() -> AbstractContextManager[Postgres]:
    need_server()
    if url := os.environ.get("FLEETWIRE_TEST_POSTGRES"):
        return nullcontext(Postgres(url))
    return PostgresServer() if runs_locally(fetch.postgres) else containers.postgres()


def api_server(crds: Path) -> AbstractContextManager[KubeApi]:
    need_server()
    if kubeconfig := os.environ.get("FLEETWIRE_TEST_KUBECONFIG"):
        return nullcontext(KubeApi(Path(kubeconfig).resolve(), crds))
    return ApiServer(crds=crds) if runs_locally(fetch.kubernetes) else containers.api_server(crds)


def runs_locally(fetch_program: Callable[[], Path]) -> bool:
    if provider := os.environ.get("FLEETWIRE_TEST_PROVIDER"):
        if provider not in ("local", "containers"):
            raise ValueError(f"FLEETWIRE_TEST_PROVIDER is local or containers, not {provider!r}")
        return provider == "local"
    try:
        fetch_program()
    except SolverError as error:
        warnings.warn(f"no build for this platform, so using a container: {error}", stacklevel=2)
        return False
    return True
