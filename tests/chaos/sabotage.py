"""The `fleetwire` command with a bug put in: state is committed before its events."""

import sys
import time
from dataclasses import replace

from fleetwire.cli import main
from fleetwire_exporter.publish.kafka.writer import Receipt, Writer
from fleetwire_exporter.publish.wire import WireBatch
from tests.skewed_clock import shift

_write_together = Writer.write


def _write_state_first(writer: Writer, batch: WireBatch, before_commit) -> Receipt:
    _write_together(writer, replace(batch, events=[]), before_commit)
    time.sleep(0.1)  # so that a few faults are enough to land between the two
    return _write_together(writer, replace(batch, states=[]), lambda _: None)


if __name__ == "__main__":
    shift(sys.argv.pop(1))
    Writer.write = _write_state_first
    main()
