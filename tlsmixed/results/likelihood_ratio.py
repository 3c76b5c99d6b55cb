"""Likelihood-ratio tests between nested fits."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.curves.performance import Performance
from tlsmixed.engine.integration.rules import common_rule
from tlsmixed.engine.linalg.iterative import Iterative
from tlsmixed.engine.newton import SAME_HEIGHT
from tlsmixed.errors import Diagnostic, IdentificationWarning, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.overfitting import overfitted_deviance
from tlsmixed.intervals.wald_tests import f_tail, joint_test
from tlsmixed.likelihood.nesting import Difference, NotNestedError, difference, same_fixed_effects
from tlsmixed.numerics import complex_step
from tlsmixed.results.fitted_model import FittedModel


class ModelFit(NamedTuple):
    """A fit, and the model that can take it to another rule of integration."""

    model: FittedModel
    fit: Fit


class _Test(NamedTuple):
    lr_stat: float
    df_diff: float
    pvalue: float
    reference: str


def refuse_penalised(fit: Fit, what: str) -> None:
    if fit.penalty:
        raise ValueError(
            f"{what} is not valid for a penalised fit, which is not at the likelihood's maximum. Fit without "
            "priors, or judge a term by confint() or wald_test()."
        )


def _comparable(results: Sequence[ModelFit]) -> list[Fit]:
    """The fits by one criterion: REML if any used it and the fixed effects are the same, and otherwise ML."""
    for each in results:
        refuse_penalised(each.fit, "A comparison of likelihoods")
    if any(each.fit.sandwich for each in results):
        _doubt("A comparison of likelihoods is not cluster-robust.", "Test the terms with f_test or anova.")
    fits = [fit.with_sandwich(None) for fit in _by_one_rule(results)]
    same = [same_fixed_effects(fits[0].likelihood, fit.likelihood) for fit in fits[1:]]
    restricted = all(same) and any(fit.reml for fit in fits)
    with np.errstate(all="ignore"):
        fits = [fit.restricted if restricted else fit.full for fit in fits]
    if not all(fit.optimum.converged for fit in fits):
        _doubt("A fit did not converge, so its likelihood may be too low.", "Do not rely on this comparison.")
    if len({fit.nagq for fit in fits if fit.likelihood.is_integrated}) > 1:
        message = "No one rule integrates all these fits, so the comparison includes an error of integration."
        _doubt(message, "Do not rely on a small difference in their likelihoods.")
    return fits


@np.errstate(all="ignore")
def _by_one_rule(results: Sequence[ModelFit]) -> list[Fit]:
    """The fits by the most accurate rule of integration that any has used, or by the like that all can."""
    fits = [each.fit for each in results if each.fit.likelihood.is_integrated]
    used = [(fit.nagq, fit.marginal.shards) for fit in fits]
    if len({fit.nagq for fit in fits}) > 1 and (nagq := common_rule(used)):
        return [each.model._by_rule(each.fit, nagq) for each in results]
    return [each.fit for each in results]


def _doubt(message: str, action: str) -> None:
    warn([Diagnostic("comparison", message, action, IdentificationWarning)])


def _coding(fit: Fit) -> float:
    """The part of a restricted likelihood that depends only on how the fixed effects are coded."""
    linked = [
        p for p in fit.likelihood.predictors.values() if p.names and not (p.direct or p.parameter.spread)
    ]
    return sum(np.log(p.design.whitened[0].diagonal()).sum() for p in linked) if fit.reml else 0.0


def _solver_error(fit: Fit) -> float:
    """How far an iterative solver has lowered the log likelihood, or NaN if that is too dear to find."""
    if fit.marginal.noise is None:
        return 0.0
    factors = (each.factor for each in fit.marginal.modes(fit.optimum.point))
    return sum(each.error for each in factors if isinstance(each, Iterative)) / 2


def _heights(fits: Sequence[Fit]) -> tuple[list[float], float]:
    """The log likelihoods in the first fit's coding, and the SD of any error that solvers leave in them."""
    errors, noise = [_solver_error(fit) for fit in fits], 0.0
    if np.isnan(errors).any():  # then all keep theirs, which may cancel
        errors, noise = [0.0] * len(fits), math.hypot(*(fit.marginal.noise or 0.0 for fit in fits))
    first = _coding(fits[0])
    return [fit.llf + error - _coding(fit) + first for fit, error in zip(fits, errors, strict=True)], noise


def _test(large: Fit, small: Fit) -> _Test:
    added = difference(large.likelihood, small.likelihood)
    (higher, lower), noise = _heights([large, small])
    gain = higher - lower
    if noise and len(added.constraints) < added.df:
        message = f"The iterative solver leaves an error of about {2 * noise:.1g} in this test's statistic."
        _doubt(message, "Do not rely on a small difference in the likelihoods.")
    if gain < -10 * SAME_HEIGHT - 4 * noise:
        _doubt(
            f"The larger model's log likelihood is lower by {-gain:.3g}, so it missed its maximum.",
            "Fit it again with the smaller model's estimates as start_params.",
        )
        return _Test(2 * gain, added.df, np.nan, "failed")
    statistic = 2 * gain if gain > 1e-8 else 0.0
    return _Test(statistic, added.df, *_p_value(large, added, statistic))


def _p_value(large: Fit, added: Difference, statistic: float) -> tuple[float, str]:
    """The p-value, and the name of the distribution that it comes from."""
    count, limits = added.df, added.on_limit
    if limits:  # Self and Liang (1987), Stram and Lee (1994): each estimate rests on its limit half the time
        weights = [math.comb(limits, k) / 2**limits for k in range(limits + 1)]
        tails = [
            special.chdtrc(count - k, statistic) if k < count else statistic == 0 for k in range(limits + 1)
        ]
        return float(np.dot(weights, tails)), f"chi2({count - limits} to {count}) mixture"
    if not (denominator := _denominator(large, added)):
        return float(special.chdtrc(count, statistic)), f"chi2({count})"
    df, inflation, overfitted = denominator
    statistic = max(statistic - overfitted, 0.0)
    # The inverse of the profile's cutoff. In a normal linear model it gives the exact F test.
    with np.errstate(over="ignore"):
        return f_tail(df / count * np.expm1(statistic / (inflation * df)), count, df), f"F({count}, {df:.4g})"


def _denominator(large: Fit, added: Difference) -> tuple[float, float, float] | None:
    """A calibrated test's df, factor on the variances and deviance to discount; None for a chi-square."""
    if large.calibration == "none" or added.on_limit or len(added.constraints) < added.df:
        return None
    jacobian = complex_step.jacobian(large.likelihood.params, large.x)[: added.constraints.shape[1]]
    _, df, inflation = joint_test(large, np.zeros(added.df), gradients := added.constraints @ jacobian)
    if np.isnan(df):
        df, inflation = max(large.df_resid, 1.0), 1.0
    return df, inflation, overfitted_deviance(large, gradients)


def fixed_effects_test(larger: ModelFit, smaller: ModelFit) -> tuple[float, int, float, float]:
    """The statistic, both degrees of freedom and the p-value of fits that differ in some fixed effects."""
    large, small = _comparable([larger, smaller])
    test, denominator = (
        _test(large, small),
        _denominator(large, difference(large.likelihood, small.likelihood)),
    )
    return test.lr_stat, int(test.df_diff), denominator[0] if denominator else np.inf, test.pvalue


def nested_test(larger: ModelFit, smaller: ModelFit) -> tuple[float, float, int]:
    """The statistic, p-value and difference in parameters of two nested fits."""
    try:
        test = _test(*_comparable([larger, smaller]))
    except NotNestedError as error:
        raise ValueError(
            f"The restricted model is not nested in this one: {error}. Call larger.compare_lr_test(smaller), "
            "or compare their AIC with tlsmixed.compare."
        ) from None
    return test.lr_stat, test.pvalue, int(test.df_diff)


def comparison_table(
    results: Sequence[ModelFit], names: Sequence[str] | None, by_size: bool = True
) -> pd.DataFrame:
    """Each fit's criteria. If they go `by_size`, each is tested against the one before."""
    if len(results) < 2:
        raise ValueError("compare needs two or more results, as in compare(smaller, larger).")
    if names is not None and len(names) != len(results):
        raise ValueError(f"names has {len(names)} labels for {len(results)} results.")
    fits, rows = _comparable(results), []
    heights = _heights(fits)[0]
    sizes = [int(np.count_nonzero(each.fit.estimated)) for each in results]
    order = sorted(range(len(fits)), key=lambda k: sizes[k] * by_size)
    for previous, k in zip([None, *order], order, strict=False):
        fit, test = fits[k], _Test(np.nan, np.nan, np.nan, "")
        try:
            test = test if previous is None or not by_size else _test(fit, fits[previous])
        except NotNestedError as error:
            test = test._replace(reference=f"not nested: {error}")
        size, llf = sizes[k], heights[k]
        aic, bic = -2 * llf + size * np.array([2, np.log(fit.n_observations)])
        spare = fit.n_observations - size - 1
        aicc = aic + 2 * size * (size + 1) / spare if spare > 0 else np.inf
        rows.append(
            (results[k].model.formula, "REML" if fit.reml else "ML", size, llf, aic, bic, *test, aicc)
        )
    curves = [each.model.options.get("curve", "") for each in results]
    are_performances = all(isinstance(fit.likelihood.curve, Performance) for fit in fits)
    names = curves if names is None and are_performances and len(set(curves)) == len(curves) else names
    index = pd.Index(order if names is None else [names[k] for k in order], name="model")
    table = pd.DataFrame(
        rows, index, ["formula", "criterion", "n_params", "llf", "aic", "bic", *_Test._fields, "aicc"]
    )
    support = np.exp((table["aicc"].min() - table["aicc"]) / 2)
    table["weight"] = support / support.sum()
    if any(curves) and len(set(curves)) > 1:
        table["curve"] = [curves[k] for k in order]
    return table
