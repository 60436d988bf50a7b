"""Events as lines for people to read."""

from contextlib import suppress
from datetime import datetime

from rich.text import Text

from fleetwire_runtime.text import one_line
from fleetwire_schemas.alerts import FLEET_SOURCE, AlertEvent
from fleetwire_schemas.events import Event, PolicyEvent

_STYLE_OF_WORD = {
    **dict.fromkeys(
        ("ProvisionCompleted", "Imported", "Restored", "Available", "Compliant"), "green"
    ),
    **dict.fromkeys(("ClusterAdded", "ClusterMoved"), "green"),
    **dict.fromkeys(("ProvisionAttemptFailed", "ProvisionBlocked", "Pending"), "yellow"),
    **dict.fromkeys(("ProvisionFailed", "ImportFailed", "DeprovisionFailed"), "bold red"),
    **dict.fromkeys(("Unavailable", "NonCompliant", "ClusterUpgradeFailed"), "red"),
    **dict.fromkeys(("PolicyStorm", "ClustersUnavailable"), "bold red"),
    "AlertResolved": "green",
    "PolicyStatusSync": "dim",
}


def event_line(event: Event) -> Text:
    body = event.body
    word = event.transition or event.reason
    detail = body.message
    if isinstance(body, PolicyEvent) and body.policy_name:
        policy = "/".join(filter(None, (body.policy_namespace, body.policy_name)))
        detail = f"{policy}: {detail}"
    elif isinstance(body, AlertEvent) and body.status == "resolved":  # with its opening's message
        detail = f"{body.alert} is over. It was: {detail}"
    return Text("  ").join(
        [
            Text(_local_time(event.time), "dim"),
            Text(one_line(event.hub).ljust(10), "cyan"),
            Text(one_line(_subject(event)).ljust(18)),
            Text(one_line(word).ljust(22), _STYLE_OF_WORD.get(word, "bold")),
            Text(one_line(detail)),
        ]
    )


def _subject(event: Event) -> str:
    body = event.body
    if isinstance(body, AlertEvent) and event.subject == FLEET_SOURCE:  # the hub's column says so
        return body.policy_name or "-"
    return event.cluster or event.subject or "-"


def _local_time(moment: datetime) -> str:
    """With its date, unless that is today's."""
    with suppress(OverflowError, ValueError):  # the year 1 or 9999 has no local time
        moment = moment.astimezone()
    today = moment.date() == datetime.now().astimezone().date()
    return f"{moment:%H:%M:%S}" if today else f"{moment:%Y-%m-%d %H:%M:%S}"
