"""`fleetwire doctor`"""

import os
from collections import Counter
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated

import typer

from fleetwire.cli import go_flags, options, to_flags
from fleetwire.cli.output import Output, OutputFormat, show
from fleetwire.doctor.findings import CheckStatus, Finding, Role
from fleetwire_runtime.errors import Failure, UsageError
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.text import one_line
from fleetwire_schemas.alerts import ALERTS_TOPIC
from fleetwire_schemas.fleet import FLEET_TOPIC
from fleetwire_schemas.formats import BodyFormat
from fleetwire_schemas.go.wire import SPEC_TOPIC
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
    schema_registry: options.SchemaRegistry = None,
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
    hub: Annotated[
        str | None, _as(_EXPORT, "The hub's name.", "--hub", "--leaf-hub-name", metavar="NAME")
    ] = None,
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
    partitions: Annotated[
        int,
        typer.Option(
            min=1, max=1000, metavar="N", help="Of a new event topic.", rich_help_panel=_EXPORT
        ),
    ] = 3,
    body_format: Annotated[
        BodyFormat,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="With avro, check the subjects.",
            rich_help_panel=_EXPORT,
        ),
    ] = BodyFormat.JSON,
    ledger: Annotated[Path | None, _as(_EXPORT, "With --to or --dialect.", metavar="FILE")] = None,
    to: to_flags.Url = None,
    to_token_file: to_flags.TokenFile = None,
    to_ca: to_flags.Ca = None,
    to_cert: to_flags.Cert = None,
    to_key: to_flags.Key = None,
    dialect: go_flags.Dialect = go_flags.Name.NATIVE,
    transport_config: go_flags.TransportFile = None,
    transport_config_secret: go_flags.TransportSecret = None,
    pod_namespace: go_flags.PodNamespace = None,
    status_topic: go_flags.StatusTopic = None,
    spec_topic: go_flags.SpecTopic = None,
    deploy_mode: go_flags.DeployMode = None,
    event_send_mode: go_flags.EventSendMode = None,
    db: Annotated[str | None, _as(_SERVE, "SQLite or PostgreSQL.", metavar="FILE|URL")] = None,
    group: Annotated[str | None, _as(_SERVE, "The consumer group.", metavar="NAME")] = None,
    alerts_topic: Annotated[str, _as(_SERVE, "'' for none.", metavar="NAME")] = ALERTS_TOPIC,
    fleet_topic: Annotated[str, _as(_SERVE, "'' for none.", metavar="NAME")] = FLEET_TOPIC,
    resync: Annotated[bool, _as(_SERVE, "Check Write on the spec topic.", "--resync")] = False,
) -> None:
    """Check the hub, Kafka and the database, and say how to mend each fault. It changes nothing.

    Give it the flags that export or serve gets. It exits 1 if a check fails.
    """
    from fleetwire.doctor import examination
    from fleetwire_exporter.kinds.registry import kinds_named, load_kinds, with_kubernetes_events
    from fleetwire_exporter.settings import ExportSettings

    for flag, name in (("--lease-namespace", lease_namespace), ("--pod-namespace", pod_namespace)):
        if name and not is_hub_name(name):
            raise UsageError(f"{flag}: {name!r} cannot be a namespace's name")
    is_go = dialect is go_flags.Name.GLOBALHUB
    if is_go and role not in (None, Role.EXPORT):
        raise UsageError(f"--dialect is an exporter's: drop it, or --role {role}")
    go = go_flags.settings(
        dialect,
        {
            "--watch": watch,
            "--kubernetes-events": kubernetes_events,
            "--allow-tasks": allow_tasks,
            "--format": body_format is not BodyFormat.JSON,
            "--to": to,
        },
        ledger=ledger if is_go else None,
        transport_config=transport_config,
        transport_config_secret=transport_config_secret,
        pod_namespace=pod_namespace,
        status_topic=status_topic,
        spec_topic=spec_topic if is_go else None,  # serve has one too
        deploy_mode=deploy_mode,
        event_send_mode=event_send_mode,
    )
    if go and not hub:
        hub = go_flags.hub_name(go, kubeconfig, context)
    has_hub, has_kafka = bool(hub or kubeconfig or context), bool(kafka or kafka_config or go)
    if not (has_hub or has_kafka or db or to or schema_registry):
        raise UsageError("say what to check: --hub NAME, --kafka HOST:PORT, --to URL or --db")
    if not hub and (role == Role.EXPORT or leader_elect):
        raise UsageError("an exporter's topics and Lease are named after its hub: give --hub")
    kinds = kinds_named("--kind", options.each_of(kind), load_kinds(watch or ()))
    settings = ExportSettings(
        hub=options.hub_name(hub) if hub else "",
        kafka=KafkaSettings(kafka, kafka_config, schema_registry=schema_registry),
        kubeconfig=kubeconfig,
        context=context,
        kinds=with_kubernetes_events(kinds) if kubernetes_events else kinds,
        allow_tasks=options.allowances(allow_tasks),
        topics=Topics(events_prefix, state_prefix, tasks_prefix),
        partitions=partitions,
        transactions=not no_transactions,
        format=body_format,
        to=to_flags.settings(
            to, ledger, token_file=to_token_file, ca=to_ca, cert=to_cert, key=to_key
        ),
        leader_elect=leader_elect,
        lease_namespace=lease_namespace,
    )
    role = role or (Role.EXPORT if hub else Role.SERVE if db else Role.READ)
    setup = examination.Setup(
        export=go_flags.applied(go, settings),
        check_hub=has_hub,
        all_kinds_named=bool(kind),
        check_kafka=has_kafka and not (to and role == Role.EXPORT),
        role=role,
        database=db,
        group=group,
        alerts_topic=alerts_topic,
        fleet_topic=fleet_topic,
        resync_topic=(spec_topic or SPEC_TOPIC) if resync else None,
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
