"""The user's own curve, checked to be arithmetic and reduced to a tree that holds none of their text."""

import ast
import math
import re
from dataclasses import dataclass
from typing import Any

from tlsmixed.formula.expressions import as_python, name_of, syntax_tree
from tlsmixed.formula.scan import QUOTED, Span
from tlsmixed.limits import MAX_CURVE_DEPTH

FUNCTIONS = ("exp", "log", "log10", "log1p", "sqrt", "expit", "sin", "cos", "tanh", "abs")
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}

Tree = tuple[Any, ...]


@dataclass(frozen=True)
class OwnCurve:
    """An arithmetic expression in parameters and columns.

    Attributes
    ----------
    names : tuple of str
        The free names, in order of first appearance.
    tree : tuple
        ``("name", index)``, ``("number", value)``, ``(operator, a, b)``, ``("neg", a)`` or ``(function, a)``.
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
        raise span.error_at(
            "A curve may hold only numbers, names, + - * / ** and these functions of one argument: "
            f'{", ".join(FUNCTIONS)}. A name with dots or spaces is written Q("odd name").',
            ast.get_source_segment(source, node) or "",
        )

    tree = convert(syntax_tree(span, source), 0)
    return OwnCurve(tuple(names), tree)
