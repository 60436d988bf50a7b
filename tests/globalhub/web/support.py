"""A small fleet, and a dashboard on it that listens on a free port of loopback."""

import csv
import io
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import httpx

from fleetwire_consumers.globalhub.web.access import Access
from fleetwire_consumers.globalhub.web.listener import Listener
from fleetwire_runtime.probes import Address
from fleetwire_schemas.events import Provision
from fleetwire_schemas.state import Condition
from tests.globalhub.fleet import cluster, installer, policy, policy_event, replica
from tests.globalhub.offline import resource
from tests.support import cluster_event

ANY_PORT = Address("127.0.0.1", 0)
STALE_AFTER = timedelta(hours=2)  # a hub's one heartbeat must last through a slow run
TOKEN = "0123456789abcdef-token"
ODD = "=1+1 <script>alert(1)</script> \"'&\0 東京 مرحبا"
ODD_STORED = ODD.replace("\0", "\ufffd")


@contextmanager
def serving(database, tls=None, problems=list, **access):
    listener = Listener(ANY_PORT, Access(**access), tls)
    with (
        closing(listener),
        listener.serving(database, problems, STALE_AFTER),
        httpx.Client(base_url=listener.url, trust_env=False, timeout=60) as client,
    ):
        yield client


def ago(**duration):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(**duration)


def fill(offline):
    """East is live and has odd text everywhere. West is stale."""
    labels = {"env": "prod", "note": ODD}
    blockers = {"DNSNotReady": Condition(status="True", reason=ODD, message=ODD)}
    odd = {"status": ODD, "message": ODD, "healthy": False, "cluster": "web-1"}
    offline.publish("east", time=ago(days=3))
    offline.publish(
        "east",
        cluster("web-1", labels=labels, cloud=ODD, version="4.16.3", since=ago(hours=5)),
        cluster("web-2", labels={"env": "dev"}, cloud="Amazon", version="4.17.0"),
        cluster("web-3", "Unavailable", labels={"env": "prod"}),
        installer("new-1", started_at=ago(hours=2), blockers=blockers),
        policy("audit", severity="high", standards=(ODD,), categories=(ODD,), controls=(ODD,)),
        replica("web-1", "audit", "NonCompliant", message=ODD, since=ago(hours=1)),
        replica("web-2", "audit", since=ago(days=2)),
        replica("web-3", "audit", since=ago(days=2)),
        resource("ManagedClusterAddOn.addon.open-cluster-management.io", "web-1", "search", **odd),
        resource("Application.argoproj.io", "argo", "shop", fields={"sync": ODD}, **odd),
        resource(
            "ClusterGroupUpgrade.ran.openshift.io", "ztp", "up", members={"web-1": odd}, **odd
        ),
    )
    old = [cluster("old-1", labels={"env": "prod"}), replica("old-1", "audit", since=ago(days=2))]
    offline.publish("west", policy("audit"), *old, time=ago(days=1))
    step = {"message": ODD, "provision": Provision(failure_reason=ODD, duration_seconds=2400)}
    broken = {"previous_compliance": "Compliant", "created_at": ago(hours=1), "message": ODD}
    offline.emit(
        cluster_event("east", "web-1", "ProvisionAttemptFailed", created_at=ago(hours=7), **step),
        cluster_event("east", "web-1", "ProvisionCompleted", created_at=ago(hours=6), **step),
        cluster_event("east", "gone-1", "Imported", created_at=ago(hours=4)),
        cluster_event("east", "gone-1", "Detached", created_at=ago(hours=3)),
        policy_event("east", "web-1", "audit", **broken),
        cluster_event("east", "web-1", "Upgraded", message=ODD),
    )
    offline.roll_up()


def csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
