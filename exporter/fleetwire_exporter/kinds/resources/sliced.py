"""A kind whose objects share out one set of clusters, as EndpointSlices do a Service's pods."""

from abc import abstractmethod

from fleetwire_exporter.kinds.resources.resource import ResourceKind
from fleetwire_exporter.kinds.transitions import ResourceTransition
from fleetwire_schemas.state import ResourceState


class SlicedKind(ResourceKind):
    """A member that only moves from one slice of a set to another gives no event."""

    @abstractmethod
    def set_of(self, name: str, state: ResourceState) -> str:
        """The name of the set, in the object's namespace, that it is a slice of."""

    @abstractmethod
    def message_for_set(self, transition: ResourceTransition) -> str:
        """For a member that has joined or left the whole set."""
