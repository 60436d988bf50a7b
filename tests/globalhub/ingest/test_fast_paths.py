"""What spares the usual record some work must give what the work would."""

from dataclasses import replace
from datetime import timedelta

import pytest

from fleetwire_consumers.globalhub.db.clock import Clock
from fleetwire_consumers.globalhub.ingest.changes import read_change
from fleetwire_consumers.globalhub.ingest.timestamps import BatchContext, SkewCorrector
from fleetwire_consumers.toolkit.records import Record
from fleetwire_schemas.cloudevent import encode_event
from tests.globalhub.fleet import Ledger, cluster, policy_event, replica


def record_of(message, **more):
    return Record("topic", 0, 0, message.key, message.value, message.headers, **more)


@pytest.mark.parametrize("by_broker", [False, True])
@pytest.mark.parametrize("age", [0, 0.5, 30, 86400])
def test_a_right_clocks_stamps_need_no_correction(monkeypatch, by_broker, age):
    event = policy_event("east", "a", "cis")
    stamp, published = event.time - timedelta(seconds=age), int(event.time.timestamp() * 1000)
    record = record_of(encode_event(event), timestamp_ms=published, stamped_by_broker=by_broker)
    corrector = SkewCorrector(Clock(), BatchContext({}, {}, watching=True))

    def times():
        return corrector.of_verdict(record, stamp), corrector.of_event(record, stamp, True)

    assert corrector._needs_nothing(record, stamp)
    fast = times()
    monkeypatch.setattr(corrector, "_needs_nothing", lambda *_: False)
    assert times() == fast == (stamp, (stamp, published))


@pytest.mark.parametrize("hub", ["east", "west"])
def test_a_state_record_reads_alike_with_its_envelope_opened(hub):
    for message in Ledger("east").records(cluster("a"), replica("a", "cis")):
        usual = record_of(message)
        respelt = [(name.replace("ce_", "ce-"), value) for name, value in usual.headers]
        fast, plain = read_change(usual, hub), read_change(replace(usual, headers=respelt), hub)
        assert (fast.columns, fast.fault) == (plain.columns, plain.fault)
        assert (fast.fault is None) == (hub == "east")
