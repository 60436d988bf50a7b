"""Events as lines for people to read."""

from rich.text import Text

from fleetwire_runtime.text import one_line
from fleetwire_schemas.events import Event, PolicyEvent

_STYLE_OF_WORD = {
    **dict.fromkeys(("ProvisionCompleted", "Imported", "Available", "Compliant"), "green"),
    **dict.fromkeys(("ProvisionAttemptFailed", "ProvisionBlocked", "Pending"), "yellow"),
    **dict.fromkeys(("ProvisionFailed", "ImportFailed", "DeprovisionFailed"), "bold red"),
    **dict.fromkeys(("Unavailable", "NonCompliant"), "red"),
    "PolicyStatusSync": "dim",
}


def event_line(event: Event) -> Text:
    body = event.body
    word = event.transition or event.reason
    detail = body.message
    if isinstance(body, PolicyEvent):
        detail = f"{body.policy_namespace}/{body.policy_name}: {detail}"
    return Text("  ").join(
        [
            Text(f"{event.time.astimezone():%H:%M:%S}", "dim"),
            Text(one_line(event.hub).ljust(10), "cyan"),
            Text(one_line(event.cluster or event.subject or "-").ljust(18)),
            Text(one_line(word).ljust(22), _STYLE_OF_WORD.get(word, "bold")),
            Text(one_line(detail)),
        ]
    )
