"""What a check is given, what it finds, and how findings become a table or diagnostics."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.checks.actions import FormulaLines, quoted
from tlsmixed.checks.expansion import Expansion
from tlsmixed.checks.row_scores import row_scores
from tlsmixed.checks.sample import sampled_rows
from tlsmixed.curves.own import Own
from tlsmixed.errors import Diagnostic, MisfitWarning
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import FixedDesign, Formula

#: A check fails clearly below this p-value, and so not with a squared standardised score below the next.
_CLEAR, _CLEAR_SQUARE = 0.001, 9.0
#: Even a faint omitted effect narrows intervals by half, so it gets most of the allowance for false alarms.
_CLEAR_BY_CHECK = {"omitted_effect": 0.01}
#: The checks that come with a fit read this many rows, plus this share of all.
_QUICK_ROWS, _QUICK_SHARE = 1_500, 0.02
#: Or one row for so many pairs of coefficients, since a large factor needs some rows in each level.
_QUICK_PAIRS = 20
#: The most rows that `check` reads under Laplace's approximation or a closed form, and under other rules.
_MOST_ROWS, _MOST_SKEWED_ROWS = 250_000, 16_000
#: The most terms that the checks with a fit try, and the most levels of a factor that any check tries.
_QUICK_TERMS, _MOST_CELLS = 8, 12


class Finding(NamedTuple):
    """The result of one test. Of several with one name, the strongest is kept.

    Attributes
    ----------
    check
        The name of the check, which is also the code of its diagnostic.
    seen, action
        A sentence on what a failure means, and the formula lines or the option that would mend it.
    is_material
        Whether the departure is large enough for a diagnostic, should it be real.
    tests
        The number of tests of which this one had the least p-value.
    """

    check: str
    statistic: float
    pvalue: float
    seen: str = ""
    action: str = ""
    is_material: bool = True
    tests: float = 1


class Covariate(NamedTuple):
    """A main effect, as it is written: a number's one centred column, or an indicator for each level."""

    text: str
    columns: Floats


class Examination:
    """A fit under examination. Unless that is `thorough`, only clear failures will be read."""

    def __init__(self, fit: Fit, formula: Formula, families: Sequence[str], thorough: bool) -> None:
        #: The families that the model's class takes.
        self.families = families
        self.fit, self.likelihood, self.formula, self.thorough = fit, fit.likelihood, formula, thorough
        #: A squared standardised score below this need not be worked out with care.
        self.of_interest = 0.0 if thorough else _CLEAR_SQUARE
        self._covariates: dict[tuple[FixedDesign, bool], list[Covariate]] = {}

    def is_of_interest(self, pvalue: float, check: str = "") -> bool:
        return pvalue >= 0 if self.thorough else _is_clear(pvalue, check)

    @cached_property
    def lines(self) -> FormulaLines:
        return FormulaLines(self.formula, self.likelihood)

    @cached_property
    def expansion(self) -> Expansion | None:
        """None if the rows' derivatives do not describe this model."""
        return self.expanded(pooled=True)

    def expanded(self, pooled: bool) -> Expansion | None:
        fit, count = self.fit, self.likelihood.design.nobs
        is_normal = fit.marginal.takes_effects_as_normal or not fit.problem.terms
        if self.thorough:
            wanted = most = _MOST_ROWS if is_normal else _MOST_SKEWED_ROWS
        else:  # a sample's effects must be found anew, so it pays only if it is much the smaller
            wanted = max(_QUICK_ROWS + int(_QUICK_SHARE * count), fit.problem.n_fixed**2 // _QUICK_PAIRS)
            most = wanted * (2 if is_normal else 8)
        is_whole = count <= most or fit.problem.has_known_covariance
        arrays = row_scores(fit, None if is_whole else sampled_rows(fit.problem, wanted), pooled)
        return Expansion(fit, arrays) if arrays else None

    def is_free(self, name: str) -> bool:
        """Whether a parameter is estimated, and rests on no limit."""
        predictor = self.likelihood.predictors[name]
        return bool(predictor.names) and bool(self.fit.optimum.free[predictor.span].all())

    @cached_property
    def curve_parameters(self) -> list[tuple[int, str]]:
        """The number and name of each parameter of the mean to which terms could be added."""
        curve = self.likelihood.curve
        names = enumerate(each.name for each in curve.parameters)
        cusps = [limit.name for limit in curve.limits]
        return [(k, name) for k, name in names if name not in cusps and self.is_free(name)]

    def covariates(self, name: str, with_factors: bool = True) -> list[Covariate]:
        """The main effects in a parameter's formula, at the expansion's rows."""
        design = self.likelihood.design.fixed[name]
        if design.constant:
            return []
        kinds = (True, False) if with_factors else (True,)
        for is_numeric in (each for each in kinds if (design, each) not in self._covariates):
            self._covariates[design, is_numeric] = list(self._main_effects(design, is_numeric))
        return [covariate for each in kinds for covariate in self._covariates[design, each]]

    def _main_effects(self, design: FixedDesign, is_numeric: bool) -> Iterator[Covariate]:
        assert self.expansion
        factors = sorted(design.coding.source.factors, key=lambda each: each.label)
        for factor in factors if self.thorough else factors[:_QUICK_TERMS]:
            at = design.terms.get(factor.label, ())
            is_factor = bool(factor.wrapped) or factor.name in design.coding.levels
            # Of x + I(x**2), only x is a number whose effect might bend or vary.
            is_derived = not factor.name and any(each.name in factor.reads for each in factors)
            is_number = len(at) == 1 and not (is_factor or is_derived or "s" in factor.calls)
            if not (is_number if is_numeric else is_factor and 0 < len(at) <= _MOST_CELLS):
                continue
            keys: Any = sum(np.sqrt(j + np.pi) * design.column(j)[self.expansion.firsts] for j in at)
            if is_numeric:
                yield Covariate(factor.text, (keys - keys.sum() / len(keys))[None])
            else:  # the indicators do not depend on the coding, and of two, one is enough
                ordered = np.sort(keys)
                cells = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
                yield Covariate(factor.text, (keys == cells[int(len(cells) == 2) :, None]).astype(float))

    @cached_property
    def axes(self) -> list[Covariate]:
        """The temperature of an assay, if it is constant in each row, or the columns of an own curve."""
        assert self.expansion
        values = self.likelihood.design.covariates
        if isinstance(self.likelihood.curve, Own):
            texts = {name: quoted(name) for name in values}
        else:
            calls = dict(term.call() for _, term in self.formula.first.fixed) if "temp" in values else {}
            is_static = "temp" in calls and calls.keys() <= {"time", "temp"}
            texts = {"temp": _as_term(calls["temp"][0].text)} if is_static else {}
        columns = {text: values[role].take(self.expansion.firsts)[None] for role, text in texts.items()}
        return [Covariate(text, each - each.sum() / each.size) for text, each in columns.items()]


def _is_clear(pvalue: float, check: str) -> bool:
    return pvalue < _CLEAR_BY_CHECK.get(check, _CLEAR)


def _as_term(expression: str) -> str:
    return expression if re.fullmatch(r"\w+|`[^`]+`", expression) else f"I({expression})"


#: A check yields nothing where it does not apply. It may count on the examination's `expansion`.
Check = Callable[[Examination], Iterable[Finding]]


@np.errstate(all="ignore")
def examine(examination: Examination, checks: Iterable[Check]) -> list[Finding]:
    """The strongest finding of each name, whose p-value allows for the others by Bonferroni's rule."""
    by_name: dict[str, list[Finding]] = {}
    if examination.fit.optimum.converged and examination.expansion:
        for check in checks:
            for finding in check(examination):
                by_name.setdefault(finding.check, []).append(finding)
    strongest = []
    for findings in by_name.values():
        if telling := [each for each in findings if examination.is_of_interest(each.pvalue, each.check)]:
            best, tests = min(telling, key=lambda each: each.pvalue), sum(each.tests for each in findings)
            strongest.append(best._replace(pvalue=min(1.0, best.pvalue * tests)))
    return strongest


def findings_frame(findings: Iterable[Finding]) -> pd.DataFrame:
    rows = [(each.check, float(each.statistic), float(each.pvalue), each.action) for each in findings]
    kinds = {"check": str, "statistic": float, "pvalue": float, "action": str}
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def failures(findings: Iterable[Finding]) -> list[Diagnostic]:
    """A diagnostic for each clear failure, the strongest first."""
    failed = (each for each in findings if _is_clear(each.pvalue, each.check) and each.is_material)
    return [
        Diagnostic(
            each.check, f"{each.seen} ({_shown(each.pvalue)}).", f"Fit with `{each.action}`.", MisfitWarning
        )
        for each in sorted(failed, key=lambda each: each.pvalue)
    ]


def _shown(pvalue: float) -> str:
    return "p < 1e-15" if pvalue < 1e-15 else f"p = {pvalue:.1g}"
