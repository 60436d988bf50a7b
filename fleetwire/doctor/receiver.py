"""What `export --to` needs: credentials and a receiver. It sends no event."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

from fleetwire.doctor.findings import Check, Finding
from fleetwire_exporter.publish.http.receiver import Answer, Receiver
from fleetwire_exporter.settings import ReceiverSettings
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.formats import Mode

_PATIENCE = timedelta(seconds=10)


def check_receiver(to: ReceiverSettings) -> Iterator[Finding]:
    credentials = Check("receiver", "credentials")
    try:
        receiver = Receiver(replace(to, timeout=_PATIENCE), Mode.BINARY)
    except Failure as failure:
        yield credentials.failed(failure, "mend that, or name another file")
        return
    with closing(receiver):
        if weakness := receiver.weakness:
            yield credentials.warning(weakness, "give --to an https:// URL")
        yield _reach(to.origin, receiver.probe())


def _reach(origin: str, answer: Answer) -> Finding:
    """Few receivers take OPTIONS, so most statuses show only that one is there."""
    check, said = Check("receiver", "reach"), f"{origin} gives {answer.cause}"
    if answer.status is None:
        return check.failed(said, "start it, and check --to, --to-ca and --to-cert")
    if answer.status in (401, 403, 404, 502, 503, 504) or 300 <= answer.status < 400:
        return check.warning(said, "check the URL, the token, and that the receiver is up")
    return check.ok(f"{origin} answers. Only an event shows whether it takes ours")
