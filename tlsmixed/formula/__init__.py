"""Formula text to terms, a clean frame and design arrays. docs/formulas.md has the grammar."""

from tlsmixed.formula.builder import build
from tlsmixed.formula.curve_expression import OwnCurve
from tlsmixed.formula.design import Design, NewRows, Variable
from tlsmixed.formula.fixed import FixedDesign, FixedRows
from tlsmixed.formula.parser import Formula, Response, parse
from tlsmixed.formula.plan import ModelSyntax
from tlsmixed.formula.random import RandomDesign, RandomRows
from tlsmixed.formula.response import Observed

__all__ = [
    "Design",
    "FixedDesign",
    "FixedRows",
    "Formula",
    "ModelSyntax",
    "NewRows",
    "Observed",
    "OwnCurve",
    "RandomDesign",
    "RandomRows",
    "Response",
    "Variable",
    "build",
    "parse",
]
