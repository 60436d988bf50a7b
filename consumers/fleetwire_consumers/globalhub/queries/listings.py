"""Questions to the global hub. The answers are the public rows, in a stable order.

Each list takes a connection and `Filters`, and its docstring names its fields. The modules of
`questions` also have what is no list: counts, breakdowns, trends and timelines.
"""

from collections.abc import Callable

import sqlalchemy as sa

from fleetwire_consumers.globalhub.queries.compliance import list_compliance, list_policies
from fleetwire_consumers.globalhub.queries.events import list_events
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.fleet import list_alerts, list_clusters, list_hubs
from fleetwire_consumers.globalhub.queries.paging import Answer, Row
from fleetwire_consumers.globalhub.queries.past import list_changes
from fleetwire_consumers.globalhub.queries.provisioning import list_installs
from fleetwire_consumers.globalhub.queries.tasks import list_tasks
from fleetwire_consumers.globalhub.queries.workloads import (
    list_addons,
    list_applications,
    list_resources,
    list_upgrades,
)

LISTS: dict[str, Callable[[sa.Connection, Filters], Answer]] = {
    "hubs": list_hubs,
    "clusters": list_clusters,
    "policies": list_policies,
    "compliance": list_compliance,
    "events": list_events,
    "alerts": list_alerts,
    "resources": list_resources,
    "applications": list_applications,
    "upgrades": list_upgrades,
    "addons": list_addons,
    "installs": list_installs,
    "changes": list_changes,
    "tasks": list_tasks,
}

__all__ = [
    "LISTS",
    "Answer",
    "Row",
    "list_addons",
    "list_alerts",
    "list_applications",
    "list_changes",
    "list_clusters",
    "list_compliance",
    "list_events",
    "list_hubs",
    "list_installs",
    "list_policies",
    "list_resources",
    "list_tasks",
    "list_upgrades",
]
