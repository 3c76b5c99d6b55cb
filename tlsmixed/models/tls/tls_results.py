"""The result of a thermal-load-sensitivity fit."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from tlsmixed.data.temperature import temp_unit_of
from tlsmixed.models.tls import tolerance
from tlsmixed.models.tls.injury.heat_injury import heat_injury
from tlsmixed.models.tls.injury.injury_result import Injury
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.plots import surface, survival_curves
from tlsmixed.plots import tdt as death_time
from tlsmixed.results.results import Results


class TLSResults(Results):
    """A result, with what thermal biologists derive from it."""

    tdt = tolerance.tdt
    plot_survival = survival_curves.plot_survival
    plot_tdt = death_time.plot_tdt
    plot_surface = surface.plot_surface

    def heat_injury(
        self,
        trace: pd.Series,
        at: Mapping[str, Any] | None = None,
        cutoff: float | None = None,
        repair: Repair | None = None,
        alpha: float = 0.05,
        *,
        time_unit: str | None = None,
        gaps: str = "raise",
        max_gap: Any = None,
        valid: tuple[float, float] | None = None,
        exact: bool = False,
    ) -> Injury:
        """The dose that a record of temperatures delivers, and the survival that it leaves.

        Temperature is taken as linear between readings. Random effects are at zero, as for a typical colony.

        Parameters
        ----------
        trace : Series
            One logger's temperatures, in the assay's unit, indexed by datetimes, timedeltas or numbers, in
            any order. Missing readings are left out.
        at : mapping, optional
            A value, or a list of values, for any covariates. Other factors take every observed combination of
            levels, and other numeric covariates their means.
        cutoff : float, optional
            No damage is done below this temperature; under cold, above it.
        repair : Repair, optional
            The rate at which dose is repaired. A model that is not in degrees Celsius must know its
            `temp_unit`.
        alpha : float
            The bands are pointwise, with the confidence ``1 - alpha`` and the fit's calibration.
        time_unit : {None, "seconds", "minutes", "hours", "days"}
            The unit of a numeric index.
        gaps : {"raise", "linear", "skip"}
            Whether a gap raises, is crossed by a straight line, or counts as doing neither damage nor repair.
        max_gap : str, timedelta or float, optional
            The longest step that is not a gap: by default 2 hours or four median steps, whichever is longer.
        valid : pair of float, optional
            The range of real readings. Others, such as a logger's -999, count as missing. Without it, a
            reading far from the assayed temperatures raises.
        exact : bool
            Whether the trace is right as it stands, as the corners of a programme are. No step is then a gap,
            two readings at one time are a jump, and no logger's fault is looked for.

        Returns
        -------
        Injury
            With `frame`, `final`, `diagnostics` and `plot()`. Each diagnostic is also a warning.

        Raises
        ------
        DataError
            If the trace cannot give the dose: it mixes loggers, holds error codes, has gaps, or is too coarse
            to follow the day, as daily means are.
        """
        return heat_injury(
            self.fit,
            trace,
            at,
            cutoff,
            repair,
            alpha,
            temp_unit=temp_unit_of(self.model),
            diagnostics=[each for each in self.concerns if each.code == "not_converged"],
            time_unit=time_unit,
            gaps=gaps,
            max_gap=max_gap,
            valid=valid,
            exact=exact,
        )
