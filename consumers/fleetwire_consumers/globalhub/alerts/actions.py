"""The rule runners' actions that need a person: those given up, and those that await approval."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.alerts.symptoms import Subject, Symptom, counted
from fleetwire_consumers.globalhub.queries.conditions import Query
from fleetwire_consumers.rules.store.tables import actions
from fleetwire_schemas.alerts import RESOLVED_REASON, AlertName

ALERTS = (AlertName.DELIVERY_FAILED, AlertName.ACTIONS_HELD)

_ERROR_CHARS = 1000
_NEEDS_APPROVAL = ("approval", "blastRadius")


def find(connection: sa.Connection) -> Iterator[Symptom]:
    yield from _given_up(connection)
    yield from _held(connection)


def _given_up(connection: sa.Connection) -> Iterator[Symptom]:
    key = actions.c["runner", "rule", "action"]
    failed_at = sa.func.coalesce(actions.c.failed_at, actions.c.fired_at)
    failed = _left_alone(connection, "failed")
    groups: Query = sa.select(*key, sa.func.count(), sa.func.min(failed_at)).where(failed)
    for runner, rule, action, count, first in connection.execute(groups.group_by(*key)).all():
        its = sa.select(actions.c.error).filter_by(runner=runner, rule=rule, action=action)
        last = its.where(failed).order_by(failed_at.desc(), actions.c.id.desc()).limit(1)
        error = (connection.scalar(last) or "no cause was given")[:_ERROR_CHARS]
        yield Symptom(
            Subject(AlertName.DELIVERY_FAILED, about=shlex.join([runner, rule, action])),
            datetime.fromtimestamp(first, UTC),
            f"The rule {rule!r} gave up {counted(count, f'{action} action')}: {error}",
            {"runner": runner, "rule": rule, "action": action, "count": count, "error": error},
            severity="critical",
        )


def _held(connection: sa.Connection) -> Iterator[Symptom]:
    key = actions.c["runner", "rule"]
    held_at = sa.func.coalesce(actions.c.held_at, actions.c.fired_at)
    held = _left_alone(connection, "held") & actions.c.held_for.in_(_NEEDS_APPROVAL)
    groups: Query = sa.select(*key, sa.func.count(), sa.func.min(held_at)).where(held)
    for runner, rule, count, first in connection.execute(groups.group_by(*key)).all():
        command = shlex.join(["fleetwire", "actions", "approve", "--name", runner, "--rule", rule])
        yield Symptom(
            Subject(AlertName.ACTIONS_HELD, about=shlex.join([runner, rule])),
            datetime.fromtimestamp(first, UTC),
            f"The rule {rule!r} holds {counted(count, 'action')} for approval: {command}",
            {"runner": runner, "rule": rule, "count": count, "command": command},
        )


def _left_alone(connection: sa.Connection, status: str) -> sa.ColumnElement[bool]:
    """Less those that the end of one of these alerts set off, which would open it for ever."""

    def mentions(word: str) -> sa.ColumnElement[bool]:
        text = sa.literal(f'"{word}"'.encode(), sa.LargeBinary)
        place: sa.ColumnElement[Any] = sa.func.instr(actions.c.events, text)
        if connection.dialect.name == "postgresql":
            place = sa.func.pg_catalog.position(actions.c.events, text)
        return place > 0

    is_an_echo = mentions(RESOLVED_REASON) & sa.or_(*map(mentions, ALERTS))
    return (actions.c.status == status) & actions.c.request.is_(None) & ~is_an_echo
