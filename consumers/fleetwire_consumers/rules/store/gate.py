"""Saves what the gate remembers, and reads what it goes by."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.rules.gate.concerns import Labels, Place
from fleetwire_consumers.rules.gate.gate import Gate
from fleetwire_consumers.rules.gate.passes import Passes, StepId
from fleetwire_consumers.rules.gate.storms import Storms
from fleetwire_consumers.rules.rulebook.schema import LONGEST_WAIT
from fleetwire_consumers.rules.store.tables import passes, runners
from fleetwire_consumers.storage import bulk, silences
from fleetwire_consumers.storage import tables as shared
from fleetwire_consumers.storage.columns import Json

_INVENTORY_SECONDS = 10.0
# A silence is only ever added or ended, so these two numbers change whenever one does.
_EDITION = sa.select(sa.func.count(), sa.func.count(shared.silences.c.ended_by))
_CLUSTERS = sa.table("clusters", sa.column("hub"), sa.column("name"), sa.column("labels", Json))
"""The global hub's, if it shares the database."""


def load(connection: sa.Connection, runner: str) -> tuple[Passes, Storms]:
    rows = connection.execute(sa.select(passes).filter_by(runner=runner).order_by("passed_at"))
    granted = (
        (StepId(row.ruleset, row.rule, row.action, row.occurrence), row.cluster, row.passed_at)
        for row in rows
    )
    storms = sa.select(runners.c.storms).filter_by(name=runner)
    return Passes(granted), Storms(connection.scalar(storms))


def save(connection: sa.Connection, runner: str, gate: Gate) -> None:
    rows = [
        {"runner": runner, **step._asdict(), "cluster": cluster, "passed_at": at}
        for (step, cluster), at in gate.passes.changes.items()
    ]
    bulk.upsert(connection, passes, rows)
    if gate.storms.changed:
        connection.execute(runners.update().filter_by(name=runner), {"storms": gate.storms.opened})
    gate.passes.changes.clear()
    gate.storms.changed = False


def rename(
    connection: sa.Connection,
    runner: str,
    rulesets: Mapping[str, str],
    rules: Mapping[tuple[str, str], str],
) -> None:
    """So that a new name does not empty a blast radius. Its arguments are as `jobs.rename`'s."""
    left, ours = passes.delete().filter_by(runner=runner), passes.update().filter_by(runner=runner)
    for (ruleset, rule), name in rules.items():
        connection.execute(left.filter_by(ruleset=ruleset, rule=name))
        connection.execute(ours.filter_by(ruleset=ruleset, rule=rule).values(rule=name))
    for ruleset, name in rulesets.items():
        connection.execute(left.filter_by(ruleset=name))
        connection.execute(ours.filter_by(ruleset=ruleset).values(ruleset=name))


def move(
    connection: sa.Connection,
    runner: str,
    ruleset: str,
    rule: str,
    action: str,
    occurrences: Mapping[int, int],
) -> None:
    """As `jobs.move`. The rows are written anew, since two may swap their keys."""
    its = passes.delete().filter_by(runner=runner, ruleset=ruleset, rule=rule, action=action)
    touched = passes.c.occurrence.in_([*occurrences, *occurrences.values()])
    rows = connection.execute(its.where(touched).returning(passes)).mappings().all()
    moved = [{**row, "occurrence": occurrences.get(row["occurrence"], -1)} for row in rows]
    bulk.insert_new(connection, passes, [row for row in moved if row["occurrence"] >= 0])


def prune(connection: sa.Connection, runner: str) -> None:
    old = passes.c.passed_at < time.time() - LONGEST_WAIT
    connection.execute(passes.delete().filter_by(runner=runner).where(old))


def forget(connection: sa.Connection, runner: str) -> None:
    connection.execute(passes.delete().filter_by(runner=runner))


class SilenceReader:
    """Keeps a gate's silences up to date, at the cost of one small query."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._edition: tuple[int, ...] = (0, 0)
        self._inventory_at = 0.0

    def read(self, connection: sa.Connection) -> bool:
        """Whether they have changed."""
        edition, now, gate = tuple(connection.execute(_EDITION).one()), time.time(), self._gate
        if has_changed := edition != self._edition:
            since = datetime.fromtimestamp(now - LONGEST_WAIT, UTC)
            gate.silences, self._edition = silences.load(connection, since), edition
        is_old = now >= self._inventory_at + _INVENTORY_SECONDS
        selecting = [each.ends_at.timestamp() for each in gate.silences if each.selector]
        if selecting and (has_changed or (is_old and now < max(selecting))):
            gate.inventory, self._inventory_at = inventory(connection), now
        return has_changed


def inventory(connection: sa.Connection) -> dict[Place, Labels]:
    if not sa.inspect(connection).has_table("global_hub"):
        return {}
    return {(hub, name): labels for hub, name, labels in connection.execute(sa.select(_CLUSTERS))}
