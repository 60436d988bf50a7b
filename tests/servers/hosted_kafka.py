"""Apache Kafka, made to refuse what hosted services do, and to take MSK's IAM login."""

import asyncio
import struct
from contextvars import ContextVar
from pathlib import Path

from tests.servers import fetch
from tests.servers.kafka import Listener
from tests.servers.proxy import FaultProxy
from tests.servers.secure_kafka import SECURITY, SecureKafkaServer

MSK_SERVERLESS = {
    "settable": "cleanup.policy,compression.type,max.message.bytes,message.timestamp.type,"
    "message.timestamp.difference.max.ms,retention.bytes,retention.ms"
}
EVENT_HUBS = {"settable": "cleanup.policy,retention.ms", "days": 7, "partitions": 32}
"""Its docs give the days and the partitions. Which settings it takes is our guess."""
EVENT_HUBS_USER = "$ConnectionString"

PRODUCE, API_VERSIONS = 0, 18
TRANSACTIONS = (24, 25, 26, 28)
CONFIGS = (32, 33, 44)
_UNSUPPORTED_FOR_MESSAGE_FORMAT = 43
_GZIP = b"\x1f\x8b\x08"


class LesserService(FaultProxy):
    """What Apache Kafka cannot be made to do: lack some requests, and refuse gzip."""

    lacks: tuple[int, ...] = ()
    refuses_gzip = False

    def __init__(self, target_port: int) -> None:
        self._asked: dict[tuple[object, bytes], bytes] = {}
        self._owner: ContextVar[object] = ContextVar("connection")
        super().__init__(target_port)

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        self._owner.set(client)
        await super()._serve(requests, client)

    async def _pump(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, *, is_reply: bool
    ) -> None:
        connection = self._owner.get()
        while True:
            size = await source.readexactly(4)
            frame = bytearray(await source.readexactly(int.from_bytes(size)))
            if is_reply:
                self._alter(self._asked.pop((connection, bytes(frame[:4]))), frame)
            else:
                self._asked[connection, bytes(frame[4:8])] = bytes(frame)
            sink.write(size + frame)
            await sink.drain()

    def _alter(self, request: bytes, reply: bytearray) -> None:
        kind = int.from_bytes(request[:2])
        if kind == API_VERSIONS:
            for at in range(7, 7 * reply[6], 7):
                key = int.from_bytes(reply[at : at + 2])
                if key in self.lacks:
                    struct.pack_into(">h", reply, at, 1000 + key)
                elif key == PRODUCE:
                    struct.pack_into(">h", reply, at + 4, 9)  # whose layout is relied on below
        elif kind == PRODUCE and self.refuses_gzip and _GZIP in request:
            struct.pack_into(">h", reply, 11 + reply[6], _UNSUPPORTED_FOR_MESSAGE_FORMAT)


class HostedKafkaServer(SecureKafkaServer):
    """`iam_bootstrap` asks for a new login each second. `lesser_bootstrap` is `lesser`'s."""

    def __init__(self) -> None:
        super().__init__(plain_users={EVENT_HUBS_USER: "Endpoint"})
        self.iam_bootstrap = self._listen("IAM", "SASL_SSL")
        port = self._reserve_port()
        self.lesser = self._cleanup.enter_context(LesserService(port))
        self.lesser_bootstrap = self.lesser.address
        self._listeners["LESSER"] = Listener("PLAINTEXT", port, self.lesser.port)
        self._rules = self.directory / "topic-policy.properties"
        self.restrict()

    def restrict(self, **rules: object) -> None:
        """`settable`, `required`, `days`, `partitions` and `no_compaction`; none lifts them all."""
        self._rules.write_text("".join(f"{name}={value}\n" for name, value in rules.items()))

    def _class_path(self) -> list[Path]:
        return [*super()._class_path(), fetch.kafka_plugins()]

    def _node_settings(self) -> dict[str, object]:
        iam = "listener.name.iam."
        return super()._node_settings() | {
            "create.topic.policy.class.name": "TopicPolicy",
            "alter.config.policy.class.name": "TopicPolicy",
            "topic.policy.file": self._rules,
            f"{iam}sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{iam}oauthbearer.connections.max.reauth.ms": 1000,
            f"{iam}oauthbearer.sasl.server.callback.handler.class": "IamValidator",
            f"{iam}oauthbearer.sasl.jaas.config": (
                f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required;"
            ),
        }
