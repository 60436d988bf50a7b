import random

import pytest

from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.ledger import NewerFormat, Tally, decode_state, encode_state, fingerprint
from fleetwire_schemas.state import PolicyState
from fleetwire_schemas.topics import Topics, is_hub_name


def test_a_record_carries_its_format_and_a_newer_one_is_refused():
    value = encode_state(PolicyState(uid="u"))
    assert value == b'{"format":1,"state":{"type":"policy","uid":"u"}}'
    with pytest.raises(NewerFormat, match="format 2"):
        decode_state(value.replace(b":1", b":2"))
    with pytest.raises(Malformed):
        decode_state(value[:-3])


def test_the_digest_ignores_order_and_notices_any_change():
    def tally_of(records):
        tally = Tally()
        for key, value in records:
            tally.add(fingerprint(key, value))
        return tally

    records = [(b"key-%d" % n, b"value-%d" % n) for n in range(50)]
    assert tally_of(random.Random(1).sample(records, 50)) == tally_of(records)
    swapped = [(records[0][0], records[1][1]), (records[1][0], records[0][1]), *records[2:]]
    assert tally_of(swapped).digest != tally_of(records).digest


def test_the_fingerprint_is_part_of_the_stored_format():
    assert fingerprint(b"key", b"value") == 6461461163969678757


@pytest.mark.parametrize("name", ["", "East", "a.b", "-a", "a-", "a" * 64, "a\n"])
def test_a_hubs_name_is_a_dns_label(name):
    assert not is_hub_name(name)
    assert Topics().events_hub(f"gh-status.{name}") is None
    assert Topics().events_hub("gh-status.east-1") == "east-1"
