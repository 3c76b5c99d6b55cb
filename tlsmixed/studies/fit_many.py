"""One model fitted to each of many groups or responses, as one table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Integers
from tlsmixed.data.columns import Column
from tlsmixed.data.levels import as_list, combine
from tlsmixed.data.source import Source
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError, DataWarning, Diagnostic, FormulaError, warn
from tlsmixed.formula import parse
from tlsmixed.formula.column_checks import not_found, similar_levels
from tlsmixed.formula.expressions import expression
from tlsmixed.formula.scope import row_count
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.interval import Interval
from tlsmixed.intervals.own_levels import natural_errors
from tlsmixed.intervals.wald_tests import errors_and_df
from tlsmixed.models.model import Model, callers_variables
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.ordering import group_order
from tlsmixed.parallel import parallel_map
from tlsmixed.results.results import Results
from tlsmixed.studies.model_factory import ModelFactory, is_model_function
from tlsmixed.targets.reference_grid import one_or_many
from tlsmixed.targets.target import Target

COLUMNS = [
    "target",
    *Interval._fields[:-1],
    "std_error",
    "pvalue",
    "nobs",
    "llf",
    "converged",
    "diagnostics",
    "error",
]
Row = dict[str, Any]


def fit_many(
    model: Callable[..., Model],
    formula: str | Sequence[str],
    data: Any,
    by: str | Sequence[str] | None = None,
    *,
    responses: Sequence[str] | None = None,
    parm: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    method: str = "profile",
    fit_options: Mapping[str, Any] | None = None,
    n_jobs: int = 1,
    **options: Any,
) -> pd.DataFrame:
    """Fit one model to each group of rows, or to each of many response columns.

    Parameters
    ----------
    model : callable
        `tls`, `tpc`, `glmm` or `nlmm`.
    formula : str or list of str
        The formula of every fit.
    data : DataFrame or dict of columns
        The rows of all groups, and the columns of all responses.
    by : str or list of str, optional
        The columns whose every observed combination gets a fit of its own.
    responses : list of str, optional
        Columns that each in turn take the place of the formula's response, as in ``y ~ dose``.
    parm : str or list of str, optional
        The targets, as in `confint`, whose default is the default here too.
    alpha : float
        The intervals have the confidence ``1 - alpha``.
    method : {"profile", "wald"}
        How the intervals are formed.
    fit_options : mapping, optional
        Arguments of `fit`, such as ``{"reml": False}``.
    n_jobs : int
        The number of joblib workers; -1 uses all of them.
    **options
        The arguments of `model`, such as `family` and `tref`.

    Returns
    -------
    DataFrame
        A row for each fit and target: the columns of `by`, the `response`, the `target`, the columns of
        `confint`, a Wald `std_error` and `pvalue`, and the fit's `nobs`, `llf`, `converged` and `diagnostics`
        codes. A fit or target that fails has a row with its message in `error`, which is otherwise empty.

    Raises
    ------
    FormulaError, DataError, ValueError
        If every fit fails with the same message.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> formula = "survived | trials(total) ~ time(duration) + temp(temp)"
    >>> data = tm.simulate_tls(n_groups=3, ctmax=[35, 36, 37], seed=1)
    >>> table = tm.fit_many(tm.tls, formula, data, by="colony", parm="CTmax", family="binomial", tref=60)
    >>> table[["colony", "estimate", "lower", "upper"]].round(1)
      colony  estimate  lower  upper
    0    c01      35.0   34.8   35.2
    1    c02      36.1   35.9   36.3
    2    c03      37.0   36.8   37.2
    """
    check_alpha(alpha)
    if method not in ("profile", "wald"):
        raise ValueError(f"method must be 'profile' or 'wald', not {method!r}.")
    if not is_model_function(model):
        raise TypeError(
            "The first argument is the kind of model, as in fit_many(tm.glmm, formula, data, by='gene')."
        )
    by, responses = one_or_many(by), one_or_many(responses)
    if not (by or responses):
        raise ValueError(
            "Say what differs between the fits: by= for groups of rows, or responses= for columns."
        )
    if taken := set(by) & {*COLUMNS, *["response"] * bool(responses)}:
        raise DataError(f"The table has a column {min(taken)!r} of its own. Rename yours.")
    subset, context = options.pop("subset", None), callers_variables(options.pop("context", None))
    fit_options, source = dict(fit_options or {}), Source(data)
    clusters = _cluster_column(fit_options, source)
    build = ModelFactory(model, formula, options, context, reuses=not (clusters and by))
    table = _table(source, build, [*by, *responses])
    table = Table(table.index, table.columns | clusters)
    table = table if subset is None else table.take(source.positions(subset))
    groups, placeholder = _groups(table, by), _placeholder(build.formula) if responses else ""

    def data_sets(shared: Table) -> Iterator[Table]:
        for rows in groups.values():
            part = shared.take(rows)
            for name in responses or [None]:  # type: ignore[list-item]
                own = {placeholder: table.columns[name].take(rows)} if name else {}
                yield Table(part.index, part.columns | own)

    one_fit = _OneFit(build, one_or_many(parm) or None, alpha, method, fit_options)
    used = Table(
        table.index,
        {name: each for name, each in table.columns.items() if str(name) in build.formula}
        | {name: table.columns[name] for name in clusters},
    )
    keys = list(product(groups, product(*[responses] * bool(responses))))
    fits = parallel_map(one_fit, data_sets(used), len(keys), n_jobs, "fit_many")
    if len({row.get("error", "") for rows in fits for row in rows}) == 1 and "error" in fits[0][0]:
        one_fit.check(next(data_sets(used)), source)
    labels = pd.DataFrame([group + name for group, name in keys], columns=by + ["response"] * bool(responses))
    return _report(labels, fits)


def _cluster_column(fit_options: dict[str, Any], source: Source) -> dict[str, Column]:
    """Any column that `cov_kwds` names. Labels become one, to be split too, and the options then name it."""
    keywords = fit_options.get("cov_kwds")
    if not isinstance(keywords, Mapping) or (groups := keywords.get("groups")) is None:
        return {}
    if isinstance(groups, str):
        return {groups: source.column(groups)} if groups in source.names else {}
    if not isinstance(groups, pd.Series) and row_count(groups) != len(source.index):
        raise DataError(
            f"groups must be a column's name, or have a label for all {len(source.index):,} rows."
        )
    fit_options["cov_kwds"] = {**keywords, "groups": "(groups)"}
    return {"(groups)": source.read("groups", groups)}


def _table(source: Source, build: ModelFactory, named: list[str]) -> Table:
    """Every column that may be needed. A variable with a value for each row becomes one, to be split too."""
    for name in (name for name in named if name not in source.names):
        raise DataError(not_found(name, source))
    build.drop_variables(source.names)
    columns = {name: source.column(name) for name in source.names if str(name) in build.formula}
    for name in [name for name, value in build.variables.items() if row_count(value) == len(source.index)]:
        if f"cov={name}" not in build.formula.replace(" ", ""):
            columns[name] = source.read(name, build.variables.pop(name))
    return Table(source.index, columns | {name: source.column(name) for name in named})


def _groups(table: Table, by: list[str]) -> dict[tuple, Integers]:
    """The rows of each observed combination, in level order. Those that lack a label are left out."""
    gaps = table.incomplete(by)
    rows = np.arange(len(table)) if gaps is None else np.flatnonzero(~gaps)
    if not len(rows):
        raise DataError("The data have no rows to fit.")
    columns = {name: table.columns[name].take(rows) for name in by}
    factors = [column.factor for column in columns.values()]
    warn(each for name, column in columns.items() for each in similar_levels(name, column))
    if gaps is not None:
        message = f"{gaps.sum():,} rows lack a value of {' or '.join(map(repr, by))}."
        warn([Diagnostic("missing_group", message, "They belong to no fit.", DataWarning)])
    codes, members = combine(factors, len(rows))
    (order, starts), levels = group_order(codes, len(members)), [as_list(each.levels) for each in factors]
    keys = (tuple(each[code] for each, code in zip(levels, member, strict=True)) for member in members)
    return dict(zip(keys, np.split(rows[order], starts[1:-1]), strict=True))


def _placeholder(formula: str) -> str:
    response = parse(formula).response
    names = expression(response.value).reads
    if len(names) != 1 or response.traits:
        raise FormulaError("With responses=, the formula's response reads one name, as in y or np.log(y).")
    return names[0]


@dataclass(frozen=True)
class _OneFit:
    """What a worker does with one data set: its fit, and a row for each target."""

    build: ModelFactory
    parm: list[str] | None
    alpha: float
    method: str
    fit_options: dict[str, Any]

    def check(self, table: Table, source: Source) -> None:
        """Raise what is wrong with one fit. Its message may suggest any of the data's columns."""
        absent = Column(np.zeros(len(table)), np.ones(len(table), dtype=bool))
        whole = Table(table.index, dict.fromkeys(source.names, absent) | table.columns)
        self.build(whole).fit_quietly(**self.fit_options).targets(self.parm)

    def __call__(self, table: Table) -> list[Row]:
        try:
            results = self.build(table).fit_quietly(**self.fit_options)
            codes = " ".join(dict.fromkeys(concern.code for concern in results.concerns))
            of_fit = {
                "nobs": results.nobs,
                "llf": results.llf,
                "converged": results.converged,
                "diagnostics": codes,
            }
            return [row | of_fit for text in self.parm or [None] for row in self._rows(results, text)]  # type: ignore[list-item]
        except Exception as error:  # whatever goes wrong with one data set must not stop the others
            return [{"error": f"{type(error).__name__}: {error}"}]

    def _rows(self, results: Results, text: str | None) -> list[Row]:
        try:
            targets = results.targets(text)
        except FormulaError as error:  # such as a level that this group lacks
            return [{"target": text, "error": f"FormulaError: {error}"}]
        if not results.converged:
            failed = {
                "lower_status": "failed",
                "upper_status": "failed",
                "error": "The fit did not converge.",
            }
            return [{"target": target.label} | failed for target in targets]
        intervals = results._inference.intervals(targets, self.alpha, self.method)
        if any(target.levels for target in targets):
            errors, df = natural_errors(results.fit, targets)
        else:
            gradients = np.array([complex_step.gradient(each.value, results.fit.x) for each in targets])
            errors, df = errors_and_df(results.fit, gradients)
        return [
            {
                "target": target.label,
                **row._asdict(),
                "std_error": error,
                "pvalue": _pvalue(target, row, error, nu),
            }
            for target, row, error, nu in zip(targets, intervals, errors, df, strict=True)
        ]


def _pvalue(target: Target, row: Interval, error: float, df: float) -> float:
    """The Wald test of zero, for a coefficient or a contrast."""
    is_tested = target.link.name == "identity" and (target.in_params or target.kind == "derived")
    return 2 * special.stdtr(df, -abs(row.estimate / error)) if is_tested else np.nan


def _report(labels: pd.DataFrame, fits: list[list[Row]]) -> pd.DataFrame:
    table = pd.DataFrame([row for rows in fits for row in rows], columns=COLUMNS)
    table = table.assign(nobs=table["nobs"].astype("Int64"), converged=table["converged"].eq(True))
    table[["diagnostics", "error"]] = table[["diagnostics", "error"]].astype(object).fillna("").astype(str)
    if failed := sum(any("error" in row for row in rows) for rows in fits):
        message = f"{failed:,} of {len(fits):,} fits failed, wholly or for some target."
        warn([Diagnostic("failed_fits", message, "The column `error` says why.")])
    repeated = labels.take(np.repeat(np.arange(len(fits)), list(map(len, fits)))).reset_index(drop=True)
    return pd.concat([repeated, table], axis=1)
