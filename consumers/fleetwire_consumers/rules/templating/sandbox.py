"""The Jinja environment: it changes nothing, and limits the time and size of what it makes."""

import functools
import math
import re
import sys
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from typing import Any, NoReturn

from jinja2 import ChainableUndefined, StrictUndefined, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from fleetwire_consumers.rules.templating.filters import FILTERS

RENDER_SECONDS = 1.0
MAX_SIZE = 8 * 1024 * 1024
_MAX_BITS = 10_000
_MAX_WIDTH = 10_000
_TAKE_A_WIDTH = {"batch", "center", "expandtabs", "indent", "ljust", "rjust", "round", "slice"}
_TAKE_A_WIDTH |= {"to_bytes", "tojson", "zfill"}
_WIDE_FIELD = re.compile(r"%[-+ #0.]*(?:\d{5}|\*)|\{[^{}]*:[^{}]*(?:\d{5}|\{)")
_BOUNDED = "bounded by the sandbox"


class _Undefined(StrictUndefined, ChainableUndefined):
    """`a.b.c | default(1)` works where `b` is absent, as it does in Ansible."""


class _OutOfTime(BaseException):
    """Not an Exception, so that no filter swallows it."""


def _too_large() -> NoReturn:
    raise SecurityError("the template would make a value that is too large")


def _bounded(value: Any) -> Any:
    if isinstance(value, str | bytes | list | tuple) and len(value) > MAX_SIZE:
        _too_large()
    return value


def _check_call(name: str, subject: Any, arguments: list[Any]) -> None:
    """These calls build their whole result in one step, which the time limit cannot interrupt."""
    widths = [abs(each) for each in arguments if isinstance(each, int)]
    texts = [each for each in arguments if isinstance(each, str)]
    if name in _TAKE_A_WIDTH and max(widths, default=0) > _MAX_WIDTH:
        _too_large()
    if name in ("format", "format_map") and _WIDE_FIELD.search(str(subject)):
        _too_large()
    if name == "replace" and len(texts) == 2 and isinstance(subject, str):
        if subject.count(texts[0]) * len(texts[1]) > MAX_SIZE:
            _too_large()
    elif name == "join" and arguments:
        sizes = [len(each) for each in (subject, arguments[0]) if isinstance(each, Sized)]
        if math.prod(sizes) > MAX_SIZE:
            _too_large()


def _checked_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    first = 1 if hasattr(function, "jinja_pass_arg") else 0

    @functools.wraps(function)
    def checked(*arguments: Any, **named: Any) -> Any:
        _check_call(name, arguments[first], [*arguments[first + 1 :], *named.values()])
        return _bounded(function(*arguments, **named))

    return checked


class _BoundConcatenation(NodeTransformer):
    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:  # noqa: N802
        return nodes.Filter(self.generic_visit(node), _BOUNDED, [], [], None, None)


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "*", "**", "%"))

    def __init__(self) -> None:
        # With a `finalize` that takes the context, nothing is evaluated while compiling.
        finalize = pass_context(lambda _, value: value)
        super().__init__(undefined=_Undefined, optimized=False, finalize=finalize)
        self.filters.update(FILTERS)
        self.filters = {name: _checked_filter(name, each) for name, each in self.filters.items()}
        self.filters[_BOUNDED] = _bounded

    def guarded(self, tree: nodes.Template) -> nodes.Template:
        _BoundConcatenation().visit(tree)
        tree.set_environment(self)
        return tree

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A field called `items` or `values` is the field, not the method."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        method = getattr(function, "__wrapped__", function)
        name, subject = getattr(method, "__name__", ""), getattr(method, "__self__", None)
        _check_call(name, subject, [*arguments, *named.values()])
        return _bounded(super().call(context, function, *arguments, **named))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        match operator, left, right:
            case "**", int(), int() if left.bit_length() * right > _MAX_BITS:
                _too_large()
            case "*", int(), int() if left.bit_length() + right.bit_length() > _MAX_BITS:
                _too_large()
            case ("*", Sized() as items, int(count)) | ("*", int(count), Sized() as items):
                if len(str(items)) * count > MAX_SIZE:
                    _too_large()
            case "%", str(), _:
                _check_call("format", left, [])
        return _bounded(super().call_binop(context, operator, left, right))


@contextmanager
def time_limit() -> Iterator[None]:
    """A trace function is the one way to interrupt Python code in any thread."""
    deadline = time.thread_time() + RENDER_SECONDS
    lines = 0

    def trace(*_: object) -> Any:
        nonlocal lines
        lines += 1
        if lines % 64 == 0 and time.thread_time() > deadline:
            raise _OutOfTime
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    except _OutOfTime:
        raise SecurityError(f"the template ran for more than {RENDER_SECONDS:g} s") from None
    finally:
        sys.settrace(before)
