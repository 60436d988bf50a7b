"""`fleetwire rules trigger`"""

import json
import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fleetwire.cli import lists, options, rulebook_flags
from fleetwire.cli.actor import actor, at_the_database
from fleetwire.cli.filter_flags import filter_flags, filters_of
from fleetwire.cli.output import Output, OutputFormat, show
from fleetwire.cli.rulebook_flags import (
    AskVaultPass,
    EnvVars,
    FilterDir,
    Rulebook,
    RulebookFlag,
    SourceDir,
    Vars,
    VaultIds,
    VaultPasswordFile,
    plugin_folders,
    vault_of,
)
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.text import one_line

if TYPE_CHECKING:
    from fleetwire_consumers.rules.engine.match import Match

_COLUMNS = ("hub", "cluster", "action", "would", "heldFor", "because", "error", "arguments")


@filter_flags(["selector", "hub", "cluster"], acts=True)
def trigger(
    context: typer.Context,
    rule: Annotated[str, typer.Option(metavar="NAME", help="The rule whose actions are to run.")],
    path: Rulebook = None,
    rulebook: RulebookFlag = None,
    ruleset: Annotated[
        str | None, typer.Option(metavar="NAME", help="If several have a rule of that name.")
    ] = None,
    *,
    every: Annotated[bool, typer.Option("--all", help="Every cluster.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show it.")] = False,
    reason: options.Reason = None,
    db: options.Database = options.DEFAULT_DATABASE,
    server: Annotated[str | None, typer.Option(hidden=True)] = None,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The runner's; else the file's name.")
    ] = None,
    vars_file: Vars = None,
    env_vars: EnvVars = None,
    vault_password_file: VaultPasswordFile = None,
    vault_id: VaultIds = None,
    ask_vault_pass: AskVaultPass = False,
    source_dir: SourceDir = None,
    filter_dir: FilterDir = None,
    output: Output = OutputFormat.TABLE,
    **flags: Any,
) -> None:
    """Show what one rule would do for these clusters, then queue that for its runner's gate."""
    from fleetwire_consumers.globalhub.queries import targets
    from fleetwire_consumers.rules.rulebook.loader import load_rulebook
    from fleetwire_consumers.rules.rulebook.variables import read_variables
    from fleetwire_consumers.rules.store import runners, tables
    from fleetwire_consumers.rules.trigger import Trigger
    from fleetwire_consumers.storage import audit_log

    if lists.server_for_decisions(context):  # else it could land in a stray file
        raise UsageError("a server is named, but has no rulebook; give its database with --db")
    file, filters = rulebook_flags.chosen(path, rulebook), filters_of(flags)
    if bool(filters.selector or filters.hubs or filters.clusters) == every:
        raise UsageError("pick clusters with -l, --hub or --cluster, or else say --all")
    runner, why = rulebook_flags.runner_name(name, file), options.reason(reason)
    vault = vault_of(vault_password_file, vault_id, ask_vault_pass)
    loaded = load_rulebook(
        vault.read(file),
        read_variables(vars_file, options.each_of(env_vars), vault),
        plugin_folders(source_dir, filter_dir),
    )
    by_hand = Trigger(loaded, runner, rule, ruleset)
    message = f"{actor()} triggered the rule {rule!r}" + (f": {why}" if why else "")
    with tables.opened(db) as database:
        with database.reading() as connection:
            picked = targets.pick(connection, filters)
            matches = by_hand.rehearse(connection, picked, message)
            known = runners.names(connection)
        if name and known and runner not in known:
            raise Failure(f"there is no runner {name!r}; this database has: {', '.join(known)}")
        _show(matches, len(picked), output)
        names = {each[field] for each in picked for field in ("clusterName", "clusterId")}
        if missing := [each for each in filters.clusters if each not in names]:
            _say(f"Not among the clusters that have joined and fit: {', '.join(missing)}.")
        if runner not in known:
            _say(f"This database has no runner {runner!r} yet; another name needs --name.")
        if dry_run or not matches:
            return
        if not (yes or _agrees()):
            raise Failure("nothing was queued; --yes queues it without asking")
        with database.writing() as connection:
            by_hand.queue(connection, matches, actor())
            done = f"Triggered the rule {rule!r} of the runner {runner!r}."
            entries = (
                audit_log.Entry("trigger", "rule", rule, done, each.hub, each.cluster)
                for each in matches
            )
            audit_log.record(connection, at_the_database(), why, *entries)
    _say(f"Queued for the runner {runner!r}. `fleetwire get firings` tells what becomes of it.")


def _show(matches: "list[Match]", picked: int, output: OutputFormat) -> None:
    rows = [
        {"hub": match.hub, "cluster": match.cluster, "would": _outcome(step), **step}
        for match in matches
        for step in match.rehearsed
    ]
    shown = [row | {"details": _details(row)} for row in rows]
    table = ("hub", "cluster", "action", "would", "details")
    empty = (
        "The rule is for none of these clusters." if picked else "No cluster that has joined fits."
    )
    show(
        shown if output is OutputFormat.TABLE else rows, output, _COLUMNS, table=table, empty=empty
    )
    if left_out := picked - len(matches):
        _say(f"Left out by the rule's own condition: {left_out:,} of {picked:,} clusters.")
    if rows:
        counts = Counter(row["would"] for row in rows).items()
        said = ", ".join(f"{count:,} would {outcome}" for outcome, count in counts)
        _say(f"Clusters: {len(matches):,}. Of their actions, {said}.")


def _outcome(step: dict[str, Any]) -> str:
    words = {"error": "fail", "skipped": "be skipped", "heldFor": "be held"}
    return next((word for key, word in words.items() if key in step), "run")


def _details(row: dict[str, Any]) -> str:
    arguments = row.get("error") or json.dumps(row["arguments"], ensure_ascii=False)
    return f"{row['because']}; {arguments}" if "because" in row else str(arguments)


def _agrees() -> bool:
    print("Queue them? [y/N] ", end="", file=sys.stderr, flush=True)
    return bool(sys.stdin) and sys.stdin.readline().strip().lower() in ("y", "yes")


def _say(text: str) -> None:
    print(one_line(text), file=sys.stderr)
