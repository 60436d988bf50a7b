"""Where a job's call goes."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any
from urllib.parse import urlsplit

from fleetwire_consumers.rules.actions import Environment
from fleetwire_consumers.rules.queue.job import ActionJob

_USUAL_PORTS = {"http": 80, "https": 443}


def endpoints_of(
    job: ActionJob, variables: Mapping[str, Any], environment: Environment
) -> list[str]:
    """As digests: they are stored, and even a host's name may come from a secret."""
    step = job.step
    if step is None or step.outside is None:
        return []

    try:
        places = step.outside.endpoints_of(step.lazy(job.bound(), variables), environment)
        digests = sorted(set(map(_digest, places)))
    except Exception:  # such arguments fail the call too, and it says why
        digests = []
    return digests or [_digest(f"action {job.action}")]


def _digest(place: str) -> str:
    url = urlsplit(place.strip())
    if url.scheme and url.hostname:
        place = f"{url.scheme}://{url.hostname}:{url.port or _USUAL_PORTS.get(url.scheme)}"
    return blake2b(place.encode(errors="replace"), digest_size=8).hexdigest()
