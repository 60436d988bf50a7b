"""`fleetwire doctor`"""

import os
from collections import Counter
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated

import typer

from fleetwire.cli import options, to_flags
from fleetwire.cli.output import Output, OutputFormat, show
from fleetwire.doctor.findings import CheckStatus, Finding, Role
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.text import one_line
from fleetwire_schemas.alerts import ALERTS_TOPIC
from fleetwire_schemas.fleet import FLEET_TOPIC
from fleetwire_schemas.topics import EVENTS_PREFIX, STATE_PREFIX, TASKS_PREFIX, Topics, is_hub_name

_EXPORT = "As given to export"
_SERVE = "As given to serve"
_COLOURS = {CheckStatus.OK: "green", CheckStatus.WARNING: "yellow", CheckStatus.FAILED: "red"}


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def _as(panel: str, help: str, *flags: str, metavar: str | None = None) -> object:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


def doctor(
    kafka: options.Kafka = None,
    kafka_config: options.KafkaConfig = None,
    role: Annotated[
        Role | None,
        typer.Option(
            case_sensitive=False,
            help="Whose Kafka rights. By default export with --hub, serve with --db, else read.",
        ),
    ] = None,
    output: Output = OutputFormat.TABLE,
    events_prefix: options.EventsPrefix = EVENTS_PREFIX,
    state_prefix: options.StatePrefix = STATE_PREFIX,
    tasks_prefix: options.TasksPrefix = TASKS_PREFIX,
    hub: Annotated[str | None, _as(_EXPORT, "The hub's name.", metavar="NAME")] = None,
    kubeconfig: Annotated[Path | None, _as(_EXPORT, "The hub's.", metavar="FILE")] = None,
    context: Annotated[str | None, _as(_EXPORT, "A kubeconfig context.", metavar="NAME")] = None,
    kind: Annotated[
        list[str] | None, _as(_EXPORT, "Only this kind. Repeatable.", metavar="KIND")
    ] = None,
    watch: options.Watch = None,
    kubernetes_events: options.KubernetesEvents = False,
    allow_tasks: Annotated[
        list[str] | None,
        _as(_EXPORT, "Check these too. Repeatable.", metavar="KIND:NAMESPACE[:VERBS]"),
    ] = None,
    leader_elect: Annotated[bool, _as(_EXPORT, "Check the Lease.", "--leader-elect")] = False,
    lease_namespace: Annotated[str | None, _as(_EXPORT, "Else our own.", metavar="NAME")] = None,
    no_transactions: Annotated[bool, _as(_EXPORT, "Check none.", "--no-transactions")] = False,
    ledger: Annotated[Path | None, _as(_EXPORT, "With --to.", metavar="FILE")] = None,
    to: to_flags.Url = None,
    to_token_file: to_flags.TokenFile = None,
    to_ca: to_flags.Ca = None,
    to_cert: to_flags.Cert = None,
    to_key: to_flags.Key = None,
    db: Annotated[str | None, _as(_SERVE, "SQLite or PostgreSQL.", metavar="FILE|URL")] = None,
    group: Annotated[str | None, _as(_SERVE, "The consumer group.", metavar="NAME")] = None,
    alerts_topic: Annotated[str, _as(_SERVE, "'' for none.", metavar="NAME")] = ALERTS_TOPIC,
    fleet_topic: Annotated[str, _as(_SERVE, "'' for none.", metavar="NAME")] = FLEET_TOPIC,
) -> None:
    """Check the hub, Kafka and the database, and say how to mend each fault. It changes nothing.

    Give it the flags that export or serve gets. It exits 1 if a check fails.
    """
    from fleetwire.doctor import examination
    from fleetwire_exporter.kinds.registry import kinds_named, load_kinds, with_kubernetes_events
    from fleetwire_exporter.settings import ExportSettings

    has_hub, has_kafka = bool(hub or kubeconfig or context), bool(kafka or kafka_config)
    if not (has_hub or has_kafka or db or to):
        raise UsageError("say what to check: --hub NAME, --kafka HOST:PORT, --to URL or --db")
    if not hub and (role == Role.EXPORT or leader_elect):
        raise UsageError("an exporter's topics and Lease are named after its hub: give --hub")
    if lease_namespace and not is_hub_name(lease_namespace):
        raise UsageError(f"--lease-namespace: {lease_namespace!r} cannot be a namespace's name")
    kinds = kinds_named("--kind", options.each_of(kind), load_kinds(watch or ()))
    settings = ExportSettings(
        hub=options.hub_name(hub) if hub else "",
        kafka=KafkaSettings(kafka, kafka_config),
        kubeconfig=kubeconfig,
        context=context,
        kinds=with_kubernetes_events(kinds) if kubernetes_events else kinds,
        allow_tasks=options.allowances(allow_tasks),
        topics=Topics(events_prefix, state_prefix, tasks_prefix),
        transactions=not no_transactions,
        to=to_flags.settings(
            to, ledger, token_file=to_token_file, ca=to_ca, cert=to_cert, key=to_key
        ),
        leader_elect=leader_elect,
        lease_namespace=lease_namespace,
    )
    role = role or (Role.EXPORT if hub else Role.SERVE if db else Role.READ)
    setup = examination.Setup(
        export=settings,
        check_hub=has_hub,
        all_kinds_named=bool(kind),
        role=role if has_kafka and not (to and role == Role.EXPORT) else None,
        database=db,
        group=group,
        alerts_topic=alerts_topic,
        fleet_topic=fleet_topic,
    )
    findings = []
    for finding in examination.examine(setup):
        findings.append(finding)
        if output == OutputFormat.TABLE:
            _print(finding)
    if output != OutputFormat.TABLE:
        show([asdict(each) for each in findings], output, [each.name for each in fields(Finding)])
    counts = Counter(finding.status for finding in findings)
    if counts[CheckStatus.FAILED]:
        raise Failure(f"{counts[CheckStatus.FAILED]} of {len(findings)} checks failed")


def _print(finding: Finding) -> None:
    """As it comes, and never cut: a table would hide the end of a fix."""
    status = typer.style(f"{finding.status:<8}", fg=_COLOURS.get(finding.status))
    text = one_line(f"{finding.check}: {finding.detail}")
    colour = False if os.environ.get("NO_COLOR") else None
    typer.echo(f"{status} {finding.area:<9} {text}", color=colour)
    if finding.fix:
        typer.echo(f"{'':<18} Fix: {one_line(finding.fix)}")
