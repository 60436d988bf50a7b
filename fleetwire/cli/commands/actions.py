"""`fleetwire actions`"""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fleetwire.cli import lists, options
from fleetwire.cli.actor import actor
from fleetwire.cli.filter_flags import filter_flags, filters_of
from fleetwire.cli.output import Output, OutputFormat
from fleetwire_consumers.globalhub.queries.filters import word_of
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.text import did_you_mean, one_line

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from fleetwire_consumers.rules.store.requests import Decision, RequestResult

Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", min=1, max=2**63 - 1)]
Name = Annotated[str | None, typer.Option(metavar="TEXT", help="Only this runner's.")]
Rule = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="All that this rule has waiting. Repeatable."),
]
AllFailed = Annotated[bool, typer.Option("--all", help="Every failed action.")]
AllHeld = Annotated[bool, typer.Option("--all", help="Every action that waits for an approval.")]

_WHEN = "An active runner takes them within seconds; any other, at its next run."


def register(app: typer.Typer) -> None:
    actions = typer.Typer(help="The rules' actions that are not done.", no_args_is_help=True)
    actions.command("list")(list_actions)
    for command in (approve, reject, retry, drop):
        actions.command()(command)
    app.add_typer(actions, name="actions")


@filter_flags(["selector", "hub", "cluster", "rule", "status"])
def list_actions(
    context: typer.Context,
    db: options.Database = options.DEFAULT_DATABASE,
    server: options.Server = None,
    token_file: options.TokenFile = None,
    server_ca: options.ServerCa = None,
    name: Name = None,
    *,
    failed: Annotated[bool, typer.Option("--failed", help="Only the failed ones.")] = False,
    held: Annotated[bool, typer.Option("--held", help="Only the held ones.")] = False,
    output: Output = OutputFormat.TABLE,
    **flags: Any,
) -> None:
    """Show the actions that are not done. JSON, YAML and CSV hold their events too."""
    listing, filters = LISTS["actions"], filters_of(flags)
    for status in filters.statuses:
        options.parsed("--status", status, partial(word_of, listing.statuses))
    statuses = [*filters.statuses, *["failed"] * failed, *["held"] * held]
    filters = replace(filters, statuses=statuses, runners=[name] if name and _checked(name) else ())
    # `retry` and `drop` act on the default file if it is there, so that is what must be listed.
    is_local = Path(db).is_file() and not lists.is_typed(context, "server")
    server = None if is_local else lists.server_for_decisions(context)
    answer = lists.ask(context, listing, filters, server)
    if name and not answer.rows and not server:
        _hint_at_the_runners(db, name)
    lists.print_answer(
        listing, answer, output, empty="No action is held, has failed or is waiting."
    )


def approve(
    context: typer.Context,
    ids: Ids = None,
    rule: Rule = None,
    every: AllHeld = False,
    reason: options.Reason = None,
    db: options.Database = options.DEFAULT_DATABASE,
    server: options.ReadOnlyServer = None,
    name: Name = None,
) -> None:
    """Let held actions run, as `actions list` shows them. A silence still holds them."""
    from fleetwire_consumers.rules.store import requests

    lists.refuse_a_server(context)
    if _decide_on_held("approve", requests.approve, _decision(ids, name, reason, rule), every, db):
        print(_WHEN, file=sys.stderr)


def reject(
    context: typer.Context,
    ids: Ids = None,
    rule: Rule = None,
    every: AllHeld = False,
    reason: options.Reason = None,
    db: options.Database = options.DEFAULT_DATABASE,
    server: options.ReadOnlyServer = None,
    name: Name = None,
) -> None:
    """Give held actions up for good. `get firings` keeps the decision."""
    from fleetwire_consumers.rules.store import requests

    lists.refuse_a_server(context)
    _decide_on_held("reject", requests.reject, _decision(ids, name, reason, rule), every, db)


def retry(
    ids: Ids = None,
    db: options.Database = options.DEFAULT_DATABASE,
    name: Name = None,
    every: AllFailed = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also those that a later action has overtaken.")
    ] = False,
    reason: options.Reason = None,
) -> None:
    """Run actions again, by the rulebook as it is now. With no ID, every failed one."""
    from fleetwire_consumers.rules.store import requests

    _check_choice(ids, every)
    queued, refused = _ask(partial(requests.retry, force=force), _decision(ids, name, reason), db)
    if queued:
        print(f"Queued {len(queued)} again. {_WHEN}", file=sys.stderr)
    elif not refused:
        print("No action has failed.", file=sys.stderr)
    for number, why in refused.items():
        print(one_line(f"Action {number} is {why}."), file=sys.stderr)
    if any(why.startswith("held") for why in refused.values()):
        raise Failure("a retry does not release a held action; see `actions approve`")
    if refused:
        left = f"Left {len(refused)} in the list, since a retry could undo later work"
        advice = "`actions drop` gives them up, and --force runs them all the same"
        if ids:
            raise Failure(f"{left.lower()}; {advice}")
        print(f"{left}; {advice}.", file=sys.stderr)


def drop(
    ids: Ids = None,
    db: options.Database = options.DEFAULT_DATABASE,
    name: Name = None,
    every: AllFailed = False,
    reason: options.Reason = None,
) -> None:
    """Give actions up for good."""
    from fleetwire_consumers.rules.store import requests

    _check_choice(ids, every)
    if not ids and not every:
        raise UsageError("name the actions to drop by their ids, or say --all for every failed one")
    dropped = _ask(requests.drop, _decision(ids, name, reason), db).taken
    print(f"Dropped {len(dropped)}.", file=sys.stderr)


_Request = Callable[["Connection", "Decision"], "RequestResult"]


def _decide_on_held(
    verb: str, request: _Request, decision: "Decision", every: bool, db: str
) -> int:
    """All of them or none, so that a mistyped id decides nothing."""
    if "" in decision.rules or bool(decision.ids) + bool(decision.rules or every) != 1:
        raise UsageError(f"name the actions to {verb} by their ids, by --rule, or say --all")

    def strictly(connection: "Connection", decision: "Decision") -> "RequestResult":
        from fleetwire_consumers.rules.store import jobs

        result = request(connection, decision)
        refusals = [f"action {number} is {why}" for number, why in result.refused.items()]
        if refusals and decision.ids:
            raise Failure(one_line(f"{'; '.join(refusals)}. Nothing was decided"))
        asking = jobs.rules_that_ask(connection)
        for rule in set(decision.rules) - {*asking, *(job.rule for job in result.taken)}:
            if others := [*asking, *(job.rule for job in result.taken)]:
                hint = did_you_mean(rule, others) or f" These have: {', '.join(sorted({*others}))}."
                raise Failure(one_line(f"no action of {rule!r} waits for approval.{hint}"))
        return result

    taken, refused = _ask(strictly, decision, db)
    past = f"{verb.capitalize().removesuffix('e')}ed"
    for (rule, action), count in Counter((job.rule, job.action) for job in taken).items():
        named = f"the {action} of the rule {rule!r}"
        where = f" for {taken[0].cluster}" if len(taken) == 1 and taken[0].cluster else ""
        said = f"{named}{where}" if count == 1 else f"{count:,} actions: {named}"
        print(one_line(f"{past} {said}."), file=sys.stderr)
    for why, count in Counter(refused.values()).items():
        print(one_line(f"Left {count}, as each is {why}."), file=sys.stderr)
    if not (taken or refused):
        print("No action waits for an approval.", file=sys.stderr)
    return len(taken)


def _check_choice(ids: list[int] | None, every: bool) -> None:
    if ids and every:
        raise UsageError("give ids or --all, not both")


def _checked(name: str | None, flag: str = "--name", whose: str = "runner") -> str | None:
    if name and not name.isprintable():
        raise UsageError(f"{flag}: {name!r} is not a {whose}'s name")
    return name


def _decision(
    ids: list[int] | None, name: str | None, reason: str | None, rules: list[str] | None = None
) -> "Decision":
    from fleetwire_consumers.rules.store.requests import Decision

    return Decision(
        actor=actor(),
        reason=options.reason(reason),
        ids=ids or (),
        runner=_checked(name),
        rules=[_checked(each, "--rule", "rule") or "" for each in rules or ()],
    )


def _ask(request: _Request, decision: "Decision", db: str) -> "RequestResult":
    from fleetwire_consumers.rules.store import tables

    if decision.runner:
        _hint_at_the_runners(db, decision.runner)
    with tables.opened(db) as database, database.writing() as connection:
        result = request(connection, decision)
        found = {*(job.id for job in result.taken), *result.refused}
        if missing := sorted(set(decision.ids) - found):
            ids = ", ".join(map(str, missing))
            raise Failure(
                f"there is no action with the id {ids}; `get firings` has those that ended"
            )
    return result


def _hint_at_the_runners(db: str, name: str) -> None:
    from fleetwire_consumers.rules.store import runners, tables

    with tables.opened(db) as database, database.reading() as connection:
        known = runners.names(connection)
    if known and name not in known:
        hint = f"There is no runner {name!r}. This database has: {', '.join(known)}."
        print(one_line(hint), file=sys.stderr)
