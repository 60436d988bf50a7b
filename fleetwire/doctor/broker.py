"""What can be asked of Kafka without writing to it."""

import time
from collections.abc import Callable, Collection, Generator

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation

from fleetwire.doctor.findings import Check, Finding
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.kafka import Connection, KafkaSettings, error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS, is_mock
from fleetwire_runtime.kafka.msk_settings import MECHANISM as MSK_IAM
from fleetwire_runtime.kafka.security import protocol_of, weaknesses

_REACH_SECONDS = 6.0
# By the words of librdkafka's errors, since their codes do not tell these apart.
_CAUSES = (
    (
        "certificate verify failed",
        "TLS",
        "set ssl.ca.location to the authority that signed the brokers (on Strimzi, the Secret "
        "CLUSTER-cluster-ca-cert), and use a host name that their certificate has",
    ),
    (
        "SSL alert number",
        "login",
        "set ssl.certificate.location and ssl.key.location to a pair that the brokers trust",
    ),
    (
        "SASL authentication error",
        "login",
        "check sasl.username and sasl.password, or the token, and that the user exists",
    ),
    ("SASL", "login", "set sasl.mechanism and security.protocol to what this listener takes"),
    ("refused", "reach", "check the port in --kafka, and that the broker runs"),
    ("resolve", "reach", "check the host in --kafka, and the brokers' advertised.listeners"),
)
_OTHER_CAUSE = (
    "reach",
    "check that security.protocol in --kafka-config is the listener's, "
    "and any firewall or NetworkPolicy on the way",
)
_IAM_FIX = (
    "use the brokers' IAM port, allow our AWS identity kafka-cluster:Connect on the cluster, "
    "and check the region and this machine's clock"
)


class Untold(Exception):
    """Some services that speak Kafka's protocol do not say what they allow."""


def connect(settings: KafkaSettings) -> Generator[Finding, None, "BrokerProbe | None"]:
    try:
        properties = settings.resolve()
        connection = Connection(settings)
        connection.admin.poll(0)  # only making a client shows that librdkafka takes the settings
    except UsageError:
        raise
    except Failure as failure:
        fix = "correct it in --kafka-config; docs/kafka.md has an example for each login"
        if "MSK" in str(failure):
            fix = "docs/hosted-kafka.md says what the IAM login needs"
        yield Check("kafka", "settings").failed(failure, fix)
        return None
    try:
        broker = BrokerProbe(connection)
    except Failure as failure:
        name, fix = next((rest for sign, *rest in _CAUSES if sign in str(failure)), _OTHER_CAUSE)
        if name == "login" and properties.get("sasl.mechanism") == MSK_IAM:
            fix = _IAM_FIX
        yield Check("kafka", name).failed(failure, fix)
        return None
    reach, tls, login = (Check("kafka", name) for name in ("reach", "TLS", "login"))
    yield reach.ok(f"{connection.address} answers; brokers: {len(broker.metadata.brokers)}")
    if weak := list(weaknesses(properties)):
        yield tls.warning("; ".join(weak), "use TLS throughout, and leave its checks on")
    elif protocol_of(properties).endswith("SSL"):
        yield tls.ok("the broker's certificate and host name are verified")
    else:
        yield tls.warning("the connection is plain text", "set up TLS in --kafka-config")
    if mechanism := properties.get("sasl.mechanism"):
        yield login.ok(f"{mechanism} is accepted")
    elif any(name.startswith(("ssl.key", "ssl.certificate")) for name in properties):
        yield login.ok("with a client certificate")
    else:
        yield login.skipped("none is set")
    if is_mock(broker.metadata):
        yield Check("kafka", "topics").skipped("a mock broker has no settings, ACLs or guarantees")
        return None
    return broker


class BrokerProbe:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.metadata = connection.metadata(timeout=_REACH_SECONDS)

    def has(self, topic: str) -> bool:
        """A topic that we may not describe looks missing."""
        return topic in self.metadata.topics

    def topic_lacks(self, topic: str, needed: Collection[str]) -> list[str]:
        futures = self.connection.admin.describe_topics(
            TopicCollection([topic]),
            include_authorized_operations=True,
            request_timeout=REQUEST_SECONDS,
        )
        return _lacking(futures[topic].result().authorized_operations, needed)

    def may_join(self, group: str) -> bool:
        deadline = time.monotonic() + 2 * REQUEST_SECONDS
        while True:
            futures = self.connection.admin.describe_consumer_groups(
                [group], include_authorized_operations=True, request_timeout=REQUEST_SECONDS
            )
            try:
                return not _lacking(futures[group].result().authorized_operations, ["Read"])
            except KafkaException as exception:
                if error_of(exception).code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                    return False
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)  # a new cluster makes its coordinators when first asked for one


def asking(check: Check, ask: Callable[[Check], Finding]) -> Finding:
    """A fault in one question does not keep the others from being asked."""
    try:
        return ask(check)
    except Untold:
        return check.skipped("this broker does not say which operations it allows")
    except (KafkaException, Failure) as error:
        cause = error_of(error).str() if isinstance(error, KafkaException) else error
        fix = "check that every broker runs, and that its advertised address can be reached"
        return check.failed(cause, fix)


def grant(operations: Collection[str], resource: str, name: str) -> str:
    return f"give our Kafka user {' and '.join(operations)} on the {resource} {name}"


def _lacking(allowed: list[AclOperation] | None, needed: Collection[str]) -> list[str]:
    if allowed is None:
        raise Untold
    names = {operation.name.replace("_", "") for operation in allowed}
    return [each for each in needed if not names & {each.upper(), "ALL"}]
