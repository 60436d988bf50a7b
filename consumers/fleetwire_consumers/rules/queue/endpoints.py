"""Where a job's call goes, and which other calls it must not overlap."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any
from urllib.parse import urlsplit

from fleetwire_consumers.rules.actions import Environment, Rejected
from fleetwire_consumers.rules.queue.job import ActionJob
from fleetwire_consumers.rules.rulebook.model import Rulebook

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


def locks_of(job: ActionJob, rulebook: Rulebook, default_strategy: str) -> tuple[str, ...]:
    if job.step is None:
        raise Rejected("the rulebook no longer has this rule and action, or the rule is disabled")
    if job.repeats or not job.step.outside:
        return ()
    strategy = rulebook.rulesets[job.ruleset].strategy or default_strategy
    locks = []
    if strategy == "sequential":  # by endpoint, so that one which hangs holds up no other
        places = ["jobs"] if job.step.outside.runs_a_job else job.endpoints or ()
        locks += [f"{place} of {job.ruleset}" for place in places]
    if job.step.lock is not None:
        locks.append(f"lock {job.step.rendered(job.step.lock, job.bound(), rulebook.variables)}")
    return tuple(locks)


def _digest(place: str) -> str:
    url = urlsplit(place.strip())
    if url.scheme and url.hostname:
        place = f"{url.scheme}://{url.hostname}:{url.port or _USUAL_PORTS.get(url.scheme)}"
    return blake2b(place.encode(errors="replace"), digest_size=8).hexdigest()
