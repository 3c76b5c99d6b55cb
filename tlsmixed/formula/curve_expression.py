"""The user's own curve, checked to be arithmetic and reduced to a tree that holds none of their text."""

import ast
import functools
import math
import re
from dataclasses import dataclass
from typing import Any

from tlsmixed.formula.expressions import as_python, name_of, syntax_tree
from tlsmixed.formula.scan import QUOTED, Span
from tlsmixed.limits import MAX_CURVE_DEPTH

FUNCTIONS = ("exp", "log", "log10", "log1p", "sqrt", "expit", "sin", "cos", "tanh", "abs")
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_EXTREMES = {"max": "max", "maximum": "max", "min": "min", "minimum": "min"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_CONNECTIVES = {ast.BitAnd: "&", ast.And: "&", ast.BitOr: "|", ast.Or: "|"}

Tree = tuple[Any, ...]


@dataclass(frozen=True)
class OwnCurve:
    """An arithmetic expression in parameters and columns.

    Attributes
    ----------
    names : tuple of str
        The free names, in order of first appearance.
    tree : tuple
        ``("name", index)``, ``("number", value)``, ``(operator, a, b)``, ``("neg", a)`` or ``(function, a)``;
        or ``("max", a, b)``, ``("min", a, b)`` or ``("where", condition, a, b)``.
    """

    names: tuple[str, ...]
    tree: Tree


def read_curve(span: Span) -> OwnCurve:
    # Replaced in the text, because Python would give '^' a lower precedence than '+'.
    source = as_python(re.sub(rf"({QUOTED})|\^", lambda match: match[1] or "**", span.text))
    names: dict[str, int] = {}

    def convert(node: ast.expr, depth: int) -> Tree:
        if depth > MAX_CURVE_DEPTH:
            raise span.error(f"A curve may be at most {MAX_CURVE_DEPTH} operations deep.")
        match node:
            case ast.Name("pi") | ast.Attribute(ast.Name("np"), "pi"):
                return ("number", math.pi)
            case _ if (name := name_of(node)) is not None:
                return ("name", names.setdefault(name, len(names)))
            case ast.Constant(int(value) | float(value)) if not isinstance(value, bool) and value < 1e308:
                return ("number", float(value))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return (_OPERATORS[type(operator)], convert(left, depth + 1), convert(right, depth + 1))
            case ast.UnaryOp(ast.USub(), operand):
                return ("neg", convert(operand, depth + 1))
            case ast.UnaryOp(ast.UAdd(), operand):
                return convert(operand, depth + 1)
            case ast.Call(ast.Name(f) | ast.Attribute(ast.Name("np"), f), [operand], []) if f in FUNCTIONS:
                return (f, convert(operand, depth + 1))
            case ast.Call(ast.Name(f) | ast.Attribute(ast.Name("np"), f), [_, _, *_] as operands, []) if (
                f in _EXTREMES
            ):
                return joined(_EXTREMES[f], [convert(each, depth + len(operands)) for each in operands])
            case ast.Call(ast.Name("where") | ast.Attribute(ast.Name("np"), "where"), [test, yes, no], []):
                return ("where", condition(test, depth + 1), convert(yes, depth + 1), convert(no, depth + 1))
        raise span.error_at(
            "A curve may hold only numbers, names, + - * / ** and these functions of one argument: "
            f"{', '.join(FUNCTIONS)}; and max(a, b), min(a, b) and where(a < b, c, d). A name with dots or "
            'spaces is written Q("odd name").',
            ast.get_source_segment(source, node) or "",
        )

    def condition(node: ast.expr, depth: int) -> Tree:
        match node:
            case ast.Compare(left, operators, rights) if all(
                type(each) in _COMPARISONS for each in operators
            ):
                sides = [convert(each, depth + len(operators)) for each in (left, *rights)]
                kinds = (_COMPARISONS[type(each)] for each in operators)
                return joined("&", list(zip(kinds, sides, sides[1:], strict=False)))
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as operator, right):
                return (_CONNECTIVES[type(operator)], condition(left, depth + 1), condition(right, depth + 1))
            case ast.BoolOp(operator, parts):
                return joined(
                    _CONNECTIVES[type(operator)], [condition(each, depth + len(parts)) for each in parts]
                )
        raise span.error_at(
            "The first argument of where is a comparison, such as x < b or (a < x) & (x < b).",
            ast.get_source_segment(source, node) or "",
        )

    def joined(kind: str, parts: list[Tree]) -> Tree:
        return functools.reduce(lambda first, second: (kind, first, second), parts)

    tree = convert(syntax_tree(span, source), 0)
    return OwnCurve(tuple(names), tree)
