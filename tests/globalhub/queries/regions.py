"""A list that Fleetwire does not have: all that it takes to add one."""

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import clusters
from fleetwire_consumers.globalhub.queries.columns import select_as
from fleetwire_consumers.globalhub.queries.fleet import wanted_clusters
from fleetwire_consumers.globalhub.queries.listings import Listing
from fleetwire_consumers.globalhub.queries.paging import page

REGIONS = Listing(
    name="regions",
    title="Cloud regions",
    query=f"{__name__}:list_regions",
    filters="cloud",
    columns="region size",
    section="Clusters",
)


def list_regions(connection, filters):
    """region, size."""
    region = sa.func.coalesce(clusters.c.region, "unknown")  # a key is never null
    sizes = select_as(region=region, size=sa.func.count()).where(wanted_clusters(filters))
    grouped = sizes.group_by(region).subquery()
    key = [grouped.c.region]
    return page(connection, sa.select(grouped), filters, key=key, search=key)
