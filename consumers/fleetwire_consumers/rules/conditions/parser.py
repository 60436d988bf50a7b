"""Parses a condition. Variables and templates are filled in here, since they are fixed at load."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, cast

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from fleetwire_consumers.rules.conditions.tree import (
    ConditionError,
    Constant,
    Node,
    Operation,
    Path,
    Steps,
)
from fleetwire_consumers.rules.conditions.values import ABSENT, getter
from fleetwire_consumers.rules.templating.templates import TemplateError, render
from fleetwire_runtime.text import did_you_mean, one_line

MAX_CHARS = 65_536
MAX_DEPTH = 50

_ROOT = r"(?:events?|facts?|vars)\b"
# A dash before a letter is part of a key, as in `ce-type`. Before a digit or a path it subtracts.
_NAME = rf"[^\W\d]\w*(?:-(?!{_ROOT}[.\[])[^\W\d]\w*)*"
_STEP = rf"""\.({_NAME})|\[([-+]?[0-9]{{1,9}})\]|\["([^"]*)"\]|\['([^']*)'\]"""
_STEPS = re.compile(_STEP)
_ESCAPE = re.compile(r"\\(?:[\\tnfr]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})")
_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None}

_GRAMMAR = rf"""
?start: chain | path ASSIGN chain -> binary
?chain: negation (CONNECTIVE negation)*
?negation: test | NOT negation
?test: sum
     | sum (COMPARISON | MEMBERSHIP) sum -> binary
     | sum IS WORD ("(" argument ("," argument)* ")")? -> check
?argument: atom | WORD EQUALS atom -> option
?sum: product | sum SIGN product -> binary
?product: atom | product TIMES atom -> binary
?atom: item | WORD -> word | BRACKET item ("," item)* "]" -> items | "(" start ")"
?item: path | NUMBER -> number | STRING -> string | LITERAL -> word
path: PATH

PATH.2: /{_ROOT}(?:{_STEP})*/
NOT.2: /not\b/
LITERAL.2: /(?:[Tt]rue|[Ff]alse|null)\b/
CONNECTIVE: /(?:and|or)\b/
MEMBERSHIP: /(?:not\s+)?(?:in|contains)\b/i
IS: /is(?:\s+not)?\b/
ASSIGN.2: "<<"
COMPARISON.1: /[=!]=|[<>]=?/
EQUALS: "="
SIGN: /[-+]/
TIMES: "*"
BRACKET: "["
NUMBER: /[-+]?(?:[0-9]{{1,300}}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?/
STRING: /"[^"\n]*"|'[^'\n]*'/
WORD: /[A-Za-z][A-Za-z0-9]*/
%ignore /\s+/
"""

_HINTS = {
    r"=": "compare with ==",
    r"(?i)and\b|or\b|&|\|\|": "join tests with and, or, in lower case",
    r"\|": "a condition takes no Jinja filter",
    r"\.": 'a path begins with event, fact, events, facts or vars; write an odd key as ["a.b/c"]',
    r"[\"']": "a string ends at its next quote, which cannot be escaped",
    r"[<>]": "comparisons cannot be chained; join them with and",
    r"/": 'there is no division; write an odd key as ["a.b/c"]',
}


def parse(text: str, variables: Mapping[str, Any]) -> Node:
    if len(text) > MAX_CHARS:
        raise ConditionError(f"the condition is longer than {MAX_CHARS:,} characters")
    try:
        tree = cast(Node, _parser().parse(text))
    except UnexpectedInput as error:
        raise _syntax_error(text, error) from None
    return _filled_in(tree, variables, depth=0)


def parse_steps(text: str) -> Steps:
    """A path on its own, such as `body.labels["a/b"]`."""
    dotted = text if text.startswith("[") else "." + text
    if _STEPS.sub("", dotted):
        raise ConditionError(f"{one_line(text)!r} is not a path such as event.body.clusterName")
    return _steps(dotted)


def tokens_of(text: str) -> list[Token]:
    """Each has the `type` that the grammar gives it."""
    try:
        parser = _parser().parse_interactive(text)
        tokens = parser.exhaust_lexer()
        parser.feed_eof()  # type: ignore[no-untyped-call]
    except UnexpectedInput as error:
        raise _syntax_error(text, error) from None
    return tokens


@lru_cache(maxsize=4096)
def span_of_test(text: str, at: int) -> tuple[int, int]:
    """Where the single test around this offset begins and ends, in a condition that parses."""
    tokens: list[Token] = []
    for token in tokens_of(text):
        if token.type not in ("CONNECTIVE", "NOT", "ASSIGN"):
            tokens.append(token)
        elif _at(token) > at:
            break
        else:
            tokens.clear()
    # Only brackets around the whole test are open at each of its other tokens.
    depths = list(accumulate((each == "(") - (each == ")") for each in tokens))
    inner = [depth for each, depth in zip(tokens, depths, strict=True) if each not in ("(", ")")]
    tokens = tokens[min(inner) : len(tokens) - min(inner) + depths[-1]]
    return _at(tokens[0]), tokens[-1].end_pos or 0


def _steps(text: str) -> Steps:
    return tuple(
        int(index) if index else name or double or single
        for name, index, double, single in _STEPS.findall(text)
    )


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


def _syntax_error(text: str, error: UnexpectedInput) -> ConditionError:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return ConditionError("the condition ends too soon", len(text.rstrip()))
    at = error.pos_in_stream or 0
    hint = next((f": {say}" for sign, say in _HINTS.items() if re.match(sign, text[at:])), "")
    return ConditionError(f"did not expect {one_line(text[at : at + 20])!r}{hint}", at)


def _at(token: Token) -> int:
    return token.start_pos or 0


def _unescaped(escape: re.Match[str]) -> str:
    """Any other backslash stays, so that a pattern gets it as written."""
    return escape[0] if escape[0] == "\\\\" else escape[0].encode().decode("unicode_escape")


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    def path(self, token: Token) -> Node:
        root = re.split(r"[.\[]", token, maxsplit=1)[0]
        if root == token:
            raise ConditionError(f"name a field of {root}, as in {root}.name", _at(token))
        return Path(_at(token), root, _steps(token[len(root) :]))

    def number(self, token: Token) -> Node:
        return Constant(_at(token), int(token) if token.lstrip("+-").isdigit() else float(token))

    def string(self, token: Token) -> Node:
        return Constant(_at(token), _ESCAPE.sub(_unescaped, token[1:-1]))

    def word(self, token: Token) -> Node:
        return Constant(_at(token), _WORDS.get(token, str(token)))

    def items(self, bracket: Token, *items: Node) -> Node:
        return Operation(_at(bracket), "[]", items)

    def option(self, name: Token, _: Token, value: Node) -> Node:
        return Operation(_at(name), "=", (self.word(name), value))

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        return Operation(_at(operator), " ".join(operator.lower().split()), (left, right))

    def check(self, subject: Node, is_or_not: Token, name: Token, *arguments: Node) -> Node:
        return Operation(_at(name), " ".join([*is_or_not.split(), name]), (subject, *arguments))

    def negation(self, word: Token, operand: Node) -> Node:
        return Operation(_at(word), "not", (operand,))

    def chain(self, first: Node, *rest: Any) -> Node:
        """`and` and `or` bind equally, from left to right."""
        operands, current, mixed = [first], rest[0], False
        for word, operand in zip(rest[::2], rest[1::2], strict=True):
            if word != current:
                operands = [Operation(_at(current), str(current), tuple(operands), mixed)]
                current, mixed = word, word == "and"
            operands.append(operand)
        return Operation(_at(current), str(current), tuple(operands), mixed)


def _filled_in(node: Node, variables: Mapping[str, Any], depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise ConditionError(f"the condition is nested deeper than {MAX_DEPTH} levels", node.at)
    match node:
        case Path(root="vars"):
            return Constant(node.at, _variable(node, variables))
        case Constant(value=str(text)):
            try:
                return Constant(node.at, str(render(text, variables)))
            except TemplateError as error:
                raise ConditionError(str(error), node.at) from None
        case Operation():
            operands = tuple(_filled_in(each, variables, depth + 1) for each in node.operands)
            values = [each.value for each in operands if isinstance(each, Constant)]
            if node.operator == "[]" and len(values) == len(operands):
                return Constant(node.at, values)
            return Operation(node.at, node.operator, operands, node.ambiguous)
    return node


def _variable(path: Path, variables: Mapping[str, Any]) -> Any:
    name = ".".join(map(str, path.steps))
    value = getter(tuple(map(str, path.steps)))(variables)
    if value is ABSENT:
        hint = did_you_mean(name, variables)
        raise ConditionError(f"vars.{name} is not set; give it with --vars or -E.{hint}", path.at)
    if isinstance(value, dict):
        raise ConditionError(f"vars.{name} is a map; name one of its values", path.at)
    return value
