"""The exporter's own records must take the reader's short way past Avro."""

from fleetwire_consumers.toolkit.transcoding import _says_json
from fleetwire_schemas.cloudevent import encode_event
from fleetwire_schemas.ledger import state_message
from tests.support import cluster_event


def test_events_and_state_say_json_where_the_reader_looks():
    assert _says_json(encode_event(cluster_event("east")).headers)
    assert _says_json(state_message("east", "id", "Kind.group//name", b"{}").headers)
