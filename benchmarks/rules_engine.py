"""Times Fleetwire's rule engine, with no Kafka and no database."""

import gc

from benchmarks.rules_source import Stopwatch, decoded
from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.memory import MAX_WAITING, Item, WorkingMemory
from fleetwire_consumers.rules.queue.backlog import ActionBacklog
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.loader import load_rulebook
from fleetwire_consumers.rules.rulebook.sources.meta import event_time, with_meta

_SOURCE = {"name": "benchmark", "type": "benchmark"}


def engine_for(path, limit=MAX_WAITING):
    rulebook = load_rulebook(Document.read(path), {}, for_case=True)
    backlog = ActionBacklog(rulebook, "sequential")
    return Engine(rulebook, WorkingMemory(limit), backlog), backlog.history


def feed(engine, event):
    """What the runner does with an event once it is decoded."""
    now = engine.memory.now
    event = with_meta(event, _SOURCE, now, event["meta"].get("uuid", ""))
    if hits := engine.matchers["bench"].hits(event):
        engine.accept(
            "bench", Item(event, event["meta"]["uuid"], now, event_time(event, now)), hits
        )


def matching(workload, folder, events):
    """Events a CPU-second. It gets no warming up."""
    engine, _ = engine_for(workload.rulebook(folder, {"eda.builtin.range": {"limit": 1}}))
    watch, output = Stopwatch(), folder / "output"
    gc.collect()  # what earlier runs left behind
    with workload.event_file(folder).open() as lines, output.open("w") as file:
        for some in decoded(lines, events):
            with watch:
                for event in some:
                    feed(engine, event)
                print(*engine.lines, sep="\n", file=file, flush=True)
                engine.lines.clear()
                engine.fired.clear()
    workload.check_firings("Fleetwire's engine", output.read_text(), events)
    return events / watch.cpu_seconds
