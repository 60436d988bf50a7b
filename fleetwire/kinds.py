"""What a plugin needs to teach the exporter a kind. See docs/kinds.md."""

from fleetwire_exporter.kinds.resources.reading import Member, Reading, Signal
from fleetwire_exporter.kinds.resources.resource import ResourceKind

__all__ = ["Member", "Reading", "ResourceKind", "Signal"]
