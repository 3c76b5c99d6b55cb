"""What ramps and traces cannot tell, and what static assays cannot tell of repair."""

from collections.abc import Iterable, Iterator

import numpy as np

from tlsmixed.errors import DesignWarning, Diagnostic, IdentificationWarning, listing
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula.exposure_axes import moving_rows
from tlsmixed.models.tls.assayed_range import exposed_rows
from tlsmixed.models.tls.fixed_groups import group_label, groups_by
from tlsmixed.models.tls.moving.static_equivalent import path_codes

# These count temperatures and durations, which says nothing of a design in which rows move.
_OF_STATIC_DESIGNS = ("few_temperatures", "few_durations", "few_durations_at_temperature")
#: Rates within this factor of one another, as when each is measured, count as one.
_ONE_RATE = 1.2


def moving_diagnostics(fit: Fit, static: Iterable[Diagnostic]) -> list[Diagnostic]:
    """The diagnostics of a `static` design that still apply, and those of paths and of repair."""
    design = fit.likelihood.design
    moves = design.moves and moving_rows(design.covariates).any()
    kept = [each for each in static if not (moves and each.code in _OF_STATIC_DESIGNS)]
    return [*kept, *(_z_unidentified(fit) if moves else ()), *_repair_from_bend(fit)]


def _z_unidentified(fit: Fit) -> Iterator[Diagnostic]:
    likelihood, design = fit.likelihood, fit.likelihood.design
    if "z" in likelihood.fixed or _has_prior(fit, "z"):
        return
    factors = [name for name in design.fixed["z"].variables if design.variables[name].levels is not None]
    groups, group_of_row = groups_by(design, factors)
    rates, exposed = design.covariates.get("ramp"), exposed_rows(design)
    paths = path_codes(design.covariates) if design.regimes else None
    for code, problem, is_met in (
        ("one_ramp_rate", "One ramp rate alone was assayed", lambda rows: _is_one_rate(rates, rows)),
        (
            "one_trace",
            "One trace alone was assayed, from one entry",
            lambda rows: _is_one_trace(fit, paths, rows),
        ),
    ):
        if named := [group for k, group in enumerate(groups) if is_met(exposed & (group_of_row == k))]:
            which = f" for {listing([f'[{group_label(each)}]' for each in named])}" * (
                len(named) < len(groups)
            )
            yield Diagnostic(
                code,
                f"{problem}{which}. That gives the temperature of failure on it and its spread, which is z "
                "times sigma or z over k, but hardly z itself, and so not the critical temperature either.",
                "Add other rates or static assays, hold z with fixed=, or give z a prior.",
                IdentificationWarning,
            )


def _is_one_rate(rates: np.ndarray | None, rows: np.ndarray) -> bool:
    return rates is not None and bool(rows.any() and rates[rows].max() < _ONE_RATE * rates[rows].min())


def _is_one_trace(fit: Fit, paths: np.ndarray | None, rows: np.ndarray) -> bool:
    if paths is None or not rows.any():
        return False
    return bool(fit.likelihood.design.covariates["trace"][rows].min() >= 0 and not np.ptp(paths[rows]))


def _has_prior(fit: Fit, name: str) -> bool:
    """Whether a prior of the caller's bears on a parameter."""
    if not fit.penalty:
        return False
    span, prior = fit.likelihood.predictors[name].span, fit.penalty(fit.x)
    return bool(prior.gradient[span].any() or prior.information[span].any())


def _repair_from_bend(fit: Fit) -> Iterator[Diagnostic]:
    likelihood, design = fit.likelihood, fit.likelihood.design
    if "repair" not in likelihood.predictors or "repair" in likelihood.fixed:
        return
    if not (design.regimes and (design.covariates["trace"] >= 0).any()):
        yield Diagnostic(
            "repair_from_bend",
            "No assay has a rest, so repair is seen only as a bend in the death time line, which hardening "
            "could also cause.",
            "Split doses measure repair itself: two bouts with rests of several lengths, as trace().",
            DesignWarning,
        )
