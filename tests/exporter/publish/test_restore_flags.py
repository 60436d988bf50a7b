"""Whether a recovery flag applies, over sequences of starts on one ledger."""

import re
from datetime import UTC, datetime

from msgspec.structs import replace

from fleetwire_exporter.publish.restore_flags import RestoreFlag
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.ledger import decode_heartbeat, encode_state
from fleetwire_schemas.state import Decisions, Heartbeat

BASE = Heartbeat(
    id="", time=datetime.now(UTC), instance="", hub_uid="east", epoch="", count=0, digest=""
)


def process(**flags):
    return RestoreFlag(ExportSettings(hub="east", kafka=KafkaSettings("unused"), **flags))


class Ledger:
    def __init__(self, *, recorded=True):
        self.last = replace(BASE, decisions=Decisions() if recorded else None)

    def applies(self, decision):
        decision.begin(self.last, "east")
        applied = decision.in_force is not None
        decision.spend()
        self.last = decode_heartbeat(encode_state(replace(BASE, decisions=decision.record)))
        decision.note_commit()
        return applied


def test_a_start_without_the_flag_frees_it():
    ledger = Ledger()
    for _ in range(2):
        assert ledger.applies(process(rebaseline=True, once=True))
        assert not ledger.applies(process(rebaseline=True, once=True))
        ledger.applies(process(once=True))


def test_only_a_service_frees_a_flag_that_a_service_had():
    ledger = Ledger()
    assert ledger.applies(process(accept_deletes=True))
    assert ledger.applies(process(rebaseline=True, once=True))
    assert not ledger.applies(process(accept_deletes=True))
    ledger.applies(process())
    assert ledger.applies(process(accept_deletes=True))


def test_a_replica_that_stood_by_while_the_flag_was_removed_does_not_apply_it():
    ledger, flags = Ledger(), {"rebaseline": True, "leader_elect": True}
    leader, standby = process(**flags), process(**flags)
    assert ledger.applies(leader)
    ledger.applies(process(leader_elect=True))
    assert not ledger.applies(standby)
    ledger.applies(process(leader_elect=True))
    assert ledger.applies(process(**flags))


def test_a_process_applies_its_flag_once_even_if_the_ledger_forgets():
    decision = process(rebaseline=True)
    assert Ledger().applies(decision)
    assert not Ledger().applies(decision)


def test_on_a_ledger_with_no_record_of_flags_only_a_single_run_is_believed():
    assert Ledger(recorded=False).applies(process(rebaseline=True, once=True))
    assert not Ledger(recorded=False).applies(process(rebaseline=True))


def test_an_id_is_for_one_use_with_one_hub():
    ledger, ignored = Ledger(), process(rebaseline=True)
    ledger.applies(process(rebaseline=True))
    ledger.applies(ignored)
    flags = {"rebaseline": True, "restore_id": re.findall(r"\w+$", ignored.why_ignored)[0]}
    assert not process(**flags).may_replace(ledger.last, "west")
    assert ledger.applies(process(**flags))
    ledger.applies(process())
    assert not ledger.applies(process(**flags))
