"""Simulate, refit, and see what the intervals do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.errors import DataError, FormulaError
from tlsmixed.intervals.calibration import CALIBRATIONS, check_alpha
from tlsmixed.intervals.interval import Interval
from tlsmixed.models.model import Model, callers_variables
from tlsmixed.models.tls.tls_model import TLS
from tlsmixed.parallel import check_count, replicate
from tlsmixed.results.interval_tables import METHODS, compute
from tlsmixed.results.results import Results
from tlsmixed.studies.measures import KEYS, Coverage
from tlsmixed.studies.model_factory import Builder
from tlsmixed.studies.sources import Assay, FromFrames, FromModel, catalogue_of
from tlsmixed.targets.reference_grid import listed

Names = str | Iterable[str]
Draw = Callable[[np.random.Generator], Model]


def coverage(
    source: Any,
    parm: Names | None = None,
    *,
    params: Any = None,
    truth: Mapping[str, float] | None = None,
    formula: Any = None,
    model: Callable[..., Model] | None = None,
    options: Mapping[str, Any] | None = None,
    fit_options: Mapping[str, Any] | None = None,
    method: Names = ("profile", "wald"),
    calibration: Names | None = None,
    null: float | Mapping[str, float] | None = None,
    nsim: int = 1000,
    at_most: Mapping[tuple[str, str], int] | None = None,
    alpha: float = 0.05,
    nboot: int = 1000,
    seed: Any = None,
    n_jobs: int = 1,
) -> Coverage:
    """Simulate data sets and refit them, to measure bias, coverage, width and power.

    Parameters
    ----------
    source : Results, Model, dict or callable
        A result, whose estimates are taken as true; a model, with `params`; a dict of `simulate_tls`
        arguments; or a function from a NumPy Generator to a DataFrame, with `formula` and `truth`.
    parm : str or list of str, optional
        Targets, as in `confint`. By default those of `truth`, or else the usual ones.
    params : mapping, optional
        True values of a model's `params`, or those of a result's to change.
    truth : mapping, optional
        Each target's true value, for a function or a dict. A dict's are known without it.
    formula, model, options : optional
        For a function or a dict, each data set is fitted by ``model(formula, data, **options)``. `model` is
        `tls` by default, and a dict's formula and family are by default the true ones.
    fit_options : mapping, optional
        Arguments of `fit`, such as ``{"reml": True}``. A result's own are the default.
    method, calibration : str or list of str
        The intervals to compare, all from the same fits. The bootstrap has no calibration: its rows say "-".
    null : float or mapping, optional
        The value that an interval must exclude to count towards power, for all targets or by target.
    nsim : int
    at_most : mapping, optional
        Fewer data sets for some pairs of method and calibration, as in ``{("bootstrap", "-"): 200}``.
    alpha, nboot
        As in `confint`.
    seed, n_jobs
        As in `bootstrap`. A seed's first data sets are the same for any `nsim` and any method.

    Returns
    -------
    Coverage
        With `summary()` and `replicates`. A data set that is refused, a fit that does not converge and a
        limit that is NaN all count as misses.
    """
    check_alpha(alpha)
    check_count("nsim", nsim)
    fitting = dict(fit_options or {})
    if isinstance(source, Results):
        fitting = source.fit_options | fitting
    if isinstance(source, Results | Model):
        _refuse("a result or a model", truth=truth, formula=formula, model=model, options=options)
        draw, true = _from_model(source, parm, params)
    else:
        _refuse("a design", params=params)
        given = dict(options or {})
        build = partial(
            Builder, model or TLS.from_formula, context=callers_variables(given.pop("context", None))
        )
        draw, true = _from_design(source, parm, dict(truth or {}), formula, build, given)
    if not true:
        raise ValueError("There is no target to study. Name some in parm.")
    if unknown := [label for label, value in true.items() if np.isnan(value)]:
        raise ValueError(f"{unknown[0]!r} has no true value: it cannot be attained at the true parameters.")
    nulls = dict(null) if isinstance(null, Mapping) else dict.fromkeys(true, np.nan if null is None else null)
    if stray := nulls.keys() - true.keys():
        raise ValueError(f"null names {min(stray)!r}, but the targets are {', '.join(true)}.")
    default = fitting.pop("calibration", "auto")
    arms = _arms(method, default if calibration is None else calibration, nsim, at_most or {})

    done = replicate(_Trial(draw, list(true), fitting, arms, alpha, nboot), nsim, seed, n_jobs, "coverage")
    fields = [name for name in Interval._fields if name != "method"]
    frame = pd.DataFrame([row for rows in done for row in rows], columns=["replicate", *KEYS, *fields])
    frame.insert(4, "truth", frame["target"].map(true).astype(float))
    frame.insert(5, "null", frame["target"].map(nulls).astype(float))
    return Coverage(frame, alpha)


def _refuse(source: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name}= does not apply when the source is {source}. Leave it out.")


def _from_model(source: Results | Model, parm: Names | None, params: Any) -> tuple[Draw, dict[str, float]]:
    given = {} if params is None else dict(params)
    if isinstance(source, Results):
        draw, catalogue = FromModel(source.model, dict(source.params) | given), source.catalogue
    else:
        draw, catalogue = FromModel(source, given), catalogue_of(source)
    targets = catalogue.usual() if parm is None else catalogue.find(parm)
    return draw, {target.label: float(target.value(draw.x)) for target in targets}


def _from_design(
    source: Any,
    parm: Names | None,
    truth: dict[str, float],
    formula: Any,
    build: Callable[[Any, dict[str, Any]], Builder],
    options: dict[str, Any],
) -> tuple[Draw, dict[str, float]]:
    assay = Assay(source) if isinstance(source, Mapping) else None
    if assay:
        source, formula, options = assay.simulate, formula or assay.formula, assay.options(options)
    elif not callable(source):
        raise TypeError(
            "source must be a result, a model, a dict of simulate_tls arguments or a function, "
            f"not a {type(source).__name__}."
        )
    elif formula is None or not truth:
        raise ValueError("A function as the source needs formula= and the targets' values in truth=.")
    draw = FromFrames(source, build(formula, options))
    texts = listed(parm) if parm is not None else assay.targets if assay and not truth else list(truth)
    labels = [target.label for target in catalogue_of(draw.model).find(texts)]
    if missing := [label for label in labels if label not in truth]:
        if not assay:
            raise ValueError(f"truth= has no value for {missing[0]!r}. Add one.")
        truth |= zip(missing, map(assay.truth(options), missing), strict=True)
    return draw, {label: float(truth[label]) for label in labels}


def _arms(
    method: Names, calibration: Names, nsim: int, at_most: Mapping[tuple[str, str], int]
) -> dict[tuple[str, str], int]:
    """The number of data sets for each pair of a method and a calibration."""
    methods, calibrations = listed(method), listed(calibration)
    for name, given, known in ("method", methods, METHODS), ("calibration", calibrations, CALIBRATIONS):
        if not given or not set(given) <= set(known):
            raise ValueError(f"{name} must be one or more of {', '.join(map(repr, known))}, not {given!r}.")
    arms = {(each, "-" if each == "bootstrap" else rule): nsim for each in methods for rule in calibrations}
    for arm, count in at_most.items():
        check_count("Each value of at_most", count)
        if arm not in arms:
            raise ValueError(f"at_most names {arm!r}, but the study has {', '.join(map(repr, arms))}.")
    return arms | dict(at_most)


@dataclass(frozen=True)
class _Trial:
    """One data set: its one fit, and every interval from that."""

    draw: Draw
    labels: list[str]
    fit_options: dict[str, Any]
    arms: dict[tuple[str, str], int]
    alpha: float
    nboot: int

    def __call__(self, number: int, rng: np.random.Generator) -> list[tuple]:
        arms = [arm for arm, count in self.arms.items() if number < count]
        try:
            results = self.draw(rng).fit_quietly(**self.fit_options)
            targets = [results.catalogue.one(label) for label in self.labels]
            trouble = None if results.converged else "the fit did not converge"
        except (DataError, FormulaError) as error:
            trouble = str(error)
        if trouble:
            failed = (np.nan, np.nan, np.nan, np.nan, "failed", "failed", trouble)
            return [(number, label, *arm, *failed) for label in self.labels for arm in arms]
        calibrated = dict.fromkeys(("-", results.fit.calibration), results)
        found = {}
        for method, rule in arms:
            if rule not in calibrated:
                calibrated[rule] = replace(results, fit=results.fit.calibrated(rule))
            found[method, rule] = compute(
                calibrated[rule], targets, self.alpha, method, False, self.nboot, rng
            )
        return [
            (number, label, *arm, *found[arm][k][:3], *found[arm][k][4:])
            for k, label in enumerate(self.labels)
            for arm in arms
        ]
