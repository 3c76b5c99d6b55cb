"""What an expression may hold if its formula comes from a file: arithmetic and documented transforms."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from tlsmixed.errors import FormulaError

FUNCTIONS = frozenset(
    "C I Q center scale standardize poly bs cr cs cc log log2 log10 exp exp2 exp10 "  # noqa: SIM905
    "Treatment Sum Helmert Diff Poly abs min max round float int str bool".split()
)
METHODS = frozenset(
    "mean median std var min max sum quantile clip round where isin between astype dt total_seconds "  # noqa: SIM905
    "pi e inf nan treatment helmert diff poly SAS".split()
) | {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
_SYNTAX = (
    ast.Constant, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.List, ast.Tuple, ast.Dict,
    ast.Subscript, ast.Slice, ast.keyword, ast.Load, ast.operator, ast.unaryop, ast.boolop, ast.cmpop,
)  # fmt: skip


class Untrusted(dict[str, Any]):
    """Variables read from a file. A formula that is given these is vetted before any of it runs."""


def vet(source: str, variables: Mapping[str, Any]) -> None:
    """Refuse Python source that could reach anything but these `variables` and the documented functions."""
    callable_names = FUNCTIONS | {name for name, value in variables.items() if isinstance(value, np.ufunc)}
    for node in ast.walk(ast.parse(source, mode="eval").body):
        match node:
            case ast.Call(ast.Name(name)) if name in callable_names:
                continue
            case ast.Name(name) if name in callable_names or name in variables or name in ("np", "contr"):
                continue
            case ast.Attribute(_, name) | ast.Call(ast.Attribute(_, name)) if name in METHODS:
                continue
            case _ if not isinstance(node, _SYNTAX):
                raise FormulaError(
                    f"a saved formula may use only arithmetic and the documented transforms, but this "
                    f"one holds {ast.unparse(node)[:200]!r}. Compute that term as a column of the data."
                )
