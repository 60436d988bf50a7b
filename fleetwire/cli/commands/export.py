"""`fleetwire export`"""

import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetwire.cli import go_flags, options, to_flags
from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.probes import Address, serve_probes
from fleetwire_runtime.selectors import Selector
from fleetwire_runtime.shutdown import stop_on_signals
from fleetwire_runtime.tuning import tune_process
from fleetwire_schemas.formats import BodyFormat, Mode
from fleetwire_schemas.topics import EVENTS_PREFIX, STATE_PREFIX, TASKS_PREFIX, Topics, is_hub_name

if TYPE_CHECKING:
    from fleetwire_exporter.kinds.base import AnyKind

# Kafka takes 249 characters, and a hub's name has up to 63.
_TOPIC_PREFIX = re.compile(r"[A-Za-z0-9._-]{0,186}")
_PARTITIONS = 3

_FILTERS = "What to export"
_RECOVERY = "After a restore from backup"
_KAFKA = "Topics"
_TIMING = "High availability and timing"


def register(app: typer.Typer) -> None:
    app.command()(export)


def _option(panel: str, help: str, *flags: str, metavar: str | None = None) -> object:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


def export(
    call: typer.Context,
    hub: Annotated[
        str | None,
        typer.Option(
            "--hub", "--leaf-hub-name", metavar="NAME", help="This hub's name: a DNS label."
        ),
    ] = None,
    kafka: options.Kafka = None,
    kafka_config: options.KafkaConfig = None,
    kubeconfig: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Else $KUBECONFIG, the pod's account, ~/.kube/config."),
    ] = None,
    context: Annotated[
        str | None, typer.Option(metavar="NAME", help="A kubeconfig context.")
    ] = None,
    once: options.Once = False,
    listen: options.Listen = None,
    ledger: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --to or --dialect, keep the ledger here."),
    ] = None,
    to: to_flags.Url = None,
    to_token_file: to_flags.TokenFile = None,
    to_ca: to_flags.Ca = None,
    to_cert: to_flags.Cert = None,
    to_key: to_flags.Key = None,
    to_timeout: to_flags.Timeout = None,
    to_concurrency: to_flags.Concurrency = None,
    max_unsent: to_flags.MaxUnsent = None,
    allow_tasks: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND:NAMESPACE[:VERBS]",
            help="Carry out tasks on KIND[.GROUP] there. The namespace may hold *. With no verbs: "
            "apply, patch, delete-own, diagnose, retry-provision and clean-up. Others are "
            "delete-any, delete-installed and lift-guards. Repeatable.",
        ),
    ] = None,
    backfill: Annotated[
        str | None,
        _option(_FILTERS, "At the first sight of a hub, publish this much history.", metavar="24h"),
    ] = None,
    kind: Annotated[
        list[str] | None,
        _option(_FILTERS, "Only this kind, or KIND.GROUP. Repeatable.", metavar="KIND"),
    ] = None,
    watch: options.Watch = None,
    kubernetes_events: options.KubernetesEvents = False,
    namespace: Annotated[
        list[str] | None,
        _option(_FILTERS, "Of namespaced kinds, only this namespace. Repeatable.", metavar="NAME"),
    ] = None,
    selector: Annotated[
        list[str] | None,
        _option(
            _FILTERS,
            "Only objects with these labels. Repeatable.",
            "--selector",
            "-l",
            metavar="[KIND:]SELECTOR",
        ),
    ] = None,
    rebaseline: Annotated[
        bool, _option(_RECOVERY, "Take the hub as it is now, with no events.", "--rebaseline")
    ] = False,
    accept_deletes: Annotated[
        bool,
        _option(
            _RECOVERY, "Publish that most clusters, or a whole kind, are gone.", "--accept-deletes"
        ),
    ] = False,
    restore_id: Annotated[
        str | None,
        _option(
            _RECOVERY, "Lets a spent flag apply again. The exporter names the ID.", metavar="ID"
        ),
    ] = None,
    events_prefix: options.EventsPrefix = EVENTS_PREFIX,
    state_prefix: options.StatePrefix = STATE_PREFIX,
    tasks_prefix: options.TasksPrefix = TASKS_PREFIX,
    partitions: Annotated[
        int,
        typer.Option(
            min=1,
            max=1000,
            metavar="N",
            help="Of an event topic that we create.",
            rich_help_panel=_KAFKA,
        ),
    ] = _PARTITIONS,
    no_transactions: Annotated[
        bool,
        _option(_KAFKA, "For brokers that have none. Events may then repeat.", "--no-transactions"),
    ] = False,
    body_format: Annotated[
        BodyFormat,
        typer.Option(
            "--format", case_sensitive=False, help="Of events' bodies.", rich_help_panel=_KAFKA
        ),
    ] = BodyFormat.JSON,
    mode: Annotated[
        Mode,
        typer.Option(
            case_sensitive=False,
            help="CloudEvents attributes in the headers, or with the body in one JSON object.",
        ),
    ] = Mode.BINARY,
    schema_registry: options.SchemaRegistry = None,
    leader_elect: Annotated[
        bool, _option(_TIMING, "Publish only while holding a Lease.", "--leader-elect")
    ] = False,
    lease_namespace: Annotated[
        str | None, _option(_TIMING, "Else our own namespace.", metavar="NAME")
    ] = None,
    lease_duration: Annotated[
        str, _option(_TIMING, "How long a dead leader holds on.", metavar="TIME")
    ] = "12s",
    watch_timeout: Annotated[
        str, _option(_TIMING, "How long a silent watch is trusted.", metavar="TIME")
    ] = "30s",
    relist_every: Annotated[
        str, _option(_TIMING, "How often to list everything again.", metavar="TIME")
    ] = "30m",
    drain_timeout: Annotated[
        str, _option(_TIMING, "How long a stop waits for Kafka or --to.", metavar="TIME")
    ] = "15s",
    dialect: go_flags.Dialect = go_flags.Name.NATIVE,
    transport_config: go_flags.TransportFile = None,
    transport_config_secret: go_flags.TransportSecret = None,
    pod_namespace: go_flags.PodNamespace = None,
    status_topic: go_flags.StatusTopic = None,
    spec_topic: go_flags.SpecTopic = None,
    deploy_mode: go_flags.DeployMode = None,
    event_send_mode: go_flags.EventSendMode = None,
) -> None:
    """Watch one hub, and publish its transitions to Kafka or to a URL."""
    from fleetwire_exporter.kinds.filters import ObjectFilter
    from fleetwire_exporter.kinds.registry import kinds_named, load_kinds, with_kubernetes_events
    from fleetwire_exporter.service import Exporter, ExportSettings

    if rebaseline and accept_deletes:
        raise UsageError("--rebaseline and --accept-deletes rule each other out; give one")
    if restore_id and not (rebaseline or accept_deletes):
        raise UsageError("--restore-id goes with --rebaseline or --accept-deletes")
    receiver = to_flags.settings(
        to,
        ledger,
        token_file=to_token_file,
        ca=to_ca,
        cert=to_cert,
        key=to_key,
        timeout=None if to_timeout is None else _seconds("--to-timeout", to_timeout),
        concurrency=to_concurrency,
        max_unsent=max_unsent,
    )
    if receiver:
        to_flags.refuse(
            call,
            {
                "--dialect": dialect is not go_flags.Name.NATIVE,
                "--allow-tasks": allow_tasks,
                "--format": body_format is not BodyFormat.JSON,
                "--leader-elect": leader_elect,
                "--kafka": kafka,
                "--kafka-config": kafka_config,
                "--schema-registry": schema_registry,
                "--events-prefix": events_prefix != EVENTS_PREFIX,
                "--state-prefix": state_prefix != STATE_PREFIX,
                "--tasks-prefix": tasks_prefix != TASKS_PREFIX,
                "--partitions": partitions != _PARTITIONS,
                "--no-transactions": no_transactions,
            },
        )
    elif ledger and dialect is go_flags.Name.NATIVE:
        raise UsageError("--ledger needs --dialect globalhub or --to URL; else Kafka holds it")
    go = go_flags.settings(
        dialect,
        {
            "--watch": watch,
            "--kubernetes-events": kubernetes_events,
            "--allow-tasks": allow_tasks,
            "--format": body_format is not BodyFormat.JSON,
            "--mode": mode is not Mode.BINARY,
        },
        ledger=None if receiver else ledger,
        transport_config=transport_config,
        transport_config_secret=transport_config_secret,
        pod_namespace=pod_namespace and _namespace("--pod-namespace", pod_namespace),
        status_topic=status_topic,
        spec_topic=spec_topic,
        deploy_mode=deploy_mode,
        event_send_mode=event_send_mode,
    )
    if go and lease_duration.isdecimal():
        lease_duration += "s"
    if hub is None:
        hub = go_flags.hub_name(go, kubeconfig, context)
    tune_process(one_heap=True)
    stop = stop_on_signals()
    known = load_kinds(watch or ())
    kinds = kinds_named("--kind", options.each_of(kind), known)
    settings = ExportSettings(
        hub=options.hub_name(hub),
        kafka=KafkaSettings(kafka, kafka_config, schema_registry=schema_registry),
        kubeconfig=kubeconfig,
        context=context,
        once=once,
        kinds=with_kubernetes_events(kinds) if kubernetes_events else kinds,
        filters=ObjectFilter(
            frozenset(_namespace("--namespace", each) for each in options.each_of(namespace)),
            _selectors(selector or [], known),
        ),
        backfill=options.parsed("--backfill", backfill, parse_duration),
        rebaseline=rebaseline,
        accept_deletes=accept_deletes,
        restore_id=restore_id or None,
        allow_tasks=options.allowances(allow_tasks),
        topics=_topics(events_prefix, state_prefix, tasks_prefix),
        partitions=partitions,
        transactions=not no_transactions,
        to=receiver,
        format=body_format,
        mode=mode,
        leader_elect=leader_elect,
        lease_namespace=lease_namespace and _namespace("--lease-namespace", lease_namespace),
        lease_duration=_seconds("--lease-duration", lease_duration),
        watch_timeout=_seconds("--watch-timeout", watch_timeout),
        relist_every=_seconds("--relist-every", relist_every),
        drain_timeout=_seconds("--drain-timeout", drain_timeout),
    )
    exporter = Exporter(go_flags.applied(go, settings))
    address = options.parsed("--listen", listen, Address.parse)
    with serve_probes(address, exporter.problems, exporter.update_gauges):
        exporter.run(stop)


def _seconds(flag: str, text: str) -> timedelta:
    duration = options.parsed(flag, text, parse_duration)
    if duration is None or duration < timedelta(seconds=1):
        raise UsageError(f"{flag}: give one second at least")
    return duration


def _namespace(flag: str, name: str) -> str:
    if not is_hub_name(name):  # both are DNS labels
        raise UsageError(f"{flag}: {name!r} cannot be the name of a namespace")
    return name


def _topics(events_prefix: str, state_prefix: str, tasks_prefix: str) -> Topics:
    prefixes = (events_prefix, state_prefix, tasks_prefix)
    flags = ("--events-prefix", "--state-prefix", "--tasks-prefix")
    for flag, prefix in zip(flags, prefixes, strict=True):
        if not _TOPIC_PREFIX.fullmatch(prefix):
            raise UsageError(
                f"{flag}: {prefix!r} cannot begin a topic's name: use up to 186 letters, "
                "digits, dots, dashes and underscores"
            )
    if events_prefix == state_prefix:
        raise UsageError("--events-prefix and --state-prefix must differ")
    if tasks_prefix in (events_prefix, state_prefix):
        raise UsageError("--tasks-prefix must differ from --events-prefix and --state-prefix")
    return Topics(*prefixes)


def _selectors(texts: list[str], known: "tuple[AnyKind, ...]") -> dict[str, Selector]:
    from fleetwire_exporter.kinds.registry import kinds_named

    selectors: dict[str, Selector] = {}
    for text in texts:
        name, _, expression = text.rpartition(":")
        selector = options.parsed("--selector", expression, Selector.parse) or Selector()
        for kind in kinds_named("--selector", [name.strip()] if name else [], known):
            earlier = selectors.get(kind.label, Selector()).requirements
            selectors[kind.label] = Selector(earlier + selector.requirements)
    return selectors
