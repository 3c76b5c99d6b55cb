"""What an expression may hold if its formula comes from a file: arithmetic and documented transforms."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from tlsmixed.errors import FormulaError
from tlsmixed.formula.expressions import STATEFUL

_FUNCTIONS = """
    C I Q center scale standardize poly bs cr cs cc log log2 log10 exp exp2 exp10 sqrt
    Treatment Sum Helmert Diff Poly abs min max sum len round float int str bool
"""
# None of these looks a function up by its name, as Series.agg does, or reads attributes, as str.format does.
_METHODS = """
    mean median std var min max sum quantile percentile average ptp size count
    nanmean nanmedian nanstd nanvar nanmin nanmax nanquantile nanpercentile
    abs clip round where isin between astype pi e inf nan treatment helmert diff poly SAS

    str lower upper title capitalize casefold swapcase strip lstrip rstrip removeprefix removesuffix
    slice slice_replace get split rsplit partition rpartition replace extract cat zfill pad ljust rjust len
    contains startswith endswith match fullmatch find rfind
    isdigit isalpha isalnum isnumeric isdecimal isspace islower isupper istitle

    dt year quarter month week day hour minute second microsecond date time month_name day_name isocalendar
    dayofyear day_of_year dayofweek day_of_week weekday days_in_month daysinmonth is_leap_year
    is_month_start is_month_end is_quarter_start is_quarter_end is_year_start is_year_end
    strftime normalize to_period tz_localize tz_convert
    total_seconds components days hours minutes seconds microseconds
"""
FUNCTIONS = frozenset(_FUNCTIONS.split())
METHODS = frozenset(_METHODS.split()) | {k for k, value in vars(np).items() if isinstance(value, np.ufunc)}
_SYNTAX = (
    ast.Constant, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.List, ast.Tuple, ast.Dict,
    ast.Subscript, ast.Slice, ast.keyword, ast.Load, ast.operator, ast.unaryop, ast.boolop, ast.cmpop,
)  # fmt: skip


class Untrusted(dict[str, Any]):
    """Variables read from a file. A formula that is given these is checked before any of it runs."""


def require_safe(source: str, variables: Mapping[str, Any]) -> None:
    """Refuse Python source that could reach anything but these `variables` and the documented functions."""
    callable_names = FUNCTIONS | {name for name, value in variables.items() if isinstance(value, np.ufunc)}
    tree = ast.parse(source, mode="eval").body
    # formulaic edits source as text around backticks and quotes, so what it ran could differ from this tree.
    if "`" in (text := source + ast.unparse(tree)) and "\\" in text:
        raise _refusal(tree)
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name)) if name in STATEFUL and '"' in ast.unparse(node):
                raise _refusal(node)
            case ast.Call(ast.Name(name)) if name in callable_names:
                continue
            case ast.Name(name) if (
                name in callable_names or name in variables or name in ("np", "contr", "pi")
            ):
                continue
            case ast.Attribute(_, name) | ast.Call(ast.Attribute(_, name)) if name in METHODS:
                continue
            case _ if not isinstance(node, _SYNTAX):
                raise _refusal(node)


def _refusal(node: ast.AST) -> FormulaError:
    return FormulaError(
        f"a saved formula may use only arithmetic and the documented transforms, but this "
        f"one holds {ast.unparse(node)[:200]!r}. Compute that term as a column of the data."
    )
