"""One factor of a formula: a column's name, or a Python expression and the names that it reads."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from tlsmixed.formula.scan import NAME, QUOTED, Span, whole
from tlsmixed.formula.sizes import BASES, is_enormous

#: The transforms that keep what they learn from the fitted rows.
STATEFUL = (*BASES, "center", "scale", "standardize")
_OF_FIRST_ARGUMENT = (*STATEFUL, "C", "I", "abs", "sqrt", "log", "log2", "log10", "exp", "exp2", "exp10")


@dataclass(frozen=True)
class Expression:
    """What can be known of an expression without data."""

    text: str
    label: str  # as it appears in the names of coefficients
    name: str | None = None  # the column, if the expression is nothing more
    wrapped: str | None = None  # x, if the expression is C(x, ...)
    reads: tuple[str, ...] = ()  # names used as values
    options: tuple[str, ...] = ()  # those that only keyword arguments read, such as knots and levels
    calls: tuple[str, ...] = ()  # names used as functions
    elementwise: tuple[str, ...] = ()  # names whose values plainly go to the rows, one each
    has_text: bool = False  # holds a string, so it may compare a column with a label
    plain: bool = False  # a column, or C(column) without further arguments


def column_expression(name: str) -> Expression:
    return Expression(name, name, name=name, reads=(name,), elementwise=(name,), plain=True)


def as_python(text: str) -> str:
    """The text with each name in backticks written as Q("name")."""
    return re.sub(QUOTED, lambda match: f"Q({match[0][1:-1]!r})" if match[0][0] == "`" else match[0], text)


def syntax_tree(span: Span, source: str) -> ast.expr:
    try:
        return ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise span.error(
            "This cannot be read. Is an operator missing? A name that holds spaces or symbols "
            'is written Q("odd name") or in backticks.'
        ) from None


def name_of(node: ast.AST) -> str | None:
    """The name that a node stands for, whether bare or inside Q()."""
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
    return None


def elementwise_arguments(node: ast.AST, own: Mapping[str, Any]) -> list[ast.expr] | None:
    """What an operator or a known function takes row by row. Names in `own` are the caller's functions."""
    match node:
        case ast.BinOp(left, sign, right) if not isinstance(sign, ast.MatMult):
            return [left, right]
        case ast.UnaryOp(_, operand):
            return [operand]
        case ast.Compare(left, [sign], [right]) if not isinstance(sign, ast.In | ast.NotIn):
            return [left, right]
        case ast.Call(ast.Name(name), [first, *_]) if name in _OF_FIRST_ARGUMENT and name not in own:
            return [first]
        case ast.Call(ast.Attribute(ast.Name("np"), name), arguments):
            function = vars(np).get(name)
            is_ufunc = isinstance(function, np.ufunc) and function.signature is None
            return arguments if is_ufunc or (name in ("where", "clip") and len(arguments) == 3) else None
    return None


def _elementwise_names(node: ast.AST) -> Iterator[str]:
    if (name := name_of(node)) is not None:
        yield name
    for argument in elementwise_arguments(node, {}) or ():
        yield from _elementwise_names(argument)


def read_expression(span: Span) -> Expression:
    """Check an expression's syntax and find the names in it."""
    text = span.text
    if re.fullmatch(NAME, text):
        return column_expression(text)
    if re.fullmatch("`[^`]+`", text):
        return replace(column_expression(text[1:-1]), text=text)
    tree = syntax_tree(span, as_python(text[1:-1] if re.fullmatch(r"\{_*\}", span.outline) else text))
    if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
        raise span.error_at("Inside a Python expression '^' is not a power. Write '**'.", "^")
    try:
        if is_enormous(tree):
            raise span.error("A number in this expression is too large.")
        return _describe(text, tree)
    except RecursionError:
        raise span.error("This expression is too long. Compute it as a column of the data.") from None


@lru_cache(maxsize=512)
def expression(text: str) -> Expression:
    return read_expression(whole(text))


def _describe(text: str, tree: ast.expr) -> Expression:
    names = _Names()
    names.visit(tree)
    name, wrapped, plain = name_of(tree), None, False
    match tree:
        case ast.Call(ast.Name("C"), [first, *others], keywords):
            wrapped = name_of(first)
            plain = wrapped is not None and not others and not keywords
    reads = tuple(each for each in names.reads if each not in names.bound)
    return Expression(
        text,
        ast.unparse(tree),
        name=name,
        wrapped=wrapped,
        reads=reads,
        options=tuple(each for each in reads if not names.reads[each]),
        calls=tuple(each for each in names.calls if each not in names.bound),
        elementwise=tuple(_elementwise_names(tree)),
        has_text=names.has_text,
        plain=plain or name is not None,
    )


class _Names(ast.NodeVisitor):
    """Sorts the names of an expression by their use."""

    def __init__(self) -> None:
        self.reads: dict[str, bool] = {}
        self.calls: dict[str, None] = {}
        self.bound: set[str] = set()
        self.has_text = False
        self.positional = True

    def read(self, name: str) -> None:
        self.reads[name] = self.positional or self.reads.get(name, False)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self.read(node.id)
        else:
            self.bound.add(node.id)

    def visit_arg(self, node: ast.arg) -> None:
        self.bound.add(node.arg)

    def visit_Constant(self, node: ast.Constant) -> None:
        self.has_text |= isinstance(node.value, str)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.value, ast.Name) and node.value.id == "np":
            self.calls["np"] = None
        else:
            self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        if (name := name_of(node)) is not None:
            self.calls["Q"] = None
            self.read(name)
            return
        if isinstance(node.func, ast.Name):
            self.calls[node.func.id] = None
        else:
            self.visit(node.func)
        for argument in node.args:
            self.visit(argument)
        outer, self.positional = self.positional, False
        for keyword in node.keywords:
            self.visit(keyword.value)
        self.positional = outer
