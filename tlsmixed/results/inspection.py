"""A close look at one target's profile."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.display import Card, Displayed
from tlsmixed.errors import DataError
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.interval import trivial_interval, wald_interval
from tlsmixed.intervals.profile import Profile, profile, with_optimum_note
from tlsmixed.intervals.slices import HigherPoint, Slice
from tlsmixed.plots.profile_plot import draw_profile
from tlsmixed.results.interval_tables import as_frame
from tlsmixed.storage import Saveable
from tlsmixed.targets.target import Target

_SLICES = 20  # on each side
_BEYOND = 1.25  # how far the curve runs past an endpoint, as a multiple of its distance


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Displayed, Saveable, kind="inspection"):
    """One target's profile.

    Attributes
    ----------
    parm : str
        The target's label.
    estimate : float
        Its estimate.
    alpha : float
        One minus the interval's level.
    cutoff : float
        The rise in deviance at which the interval ends.
    bounds : DataFrame
        For the `lower` and `upper` side: the `profile` endpoint, its `status`, the `wald` limit, and whether
        that `disagrees` with it by over a quarter of the Wald half-width.
    curve : DataFrame
        The target's `value`, the rise in `deviance`, whether that is `inside` the interval, and whether
        the refit `converged`.
    diagnostics : list of str
        Flags, which docs/intervals.md explains.
    """

    parm: str
    estimate: float
    alpha: float
    cutoff: float
    bounds: pd.DataFrame
    curve: pd.DataFrame
    diagnostics: list[str]

    def _card(self) -> Card:
        heading = f"{100 * (1 - self.alpha):g}% profile of {self.parm}, estimate {self.estimate:.6g}"
        return Card(heading, self.bounds, [f"Flags: {', '.join(self.diagnostics) or 'none'}"])

    def plot(self, ax: Any = None) -> Any:
        """Draw the rise in deviance along the target, with the cutoff and the profile and Wald limits.

        Refits that did not converge are crosses, and the title lists the flags.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.
        """
        return draw_profile(
            self.curve, self.bounds, self.parm, self.estimate, self.cutoff, self.alpha, self.diagnostics, ax
        )


@np.errstate(all="ignore")
def inspect_profile(fit: Fit, target: Target, alpha: float) -> Inspection:
    """Trace a target's whole profile, and set its interval beside the Wald interval."""
    check_alpha(alpha)
    if row := trivial_interval(fit, target, "profile"):
        raise DataError(f"{target.label} has no profile: {row.note or 'it is held'}.")
    found, sides = profile(fit, target, alpha), None
    for _ in range(4):
        try:
            sides = [list(_trace(found, side)) for side in (-1, 1)]
            break
        except HigherPoint as higher:
            found = profile(fit, target, alpha, found.slicer.fit.improved(higher.point))
    sides = sides or [[], []]
    interval, simple = (
        with_optimum_note(found.interval, fit, found.fit),
        wald_interval(found.fit, target, alpha),
    )
    as_frame([target], [interval])  # for its warning

    ends, limits = np.array([interval.lower, interval.upper]), np.array([simple.lower, simple.upper])
    disagrees = (ends != limits) & ~(np.abs(ends - limits) <= (simple.upper - simple.lower) / 8)
    statuses = [interval.lower_status, interval.upper_status]
    columns = {"profile": ends, "status": statuses, "wald": limits, "disagrees": disagrees & ~np.isnan(ends)}
    bounds = pd.DataFrame(columns, ["lower", "upper"])

    slices = [*sides[0][::-1], found.slicer.peak, *sides[1]][:: target.direction]
    rises = np.array([each.rise for each in slices])
    curve = pd.DataFrame(
        {
            "value": target.natural(np.array([each.value for each in slices])),
            "deviance": rises,
            "inside": rises <= found.cutoff,
            "converged": [bool(each.converged) for each in slices],
        }
    )
    flags = _flags(found, sides, statuses, bool(bounds["disagrees"].any()), found.fit is not fit)
    return Inspection(target.label, interval.estimate, alpha, found.cutoff, bounds, curve, flags)


def _trace(found: Profile, side: int) -> Iterator[Slice]:
    """Slices from the estimate outwards, to a little past the endpoint or a limit."""
    slicer, end = found.slicer, found.ends[side > 0]
    if not slicer.spread > 0 or end.value == slicer.peak.value:
        return
    near, others = slicer.start, slicer.other_maxima() if end.detour else []
    span = (
        _BEYOND * (end.value - near.value)
        if np.isfinite(end.value)
        else side * max(8 * slicer.spread, 2 * slicer.reach)
    )
    for aim in near.value + span * np.linspace(0, 1, _SLICES + 1)[1:] ** 1.3:
        cuts = [slicer.at(aim, near, near.slope), *(slicer.at(aim, other) for other in others)]
        piece = min(cuts, key=lambda each: (not each.converged, each.rise))
        yield piece
        if piece.stuck or (piece.rise > 4 * found.cutoff and not end.detour):
            return
        near = piece if piece.converged else near


def _flags(
    found: Profile, sides: list[list[Slice]], statuses: list[str], disagrees: bool, improved: bool
) -> list[str]:
    rises = [np.array([0.0, *(each.rise for each in side if each.converged)]) for side in sides]
    is_open = [end.outcome == "open" for end in found.ends]
    raised = {
        "hits_lower_bound": statuses[0] == "boundary",
        "hits_upper_bound": statuses[1] == "boundary",
        "no_lower_crossing": is_open[:: found.slicer.target.direction][0] or statuses[0] == "unbounded",
        "no_upper_crossing": is_open[:: found.slicer.target.direction][1] or statuses[1] == "unbounded",
        "wald_disagrees": disagrees,
        "flat": any(
            opened and side.max() < 0.1 * found.cutoff for opened, side in zip(is_open, rises, strict=True)
        )
        or max(side.max() for side in rises) < 0.1 * found.cutoff,
        "non_monotone": any((np.maximum.accumulate(side) - side).max() > 0.02 for side in rises),
        "better_optimum": improved,
        "refit_failed": "failed" in statuses or not all(each.converged for side in sides for each in side),
    }
    return [flag for flag, is_raised in raised.items() if is_raised]
