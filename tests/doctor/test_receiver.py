from tests.doctor.support import assert_only_fault, examine, with_status
from tests.exporter.http.listener import Listener


def test_a_receiver_is_checked_with_no_event_and_no_file_made(tmp_path):
    with Listener() as listener:
        flags = ["--to", listener.url, "--ledger", tmp_path / "ledger"]
        listener.answer = lambda _: 405
        assert list(with_status("ok", examine(*flags))) == ["receiver ledger", "receiver reach"]
        assert [each.body for each in listener.requests] == [b""]
        assert not list(tmp_path.iterdir())

        found = examine(*flags, "--ledger", tmp_path / "missing/ledger")
        assert_only_fault(found, "receiver ledger", says="missing", fix="folder")
        found = examine(*flags, "--to-token-file", tmp_path / "token")
        assert_only_fault(found, "receiver credentials", says="token", fix="file")
        listener.answer = lambda _: 401
        found = examine(*flags)
        assert_only_fault(found, "receiver reach", says="401", fix="token", status="warning")
        listener.answer = lambda _: None
        assert_only_fault(examine(*flags), "receiver reach", says="no answer", fix="start it")
