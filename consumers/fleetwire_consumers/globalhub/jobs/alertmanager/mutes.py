"""Stops the pages of alerts that fired before a silence began.

To end them would tell people that they are mended, so Alertmanager gets a silence of its own.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from fleetwire_consumers.globalhub.alerts.open_alerts import Alert
from fleetwire_consumers.globalhub.jobs.alertmanager.client import Client, Mute
from fleetwire_consumers.globalhub.jobs.alertmanager.payloads import ID_LABEL, LIFE

_SKEW = timedelta(minutes=5)
"""It begins so much earlier, lest it wait for a clock that is behind ours."""


def keep(client: Client, author: str, silenced: Iterable[Alert], now: datetime) -> list[Mute]:
    """Each outlives its alerts. Returns the author's others, which are of no more use."""
    by_silence = defaultdict(set)
    for alert in silenced:
        by_silence[alert.silence].add(alert.id)
    wanted = {"|".join(sorted(ids)): silence for silence, ids in by_silence.items()}
    missing, spent = dict(wanted), []
    for mute in client.mutes(author):
        pattern = "".join(each.value for each in mute.matchers)
        if pattern in wanted and mute.ends_at > now + LIFE:
            missing.pop(pattern, None)
        else:
            spent.append(mute)
    for pattern, silence in missing.items():
        comment = f"Ends with the silence {silence} of `fleetwire silences list`."
        client.mute(ID_LABEL, pattern, (now - _SKEW, now + 2 * LIFE), author, comment)
    return spent
