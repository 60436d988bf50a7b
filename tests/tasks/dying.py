"""`python -m tests.tasks.dying N ARGUMENTS…` is the command, killed at its Nth step.

The steps are the moments just before and just after each write to the hub.
"""

import itertools
import os
import signal
import sys

from fleetwire.cli import main
from fleetwire_exporter.kube.client import HubClient


def die_at(last_step):
    steps, answer = itertools.count(1), HubClient.json

    def step():
        if next(steps) == last_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def json(client, method, path, body=None, **options):
        if method == "GET" or "dryRun" in f"{path}{body}":
            return answer(client, method, path, body, **options)
        step()
        result = answer(client, method, path, body, **options)
        step()
        return result

    HubClient.json = json


if __name__ == "__main__":
    die_at(int(sys.argv.pop(1)))
    main()
