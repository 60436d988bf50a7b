"""What `fleetwire hubs replace` has said. The global hub and the rule runner both follow it."""

import sqlalchemy as sa

from fleetwire_consumers.storage.tables import hub_successors
from fleetwire_runtime.errors import Failure


def load(connection: sa.Connection) -> dict[str, str]:
    """By each hub that was replaced, the one that has its place today."""
    return dict(connection.execute(sa.select(*hub_successors.c["hub", "successor"])).all())


def declare(connection: sa.Connection, old: str, new: str) -> None:
    """`new` also succeeds those that `old` did. If it was replaced itself, it is no longer."""
    connection.execute(hub_successors.delete().where(hub_successors.c.hub.in_([old, new])))
    connection.execute(hub_successors.update().filter_by(successor=old).values(successor=new))
    connection.execute(hub_successors.insert(), {"hub": old, "successor": new})


def withdraw(connection: sa.Connection, hub: str) -> str:
    """Returns the hub that had its place."""
    deletion = hub_successors.delete().filter_by(hub=hub).returning(hub_successors.c.successor)
    if (successor := connection.scalar(deletion)) is None:
        raise Failure(f"no hub has replaced {hub}")
    return str(successor)
