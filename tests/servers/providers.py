"""Where the fixtures' servers come from: a variable, this machine, or containers."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from tests.servers.api_server import ApiServer, KubeApi
from tests.servers.kafka import Kafka, KafkaServer
from tests.servers.postgres import Postgres, PostgresServer


def kafka() -> AbstractContextManager[Kafka]:
    if bootstrap := os.environ.get("FLEETWIRE_TEST_KAFKA"):
        return nullcontext(Kafka(bootstrap))
    return KafkaServer()


def postgres() -> AbstractContextManager[Postgres]:
    if url := os.environ.get("FLEETWIRE_TEST_POSTGRES"):
        return nullcontext(Postgres(url))
    return PostgresServer()


def api_server(crds: Path) -> AbstractContextManager[KubeApi]:
    if kubeconfig := os.environ.get("FLEETWIRE_TEST_KUBECONFIG"):
        return nullcontext(KubeApi(Path(kubeconfig).resolve(), crds))
    return ApiServer(crds=crds)
