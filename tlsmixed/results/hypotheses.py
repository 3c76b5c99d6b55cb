"""Wald tests of the coefficients, in statsmodels' manner and with the fit's calibration."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.errors import Diagnostic, FormulaError, IdentificationWarning, listing, warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula.rank import find_aliasing
from tlsmixed.intervals.wald_tests import errors_and_df, f_tail, joint_test
from tlsmixed.numerics import complex_step

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults, WaldTestResults


class _Hypothesis(NamedTuple):
    """``matrix @ fe_params = constants``."""

    matrix: Floats
    constants: Floats


def _read(fit: Fit, given: Any) -> _Hypothesis:
    names, count = fit.likelihood.names, len(fit.likelihood.coefficient_names)
    if isinstance(given, str | dict) or (isinstance(given, list) and all(isinstance(g, str) for g in given)):
        matrix, constants = _parse(given, names)
    else:
        matrix, constants = given if isinstance(given, tuple) and len(given) == 2 else (given, np.zeros(1))
        if isinstance(matrix, pd.Series | pd.DataFrame):
            matrix = _by_label(matrix, names)
        matrix, constants = np.atleast_2d(np.asarray(matrix, dtype=float)), np.ravel(constants).astype(float)
    if matrix.ndim != 2 or not len(matrix) or matrix.shape[1] not in (count, len(names)):
        raise ValueError(
            f"A hypothesis needs rows of {count} numbers, one for each of fe_params "
            f"({listing(names[:count])}), or of {len(names)} for params, not the shape {matrix.shape}."
        )
    if len(constants) not in (1, len(matrix)):
        raise ValueError(f"The hypothesis has {len(matrix)} rows but {len(constants)} constants.")
    if not (np.isfinite(matrix).all() and np.isfinite(constants).all() and matrix.any(axis=1).all()):
        raise ValueError("Every row of a hypothesis must be finite, and must involve some coefficient.")
    if variances := [names[j] for j in np.flatnonzero(matrix.any(axis=0)) if j >= count]:
        raise ValueError(
            f"A Wald test of {listing(variances)} would mislead: a variance parameter's estimate is far from "
            "normal. Fit the model without it and use compare_lr_test, or read its interval from confint."
        )
    return _Hypothesis(matrix[:, :count], np.broadcast_to(constants, len(matrix)))


def _parse(given: Any, names: list[str]) -> tuple[Floats, Floats]:
    import patsy

    try:
        constraint = patsy.DesignInfo(names).linear_constraint(given)
    except (patsy.PatsyError, ValueError) as error:
        raise FormulaError(
            f"The hypothesis {given!r} cannot be read: {error}\nIt must be linear in these names: "
            f"{listing(names, most=20)}. For any other target, use confint or contrasts."
        ) from None
    return constraint.coefs, constraint.constants[:, 0]


def _by_label(matrix: pd.Series | pd.DataFrame, names: list[str]) -> Floats:
    """Weights that are labelled by parameter go by their labels, not by position."""
    frame = matrix.to_frame().T if isinstance(matrix, pd.Series) else matrix
    if pd.api.types.is_integer_dtype(frame.columns):
        return frame.to_numpy(float)
    if unknown := [label for label in frame.columns if label not in names]:
        raise ValueError(
            f"The hypothesis names {unknown[0]!r}, but the parameters are {listing(names, most=20)}."
        )
    return frame.reindex(columns=names, fill_value=0.0).to_numpy(float)


def _independent(hypothesis: _Hypothesis) -> _Hypothesis:
    """Leave out the rows that follow from others."""
    matrix, constants = hypothesis
    sizes = np.abs(matrix).max(axis=0)
    aliasing = find_aliasing((matrix[:, sizes > 0] / sizes[sizes > 0]).T)
    if aliasing is None:
        return hypothesis
    if not aliasing.estimable(constants[None] / (np.abs(constants).max() or 1.0))[0]:
        raise ValueError("The rows of this hypothesis contradict one another. Remove one of them.")
    return _Hypothesis(matrix[aliasing.kept], constants[aliasing.kept])


def _estimates(fit: Fit, matrix: Floats) -> tuple[Floats, Floats]:
    """Each row's value, and its gradient in the coordinates."""
    likelihood = fit.likelihood
    jacobian = complex_step.jacobian(likelihood.params, fit.x)[: matrix.shape[1]]
    return matrix @ likelihood.params(fit.x)[: matrix.shape[1]], matrix @ jacobian


def no_wald_test(what: str, action: str = "Use compare_lr_test or confint.") -> Diagnostic:
    """The warning that a test is NaN."""
    message = f"There is no Wald test of {what}: a coefficient rests on a limit, or is not determined."
    return Diagnostic("wald_unusable", message, action, IdentificationWarning)


def _uses_t(fit: Fit, wanted: bool | None) -> bool:
    return fit.calibration != "none" if wanted is None else wanted


def t_test(fit: Fit, r_matrix: Any, use_t: bool | None) -> "ContrastResults":
    """Test each row of a hypothesis, on its own degrees of freedom."""
    from statsmodels.stats.contrast import ContrastResults

    matrix, constants = _read(fit, r_matrix)
    effect, gradients = _estimates(fit, matrix)
    errors, df = errors_and_df(fit, gradients)
    if unusable := [f"c{row}" for row in np.flatnonzero(np.isnan(errors))]:
        warn([no_wald_test(listing(unusable))])
    shared = {"effect": effect, "sd": errors, "df_denom": df[0] if np.allclose(df, df[0], 1e-9) else df}
    if _uses_t(fit, use_t):
        return ContrastResults(t=(effect - constants) / errors, **shared)
    return ContrastResults(statistic=(effect - constants) / errors, distribution="norm", **shared)


def _joint(fit: Fit, given: Any, use_f: bool, what: str) -> "ContrastResults":
    from statsmodels.stats.contrast import ContrastResults

    matrix, constants = _independent(_read(fit, given))
    effect, gradients = _estimates(fit, matrix)
    (statistic, df, _), count = joint_test(fit, effect - constants, gradients), len(matrix)
    if np.isnan(statistic):
        warn([no_wald_test(what)])
    if not use_f:
        return ContrastResults(
            statistic=count * statistic, df_denom=count, distribution="chi2", dist_args=(count,)
        )
    test = ContrastResults(F=float(statistic), df_denom=float(df), df_num=count)
    test.pvalue = f_tail(statistic, count, df)  # scipy's F distribution does not take an infinite denominator
    return test


def wald_test(fit: Fit, r_matrix: Any, use_f: bool | None, scalar: bool) -> "ContrastResults":
    """Test the rows of a hypothesis jointly."""
    _check_scalar(scalar)
    return _joint(fit, r_matrix, _uses_t(fit, use_f), "this hypothesis")


def _check_scalar(scalar: bool) -> None:
    if not scalar:
        raise ValueError("A test's statistic is always a scalar. Leave out scalar=False.")


def _terms(fit: Fit) -> Iterator[tuple[str, Floats]]:
    likelihood = fit.likelihood
    unit = dict(zip(likelihood.coefficient_names, np.eye(len(likelihood.coefficient_names)), strict=True))
    for name, predictor in likelihood.predictors.items():
        if predictor.names and name not in likelihood.dispersions:
            for term, columns in predictor.design.terms.items():
                rows = [unit[likelihood.label(name, predictor.names[j])] for j in columns]
                yield likelihood.label(name, term), np.array(rows)


def wald_test_terms(
    fit: Fit,
    skip_single: bool,
    extra_constraints: Sequence[tuple[str, Any]] | None,
    combine_terms: Sequence[str] | None,
    scalar: bool,
) -> "WaldTestResults":
    """Test that the coefficients of each term are all zero."""
    from tlsmixed.results.term_tests import TermTests  # which loads statsmodels

    _check_scalar(scalar)
    terms, use_f = dict(_terms(fit)), _uses_t(fit, None)
    tests = [(name, matrix) for name, matrix in terms.items() if len(matrix) > 1 or not skip_single]
    for text in [combine_terms] if isinstance(combine_terms, str) else combine_terms or ():
        if not (matching := [matrix for name, matrix in terms.items() if text in name]):
            raise ValueError(f"No term's name holds {text!r}. The terms are {listing(list(terms), most=20)}.")
        tests.append((text, np.vstack(matching)))
    tests += extra_constraints or ()
    done = [_joint(fit, hypothesis, use_f, name) for name, hypothesis in tests]
    columns = {"statistic": "statistic", "pvalue": "pvalue"} | (
        {"df_constraint": "df_num", "df_denom": "df_denom"} if use_f else {"df_constraint": "df_denom"}
    )
    table = pd.DataFrame(
        {column: [float(getattr(test, field)) for test in done] for column, field in columns.items()},
        [name for name, _ in tests],
    )
    contained = [name for name in _contained_terms(fit) if name in table.index]
    return TermTests("F" if use_f else "chi2", table.astype({"df_constraint": int}), contained)


def _contained_terms(fit: Fit) -> Iterator[str]:
    """The terms that are part of an interaction, and so are tested at a reference level or at zero."""
    for name, predictor in fit.likelihood.predictors.items():
        factors = {term: set(own) for term, own in predictor.design.coding.factors.items()}
        for term, own in factors.items():
            if own and any(own < other for other in factors.values()):
                yield fit.likelihood.label(name, term)
