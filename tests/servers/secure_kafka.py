"""Kafka with its authorizer on, and a listener for each way to authenticate."""

from collections.abc import Mapping

from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.servers.certificates import CertificateAuthority, Identity
from tests.servers.kafka import KafkaServer
from tests.servers.waiting import eventually

ClientConfig = dict[str, str]

PLAIN_USERS = {"alice": "alice-secret", "bob": "bob-secret"}
SECURITY = "org.apache.kafka.common.security"

# librdkafka calls Kafka's cluster resource "broker".
RESOURCES = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "transactional_id": ResourceType.TRANSACTIONAL_ID,
    "cluster": ResourceType.BROKER,
}


class SecureKafkaServer(KafkaServer):
    """A user may do nothing until granted.

    The super user is whoever gives no name: clients of `bootstrap`, which is plain text, and
    of `tls_bootstrap`. The `*_config` methods give librdkafka properties that work.
    """

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        plain_users: Mapping[str, str] = PLAIN_USERS,
    ) -> None:
        super().__init__(settings)
        self.plain_users = plain_users
        self.authority = CertificateAuthority(self.directory / "certificates")
        self.tls_bootstrap = self._listen("TLS", "SSL")
        self.mutual_tls_bootstrap = self._listen("MUTUAL", "SSL")
        self.sasl_bootstrap = self._listen("SASL", "SASL_SSL")
        self.only_plain_bootstrap = self._listen("ONLYPLAIN", "SASL_SSL")
        self.wrong_host_bootstrap = self._listen("WRONGHOST", "SSL")

    def tls_config(self) -> ClientConfig:
        return {
            "bootstrap.servers": self.tls_bootstrap,
            "security.protocol": "SSL",
            "ssl.ca.location": str(self.authority.certificate),
        }

    def mutual_tls_config(self, user: str) -> ClientConfig:
        identity = self.authority.issue_client(user)
        return self.tls_config() | {
            "bootstrap.servers": self.mutual_tls_bootstrap,
            "ssl.certificate.location": str(identity.certificate),
            "ssl.key.location": str(identity.key),
        }

    def scram_config(self, user: str, password: str, bits: int = 512) -> ClientConfig:
        credentials = {"sasl.username": user, "sasl.password": password}
        return self._sasl_config(f"SCRAM-SHA-{bits}") | credentials

    def plain_config(self, user: str) -> ClientConfig:
        credentials = {"sasl.username": user, "sasl.password": self.plain_users[user]}
        return self._sasl_config("PLAIN") | credentials

    def oauth_config(self, user: str) -> ClientConfig:
        """The broker accepts unsigned JWTs, and takes the user from `sub`."""
        return self._sasl_config("OAUTHBEARER") | {
            "enable.sasl.oauthbearer.unsecure.jwt": "true",
            "sasl.oauthbearer.config": f"principal={user}",
        }

    def add_scram_user(self, user: str, password: str, bits: int = 512) -> ClientConfig:
        """Add the user or change the password, and return its properties once they work."""
        mechanism = ScramCredentialInfo(ScramMechanism[f"SCRAM_SHA_{bits}"], 4096)
        credential = UserScramCredentialUpsertion(user, mechanism, password.encode())
        admin = self.admin()
        admin.alter_user_scram_credentials([credential])[user].result()
        config = self.scram_config(user, password, bits)
        eventually(lambda: can_connect(config))
        return config

    def grant(self, user: str, resource: str, name: str, *operations: str) -> None:
        """For example `grant("eu", "topic", "gh-status.*", "READ")`. A final * is a prefix."""
        is_prefix = name.endswith("*") and name != "*"
        bindings = [
            AclBinding(
                RESOURCES[resource],
                name.removesuffix("*") if is_prefix else name,
                ResourcePatternType.PREFIXED if is_prefix else ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            for operation in operations
        ]
        admin = self.admin()
        for creation in admin.create_acls(bindings).values():
            creation.result()
        eventually(lambda: set(bindings) <= set(admin.describe_acls(_acls_of(user)).result()))

    def revoke(self, user: str, resource: str | None = None, operation: str = "ANY") -> None:
        """Take away all the user's rights, or those on one sort of resource."""
        acls = _acls_of(user, resource, operation)
        admin = self.admin()
        admin.delete_acls([acls])[acls].result()
        eventually(lambda: not admin.describe_acls(acls).result())

    def _sasl_config(self, mechanism: str) -> ClientConfig:
        return self.tls_config() | {
            "bootstrap.servers": self.sasl_bootstrap,
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": mechanism,
        }

    def _node_settings(self) -> dict[str, object]:
        passwords = " ".join(f'user_{user}="{word}"' for user, word in self.plain_users.items())
        return super()._node_settings() | {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": _keystore(self.authority.issue_server()),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.certificate,
            "ssl.principal.mapping.rules": "RULE:^CN=([^,]*).*$/$1/",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.wronghost.ssl.keystore.location": _keystore(
                self.authority.issue_server_for_wrong_host()
            ),
            "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512,PLAIN,OAUTHBEARER",
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": (
                f"{SECURITY}.scram.ScramLoginModule required;"
            ),
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": (
                f"{SECURITY}.scram.ScramLoginModule required;"
            ),
            "listener.name.sasl.plain.sasl.jaas.config": (
                f"{SECURITY}.plain.PlainLoginModule required {passwords};"
            ),
            "listener.name.onlyplain.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.onlyplain.plain.sasl.jaas.config": (
                f"{SECURITY}.plain.PlainLoginModule required {passwords};"
            ),
            "listener.name.sasl.oauthbearer.sasl.jaas.config": (
                f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required"
                ' unsecuredLoginStringClaim_sub="broker";'
            ),
        }


def can_connect(config: ClientConfig, timeout: float = 2) -> bool:
    try:
        AdminClient(config | {"log_level": 0}).list_topics(timeout=timeout)
    except KafkaException:
        return False
    return True


def _acls_of(user: str, resource: str | None = None, operation: str = "ANY") -> AclBindingFilter:
    return AclBindingFilter(
        RESOURCES[resource] if resource else ResourceType.ANY,
        None,
        ResourcePatternType.ANY,
        f"User:{user}",
        None,
        AclOperation[operation],
        AclPermissionType.ANY,
    )


def _keystore(identity: Identity) -> str:
    """Kafka wants the key and the certificate in one file."""
    path = identity.key.with_suffix(".pem")
    path.write_bytes(identity.key.read_bytes() + identity.certificate.read_bytes())
    return str(path)
