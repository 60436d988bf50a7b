"""Which names a flag answers to, as a variable and in the file given to `--config`.

Every flag has a name of its command's own. It has the bare name too only if it is listed here.
"""

from dataclasses import dataclass


def _keys(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


SHARED = _keys(
    "config log-level kafka kafka-config schema-registry db server server-ca token-file",
    "events-prefix state-prefix tasks-prefix spec-topic timezone output wait timeout stale-after",
)
"""These mean the same to every command. Never a filter or a target."""

OWNED = {
    "export": _keys(
        "listen once hub kubeconfig context allow-tasks backfill kind watch kubernetes-events",
        "namespace selector rebaseline accept-deletes partitions no-transactions format mode",
        "leader-elect lease-namespace lease-duration watch-timeout relist-every drain-timeout",
        "dialect ledger transport-config transport-config-secret pod-namespace status-topic",
        "deploy-mode event-send-mode restore-id",
        "to to-token-file to-ca to-cert to-key to-timeout to-concurrency max-unsent",
    ),
    "serve": _keys(
        "listen once trust-proxy proxy-user-header allow-host tls-cert tls-key group",
        "access proxy-groups-header",
        "overdue-after unavailable-after hub-stale-after flapping alerts-topic retention",
        "report-dir resync storm-clusters storm-window",
        "alertmanager alertmanager-login-file alertmanager-ca",
    ),
    "rules run": _keys(
        "listen once rulebook vars env-vars inventory from-beginning dry-run name hot-reload",
        "execution-strategy max-concurrent-actions max-waiting shutdown-delay controller-url",
        "controller-token controller-username controller-password controller-ssl-verify",
        "vault-password-file vault-id ask-vault-pass",
    ),
}
"""The bare names of the services, each of which has a process and often a file to itself."""

CHECKS = {
    "doctor": ("export", "serve"),
    "rules check": ("rules run",),
    "rules explain": ("rules run",),
    "rules replay": ("rules run",),
    "rules test": ("rules run",),
    "rules trigger": ("rules run",),
}
"""A command that checks a service reads that service's settings."""

_RESTRAINTS = _keys("dry-run uid expires id max-retries strict patch patch-file label")
_RESTRAINTS_OF = {
    "actions approve": "name rule version",
    "actions drop": "name",
    "actions reject": "name rule",
    "actions retry": "name",
    "dead-letters drop": "consumer",
    "dead-letters replay": "consumer",
    "exceptions add": "selector hub cluster",
    "rules trigger": "selector hub cluster",
    "silences add": "selector hub cluster policy",
}


@dataclass(frozen=True)
class Name:
    command: str
    """Empty in a bare name."""
    key: str

    @property
    def variable(self) -> str:
        return "_".join(f"fleetwire {self.command} {self.key}".replace("-", " ").upper().split())


def names_of(command: str, key: str) -> list[Name]:
    """The one that wins comes first."""
    takes_bare = key in SHARED or key in OWNED.get(command, ())
    return [Name(command, key), *([Name("", key)] if takes_bare else [])]


def owners_of(key: str) -> list[str]:
    return [service for service, keys in OWNED.items() if key in keys]


def restrains(command: str, key: str) -> bool:
    """Whether the command could do more without it than whoever set it meant."""
    return key in _RESTRAINTS or key in _RESTRAINTS_OF.get(command, "").split()
