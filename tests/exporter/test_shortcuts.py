"""What the exporter does its own way to be quick or small, each against the plain way."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import json, structs

from fleetwire_exporter.changes import ChangeSet, ChangeType
from fleetwire_exporter.kinds.filters import ObjectFilter
from fleetwire_exporter.kinds.policies.policy import _read_before
from fleetwire_exporter.ledger.by_key import ByKey
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.ledger.packing import pack, unpack
from fleetwire_schemas.state import ReplicaState, TemplateState
from fleetwire_schemas.vocabulary import Compliance
from tests.exporter.core import Core
from tests.exporter.diff.test_any_history import ModelHub, acts
from tests.objects import Policy, moment


@given(st.lists(st.tuples(st.text("ab/", max_size=4), st.none() | st.integers())))
def test_it_holds_what_a_dict_would(writes):
    compact, plain = ByKey(), {}
    for key, value in writes:
        for each in (compact, plain):
            if value is None:
                each.pop(key, None)
            else:
                each[key] = value
        assert (compact.find(key), len(compact)) == (value, len(plain))
    assert dict(compact) == plain


@pytest.mark.parametrize("key", ["Policy.p/edge/sec.a.b", "Policy.p/elsewhere/odd"])
def test_a_packed_replica_loses_nothing_but_its_message(key):
    state = ReplicaState(
        uid="u",
        cluster="edge",
        policy_namespace="sec",
        policy_name="a.b",
        compliance=Compliance.PENDING,
        message="waiting",
        since=moment(5),
        templates={"one": TemplateState(Compliance.PENDING, None, b"hashes")},
        unexplained_changes=2,
        blank_since=moment(9),
        carried_over=True,
    )
    fields = structs.asdict(state)
    assert all(fields.values()), "a new field needs a value here, and a place in the packing"
    assert unpack(key, pack(key, state)) == structs.replace(state, message="")


def test_a_stored_replica_with_an_impossible_time_is_unreadable():
    state = {"type": "replica", "uid": "u", "cluster": "c", "compliance": "Pending"}
    state |= {"policyNamespace": "n", "policyName": "p", "since": "0001-01-01T00:00:00+09:00"}
    ledger = Ledger([("Policy.p/c/n.p", json.encode({"format": 1, "state": state}))])
    assert (list(ledger.unreadable), ledger.tally.count) == (["Policy.p/c/n.p"], 1)


def both_ways(writes, **rules):
    """What came of one delivery of all, which must equal that of one delivery for each."""
    together, apart = Core(**rules), Core(**rules)
    together.deliver(ChangeSet([together.change(*each) for each in writes]))
    for each in writes:
        apart.deliver(ChangeSet([apart.change(*each)]))
    assert (together.events, together.topic) == (apart.events, apart.topic)
    assert together.refused == apart.refused
    return together


policy_acts = st.tuples(st.just(Policy), st.sampled_from("abcd"), st.integers(0, 15), st.just(1))


@given(st.lists(acts | policy_acts, min_size=10, max_size=60))
def test_changes_that_come_together_give_what_they_give_apart(history):
    hub = ModelHub()
    for act in history:
        hub.act(*act)
    both_ways(hub.unsent)


@given(st.lists(acts | policy_acts, min_size=10, max_size=60))
def test_what_is_remembered_of_specs_and_clusters_changes_nothing(history):
    hub, usual, forgetful = ModelHub(), Core(), Core()
    for act in history:
        hub.act(*act)
    for each in hub.unsent:
        usual.deliver(ChangeSet([usual.change(*each)]))
    for each in hub.unsent:
        _read_before.cache_clear()
        forgetful.differ.joins._joined.clear()
        forgetful.deliver(ChangeSet([forgetful.change(*each)]))
    assert (usual.events, usual.topic) == (forgetful.events, forgetful.topic)


def test_a_refused_replica_takes_none_of_its_neighbours_along():
    replicas = [Policy(cluster=f"edge-{n}").report("Compliant", 1) for n in range(250)]
    for n in range(40):
        replicas[120].report("Compliant", 2, template=f"template-{n}")
    core = both_ways([(each,) for each in replicas], max_state_bytes=1500)
    assert [change.key.split("/")[1] for change, _ in core.refused] == ["edge-120"]
    assert len(core.topic) == 249


@pytest.mark.parametrize(
    ("namespace", "verb"), [("a", ChangeType.UNREADABLE), ("b", ChangeType.FILTERED)]
)
def test_a_bad_status_is_a_fault_only_in_a_policy_that_is_wanted(namespace, verb):
    core = Core(filters=ObjectFilter(namespaces=frozenset({namespace})))
    policy = Policy(cluster="a").snapshot() | {"status": {"details": 7}}
    assert core.change(policy).type is verb
