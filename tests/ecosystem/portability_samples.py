"""Rulebooks that Fleetwire loads, on either side of what ansible-rulebook does."""

from fleetwire_consumers.rules.rulebook.portability import ACTIONS

VARIABLES = {"word": "a", "number": 1}

_RANGE = {"eda.builtin.range": {"limit": 1}}
_PAIR = ["events.a << event.a == 1", "event.b == events.a.b"]
_JOB = {"name": "job", "organization": "ours"}
_OF_TYPE = {str: "a", bool: True, int: 1, dict: {"a": "b"}, list: ["a"]}
_VALID = {"ruleset": "fleet", "kind": "now"}


def _ruleset(**keys):
    rule = {"name": "r", "condition": "event.a == 1", "action": {"none": None}}
    return {"name": "fleet", "hosts": "all", "sources": [_RANGE], "rules": [rule]} | keys


def _rule(**keys):
    return _ruleset(rules=[_ruleset()["rules"][0] | keys])


def _action(action, **keys):
    return _rule(action={action: keys})


def _with_every_key(action):
    keys = {key: _VALID.get(key, _OF_TYPE[types[0]]) for key, types in ACTIONS[action].items()}
    return _action(action, **{key: value for key, value in keys.items() if key != "var"})


_LOADED = [
    *map(_with_every_key, ACTIONS),
    _action("run_job_template", **_JOB, delay=2.0),
    _action("none", approval="required"),
    _rule(condition={"all": _PAIR, "timeout": "5 milliseconds"}),
    _rule(condition={"not_all": ["event.a == 1", "event.b == 1"], "timeout": "1 hour"}),
    _rule(condition='event.h.ce-type == "a * b" and event["a-b"].c is not defined'),
    _rule(condition='event["日本"] not in [vars.word] and event.é is match("(?<n>a)")'),
    _rule(condition="event.a * 2 == 4", enabled=False),
]
_REFUSED = [
    _action("webhook", url="http://127.0.0.1:1"),
    _action("run_playbook", name="a.yml", timeout=5),
    _action("run_playbook", name="a.yml", approval="required"),
    _action("run_module", name="ping", approval_timeout="1h"),
    _action("run_job_template", **_JOB, blast_radius={"clusters": 5, "within": "1 hour"}),
    _action("debug", msg="a", ignore_silences=True),
    _action("set_fact", fact={"a": 1}, storm_wait=5),
    _action("run_playbook", name="a.yml", delay="5s"),
    _action("run_playbook", name="a.yml", retries="{{ number }}"),
    _action("run_module", name="ping", ruleset="fleet"),
    _action("run_job_template", **_JOB, delay=0.5),
    _action("run_job_template", **_JOB, var_root={"a": "b"}),
    _action("debug", msg={"a": 1}),
    _action("debug", msg=[1]),
    _action("set_fact", fact="{{ event }}"),
    _rule(action={"webhook": {"url": "http://127.0.0.1:1"}}, enabled=False),
    _rule(condition="event.a ==", enabled=False),
    _rule(condition={"not_all": _PAIR, "timeout": "1 hour"}),
    _rule(condition={"all": _PAIR, "timeout": None}),
    _rule(condition="event.a * 2 == 4"),
    _rule(condition="event.labels.my-team.name == 1"),
    _rule(condition="event.日本 == 1"),
    _rule(condition='event.a == vars["word"]'),
    _rule(condition="event.a is  not defined"),
    _rule(condition="event.a not  in [1]"),
    _rule(condition='event.a is match("(?P<n>a)")'),
    _rule(throttle=None),
    _ruleset(default_events_ttl="500 milliseconds"),
    _ruleset(execution_strategy=None),
    _ruleset(sources=[_RANGE | {"filters": None}]),
]

SAMPLES = {
    f"{fate}-{number}": [ruleset]
    for fate, rulesets in (("loaded", _LOADED), ("refused", _REFUSED))
    for number, ruleset in enumerate(rulesets)
}
