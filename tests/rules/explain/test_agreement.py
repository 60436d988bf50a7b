"""`rules explain` against `rules test`, on every recorded case and every example's."""

from collections import Counter
from datetime import datetime
from itertools import permutations

import pytest

from fleetwire_consumers.rules.cases import rulebook_file, run_cases
from fleetwire_consumers.rules.conditions.entries import compile_entry
from fleetwire_consumers.rules.conditions.leniency import as_meant
from fleetwire_consumers.rules.conditions.parser import parse
from fleetwire_consumers.rules.explain.files import explain_file
from fleetwire_consumers.rules.player import received
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_consumers.rules.rulebook.sources.filters import FilterFailed
from fleetwire_consumers.rules.rulebook.variables import read_variables
from fleetwire_runtime.errors import Failure
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.support import ROOT

FILES = [
    *sorted(ROOT.glob("tests/rules/cases/*.json")),
    *sorted(ROOT.glob("consumers/examples/*/cases.yml")),
]


class Played:
    """One case, with what both commands say of it."""

    def __init__(self, written, variables, result, explanations):
        self.name, self.result, self.events = result["name"], result, written.data["events"]
        self.rows = [row for each in explanations if each.case == self.name for row in each.rows()]
        document = Document.read(its) if (its := rulebook_file(written)) else written["rulebook"]
        variables = variables | (written.data.get("vars") or {})
        self.rulebook = load_rulebook(document, variables, for_case=True)

    def rule(self, row):
        return self.rulebook.rulesets[row["ruleset"]].rules.get(row["rule"])

    def seen(self, row):
        source = next(iter(self.rulebook.rulesets[row["ruleset"]].sources), None)
        try:
            return received(source, self.events[row["event"]], 0)
        except FilterFailed:
            return []

    def fitting(self, row):
        entries = self.rule(row).entries
        return [entry for entry in entries if any(map(entry.fits, self.seen(row)))]

    def earlier(self, row):
        return [it for it in self.rows if it["rule"] == row["rule"] and it["event"] < row["event"]]


@pytest.fixture(scope="module")
def played():
    found = []
    for path in FILES:
        its_vars = path.with_name("vars.yml")
        variables = read_variables(its_vars if its_vars.exists() else None)
        results, document = list(run_cases([path], variables)), Document.read(path)
        if results[0].get("error"):
            with pytest.raises(Failure):
                explain_file(path, None, variables, DEFAULT_TOPICS)
            continue
        explanations = explain_file(path, None, variables, DEFAULT_TOPICS)
        cases = document.items("cases") if isinstance(document.data, list) else [document]
        found += [
            Played(written, variables, result, explanations)
            for written, result in zip(cases, results, strict=True)
        ]
    assert len(found) > 240
    return found


def test_it_tells_of_the_same_firings_on_the_same_events(played):
    def positions(events):
        return {name: its if type(its) is int else "made" for name, its in events.items()}

    for case in played:
        told = {it["number"]: (row["rule"], it) for row in case.rows for it in row["firings"]}
        assert [(rule, positions(it["events"])) for _, (rule, it) in sorted(told.items())] == [
            (each["rule"], positions(each["events"])) for each in case.result["fired"]
        ], case.name
        held = [action.get("heldFor") for _, it in told.values() for action in it["actions"]]
        assert Counter(filter(None, held)) == case.result.get("held", {}), case.name
        for row in case.rows:
            assert row["fired"] == bool(row["firings"]) == (row["outcome"] == "fired"), case.name
            for firing in row["firings"]:
                its = positions(firing["events"]).values()
                assert row["event"] in its or "made" in its, case.name


def test_every_rule_has_a_row_for_every_event(played):
    for case in played:
        rules = sum(len(each.written["rules"].data) for each in case.rulebook.rulesets.values())
        assert len(case.rows) == rules * len(case.events), case.name


def test_each_cause_of_not_firing_is_true(played):
    seen = Counter()
    for case in played:
        for row in case.rows:
            if not row["fired"]:
                assert CAUSES[row["outcome"]](case, row), (case.name, row)
                seen[row["outcome"]] += 1
    assert seen.keys() == CAUSES.keys()


def named_tests_fail(case, row):
    """Each is compiled afresh from the text that was shown."""
    rule, event = case.rule(row), case.seen(row)[0]
    names = [entry.name for entry in rule.entries]
    for failed in row["failed"]:
        tree = as_meant(parse(failed["test"], case.rulebook.variables), names)
        if compile_entry(tree, names.index(failed["entry"]), names).fits(event):
            return False
    blamed = {failed["entry"] for failed in row["failed"]}
    return all(
        entry.missing_fact or (entry.joins if entry.fits(event) else entry.name in blamed)
        for entry in rule.entries
    )


def another_rule_took_it(case, row):
    its = [it for it in case.rows if it["rule"] == row["usedBy"]]
    fired = any(row["event"] in each["events"].values() for it in its for each in it["firings"])
    kept = any(it["event"] == row["event"] and "until" in it for it in its)
    closed = any(it["event"] == row["event"] and it["outcome"] == "closed" for it in its)
    shares = case.rulebook.rulesets[row["ruleset"]].match_multiple
    return case.fitting(row) and not shares and (fired or kept or closed)


def it_fired_for_the_group_before(case, row):
    if "since" not in row:
        return "absent" in row["group"].values()
    times = [each["time"] for it in case.earlier(row) for each in it["firings"]]
    span = datetime.fromisoformat(row["until"]) - datetime.fromisoformat(row["since"])
    return row["since"] in times and abs(span.total_seconds() - case.rule(row).throttle.window) < 1


def its_count_is_of_its_window(case, row):
    alike = [
        each
        for each in case.earlier(row)
        if (each.get("group"), each.get("since")) == (row["group"], row["since"])
    ]
    before = alike[-1]["count"] if alike else 0
    return row["count"] in (1, before + 1) and row["count"] < row.get("threshold", float("inf"))


def it_lacks_another_entry(case, row):
    names = {entry.name for entry in case.rule(row).entries}
    awaited = {each["entry"] for each in row["awaits"]}
    ended = ("then" in row) == (row["outcome"] == "waited")
    return (
        case.fitting(row) and awaited and awaited < names and ended and not has_a_partner(case, row)
    )


def has_a_partner(case, row):
    """Whether it and an earlier event are said to wait still, though they would make a pair."""
    entries = case.rule(row).entries
    if row["outcome"] != "waiting" or len(entries) != 2 or case.rule(row).timeout:
        return False
    others = (case.seen(each)[0] for each in case.earlier(row) if each["outcome"] == "waiting")
    return any(
        all(
            entry.fits(event) and not entry.missing_fact and (not entry.joins or entry.joins(pair))
            for entry, event in zip(entries, pair, strict=True)
        )
        for other in others
        for pair in permutations([case.seen(row)[0], other])
    )


def it_is_a_partner(case, row):
    rule, its = case.rule(row), [row, *case.earlier(row)]
    filled = {entry.name for each in its for entry in case.fitting(each)}
    return rule.kind == "not_all" and case.fitting(row) and len(filled) == len(rule.entries)


CAUSES = {
    "noMatch": named_tests_fail,
    "usedUp": another_rule_took_it,
    "throttled": it_fired_for_the_group_before,
    "counted": its_count_is_of_its_window,
    "waiting": it_lacks_another_entry,
    "waited": it_lacks_another_entry,
    "noWindow": it_lacks_another_entry,
    "closed": it_is_a_partner,
    "disabled": lambda case, row: case.rule(row) is None,
}
