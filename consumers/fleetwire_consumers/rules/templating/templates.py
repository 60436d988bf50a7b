"""Renders the Jinja in a rulebook. What a template gives is data, and is never rendered again."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes

from fleetwire_consumers.rules.templating.sandbox import MAX_SIZE, Sandbox, time_limit
from fleetwire_consumers.rules.templating.vaulted import Vaulted, revealed
from fleetwire_runtime.documents.nodes import MAX_DEPTH
from fleetwire_runtime.text import did_you_mean, one_line

Location = tuple[str | int, ...]

MAX_TEMPLATE_CHARS = 65_536

_SANDBOX = Sandbox()
_RESULT = "result"
_CAN_LOOP = (nodes.For, nodes.Call, nodes.Filter, nodes.Block)


class TemplateError(Exception):
    pass


def is_template(value: object) -> bool:
    """Whether it has its value only once it is rendered."""
    return isinstance(value, str) and (type(value) is Vaulted or ("{{" in value and "}}" in value))


def templates_in(value: Any, at: Location = ()) -> Iterator[tuple[Location, str]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from templates_in(each, (*at, key))
    elif is_template(value):
        yield at, value


def render(value: Any, context: Mapping[str, Any]) -> Any:
    """A string that is one `{{ expression }}` gives its value, with its type. Any other, text."""
    if isinstance(value, dict):
        return {key: render(each, context) for key, each in value.items()}
    if isinstance(value, list):
        return [render(each, context) for each in value]
    if not is_template(value):
        return value
    if isinstance(value, Vaulted):
        return revealed(value)
    with _errors():
        return _compiled(value)(context)


@lru_cache(maxsize=4096)
def names_used(text: str) -> frozenset[str]:
    """The variables that the template reads. It is checked, but not compiled, which is slow."""
    with _errors():
        tree = _parsed(text)
        for node in tree.find_all((nodes.Filter, nodes.Test)):
            assert isinstance(node, nodes.Filter | nodes.Test)
            known = _SANDBOX.filters if isinstance(node, nodes.Filter) else _SANDBOX.tests
            if node.name not in known:
                kind = type(node).__name__.lower()
                raise TemplateError(
                    f"no {kind} is called {node.name}.{did_you_mean(node.name, known)}"
                )
        names = list(tree.find_all(nodes.Name))
    own = {name.name for name in names if name.ctx != "load"} | {"loop", *_SANDBOX.globals}
    return frozenset(name.name for name in names) - own


def names_needed(text: str) -> frozenset[str]:
    """Without those that it gives a default, or tests for being defined."""
    spared: set[str] = set()
    with _errors():
        tree = _parsed(text)
        bare = list(tree.find_all(nodes.Name))
        for node in tree.find_all((nodes.Filter, nodes.Test)):
            match node:
                case nodes.Filter(name="default" | "d", node=nodes.Name() as name):
                    bare = [each for each in bare if each is not name]
                case nodes.Test(name="defined" | "undefined", node=nodes.Name(name=tested)):
                    spared.add(tested)
    return names_used(text).intersection(each.name for each in bare) - spared


def paths_used(text: str) -> list[Location]:
    """Each chain such as `event.body["x"]`, as far as its steps are written out."""

    def chain(node: nodes.Node) -> Location:
        match node:
            case nodes.Name(name=name):
                return (name,)
            case (
                nodes.Getattr(node=inner, attr=step)
                | nodes.Getitem(node=inner, arg=nodes.Const(value=step))
            ) if start := chain(inner):
                return (*start, step)
        return ()

    def search(node: nodes.Node) -> Iterator[Location]:
        if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr):
            node = node.node.node  # a method's name is no field
        if found := chain(node):
            yield found
            return
        for child in node.iter_child_nodes():
            yield from search(child)

    with _errors():
        return list(search(_parsed(text)))


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except TemplateError:
        raise
    except jinja2.TemplateError as error:
        raise TemplateError(f"in a template: {one_line(error.message or '')[:300]}") from None
    except Exception as error:  # an expression can raise anything
        cause = f"{type(error).__name__}: {one_line(str(error))[:300]}"
        raise TemplateError(f"in a template: {cause}") from None


def _parsed(text: str) -> nodes.Template:
    if len(text) > MAX_TEMPLATE_CHARS:
        raise TemplateError(f"the template is longer than {MAX_TEMPLATE_CHARS:,} characters")
    return _SANDBOX.parse(text)


@lru_cache(maxsize=4096)
def _compiled(text: str) -> Callable[[Mapping[str, Any]], Any]:
    tree = _parsed(text)
    # Tracing makes a template several times slower, and one that cannot loop needs no limit.
    limited = time_limit if any(True for _ in tree.find_all(_CAN_LOOP)) else nullcontext
    whole = False
    match tree.body:
        case [nodes.Output(nodes=[expression])] if not isinstance(expression, nodes.TemplateData):
            whole = True
            tree.body = [nodes.Assign(nodes.Name(_RESULT, "store"), expression, lineno=1)]
    template = _SANDBOX.from_string(_SANDBOX.guarded(tree))

    def run(context: Mapping[str, Any]) -> Any:
        with limited():
            if whole:
                return plain(getattr(template.make_module(dict(context)), _RESULT))
            parts, size = [], 0
            for part in template.generate(context):
                parts.append(part)
                if (size := size + len(part)) > MAX_SIZE:
                    raise TemplateError(f"the template makes more than {MAX_SIZE:,} characters")
            return plain("".join(parts))

    return run


def plain(value: Any, depth: int = 0) -> Any:
    """Only what JSON can hold, so that the result can be stored and sent."""
    if depth > MAX_DEPTH:
        raise TemplateError(f"a value is nested deeper than {MAX_DEPTH} levels")
    match value:
        case None | bool() | int() | float():
            return value
        case str() | jinja2.Undefined():
            return str(value).encode(errors="replace").decode()
        case Mapping():
            return {plain(str(key)): plain(each, depth + 1) for key, each in value.items()}
    if not hasattr(value, "__iter__"):
        raise TemplateError(f"a {type(value).__name__} is not data that JSON can hold")
    return [plain(each, depth + 1) for each in value]
