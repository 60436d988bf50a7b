"""Who has taken an alert on."""

from collections.abc import Iterable
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import kv_store, locks, values
from fleetwire_consumers.globalhub.db.tables import alerts
from fleetwire_consumers.storage import bulk
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.text import one_line


def acknowledge(
    connection: sa.Connection, ids: Iterable[str], actor: str, reason: str | None = None
) -> dict[str, str | None]:
    """All or none. It takes the place of an earlier one: returns, by id, whose that was."""
    locks.lock_jobs(connection)  # the evaluation writes whole rows
    wanted = sorted({one_line(each).lower() for each in ids})
    named = bulk.among(connection, alerts.c.id, wanted)
    query = sa.select(*alerts.c["id", "resolved_at", "acknowledged_by"]).where(named)
    found = {row.id: row for row in connection.execute(query)}
    for each in wanted:
        if each not in found:
            raise Failure(f"there is no alert with the id {each!r}; see `fleetwire get alerts`")
        if found[each].resolved_at:
            raise Failure(f"the alert {each} has resolved, so none was acknowledged")
    decision = {
        "acknowledged_by": actor,
        "acknowledged_at": datetime.now(UTC),
        "acknowledged_reason": values.text(one_line(reason or "")) or None,
    }
    connection.execute(alerts.update().where(named), decision)
    kv_store.count_up(connection, kv_store.ALERT_CHANGES)
    return {each: found[each].acknowledged_by for each in wanted}
