"""What the exporter does its own way to be quick or small, each against the plain way."""

import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import json, structs

from fleetwire_exporter.by_key import ByKey
from fleetwire_exporter.events import _ID_NAMESPACE
from fleetwire_exporter.ledger import Ledger
from fleetwire_exporter.packing import pack, unpack
from fleetwire_runtime.ids import uuid5
from fleetwire_schemas.state import ReplicaState, TemplateState
from fleetwire_schemas.vocabulary import Compliance
from tests.objects import moment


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


@given(st.text())
def test_an_id_is_a_uuid_of_version_5(name):
    assert uuid5(_ID_NAMESPACE, name) == str(
        uuid.uuid5(uuid.uuid5(uuid.NAMESPACE_DNS, "events.fleetwire.io"), name)
    )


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
    )
    fields = structs.asdict(state)
    assert all(fields.values()), "a new field needs a value here, and a place in the packing"
    assert unpack(key, pack(key, state)) == structs.replace(state, message="")


def test_a_stored_replica_with_an_impossible_time_is_unreadable():
    state = {"type": "replica", "uid": "u", "cluster": "c", "compliance": "Pending"}
    state |= {"policyNamespace": "n", "policyName": "p", "since": "0001-01-01T00:00:00+09:00"}
    ledger = Ledger([("Policy.p/c/n.p", json.encode({"format": 1, "state": state}))])
    assert (list(ledger.unreadable), ledger.tally.count) == (["Policy.p/c/n.p"], 1)
