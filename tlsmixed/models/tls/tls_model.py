"""The thermal-load-sensitivity model."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.checks.examination import Check
from tlsmixed.curves.links import IDENTITY
from tlsmixed.curves.one_axis import OneAxis
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.data.durations import reference_time
from tlsmixed.data.temperature import described, stated_unit
from tlsmixed.errors import BoundaryWarning, Diagnostic
from tlsmixed.families import family_named
from tlsmixed.families.censored.event_times import EVENT_TIMES
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Design, ModelSyntax, Observed, build, parse
from tlsmixed.likelihood import Likelihood, Start
from tlsmixed.models.family_choice import choose_family
from tlsmixed.models.guesses import translates_guesses
from tlsmixed.models.model import Model, callers_variables, spellings
from tlsmixed.models.tls.assay_diagnostics import (
    event_time_diagnostics,
    one_axis_diagnostics,
    survival_diagnostics,
)
from tlsmixed.models.tls.assay_errors import check_controls_survive, check_durations
from tlsmixed.models.tls.asymptote_split import coordinates_in, initial_split, moved_split
from tlsmixed.models.tls.moving.exposure_options import ExposureOptions
from tlsmixed.models.tls.moving.moving_checks import moving_rows_differ
from tlsmixed.models.tls.moving.moving_curves import MovingLine, static_curve
from tlsmixed.models.tls.moving.moving_diagnostics import moving_diagnostics
from tlsmixed.models.tls.moving.moving_starts import (
    from_static,
    refuse_failures_below_peak,
    repair_starts,
    with_repair,
)
from tlsmixed.models.tls.moving.static_equivalent import with_assayed
from tlsmixed.models.tls.one_axis.axis_choices import (
    axis_ranges,
    check_axis,
    measured_plateau,
    one_axis_curve,
    refuse_options,
)
from tlsmixed.models.tls.one_axis.axis_starts import along_axis, as_slice
from tlsmixed.models.tls.one_axis.axis_targets import AxisPoint
from tlsmixed.models.tls.response_choices import (
    FAMILIES,
    asymptote_ranges,
    family_for,
    has_event_times,
    plateau_of,
    refuse_proportions_as_times,
)
from tlsmixed.models.tls.tls_checks import bent_line, other_event_times, other_sigmoid
from tlsmixed.models.tls.tls_results import TLSPosterior, TLSResults
from tlsmixed.models.tls.tls_starts import (
    USUAL_SHAPE,
    RoughCurve,
    RoughLine,
    StartingShape,
    event_time_start,
    other_shapes,
    rough_curve,
    rough_line,
    survival_start,
)
from tlsmixed.models.tls.tls_targets import thermal_quantities
from tlsmixed.results.results import Results
from tlsmixed.storage import Record
from tlsmixed.targets.quantities import Quantity


class TLS(Model, kind="tls"):
    """Survival or event times against temperature, in terms of CTmax and z. See `from_formula`."""

    results_class = TLSResults
    posterior_class = TLSPosterior
    curve: DeathTime

    @classmethod
    @translates_guesses
    def from_formula(
        cls,
        formula: str | Sequence[str],
        data: Any,
        family: Any = None,
        *,
        tref: Any = None,
        time_unit: str | None = None,
        temp_unit: str | None = None,
        stress: str = "heat",
        curve: str = "loglogistic",
        bounds: tuple[float, float] | None = None,
        traces: Mapping[Any, Any] | None = None,
        repair: bool = False,
        fixed: Mapping[str, float] | None = None,
        subset: Any = None,
        missing: str = "drop",
        context: Mapping[str, Any] | None = None,
    ) -> "TLS":
        """Build a thermal-load-sensitivity model.

        Parameters
        ----------
        formula : str or list of str
            ``survived | trials(total) ~ time(duration) + temp(temp)``, then a part for any of ``CTmax``,
            ``log_z``, ``low``, ``up``, ``log_k`` and the dispersion, as in ``CTmax ~ sex + (1 | colony)``.
            For knockdown or death times, ``t ~ temp(temp)``, ``t | cens(flag) ~ ...`` or
            ``t | cens(flag, upper) ~ ...``, where the dispersion is ``log_sigma``. Add ``ramp(rate)`` for a
            ramp from ``temp()``, whose response may be ``temp(fell)``, or ``trace(regime, start=entry)`` for
            any other course of temperature. See docs/ramps.md.
            An assay with one axis has ``temp(temp)`` alone, with the midpoint ``T50``, or ``time(duration)``
            alone, with ``log_LT50``. A proportion against ``temp()`` alone needs `family` or a part for T50.
        data : DataFrame or dict of columns
            One row for each batch that was exposed, or for each individual.
        family : str, optional
            By default ``beta_binomial`` for counts, ``binomial`` when every row is one individual, ``beta``
            for proportions inside (0, 1), and ``inflated_beta`` when exact zeros or ones occur. ``gaussian``
            suits ratios that pass 1, and ``beta`` takes ``cens()`` for a detection limit. Event times are
            ``lognormal`` by default, or ``loglogistic`` or ``weibull``.
        tref : float or str, optional
            The exposure at which CTmax is stated: a number in the duration column's unit, or text such as
            ``"4h"``. One hour by default, if the unit is known. A model with one axis has none.
        time_unit : {None, "seconds", "minutes", "hours", "days"}
            The unit of the durations. A timedelta column is read in hours by default.
        temp_unit : {None, "C", "K", "F"}
            The unit of the temperatures, and so of CTmax, z and traces. Plots name it, and `Repair` needs it
            unless it is degrees Celsius.
        stress : {"heat", "cold"}
            Under cold the critical temperature is ``CTmin``.
        curve : {"loglogistic", "lognormal", "weibull1", "weibull2"}
            The shape of survival against log time. Event times take theirs from `family`.
        bounds : pair of float, optional
            The range within which both asymptotes lie: (0, 1), or for a Gaussian response from 0 to a quarter
            above its largest value.
        traces : mapping, optional
            For each regime that ``trace()`` names, a Series of temperatures, linear between readings. Its
            index holds datetimes, timedeltas, or numbers in the model's unit of time.
        repair : bool
            Whether to fit ``repair``, the share of the damage that is mended per unit of time. It gives the
            targets ``half_life`` and ``T_incipient``.
        fixed : mapping, optional
            Natural-scale values at which to hold parameters or SDs, such as ``{"low": 0.0}``.
        subset : array-like, optional
            The rows to fit, as a Boolean mask or as index labels.
        missing : {"drop", "raise"}
            Whether rows with a missing value are left out, or refused.
        context : mapping, optional
            The variables that the formula may use beside the columns. By default, the caller's.

        Returns
        -------
        TLS
            The model. Its `fit` maximises the likelihood, and its `sample` draws from the posterior.

        Raises
        ------
        FormulaError
            If the formula cannot be read, or does not suit the family.
        DataError
            If the data cannot be fitted, as when survival rises with the exposure.

        Examples
        --------
        Survivors of set exposures, with a CTmax that varies between colonies:

        >>> import tlsmixed as tm
        >>> formula = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
        >>> res = tm.tls(formula, tm.datasets.load("colonies"), time_unit="minutes").fit()
        >>> res.confint(["CTmax", "z"])[["estimate", "lower", "upper"]].round(1).reset_index()
          target  estimate  lower  upper
        0  CTmax      36.1   35.6   36.7
        1      z       4.1    4.0    4.2

        Knockdown times, made up for this example:

        >>> flies = {"temp": [36, 36, 38, 38, 40, 40], "minutes": [210, 160, 55, 70, 22, 17]}
        >>> res = tm.tls("minutes ~ temp(temp)", flies, time_unit="minutes").fit()
        >>> res.confint(["CTmax", "z"])[["estimate", "lower", "upper"]].round(1).reset_index()
          target  estimate  lower  upper
        0  CTmax      38.0   37.7   38.3
        1      z       4.1    3.4    5.1
        """
        parsed, context = parse(formula), callers_variables(context)
        if one_axis := one_axis_curve(parsed, family):
            refuse_options(one_axis, temp_unit, tref=tref, repair=repair)
        exposure = ExposureOptions(parsed, traces, repair, time_unit, stress)

        def read(parameters: Iterable[Parameter], *axes: str) -> tuple[Design, dict[str, Any]]:
            layout = ModelSyntax(spellings((*parameters, *exposure.parameters)), axes=axes)
            reading = {"subset": subset, "missing": missing, "context": context, "time_unit": time_unit}
            design = build(parsed, data, layout, **reading, regimes=exposure.regimes)
            if family is None and axes == ("temp",) and not one_axis:
                refuse_proportions_as_times(design, tref)
            return design, exposure.record | {
                "tref": None if one_axis else reference_time(tref, design.time_unit),
                "time_unit": time_unit,
                "temp_unit": temp_unit and stated_unit(temp_unit, design.covariates["temp"]),
                "stress": stress,
                "fixed": {name: float(value) for name, value in (fixed or {}).items()},
            }

        if not one_axis and has_event_times(parsed, family):
            if curve != "loglogistic" or bounds is not None:
                raise ValueError(
                    "curve= and bounds= describe a survival curve. For event times, choose family=."
                )
            kind = EVENT_TIMES[family or "lognormal"]
            design, options = read(
                DeathTime(stress, 1.0).parameters + kind.parameters, *exposure.axes(("temp",))
            )
            assays = np.unique(design.covariates["temp"], return_inverse=True)[1]
            design, line, errors = exposure.applied(
                design, DeathTime(stress, options["tref"]), kind(assays), options["temp_unit"]
            )
            return EventTimeTLS(parsed, design, line, IDENTITY, errors, fixed, {"family": family} | options)

        chosen = None if family is None else choose_family(family, IDENTITY.name, FAMILIES)[0]
        names = chosen or family_named("inflated_beta")  # whose parameters' names include the other families'
        form, axes = (one_axis, (one_axis.axis,)) if one_axis else (Survival, exposure.axes(("time", "temp")))
        design, options = read(form(stress, 1.0, curve, (0, 1), 0.5).parameters + names.parameters, *axes)
        family, chosen = chosen and chosen.name, family_for(design.response, chosen)
        ranges = (axis_ranges if one_axis else asymptote_ranges)(design.response, chosen, bounds, fixed or {})
        shape = form(stress, options["tref"] or 1.0, curve, *ranges)
        options |= {"family": family, "curve": curve, "bounds": None if bounds is None else shape.bounds}
        design, moving, chosen = exposure.applied(design, shape, chosen, options["temp_unit"])
        return (OneAxisTLS if one_axis else SurvivalTLS)(
            parsed, design, moving, IDENTITY, chosen, fixed, options
        )

    @classmethod
    def _restore(cls, split: float | None = None, scale: float = 1.0, **record: Any) -> Any:
        model = super()._restore(**record)
        if isinstance(model, SurvivalTLS) and scale != model.curve.scale:  # format 1 had the scale 1 always
            model = model._with_scale(scale)
        return model if split is None else model._with_split(split)

    @property
    def title(self) -> str:
        return "Thermal load sensitivity"

    @property
    def tref(self) -> float | None:
        """The reference time, in the unit of the durations. A model with one axis has none."""
        return self.options["tref"]

    @property
    def time_unit(self) -> str | None:
        """The unit of the durations, if it is known."""
        return self.design.time_unit

    @property
    def temp_unit(self) -> str | None:
        """The unit of the temperatures, if it was stated: "C", "K" or "F"."""
        return self.options["temp_unit"]

    def _bind(self, design: Design) -> None:
        if isinstance(self.curve, MovingLine) and design.moves:
            self.family.check(design)
            design = with_assayed(design, self.family, self.curve.paths)
        super()._bind(design)

    def _other_starts(self, fit: Fit) -> Iterable[Start]:
        yield from super()._other_starts(fit)
        yield from repair_starts(fit, self._first)

    def _results(self, fit: Fit, *options: Any, **keywords: Any) -> Results:
        refuse_failures_below_peak(fit)
        return super()._results(fit, *options, **keywords)

    def _families(self) -> Sequence[str]:
        return FAMILIES

    def _derived(self, likelihood: Likelihood) -> dict[str, Quantity]:
        return thermal_quantities(likelihood, self.curve)

    def _description(self) -> dict[str, str]:
        shape = getattr(self.curve, "shape", "event times")
        own = {"Curve": f"{shape}, {self.curve.stress}" if "temp" in self.design.covariates else shape}
        if self.tref:
            own["Reference time"] = f"{self.tref:g} {self.time_unit or ''}".strip()
        return super()._description() | own | described(self.temp_unit)


class EventTimeTLS(TLS):
    """Knockdown or death times, scattered about the thermal death time line."""

    def _start(self) -> Start:
        curve, family = static_curve(self.curve), getattr(self.family, "static", self.family)

        def started(design: Design) -> tuple[RoughLine, float]:
            line = rough_line(design, curve, family, self.fixed)
            return line, line.z

        start = event_time_start(
            from_static(self.design, self.curve, self.family, started), curve, self.fixed
        )
        return with_repair(start, self.design, self.curve, self.family, self.fixed)

    def _diagnose(self, fit: Fit) -> list[Diagnostic]:
        return super()._diagnose(fit) + moving_diagnostics(fit, event_time_diagnostics(fit, self.curve))

    def _checks(self) -> list[Check]:
        return [*super()._checks(), bent_line, moving_rows_differ, other_event_times]


class SurvivalTLS(TLS):
    """Survival after set exposures, between two asymptotes."""

    curve: Survival

    @property
    def _follows_response(self) -> bool:
        return self.design.response.trials is None and self.options["family"] in (None, "gaussian")

    @property
    def _observable_curve(self) -> Survival:
        """The curve with the bounds that the data should span. Those of ratios leave `up` some headroom."""
        curve = static_curve(self.curve)
        if self.family.name != "gaussian":
            return curve
        (lower, upper), plateau = curve.bounds, plateau_of(self.design.response, curve.scale)
        top = plateau if curve.split + 0.1 * curve.scale < plateau < upper else upper
        return Survival(curve.stress, curve.tref, curve.shape, (lower, top), curve.split, curve.scale)

    def _bind(self, design: Design) -> None:
        if "time" in design.covariates:
            check_durations(design)
        super()._bind(design)
        if self.fixed.get("up") == 1 and self.family.name != "gaussian":
            check_controls_survive(design, self.family.scaled(self.design.response))

    @cached_property
    def _rough_curve(self) -> tuple[RoughCurve, Design]:
        """A first curve, and the static assays that it is fitted to."""

        def started(design: Design) -> tuple[tuple[RoughCurve, Design], float]:
            rough = rough_curve(design, self._observable_curve, self.family.scaled(design.response))
            return (rough, design), self.fixed.get("z", rough.z)

        return from_static(self.design, self.curve, self.family, started)

    def _start(self, shape: StartingShape = USUAL_SHAPE) -> Start:
        start = survival_start(*self._rough_curve, self._observable_curve, self.family, shape)
        return with_repair(start, self.design, self.curve, self.family, self.fixed)

    def _other_starts(self, fit: Fit) -> Iterable[Start]:
        yield from super()._other_starts(fit)
        yield from map(self._start, other_shapes(fit, self._observable_curve))

    def _revised(self, fit: Fit) -> tuple[Self, Floats] | None:
        """If an asymptote rests on its inner limit, the split between the two moves out of its way."""
        if (moved_to := moved_split(fit, self.curve)) is None:
            return None
        moved = self._with_split(moved_to)
        return moved, coordinates_in(fit, moved.likelihood)

    def _with_observed(self, response: Observed) -> Self:
        return self._rebuilt(response=response, curve=self.curve.with_split(self.curve.first_split))

    def _with_split(self, moved_to: float) -> Self:
        return self._rebuilt(curve=self.curve.with_split(moved_to))

    def _with_scale(self, scale: float) -> Self:
        curve = self.curve
        bounds, first = initial_split(curve.bounds, self.fixed, np.inf, scale)
        return self._rebuilt(curve=Survival(curve.stress, curve.tref, curve.shape, bounds, first, scale))

    def _record(self) -> Record:
        return super()._record() | {
            "split": None if self.curve.split == self.curve.first_split else self.curve.split,
            "scale": self.curve.scale,
        }

    def _design_diagnostics(self, fit: Fit) -> list[Diagnostic]:
        return moving_diagnostics(fit, survival_diagnostics(fit, self._observable_curve))

    def _checks(self) -> list[Check]:
        return [*super()._checks(), bent_line, moving_rows_differ, other_sigmoid]

    def _diagnose(self, fit: Fit) -> list[Diagnostic]:
        found = super()._diagnose(fit) + self._design_diagnostics(fit)
        if self.curve.split != self.curve.first_split:
            found.append(
                Diagnostic(
                    "split_moved",
                    f"An asymptote reached the split between `low` and `up` at {self.curve.first_split:g}, "
                    f"so the split was moved to {self.curve.split:.3g} and the model refitted.",
                    f"{self.curve.critical} is halfway between the asymptotes, far from 50% survival here.",
                    BoundaryWarning,
                )
            )
        return found


class OneAxisTLS(SurvivalTLS):
    """Survival against temperature alone, or against time alone."""

    curve: OneAxis

    @property
    def title(self) -> str:
        return f"Thermal assay against {'time' if self.curve.axis == 'time' else 'temperature'}"

    @property
    def _follows_response(self) -> bool:
        return self.design.response.trials is None

    @property
    def _observable_curve(self) -> OneAxis:
        curve = self.curve
        top = max(
            measured_plateau(self.design.response, self.family, curve.bounds), curve.split + 10 * curve.margin
        )
        bounds = (curve.bounds[0], min(top, curve.bounds[1]))
        return type(curve)(curve.stress, curve.tref, curve.shape, bounds, curve.split, curve.scale)

    def _bind(self, design: Design) -> None:
        check_axis(design, self.curve)
        super()._bind(design)

    @cached_property
    def _rough_curve(self) -> tuple[RoughCurve, Design]:
        design, whole = as_slice(self.design, self._observable_curve)
        return rough_curve(design, whole, self.family.scaled(design.response)), design

    def _start(self, shape: StartingShape = USUAL_SHAPE) -> Start:
        whole = as_slice(self.design, self._observable_curve)[1]
        return along_axis(survival_start(*self._rough_curve, whole, self.family, shape), whole, self.curve)

    def _derived(self, likelihood: Likelihood) -> dict[str, Quantity]:
        return {self.curve.critical: AxisPoint(likelihood, self.curve)}

    def _design_diagnostics(self, fit: Fit) -> list[Diagnostic]:
        return one_axis_diagnostics(fit, self.curve)
