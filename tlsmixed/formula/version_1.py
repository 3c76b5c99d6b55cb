"""Rewrites that keep the meaning of formulas in files of format 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tlsmixed.formula import transforms
from tlsmixed.formula.parser import parse
from tlsmixed.formula.terms import Signed, read_terms, removes_intercept_in_brackets
from tlsmixed.storage import Stored


@dataclass(frozen=True)
class TenthPower(Stored, kind="tenth_power"):
    """What ``exp10`` computed in format 1."""

    def __call__(self, values: Any) -> Any:
        return np.power(values, 10)


def with_intercepts_kept(text: str, has_mean: bool) -> str:
    """The formula with ``+ 1`` wherever a zero in brackets, as in ``(0 + x) + z``, left the intercept in.

    Without `has_mean`, the first right-hand side is a curve or its axes, and holds no terms.
    """
    formula = parse(text)
    sides = [formula.first] * has_mean + [part.right for part in formula.parts]
    written = [
        each for side in sides for each in (side.fixed, *(term.slopes.written for term in side.random))
    ]
    text = formula.text
    for end in sorted((each[-1][1].end for each in written if _kept_intercept(each)), reverse=True):
        text = f"{text[:end]} + 1{text[end:]}"
    return text


def _kept_intercept(signed: Signed) -> bool:
    if not removes_intercept_in_brackets(signed):
        return False
    return transforms.has_intercept(read_terms(signed).text.removesuffix(" - 1"))
