"""Wald tests of the coefficients, in statsmodels' manner and with the fit's calibration."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.errors import Diagnostic, FormulaError, IdentificationWarning, listing, warn
from tlsmixed.formula.rank import find_aliasing
from tlsmixed.intervals.wald_tests import errors_and_df, f_tail, joint_test
from tlsmixed.numerics import complex_step

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults, WaldTestResults

    from tlsmixed.results.results import Results


class _Hypothesis(NamedTuple):
    """``matrix @ fe_params = constants``."""

    matrix: Floats
    constants: Floats


def _read(results: "Results", given: Any) -> _Hypothesis:
    names, count = results.fit.likelihood.names, len(results.model.exog_names)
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


def _estimates(results: "Results", matrix: Floats) -> tuple[Floats, Floats]:
    """Each row's value, and its slopes in the coordinates."""
    fit, likelihood = results.fit, results.fit.likelihood
    jacobian = complex_step.jacobian(likelihood.params, fit.x)[: matrix.shape[1]]
    return matrix @ results.fe_params.to_numpy(), matrix @ jacobian


def _warn_unusable(what: str) -> None:
    message = f"There is no Wald test of {what}: a coefficient rests on a limit, or is not determined."
    warn([Diagnostic("wald_unusable", message, "Use compare_lr_test or confint.", IdentificationWarning)])


def _uses_t(results: "Results", wanted: bool | None) -> bool:
    return results.fit.calibration != "none" if wanted is None else wanted


def t_test(self: "Results", r_matrix: Any, use_t: bool | None = None) -> "ContrastResults":
    """Test linear combinations of the coefficients one at a time, each on its own degrees of freedom.

    Parameters
    ----------
    r_matrix : str, array-like or tuple
        Text such as ``"Days = 10, Intercept = 250"``; a matrix R over `fe_params` or `params`, for R b = 0;
        or a tuple (R, q), for R b = q. Variance parameters cannot be tested so: see `compare_lr_test`.
    use_t : bool, optional
        False takes p-values from the normal distribution. By default the fit's calibration decides.

    Returns
    -------
    statsmodels.stats.contrast.ContrastResults
        `df_denom` has one value for each row, or is one number if they are all equal.
    """
    from statsmodels.stats.contrast import ContrastResults

    matrix, constants = _read(self, r_matrix)
    effect, moves = _estimates(self, matrix)
    errors, df = errors_and_df(self.fit, moves)
    if unusable := [f"c{row}" for row in np.flatnonzero(np.isnan(errors))]:
        _warn_unusable(listing(unusable))
    shared = {"effect": effect, "sd": errors, "df_denom": df[0] if np.allclose(df, df[0], 1e-9) else df}
    if _uses_t(self, use_t):
        return ContrastResults(t=(effect - constants) / errors, **shared)
    return ContrastResults(statistic=(effect - constants) / errors, distribution="norm", **shared)


def _joint(results: "Results", given: Any, use_f: bool, what: str) -> "ContrastResults":
    from statsmodels.stats.contrast import ContrastResults

    matrix, constants = _independent(_read(results, given))
    effect, moves = _estimates(results, matrix)
    (statistic, df, _), count = joint_test(results.fit, effect - constants, moves), len(matrix)
    if np.isnan(statistic):
        _warn_unusable(what)
    if not use_f:
        return ContrastResults(
            statistic=count * statistic, df_denom=count, distribution="chi2", dist_args=(count,)
        )
    test = ContrastResults(F=float(statistic), df_denom=float(df), df_num=count)
    test.pvalue = f_tail(statistic, count, df)  # scipy's F distribution does not take an infinite denominator
    return test


def f_test(self: "Results", r_matrix: Any) -> "ContrastResults":
    """Test several linear combinations of the coefficients jointly, by an F test.

    `r_matrix` is as in `t_test`. Under the default calibration the denominator's degrees of freedom are
    Satterthwaite's, and do not depend on how the rows are written. Redundant rows are not counted.
    """
    return wald_test(self, r_matrix, use_f=True)


def wald_test(
    self: "Results", r_matrix: Any, use_f: bool | None = None, scalar: bool = True
) -> "ContrastResults":
    """As `f_test`, or by chi-square if `use_f` is false, as it is by default under ``calibration="none"``.

    `scalar` is statsmodels' option. Only its present default, True, is accepted.
    """
    _check_scalar(scalar)
    return _joint(self, r_matrix, _uses_t(self, use_f), "this hypothesis")


def _check_scalar(scalar: bool) -> None:
    if not scalar:
        raise ValueError("A test's statistic is always a scalar. Leave out scalar=False.")


def _terms(results: "Results") -> Iterator[tuple[str, Floats]]:
    likelihood = results.fit.likelihood
    unit = dict(zip(likelihood.coefficient_names, np.eye(len(likelihood.coefficient_names)), strict=True))
    for name, predictor in likelihood.predictors.items():
        if predictor.names and name not in likelihood.dispersions:
            for term, columns in predictor.design.terms.items():
                rows = [unit[likelihood.label(name, predictor.names[j])] for j in columns]
                yield likelihood.label(name, term), np.array(rows)


def wald_test_terms(
    self: "Results",
    skip_single: bool = False,
    extra_constraints: Sequence[tuple[str, Any]] | None = None,
    combine_terms: Sequence[str] | None = None,
    scalar: bool = True,
) -> "WaldTestResults":
    """Test that the coefficients of each term are all zero, in every parameter's formula.

    As in statsmodels, a main effect beside its interaction is tested at the other factor's reference level.
    Code factors with ``C(x, Sum)`` for type III tests.

    Parameters
    ----------
    skip_single : bool
        Whether to leave out the terms that have one column.
    extra_constraints : list of (name, hypothesis), optional
    combine_terms : list of str, optional
        For each text, one joint test of all the terms whose names hold it.
    scalar : bool
        As in `wald_test`.

    Returns
    -------
    statsmodels.stats.contrast.WaldTestResults
    """
    from statsmodels.stats.contrast import WaldTestResults

    _check_scalar(scalar)
    terms, use_f = dict(_terms(self)), _uses_t(self, None)
    tests = [(name, matrix) for name, matrix in terms.items() if len(matrix) > 1 or not skip_single]
    for text in [combine_terms] if isinstance(combine_terms, str) else combine_terms or ():
        if not (matching := [matrix for name, matrix in terms.items() if text in name]):
            raise ValueError(f"No term's name holds {text!r}. The terms are {listing(list(terms), most=20)}.")
        tests.append((text, np.vstack(matching)))
    tests += extra_constraints or ()
    done = [_joint(self, hypothesis, use_f, name) for name, hypothesis in tests]
    columns = {"statistic": "statistic", "pvalue": "pvalue"} | (
        {"df_constraint": "df_num", "df_denom": "df_denom"} if use_f else {"df_constraint": "df_denom"}
    )
    table = pd.DataFrame(
        {column: [float(getattr(test, field)) for test in done] for column, field in columns.items()},
        [name for name, _ in tests],
    )
    return WaldTestResults(None, "F" if use_f else "chi2", None, table=table.astype({"df_constraint": int}))
