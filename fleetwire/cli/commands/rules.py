"""`fleetwire rules`"""

import json
import math
import os
import sys
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fleetwire.cli import options
from fleetwire.cli.actor import at_the_database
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
    chosen,
    plugin_folders,
    runner_name,
    tell_of_unread,
    vault_of,
)
from fleetwire.cli.rules_explain import explain
from fleetwire.cli.rules_trigger import trigger
from fleetwire_runtime.documents.dialects import VAULT_HEADER
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.logs import concealed
from fleetwire_runtime.shutdown import stop_on_signals
from fleetwire_runtime.text import one_line
from fleetwire_runtime.tuning import tune_process
from fleetwire_schemas.cloudevent import format_time
from fleetwire_schemas.topics import EVENTS_PREFIX

if TYPE_CHECKING:
    from fleetwire_consumers.rules.engine.match import Match

_FIRING = ("time", "ruleset", "rule", "hub", "cluster", "actions")
_RUNNER = (
    "name",
    "active",
    "lastActiveAt",
    "waiting",
    "orphaned",
    "queuedActions",
    "heldActions",
    "failedActions",
    "expiresAt",
)


class Strategy(StrEnum):
    SEQUENTIAL = "sequential"
    PARALLEL = "parallel"


def register(app: typer.Typer) -> None:
    rules = typer.Typer(help="Run, check and test ansible-rulebook files.", no_args_is_help=True)
    rules.command()(run)
    rules.command()(check)
    rules.command("test")(run_tests)
    rules.command()(explain)
    rules.command()(replay)
    rules.command()(trigger)
    rules.command("runners")(list_runners)
    rules.command()(forget)
    app.add_typer(rules, name="rules")


def run(
    path: Rulebook = None,
    rulebook: RulebookFlag = None,
    kafka: options.Kafka = None,
    kafka_config: options.KafkaConfig = None,
    schema_registry: options.SchemaRegistry = None,
    db: options.Database = options.DEFAULT_DATABASE,
    vars_file: Vars = None,
    env_vars: EnvVars = None,
    vault_password_file: VaultPasswordFile = None,
    vault_id: VaultIds = None,
    ask_vault_pass: AskVaultPass = False,
    source_dir: SourceDir = None,
    filter_dir: FilterDir = None,
    inventory: Annotated[
        Path | None,
        typer.Option(
            "--inventory",
            "-i",
            metavar="PATH",
            help="For playbooks: a path, or fleetwire-inventory.",
        ),
    ] = None,
    once: options.Once = False,
    from_beginning: options.FromBeginning = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print each firing as JSON; run and save nothing.")
    ] = False,
    listen: options.Listen = None,
    name: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="What the state is kept under; else the file's name."),
    ] = None,
    execution_strategy: Annotated[
        Strategy, typer.Option(case_sensitive=False, help="For a ruleset that names none.")
    ] = Strategy.SEQUENTIAL,
    max_concurrent_actions: Annotated[
        int, typer.Option("--max-concurrent-actions", "-m", min=1, max=1000, metavar="N")
    ] = 25,
    max_waiting: Annotated[
        int, typer.Option(min=1, metavar="N", help="Events or groups that one rule may hold.")
    ] = 50_000,
    shutdown_delay: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="For a shutdown action with no delay.")
    ] = 60,
    retention: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="How long firings, failed actions and dead letters are kept, or forever.",
        ),
    ] = "30d",
    controller_url: Annotated[str | None, typer.Option(metavar="URL", help="AAP or AWX.")] = None,
    controller_token: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    controller_username: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    controller_password: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    controller_ssl_verify: Annotated[str | None, typer.Option(metavar="yes|no|FILE")] = None,
    events_prefix: options.EventsPrefix = EVENTS_PREFIX,
    _hot_reload: Annotated[bool, typer.Option("--hot-reload", hidden=True)] = False,  # always on
) -> None:
    """Run a rulebook, with its state and its queued actions in a database."""
    from fleetwire.inventory import for_rules
    from fleetwire_consumers.rules.actions import Environment
    from fleetwire_consumers.rules.runner import Runner
    from fleetwire_consumers.rules.settings import RunnerSettings
    from fleetwire_runtime.kafka import KafkaSettings
    from fleetwire_runtime.probes import Address, serve_probes

    vault = vault_of(vault_password_file, vault_id, ask_vault_pass)  # while Ctrl-C ends a prompt
    tune_process()
    stop = stop_on_signals()
    address = options.parsed("--listen", listen, Address.parse)
    file = chosen(path, rulebook)
    inventory = for_rules.located(inventory)
    environment = Environment(
        inventory=inventory,
        inventory_variables=for_rules.variables_for(inventory, db),
        controller_url=controller_url or os.getenv("EDA_CONTROLLER_URL"),
        controller_token=controller_token or os.getenv("EDA_CONTROLLER_TOKEN"),
        controller_username=controller_username or os.getenv("EDA_CONTROLLER_USERNAME"),
        controller_password=controller_password or os.getenv("EDA_CONTROLLER_PASSWORD"),
        controller_ssl_verify=controller_ssl_verify or os.getenv("EDA_CONTROLLER_SSL_VERIFY", True),
    )
    settings = RunnerSettings(
        rulebook=file,
        database=db,
        kafka=KafkaSettings(kafka, kafka_config, schema_registry=schema_registry),
        name=runner_name(name, file),
        vars_file=vars_file,
        env_vars=options.each_of(env_vars),
        vault=vault,
        plugins=plugin_folders(source_dir, filter_dir),
        environment=environment,
        once=once,
        from_beginning=from_beginning,
        dry_run=dry_run,
        execution_strategy=execution_strategy,
        max_concurrent_actions=max_concurrent_actions,
        max_waiting=max_waiting,
        shutdown_delay=shutdown_delay,
        retention=_retention(retention),
        events_prefix=events_prefix,
    )
    runner = Runner(settings, _print_firing) if dry_run else Runner(settings)
    with serve_probes(address, runner.problems):
        runner.run(stop)


def check(
    path: Rulebook = None,
    rulebook: RulebookFlag = None,
    vars_file: Vars = None,
    env_vars: EnvVars = None,
    vault_password_file: VaultPasswordFile = None,
    vault_id: VaultIds = None,
    ask_vault_pass: AskVaultPass = False,
    source_dir: SourceDir = None,
    filter_dir: FilterDir = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")] = False,
) -> None:
    """Find mistakes in a rulebook, with no server."""
    from fleetwire_consumers.rules.rulebook.lint import warnings
    from fleetwire_consumers.rules.rulebook.loader import load_rulebook
    from fleetwire_consumers.rules.rulebook.portability import notes
    from fleetwire_consumers.rules.rulebook.variables import read_variables

    vault = vault_of(vault_password_file, vault_id, ask_vault_pass, required=False)
    variables = read_variables(vars_file, options.each_of(env_vars), vault)
    loaded = load_rulebook(
        vault.read(chosen(path, rulebook)), variables, plugin_folders(source_dir, filter_dir)
    )
    # A warning that quotes encrypted text is about a value that is not known.
    found = [vault.conceal(it) for it in dict.fromkeys(warnings(loaded)) if VAULT_HEADER not in it]
    for warning in found:
        print(warning.replace(": ", ": warning: ", 1))
    for note in notes(loaded):
        print(vault.conceal(note))
    tell_of_unread(vault)
    rules = sum(len(ruleset.rules) for ruleset in loaded.rulesets.values())
    print(f"{loaded.path} loads. Rules: {rules}. Warnings: {len(found)}.", file=sys.stderr)
    if strict and found:
        raise typer.Exit(1)


def run_tests(
    cases: Annotated[list[Path], typer.Argument(metavar="CASE...", help="Files, or folders.")],
    vars_file: Vars = None,
    env_vars: EnvVars = None,
    vault_password_file: VaultPasswordFile = None,
    vault_id: VaultIds = None,
    ask_vault_pass: AskVaultPass = False,
    source_dir: SourceDir = None,
    filter_dir: FilterDir = None,
    output: Output = OutputFormat.TABLE,
) -> None:
    """Run test cases on a virtual clock. No action is run. Exit 1 if a case fails."""
    from fleetwire_consumers.rules.cases import run_cases
    from fleetwire_consumers.rules.rulebook.variables import read_variables

    vault = vault_of(vault_password_file, vault_id, ask_vault_pass, required=False)
    variables = read_variables(vars_file, options.each_of(env_vars), vault)
    results = list(run_cases(cases, variables, vault, plugin_folders(source_dir, filter_dir)))
    results = vault.conceal(results)
    tell_of_unread(vault)
    held = ["held"] if any("held" in result for result in results) else []
    show(
        results,
        output,
        ["name", "passed", "message", *held],
        table=["name", "passed", *held, "message"],
    )
    for result in results:
        for warning in result.get("warnings", ()):
            print(one_line(f"{result['name']}: warning: {warning}"), file=sys.stderr)
    if failed := sum(result["passed"] is False for result in results):
        raise Failure(f"{failed} of {len(results)} cases failed")


def replay(
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="Where in Kafka to begin: 7d, yesterday.")
    ],
    path: Rulebook = None,
    rulebook: RulebookFlag = None,
    kafka: options.Kafka = None,
    kafka_config: options.KafkaConfig = None,
    schema_registry: options.SchemaRegistry = None,
    vars_file: Vars = None,
    env_vars: EnvVars = None,
    vault_password_file: VaultPasswordFile = None,
    vault_id: VaultIds = None,
    ask_vault_pass: AskVaultPass = False,
    source_dir: SourceDir = None,
    filter_dir: FilterDir = None,
    output: Output = OutputFormat.TABLE,
    events_prefix: options.EventsPrefix = EVENTS_PREFIX,
    _db: Annotated[str, typer.Option("--db", hidden=True)] = "",  # so a run's flags can be reused
) -> None:
    """Show what a rulebook would have done. Nothing is run or saved."""
    from fleetwire_consumers.rules.runner import Runner
    from fleetwire_consumers.rules.settings import RunnerSettings
    from fleetwire_runtime.kafka import KafkaSettings

    start = options.moment("--since", since)
    if start > datetime.now(UTC):
        raise UsageError(f"--since: {since!r} is in the future")
    settings = RunnerSettings(
        rulebook=chosen(path, rulebook),
        kafka=KafkaSettings(kafka, kafka_config, schema_registry=schema_registry),
        vars_file=vars_file,
        env_vars=options.each_of(env_vars),
        vault=vault_of(vault_password_file, vault_id, ask_vault_pass),
        plugins=plugin_folders(source_dir, filter_dir),
        once=True,
        from_beginning=True,
        since=start.timestamp(),
        dry_run=True,
        events_prefix=events_prefix,
    )
    rows: list[dict[str, Any]] = []
    Runner(settings, lambda match: rows.append(_described(match))).run(stop_on_signals())
    rows.sort(key=lambda row: row["time"])
    show(rows, output, [*_FIRING, "events"], table=_FIRING, empty="No rule would have fired.")


def list_runners(
    db: options.Database = options.DEFAULT_DATABASE, output: Output = OutputFormat.TABLE
) -> None:
    """Show the runners that have state in the database."""
    from fleetwire_consumers.rules.store import runners, tables

    with tables.opened(db) as database:
        rows = runners.listing(database)
    show(rows, output, _RUNNER, empty="No runner has state in this database.")


def forget(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As `rules runners` shows it.")],
    db: options.Database = options.DEFAULT_DATABASE,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it has queued or failed actions.")
    ] = False,
    reason: options.Reason = None,
) -> None:
    """Drop all that is kept for a retired runner. An active one is refused."""
    from fleetwire_consumers.rules.store import runners, tables

    if not name.isprintable():
        raise UsageError(f"{name!r} is not a runner's name")
    with tables.opened(db) as database:
        waiting, actions, letters = runners.forget(
            database, name, at_the_database(), options.reason(reason), with_actions=force
        )
    counts = f"Waiting: {waiting}. Actions: {actions}. Dead letters: {letters}."
    print(f"Forgot {name}. {counts}", file=sys.stderr)


def _retention(text: str) -> float:
    kept = options.retention(text)
    return kept.total_seconds() if kept else math.inf


def _described(match: "Match") -> dict[str, Any]:
    return {
        "time": datetime.fromtimestamp(match.time, UTC),
        "ruleset": match.ruleset,
        "rule": match.rule,
        "hub": match.hub,
        "cluster": match.cluster,
        "actions": match.rehearsed,
        "events": concealed(match.events),
    }


def _print_firing(match: "Match") -> None:
    print(json.dumps(_described(match), default=format_time), flush=True)
