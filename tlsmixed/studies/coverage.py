"""Simulate, refit, and see what the intervals do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from tlsmixed.errors import DataError, FormulaError
from tlsmixed.intervals.calibration import CALIBRATIONS, check_alpha
from tlsmixed.intervals.interval import Interval
from tlsmixed.models.model import Model, callers_variables
from tlsmixed.models.tls.simulated_design import SimulatedDesign
from tlsmixed.models.tls.tls_model import TLS
from tlsmixed.parallel import check_count, replicate
from tlsmixed.results.inference import METHODS
from tlsmixed.results.results import Results
from tlsmixed.studies.coverage_result import KEYS, Coverage
from tlsmixed.studies.data_sets import SimulatedFrames, SimulatedResponses
from tlsmixed.studies.model_factory import ModelFactory
from tlsmixed.targets.reference_grid import one_or_many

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
    formula : str or list of str, optional
        For a function or a dict, each data set is fitted by ``model(formula, data, **options)``. A dict's
        formula is by default the true one.
    model : callable, optional
        What builds each model: by default `tls`.
    options : mapping, optional
        The arguments of `model`. A dict's family is by default the true one.
    fit_options : mapping, optional
        Arguments of `fit`, such as ``{"reml": True}``. A result's own are the default.
    method : str or list of str
        The intervals to compare, all from the same fits: any of "profile", "wald" and "bootstrap".
    calibration : str or list of str, optional
        The calibrations to compare: any of "auto", "residual" and "none". By default the fit's own. The
        bootstrap has none, and its rows say "-".
    null : float or mapping, optional
        The value that an interval must exclude to count towards power, for all targets or by target.
    nsim : int
        The number of data sets.
    at_most : mapping, optional
        Fewer data sets for some pairs of method and calibration, as in ``{("bootstrap", "-"): 200}``.
    alpha : float
        The intervals claim the confidence ``1 - alpha``.
    nboot : int
        The refits behind each bootstrap interval.
    seed : int or Generator, optional
        The source of randomness. A seed's first data sets are the same for any `nsim`, method and `n_jobs`.
    n_jobs : int
        The number of joblib workers; -1 uses all of them.

    Returns
    -------
    Coverage
        With `summary()` and `replicates`. A data set that is refused, a fit that does not converge and a
        limit that is NaN all count as misses.

    Examples
    --------
    How precisely would four temperatures give CTmax and z? A real study needs 1,000 data sets or more.

    >>> import tlsmixed as tm
    >>> design = {"temps": [32, 34, 36, 38], "ctmax": 36.0, "z": 4.0}
    >>> study = tm.coverage(design, ["CTmax", "z"], method="profile", nsim=20, seed=1)
    >>> study.summary()[["truth", "coverage", "median_width"]].round(2).reset_index()
      target   method calibration  truth  coverage  median_width
    0  CTmax  profile        auto   36.0      0.95          0.43
    1      z  profile        auto    4.0      0.95          0.77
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
            ModelFactory,
            model or TLS.from_formula,
            context=callers_variables(given.pop("context", None)),
            reuses="cov_kwds" not in fitting,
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
    counts = _data_set_counts(method, default if calibration is None else calibration, nsim, at_most or {})

    done = replicate(
        _Replicate(draw, list(true), fitting, counts, alpha, nboot), nsim, seed, n_jobs, "coverage"
    )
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
        draw, catalogue = (
            SimulatedResponses(cast(Model, source.model), dict(source.params) | given),
            source.catalogue,
        )
    else:
        draw, catalogue = SimulatedResponses(source, given), source._catalogue()
    targets = (
        [each for each in catalogue.default_targets() if not each.levels]
        if parm is None
        else catalogue.find(parm)
    )
    return draw, {target.label: float(target.value(draw.x)) for target in targets}


def _from_design(
    source: Any,
    parm: Names | None,
    truth: dict[str, float],
    formula: Any,
    build: Callable[[Any, dict[str, Any]], ModelFactory],
    options: dict[str, Any],
) -> tuple[Draw, dict[str, float]]:
    design = SimulatedDesign(source) if isinstance(source, Mapping) else None
    if design:
        source, formula, options = design.simulate, formula or design.formula, design.options(options)
    elif not callable(source):
        raise TypeError(
            "source must be a result, a model, a dict of simulate_tls arguments or a function, "
            f"not a {type(source).__name__}."
        )
    elif formula is None or not truth:
        raise ValueError("A function as the source needs formula= and the targets' values in truth=.")
    draw = SimulatedFrames(source, build(formula, options))
    texts = one_or_many(parm) if parm is not None else design.targets if design and not truth else list(truth)
    labels = [target.label for target in draw.model._catalogue().find(texts)]
    if missing := [label for label in labels if label not in truth]:
        if not design:
            raise ValueError(f"truth= has no value for {missing[0]!r}. Add one.")
        truth |= design.true_values(missing, options)
    return draw, {label: float(truth[label]) for label in labels}


def _data_set_counts(
    method: Names, calibration: Names, nsim: int, at_most: Mapping[tuple[str, str], int]
) -> dict[tuple[str, str], int]:
    """The number of data sets for each pair of a method and a calibration."""
    methods, calibrations = one_or_many(method), one_or_many(calibration)
    for name, given, known in ("method", methods, METHODS), ("calibration", calibrations, CALIBRATIONS):
        if not given or not set(given) <= set(known):
            raise ValueError(f"{name} must be one or more of {', '.join(map(repr, known))}, not {given!r}.")
    counts = {(each, "-" if each == "bootstrap" else own): nsim for each in methods for own in calibrations}
    for pair, count in at_most.items():
        check_count("Each value of at_most", count)
        if pair not in counts:
            raise ValueError(f"at_most names {pair!r}, but the study has {', '.join(map(repr, counts))}.")
    return counts | dict(at_most)


@dataclass(frozen=True)
class _Replicate:
    """One data set: its one fit, and every interval from that."""

    draw: Draw
    labels: list[str]
    fit_options: dict[str, Any]
    counts: dict[tuple[str, str], int]
    alpha: float
    nboot: int

    def __call__(self, number: int, rng: np.random.Generator) -> list[tuple]:
        pairs = [pair for pair, count in self.counts.items() if number < count]
        try:
            results = self.draw(rng).fit_quietly(**self.fit_options)
            targets = [results.catalogue.one(label) for label in self.labels]
            failure = None if results.converged else "the fit did not converge"
        except (DataError, FormulaError) as error:
            failure = str(error)
        if failure:
            failed = (np.nan, np.nan, np.nan, np.nan, "failed", "failed", failure)
            return [(number, label, *pair, *failed) for label in self.labels for pair in pairs]
        calibrated = dict.fromkeys(("-", results.fit.calibration), results)
        found = {}
        for method, calibration in pairs:
            if calibration not in calibrated:
                calibrated[calibration] = replace(results, fit=results.fit.calibrated(calibration))
            found[method, calibration] = calibrated[calibration]._inference.intervals(
                targets, self.alpha, method, False, self.nboot, rng
            )
        return [
            (number, label, *pair, *found[pair][k][:3], *found[pair][k][4:])
            for k, label in enumerate(self.labels)
            for pair in pairs
        ]
