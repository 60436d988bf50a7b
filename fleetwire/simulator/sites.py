"""Where simulated clusters run, and what they are called."""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

DOMAIN = "example.com"


class Release(NamedTuple):
    openshift: str
    kubernetes: str


RELEASES = (
    Release("4.16.21", "v1.29.9"),
    Release("4.16.38", "v1.29.14"),
    Release("4.17.15", "v1.30.7"),
    Release("4.17.27", "v1.30.11"),
    Release("4.18.9", "v1.31.7"),
    Release("4.18.22", "v1.31.11"),
    Release("4.19.7", "v1.32.6"),
)


@dataclass(frozen=True)
class Platform:
    """Hive, the cluster's claim and its `cloud` label each have a spelling of their own."""

    hive: str
    claim: str
    label: str
    places: dict[str, str | None]
    """The short form that goes into a cluster's name, and the region if there is one."""
    failures: dict[str, str]
    """Why an attempt to install fails here: reason and message."""


_BOOTSTRAP = {
    "BootstrapFailed": "Failed to bootstrap the cluster",
    "KubeAPIWaitTimeout": "Timeout waiting for the Kubernetes API to begin responding",
    "UnknownError": (
        'level=info msg="Waiting up to 40m0s for the cluster to initialize"\n'
        'level=error msg="Cluster operator ingress Degraded is True with IngressDegraded"\n'
        'level=fatal msg="failed to initialize the cluster: timed out waiting for the condition"'
    ),
}
AWS = Platform(
    "aws",
    "AWS",
    "Amazon",
    {"use1": "us-east-1", "usw2": "us-west-2", "euc1": "eu-central-1", "apn1": "ap-northeast-1"},
    {
        "AWSEC2QuotaExceeded": "AWS EC2 quota exceeded",
        "AWSInsufficientCapacity": "AWS has too little capacity for the instance type",
        **_BOOTSTRAP,
    },
)
AZURE = Platform(
    "azure", "Azure", "Azure", {"eus": "eastus", "weu": "westeurope", "uks": "uksouth"}, _BOOTSTRAP
)
GCP = Platform(
    "gcp",
    "GCP",
    "Google",
    {"usc1": "us-central1", "euw4": "europe-west4"},
    {"GCPComputeQuotaExceeded": "GCP CPU quota exceeded", **_BOOTSTRAP},
)
BARE_METAL = Platform(
    "agent-baremetal",
    "BareMetal",
    "BareMetal",
    dict.fromkeys(("dal", "chi", "sea", "atl", "lyo", "muc", "mad", "osa")),
    {"InstallationFailed": "The installation failed: a host timed out in the stage Rebooting"},
)
CLOUDS = (AWS, AWS, AZURE, GCP)

TEAMS = ("pay", "shop", "data", "ml", "api", "web", "auth")
_ENVIRONMENTS = ("prod", "prod", "prod", "test", "dev")


@dataclass(frozen=True)
class ClusterSite:
    name: str
    platform: Platform
    region: str | None
    environment: str
    team: str
    domain: str

    @property
    def host(self) -> str:
        return f"{self.name}.{self.domain}"

    @property
    def api_url(self) -> str:
        return f"https://api.{self.host}:6443"

    @property
    def console_url(self) -> str:
        return f"https://console.apps.{self.host}"


class Identity(NamedTuple):
    """What a cluster takes with it to any hub."""

    site: ClusterSite
    release: int
    cluster_id: str


def new_site(random: Random, platform: Platform, number: int, hub: str) -> ClusterSite:
    """Two hubs may each have a cluster of one name, but not at one address."""
    place = random.choice(list(platform.places))
    if platform is BARE_METAL:
        environment, team = "prod", random.choice(("ran", "store"))
        name = f"{team}-{place}-{number:03}"
    else:
        environment, team = random.choice(_ENVIRONMENTS), random.choice(TEAMS)
        name = f"{environment}-{team}-{place}-{number:02}"
    return ClusterSite(name, platform, platform.places[place], environment, team, f"{hub}.{DOMAIN}")
