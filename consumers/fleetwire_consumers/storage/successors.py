"""What `fleetwire hubs replace` has said. The global hub and the rule runner both follow it."""

import sqlalchemy as sa

from fleetwire_consumers.storage.tables import hub_successors


def load(connection: sa.Connection) -> dict[str, str]:
    """By each hub that was replaced, the one that has its place today."""
    return dict(connection.execute(sa.select(*hub_successors.c["hub", "successor"])).all())


def declare(connection: sa.Connection, old: str, new: str) -> None:
    """`new` also succeeds those that `old` did. If it was replaced itself, it is no longer."""
    connection.execute(hub_successors.delete().where(hub_successors.c.hub.in_([old, new])))
    connection.execute(hub_successors.update().filter_by(successor=old).values(successor=new))
    connection.execute(hub_successors.insert(), {"hub": old, "successor": new})
