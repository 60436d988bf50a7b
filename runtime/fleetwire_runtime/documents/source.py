"""A text, and complaints about places in it. None quotes a line: it may hold a secret."""

from dataclasses import dataclass
from functools import cached_property

import yaml

from fleetwire_runtime.documents.dialects import Dialect
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)


@dataclass(frozen=True, repr=False)
class Source:
    text: str
    name: str
    dialect: Dialect

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def line(self, number: int) -> str:
        return self._lines[number] if 0 <= number < len(self._lines) else ""

    def place(self, line: int, column: int) -> str:
        """Both count from 0."""
        return f"{self.name}:{line + 1}:{column + 1}"

    def place_of(self, node: yaml.Node) -> str:
        return self.place(node.start_mark.line, node.start_mark.column)

    def invalid(self, node: yaml.Node, problem: str) -> Failure:
        return Failure(f"{self.place_of(node)}: not valid YAML: {problem}")

    def doubt(self, message: str) -> None:
        """A likely mistake. What kubectl takes we must take too, so there it is a warning."""
        if not self.dialect.like_kubectl:
            raise Failure(message)
        log.warning(message)
