"""The table of each term's test, of type II or III."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.errors import Diagnostic, IdentificationWarning, listing, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula.term_hypotheses import TermHypotheses, TermHypothesis, restricted_design
from tlsmixed.intervals.wald_tests import f_tail, joint_test
from tlsmixed.likelihood.predictors import Linked, Predictor
from tlsmixed.numerics import complex_step
from tlsmixed.results.fitted_model import FittedModel
from tlsmixed.results.hypotheses import no_wald_test
from tlsmixed.results.likelihood_ratio import ModelFit, fixed_effects_test, refuse_penalised

_TYPES = {2: 2, "2": 2, "II": 2, 3: 3, "3": 3, "III": 3}


class _Term(NamedTuple):
    """A term of one parameter, with the derivatives of that one's coefficients in the coordinates."""

    label: str
    predictor: Predictor
    jacobian: Floats
    hypothesis: TermHypothesis


class _Row(NamedTuple):
    statistic: float
    df_num: int
    df_denom: float
    pvalue: float


def anova_table(model: FittedModel, fit: Fit, kind: int | str, test: str) -> pd.DataFrame:
    """A row for each term of every parameter's formula."""
    if kind not in _TYPES:
        raise ValueError(f"type must be 2 or 3, not {kind!r}. For terms in sequence, use tlsmixed.compare.")
    if test not in ("wald", "lr"):
        raise ValueError(f"test must be 'wald' or 'lr', not {test!r}.")
    if test == "lr":
        refuse_penalised(fit, "A likelihood-ratio test")
        if fit.sandwich:
            raise ValueError("A likelihood-ratio test is not cluster-robust. Leave out test='lr'.")
    rows = {}
    for term in _terms(fit, _TYPES[kind]):
        if not len(term.hypothesis.rows):
            rows[term.label] = _Row(np.nan, 0, np.nan, np.nan)
        else:
            rows[term.label] = _wald(fit, term) if test == "wald" else _lr(model, fit, term, _TYPES[kind])
    _warn_untested(rows, test)
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), _Row._fields)
    return table.astype(dict.fromkeys(_Row._fields, float) | {"df_num": int})


def _terms(fit: Fit, kind: int) -> Iterator[_Term]:
    likelihood = fit.likelihood
    for name, predictor in likelihood.predictors.items():
        hypotheses = TermHypotheses(likelihood.design, predictor.design)
        if not (predictor.names and hypotheses.names) or predictor is likelihood.strata:
            continue
        jacobian = _jacobian(predictor, fit.x)
        covariance = (
            None if kind == 3 or predictor.design.coding.source.plain else _metric(fit, predictor, jacobian)
        )
        for term in hypotheses.names:
            yield _Term(
                likelihood.label(name, term), predictor, jacobian, hypotheses.of(term, kind, covariance)
            )


def _jacobian(predictor: Predictor, x: Floats) -> Floats:
    if not isinstance(predictor, Linked):
        return complex_step.jacobian(predictor.coefficients, x)
    jacobian = np.zeros((len(predictor.names), len(x)))
    jacobian[:, predictor.span] = predictor.transform
    return jacobian


@np.errstate(all="ignore")
def _metric(fit: Fit, predictor: Predictor, jacobian: Floats) -> Floats | None:
    """The covariance that defines type II: the model's, as in R's car.

    It is None, for that of least squares, in a linear mixed model, as in lmerTest, or if it is unusable.
    """
    likelihood, variances = fit.likelihood, fit.variance(jacobian)
    is_usable = ((variances > 0) & (variances < np.inf)).all() and predictor is not likelihood.scored
    if is_usable and not (likelihood.is_linear and likelihood.blocks):
        return jacobian @ fit.covariance @ jacobian.T
    return None


@np.errstate(all="ignore")
def _wald(fit: Fit, term: _Term) -> _Row:
    rows = term.hypothesis.rows
    statistic, df, _ = joint_test(fit, rows @ term.predictor.coefficients(fit.x), rows @ term.jacobian)
    return _Row(statistic, len(rows), df, f_tail(statistic, len(rows), df))


def _lr(model: FittedModel, fit: Fit, term: _Term, kind: int) -> _Row:
    """Type II leaves the terms that contain this one out of both models."""
    parameter, (rows, containing) = term.predictor.parameter, term.hypothesis
    if term.predictor is fit.likelihood.scored:
        raise ValueError("With lv= predictors use test='wald', or fit the smaller model and compare_lr_test.")

    def without(constraints: Floats) -> ModelFit:
        if not len(constraints):
            return ModelFit(model, fit)
        smaller = model._with_fixed(parameter.name, restricted_design(term.predictor.design, constraints))
        nagq = "auto" if fit.is_automatic else fit.nagq
        reml = fit.reml and parameter.spread
        results = smaller.fit_quietly(nagq, reml, fit.calibration, solver=fit.problem.solver)
        return ModelFit(results.model, results.fit)

    absent = containing if kind == 2 else containing[:0]
    return _Row(*fixed_effects_test(without(absent), without(np.vstack([absent, rows]))))


def _warn_untested(rows: dict[str, _Row], test: str) -> None:
    found = []
    if aliased := [name for name, row in rows.items() if not row.df_num]:
        message = (
            f"There is no test of {listing(aliased)}: the other terms already explain all that it could."
        )
        found.append(Diagnostic("not_estimable", message, "Remove a redundant term.", IdentificationWarning))
    unusable = [name for name, row in rows.items() if row.df_num and np.isnan(row.pvalue)]
    if unusable and test == "wald":
        found.append(no_wald_test(listing(unusable), "Use anova(test='lr')."))
    warn(found)
