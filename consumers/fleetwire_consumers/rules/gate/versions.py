"""Names a rule as it is written, so that an approval holds for that and no other."""

import json
from functools import lru_cache
from hashlib import pbkdf2_hmac

from fleetwire_consumers.rules.conditions.tree import Constant, walk
from fleetwire_consumers.rules.rulebook.model import Rulebook
from fleetwire_consumers.rules.templating.templates import names_used, plain, templates_in


def version_of(rulebook: Rulebook, ruleset: str, name: str) -> str:
    """With the values of the variables that it uses. A new name changes nothing."""
    rule = rulebook.rulesets[ruleset].rules[name]
    actions = [[step.action, step.written.data] for step in rule.steps]
    used = {each for _, text in templates_in(actions) for each in names_used(text)}
    written = {
        "hosts": rulebook.rulesets[ruleset].hosts,
        "condition": [rule.kind, rule.timeout, [entry.data for entry in rule.written]],
        "its values": [
            node.value
            for it in rule.entries
            for node in walk(it.tree)
            if isinstance(node, Constant)
        ],
        "actions": actions,
        "variables": {each: rulebook.variables.get(each) for each in used},
    }
    return slow_digest(json.dumps(plain(written), sort_keys=True))


@lru_cache(maxsize=1024)
def slow_digest(text: str) -> str:
    """A slow one: it is stored, and a password must not be guessed from it."""
    return pbkdf2_hmac("sha256", text.encode(), b"fleetwire rule", 200_000, 16).hex()
