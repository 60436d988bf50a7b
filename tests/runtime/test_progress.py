import logging

from fleetwire_runtime.progress import Progress


def test_only_long_work_is_shown(caplog):
    caplog.set_level(logging.INFO)
    now = 0
    progress = Progress("first sync", "objects", clock=lambda: now)
    for seconds in (3, 11, 2):
        for _ in range(seconds):
            progress.advance(100)
            now += 1
        progress.finish()
    assert caplog.messages == [
        "first sync objects=600 seconds=5",
        "first sync objects=1100 seconds=10",
        "first sync: done objects=1100 seconds=11",
    ]
