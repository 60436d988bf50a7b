"""The flags of `serve` for alerts, the fleet's events, retention and the daily report."""

import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetwire.cli import options
from fleetwire_runtime.durations import parse_duration
from fleetwire_runtime.errors import UsageError

if TYPE_CHECKING:
    from fleetwire_consumers.globalhub.alertmanagers import Alertmanager
    from fleetwire_consumers.globalhub.settings import JobSettings, StormSettings


def _flag(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Alerts, history and reports")


OverdueAfter = Annotated[
    list[str] | None,
    _flag(
        "TIME", "When an install is overdue: 90m (default), BareMetal:3h, env=lab:4h. Repeatable."
    ),
]
UnavailableAfter = Annotated[str, _flag("DURATION", "How long an outage lasts before an alert.")]
HubStaleAfter = Annotated[str, _flag("DURATION", "How long a hub is silent before an alert.")]
Flapping = Annotated[str, _flag("N/DURATION", "So many changes of a verdict raise an alert.")]
StormClusters = Annotated[
    str, _flag("N[-M]|off", "A storm is a tenth of the clusters, but at least N and at most M.")
]
StormWindow = Annotated[str, _flag("DURATION", "Their trouble must begin within this time.")]
AlertsTopic = Annotated[str, _flag("NAME", "Where alerts are published; '' for nowhere.")]
Alertmanagers = Annotated[
    list[str] | None, _flag("URL", "Send every alert to this Alertmanager. Repeat for replicas.")
]
AlertmanagerLoginFile = Annotated[Path | None, _flag("FILE", "Holds its USER:PASSWORD, or token.")]
AlertmanagerCa = Annotated[Path | None, _flag("FILE", "The authority of its certificate.")]
DuplicateAfter = Annotated[str, _flag("DURATION", "How long an id is on two hubs before an alert.")]
RetireAfter = Annotated[
    str, _flag("DURATION", "How long no hub has a cluster before it is retired.")
]
FleetTopic = Annotated[str, _flag("NAME", "Where the fleet's events go; '' for nowhere.")]
Retention = Annotated[str, _flag("DURATION", "How long history and dead letters stay, or forever.")]
ReportDir = Annotated[Path | None, _flag("FOLDER", "Write each day's report here.")]
Timezone = Annotated[str | None, _flag("ZONE", "Of those days. By default, this machine's.")]


def settings(
    *,
    overdue_after: list[str] | None,
    unavailable_after: str,
    hub_stale_after: str,
    flapping: str,
    storm_clusters: str,
    storm_window: str,
    alerts_topic: str,
    alertmanager: list[str] | None,
    alertmanager_login_file: Path | None,
    alertmanager_ca: Path | None,
    duplicate_after: str,
    retire_after: str,
    fleet_topic: str,
    retention: str,
    report_dir: Path | None,
    timezone: str | None,
) -> "JobSettings":
    from fleetwire_consumers.globalhub.queries.thresholds import Thresholds
    from fleetwire_consumers.globalhub.report.period import parse_zone
    from fleetwire_consumers.globalhub.settings import JobSettings

    try:
        overdue = Thresholds.parse(overdue_after or ())
    except ValueError as error:
        raise UsageError(f"--overdue-after: {error}") from None
    if not (rate := re.fullmatch(r"\s*([1-9]\d{0,5})\s*/(.+)", flapping)):
        raise UsageError(f"--flapping: {flapping!r} is not a count and a duration, such as 6/1h")
    if report_dir and report_dir.exists() and not report_dir.is_dir():
        raise UsageError(f"--report-dir: {report_dir} is not a folder")
    return JobSettings(
        overdue=overdue,
        unavailable_after=_duration("--unavailable-after", unavailable_after),
        stale_after=_duration("--hub-stale-after", hub_stale_after),
        flapping_changes=int(rate[1]),
        flapping_window=_duration("--flapping", rate[2]),
        storms=_storms(storm_clusters, storm_window),
        alerts_topic=_topic("--alerts-topic", alerts_topic),
        alertmanagers=_alertmanagers(alertmanager, alertmanager_login_file, alertmanager_ca),
        duplicate_after=_duration("--duplicate-after", duplicate_after),
        retire_after=_duration("--retire-after", retire_after),
        fleet_topic=_topic("--fleet-topic", fleet_topic),
        retention=options.retention(retention),
        report_dir=report_dir,
        timezone=parse_zone(timezone),
    )


def _storms(clusters: str, window: str) -> "StormSettings | None":
    from fleetwire_consumers.globalhub.settings import StormSettings

    if not (within := _duration("--storm-window", window)):
        raise UsageError("--storm-window must be longer than 0s; see `--storm-clusters off`")
    if clusters.strip().lower() in ("off", "false"):  # YAML reads off as false
        return None
    if bounds := re.fullmatch(r"\s*([0-9]{1,6})(?:-([0-9]{1,6}))?\s*", clusters):
        fewest, most = int(bounds[1]), int(bounds[2] or bounds[1])
        if 2 <= fewest <= most:
            return StormSettings(fewest, most, within)
    raise UsageError(
        f"--storm-clusters: {clusters!r} is not a count of 2 or more, a range such as 5-50, or off"
    )


def _alertmanagers(
    urls: list[str] | None, login_file: Path | None, ca_file: Path | None
) -> "list[Alertmanager]":
    from fleetwire_consumers.globalhub.alertmanagers import Alertmanager
    from fleetwire_runtime.tls import client_context

    try:
        servers = [Alertmanager.parse(each, login_file, ca_file) for each in options.each_of(urls)]
    except ValueError as error:
        raise UsageError(f"--alertmanager: {error}") from None
    if (login_file or ca_file) and not servers:
        raise UsageError("--alertmanager-login-file and --alertmanager-ca need --alertmanager")
    for server in servers:
        server.login()  # a wrong file is better found now than at the first alert
    try:
        if ca_file:
            client_context(ca_file)
    except OSError as error:
        raise UsageError(f"--alertmanager-ca: cannot use {ca_file}: {error.strerror}") from None
    return servers


def _topic(flag: str, name: str) -> str | None:
    if not re.fullmatch(r"[-\w.]{0,249}", name, re.ASCII):
        raise UsageError(f"{flag}: {name!r} is not a topic's name")
    return name or None


def _duration(flag: str, text: str) -> timedelta:
    return options.parsed(flag, text, parse_duration) or timedelta(0)
