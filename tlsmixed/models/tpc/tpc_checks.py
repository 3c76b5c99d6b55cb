"""What a performance assay cannot fit, and diagnostics of its design and its limits."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags
from tlsmixed.curves.performance import Performance
from tlsmixed.errors import (
    BoundaryWarning,
    DataError,
    DesignWarning,
    Diagnostic,
    IdentificationWarning,
    listing,
)
from tlsmixed.families import Family
from tlsmixed.families.shared.positive import Positive
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.piecewise_fit import PiecewiseFit
from tlsmixed.formula import Design
from tlsmixed.models.tpc.tpc_start import groups
from tlsmixed.numerics import functions
from tlsmixed.targets import rows


def check_assay(design: Design, curve: Performance, family: Family, fixed: Mapping[str, float]) -> None:
    """Refuse responses and held values that no curve of this family can give."""
    temp, y, name = design.covariates["temp"], design.response.value, design.response.name
    if not np.ptp(temp) > 0:
        raise DataError(f"Every row has the temperature {temp[0]:g}. A curve needs several temperatures.")
    if not y.max() > 0:
        raise DataError(
            f"{name!r} is never positive, but a performance curve is. Change its sign, or the subset."
        )
    ordered = ["Tmin", *(curve.temperatures if curve.limits else ()), "Tmax"]
    for lower, upper in pairwise(name for name in ordered if name in fixed):
        if not fixed[lower] < fixed[upper]:
            raise ValueError(f"fixed= must hold {lower} below {upper}.")
    for each in curve.parameters:
        least, most = each.link.limits
        if each.name in fixed and not (least < fixed[each.name] < most + each.closed * 1e-15):
            raise ValueError(
                f"{each.name!r} cannot be held at {fixed[each.name]}: that is outside its range."
            )
    if isinstance(family, Positive):
        design.reject(
            y <= 0,
            f"{name!r} is not positive",
            lambda row: f"{y[row]:g}",
            "Use family='gaussian', which lets rows lie outside the limits, or leave these rows out.",
        )
    for limit, sign, _ in (each for each in curve.limits if each.name in fixed):
        outside = (y > 0) & (sign * (temp - fixed[limit]) >= 0)
        if family.mean_limits[0] == 0 or outside[y > 0].all():
            design.reject(
                outside,
                f"{limit} is held at {fixed[limit]:g}, but {name!r} is positive where the curve is then 0",
                lambda row: f"{y[row]:g} at {temp[row]:g}",
                f"Estimate {limit}, or hold it outside these temperatures.",
            )


def assay_diagnostics(fit: Fit, curve: Performance) -> Iterator[Diagnostic]:
    """Judged for each cell of the curve's factors."""
    likelihood, design = fit.likelihood, fit.likelihood.design
    cells, codes = groups(design, curve)
    places = ["[" + ", ".join(f"{name}={level}" for name, level in cell.items()) + "]" for cell in cells]

    def where(flags: Flags) -> str:
        return "" if flags.all() else " for " + listing([places[g] for g in np.flatnonzero(flags)])

    values = rows.working_values(likelihood, fit.x, rows.fitted_rows(design), {})
    optimum = curve.optimum(values)
    data = pd.DataFrame(values).assign(
        Topt=optimum,
        rmax=curve.mean(functions, {**values, "temp": optimum}),
        temp=design.covariates["temp"],
        y=likelihood.family.scaled(design.response),
    )
    typical, temps = data.groupby(codes).mean(), data.groupby(codes)["temp"]
    means = data.groupby([codes, "temp"])["y"].mean().groupby(level=0)
    needed = sum(each.name not in likelihood.fixed for each in curve.parameters)
    is_bracketed = typical["Topt"].between(temps.min(), temps.max(), "neither")
    peak = typical["rmax"].where(is_bracketed, means.max())
    checks = [
        (
            temps.nunique() < needed,
            "few_temperatures",
            f"Fewer temperatures were assayed than the curve's {needed} parameters",
            "Assay more, hold some with fixed= or curve='quadratic', or give priors.",
        ),
        (
            ~is_bracketed,
            "peak_not_bracketed",
            "Topt lies outside the assayed temperatures",
            "Topt and rmax are extrapolated. Assay temperatures on both sides of the peak.",
        ),
    ]
    for name, sign, _ in curve.limits:
        if name not in likelihood.fixed:
            ends, side = (means.last(), "hottest") if sign > 0 else (means.first(), "coolest")
            message = f"Performance at the {side} temperature is still over half of its peak"
            action = (
                f"{name} rests on the curve's form more than on data. Assay nearer to it, or give it a prior."
            )
            checks.append((ends > peak / 2, f"{name}_extrapolated", message, action))
    for flags, code, message, action in checks:
        if flags.any():
            yield Diagnostic(code, f"{message}{where(flags.to_numpy())}.", action, DesignWarning)

    if isinstance(fit, PiecewiseFit):
        yield from _limit_diagnostics(fit, lambda flags: where(np.bincount(codes, flags) > 0))


def _limit_diagnostics(fit: PiecewiseFit, where: Callable[[Flags], str]) -> Iterator[Diagnostic]:
    curve = fit.likelihood.curve
    followers = f", and {' and '.join(curve.ridge.parameters)} go with it" if curve.ridge else ""
    for name, sign, _ in curve.limits:
        if (gone := _rows(fit, name, fit.escaped)).any():
            yield Diagnostic(
                "limit_not_identified",
                f"The data do not determine {name}{where(gone)}: the likelihood keeps rising as it runs off "
                f"to {'minus ' * (sign < 0)}infinity{followers}.",
                "Do not report those estimates. Topt, rmax and breadth keep their meaning, and the profile "
                f"interval gives a one-sided bound. Hold {name} with fixed=, or give it a prior.",
                IdentificationWarning,
            )
        if (cliff := _rows(fit, name, fit.on_cliff)).any():
            yield Diagnostic(
                "edge_not_identified",
                f"The data do not determine how the curve falls to {name}{where(cliff)}: the likelihood "
                "keeps rising as that fall turns into a cliff at an assay temperature.",
                "Topt and the shape depend on it, so use profile intervals. Assay more temperatures there.",
                IdentificationWarning,
            )
        if (cusp := _rows(fit, name, fit.on_cusp)).any():
            yield Diagnostic(
                "limit_on_cusp",
                f"{name} is on or beside an assay temperature{where(cusp)}, where the likelihood has a cusp.",
                f"The fit is valid, but {name} has no standard error, and other Wald intervals take it to "
                "stay there. Use profile intervals, which search across the assay temperatures.",
                BoundaryWarning,
            )


def _rows(fit: PiecewiseFit, name: str, flags: Flags) -> Flags:
    """The rows whose limit of this name is flagged."""
    limits = zip(fit.region.cusps.limits, flags, strict=True)
    chosen = [limit.rows for limit, flag in limits if flag and limit.name == name]
    return np.any([np.zeros(fit.likelihood.design.nobs, dtype=bool), *chosen], axis=0)
