"""What local playbooks and a controller's jobs have in common."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fleetwire_consumers.rules.actions.base import ActionArguments, Outcome, Rejected


class FeedbackArguments(ActionArguments):
    set_facts: bool = False
    post_events: bool = False

    def outcome(self, data: Mapping[str, Any]) -> Outcome:
        return Outcome(
            set_facts=[data] if data and self.set_facts else (),
            post_events=[data] if data and self.post_events else (),
        )


def host_limit(hosts: Iterable[object]) -> str:
    limit = ",".join(map(str, hosts))
    # An event can name the hosts, and Ansible reads a file for a name that starts with @.
    if re.search(r"(^|[\s,:])@|^-", limit) or not limit.isprintable():
        raise Rejected(f"{limit[:100]!r} is not a pattern of hosts")
    return limit
