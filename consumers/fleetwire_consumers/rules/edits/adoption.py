"""Makes a rulebook the runner's own in the database, before it runs."""

import time
from typing import NamedTuple

from fleetwire_consumers.rules.edits import steps
from fleetwire_consumers.rules.edits.handover import Handover, name_consumers
from fleetwire_consumers.rules.edits.snapshot import RulebookSnapshot
from fleetwire_consumers.rules.engine.successors import Successors
from fleetwire_consumers.rules.plan import Plan
from fleetwire_consumers.rules.store import gate, jobs, memory, runners
from fleetwire_consumers.rules.store.lease import RunnerLease
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

_LONGEST_KEEP = 30 * 86400


class Adopted(NamedTuple):
    snapshot: RulebookSnapshot
    consumers: list[str]
    """For each of the plan's connections."""


def adopt(
    database: Database, lease: RunnerLease, plan: Plan, retention: float, successors: Successors
) -> Adopted:
    """One transaction, so the stored state always goes with the stored snapshot."""
    runner = lease.name
    with database.writing() as connection:
        lease.fence(connection)
        old = runners.load(connection, runner, "outline", RulebookSnapshot)
        before = {
            (state_id, key): value for state_id, key, value in memory.load(connection, runner)
        }
        keep = min(retention, _LONGEST_KEEP)
        handover = Handover(old, plan, before, time.time(), keep, successors)
        after = handover.saved()
        changed = {at: value for at, value in after.items() if value != before.get(at)}
        memory.write(connection, runner, dict.fromkeys(before.keys() - after.keys()) | changed)
        jobs.rename(connection, runner, handover.rulesets, handover.rules)
        gate.rename(connection, runner, handover.rulesets, handover.rules)
        namesakes = steps.namesakes_of(plan.rulebook)
        were = runners.load(connection, runner, "steps", list[steps.Namesakes], empty=())
        for moved in steps.moves(were, namesakes, handover.rulesets, handover.rules):
            jobs.move(connection, runner, *moved)
            gate.move(connection, runner, *moved)
        consumers = name_consumers(handover.snapshot, plan, runner)
        runners.save(
            connection, runner, outline=handover.snapshot, steps=namesakes, retention=retention
        )
    for was, name in handover.rulesets.items():
        log.info("a ruleset was renamed, and keeps its state", was=was, ruleset=name)
    for (ruleset, was), name in handover.rules.items():
        log.info("a rule was renamed, and keeps its state", ruleset=ruleset, was=was, rule=name)
    return Adopted(handover.snapshot, consumers)
