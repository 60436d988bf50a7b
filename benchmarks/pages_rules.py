"""What a rule runner would have left in the database of `benchmarks.pages`."""

import itertools
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

from benchmarks.pages_history import MESSAGE
from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.rules.engine.match import Match
from fleetwire_consumers.rules.queue.history import History
from fleetwire_consumers.rules.queue.job import JobStatus
from fleetwire_consumers.rules.store import history, jobs
from fleetwire_consumers.storage import silences
from tests.rules.support import loaded, rule

_DAYS = 30
_AT_A_TIME = 10_000
_HELD = 20


def load(location, replicas, firings):
    """A ticket for each of so many violations. The newest of each batch are held by a silence."""
    steps = loaded(rule(True, {"webhook": {"url": "http://tickets.invalid"}})).steps
    now, turns = time.time(), itertools.cycle(replicas)
    with closing(tables.open_existing(location)) as database:
        for first in range(0, firings, _AT_A_TIME):
            made, queued = History(), []
            for number in range(first, min(first + _AT_A_TIME, firings)):
                at = now - _DAYS * 86400 * (1 - number / firings)
                made.begin(Match("fleet", "hit", _violation(*next(turns)), {}, at), steps)
                queued.append(made.job_for(steps[0]))
            for job in queued[:-_HELD]:
                made.log(job, "done", job.fired_at)
            for job in queued[-_HELD:]:
                job.status, job.held_for = JobStatus.HELD, "silence"
                made.log(job, "held", job.fired_at)
            with database.writing() as connection:
                jobs.insert(connection, "bench", queued[-_HELD:])
                history.save(connection, "bench", made)
        with database.writing() as connection:
            silences.add(connection, _silence())


def _violation(hub, cluster, policy):
    about = {"leafHubName": hub, "clusterName": cluster, "policyName": policy}
    return {"m": {"body": about | {"transition": "NonCompliant", "message": MESSAGE}}}


def _silence():
    now = datetime.now(UTC)
    times = {"starts_at": now, "ends_at": now + timedelta(days=1)}
    return silences.Silence(policies=["policy-00"], reason="a rollout", created_by="bench", **times)
