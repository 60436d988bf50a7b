from fleetwire_runtime.logs import get_logger


def test_a_program_with_its_own_logging_gets_a_readable_line(caplog):
    get_logger("fleetwire_runtime.example").warning("waiting for Kafka", cause="refused")
    assert caplog.messages == ["waiting for Kafka cause='refused'"]
