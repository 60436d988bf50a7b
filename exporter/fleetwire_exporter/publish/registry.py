"""Chooses the sink."""

from fleetwire_exporter.publish.go.sink import GoSink
from fleetwire_exporter.publish.http.sink import HttpSink
from fleetwire_exporter.publish.kafka.sink import KafkaSink
from fleetwire_exporter.publish.sink import Sink
from fleetwire_exporter.settings import ExportSettings


def sink_for(settings: ExportSettings) -> type[Sink]:
    if settings.to:
        return HttpSink
    return GoSink if settings.go else KafkaSink
