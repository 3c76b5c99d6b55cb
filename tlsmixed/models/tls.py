"""The thermal-load-sensitivity model."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from tlsmixed.arrays import Floats
from tlsmixed.curves.links import IDENTITY
from tlsmixed.curves.survival import Survival
from tlsmixed.engine.problem import Point
from tlsmixed.errors import BoundaryWarning, DataError, Diagnostic
from tlsmixed.families import Family, family_named
from tlsmixed.families.beta import Beta
from tlsmixed.formula import Design, Formula, Layout, Observed, build, parse
from tlsmixed.inference.fit import SAME_HEIGHT, Fit
from tlsmixed.likelihood import Start
from tlsmixed.models.family_choice import choose_family
from tlsmixed.models.model import Model, callers_variables, spellings
from tlsmixed.results.thermal import TLSResults
from tlsmixed.thermal import split
from tlsmixed.thermal.checks import design_concerns
from tlsmixed.thermal.start import OTHER_SHAPES, guess_curve, is_doubtful, start_from
from tlsmixed.thermal.times import reference_time

_FAMILIES = ("binomial", "beta_binomial", "beta", "inflated_beta")


class TLS(Model):
    """Survival against temperature and exposure time, in terms of CTmax and z. See `from_formula`."""

    title = "Thermal load sensitivity"
    results_class = TLSResults
    curve: Survival

    def __init__(
        self,
        formula: Formula,
        design: Design,
        curve: Survival,
        family: Family,
        fixed: Mapping[str, float] | None,
    ) -> None:
        self._first_split = curve.split
        super().__init__(formula, design, curve, IDENTITY, family, fixed)

    @classmethod
    def from_formula(
        cls,
        formula: str | Sequence[str],
        data: Any,
        family: Any = None,
        *,
        tref: Any = None,
        time_unit: str | None = None,
        stress: str = "heat",
        curve: str = "loglogistic",
        bounds: tuple[float, float] = (0, 1),
        fixed: Mapping[str, float] | None = None,
        subset: Any = None,
        missing: str = "drop",
    ) -> Self:
        """Build a thermal-load-sensitivity model.

        Parameters
        ----------
        formula : str or list of str
            ``survived | trials(total) ~ time(duration) + temp(temp)``, then a part for any of ``CTmax``,
            ``log_z``, ``low``, ``up``, ``log_k`` and the dispersion, such as ``CTmax ~ species + (1 | colony)``.
        data : DataFrame or dict of columns
        family : str, optional
            By default ``beta_binomial`` for counts, ``binomial`` when every row is one individual, ``beta``
            for proportions inside (0, 1), and ``inflated_beta`` when exact zeros or ones occur.
        tref : float or str, optional
            The exposure at which CTmax is stated: a number in the duration column's unit, or text such as
            ``"4h"``. One hour by default, if the unit is known.
        time_unit : {"seconds", "minutes", "hours", "days"}, optional
            The unit of the durations. A timedelta column is read in hours by default.
        stress : {"heat", "cold"}
            Under cold the critical temperature is ``CTmin``.
        curve : {"loglogistic", "lognormal", "weibull1", "weibull2"}
        bounds : pair of float
            The range within which both asymptotes lie.
        fixed : mapping, optional
            Natural-scale values at which to hold parameters or SDs, such as ``{"low": 0.0}``.
        subset : array-like, optional
            A Boolean mask or index labels.
        missing : {"drop", "raise"}

        Raises
        ------
        FormulaError, DataError
        """
        parsed, chosen = (
            parse(formula),
            None if family is None else choose_family(family, IDENTITY.name, _FAMILIES)[0],
        )
        limits, centre = split.first(bounds, fixed or {})
        names = chosen or family_named("inflated_beta")  # whose parameters' names include the other families'
        parameters = Survival(stress, 1.0, curve, limits, centre).parameters + names.parameters
        layout = Layout(spellings(parameters), axes=("time", "temp"))
        design = build(
            parsed,
            data,
            layout,
            subset=subset,
            missing=missing,
            context=callers_variables(),
            time_unit=time_unit,
        )
        shape = Survival(stress, reference_time(tref, design.time_unit), curve, limits, centre)
        return cls(parsed, design, shape, chosen or _default_family(design.response), fixed)

    @property
    def tref(self) -> float:
        """The reference time, in the unit of the durations."""
        return self.curve.tref

    @property
    def time_unit(self) -> str | None:
        return self.design.time_unit

    def description(self) -> dict[str, str]:
        return super().description() | {
            "Curve": f"{self.curve.shape}, {self.curve.stress}",
            "Reference time": f"{self.tref:g} {self.time_unit or ''}".strip(),
        }

    def _bind(self, design: Design) -> None:
        self.curve = self.curve.with_split(self._first_split)
        time, name = design.covariates["time"], design.covariate_names["time"]
        design.reject(
            time < 0, f"{name!r} is negative", lambda row: f"{time[row]:g}", "A control has the duration 0."
        )
        if not time.any():
            raise DataError(f"Every row is a control: {name!r} is 0 throughout. Add rows that were exposed.")
        super()._bind(design)
        if self.fixed.get("up") == 1 and not time.all():
            survival = self.family.scaled(self.design.response)
            design.reject(
                (time == 0) & (survival < 1),
                "`up` is held at 1, but a control has deaths",
                lambda row: f"survival {survival[row]:.3g}",
                "Estimate `up`, or hold it below 1.",
            )

    def _start(self) -> Start:
        self._guess = guess_curve(self.design, self.curve, self.family.scaled(self.design.response))
        return start_from(self._guess, self.design, self.curve, self.family)

    def _other_starts(self, fit: Fit) -> Iterable[Start]:
        yield from super()._other_starts(fit)
        if is_doubtful(fit, self.curve):
            yield from (
                start_from(self._guess, self.design, self.curve, self.family, s) for s in OTHER_SHAPES
            )

    def _maximise(
        self,
        nagq: int,
        reml: bool,
        calibration: str,
        start: Floats | None,
        maxiter: int,
        report: Callable[[Point], None] | None,
    ) -> tuple[Self, Fit]:
        """While an asymptote rests on its inner limit, move the split between the two out of its way."""
        model, fit = super()._maximise(nagq, reml, calibration, start, maxiter, report)
        for _ in range(6):
            moved_to = split.better(fit, model.curve)
            if moved_to is None:
                break
            moved = copy.copy(model)
            moved.curve = model.curve.with_split(moved_to)
            moved._first = moved._start()
            moved._build()
            carried = split.carry_over(fit, moved.likelihood)
            _, refit = Model._maximise(moved, nagq, reml, calibration, carried, maxiter, report)
            if refit.llf < fit.llf + SAME_HEIGHT or refit.optimum.converged < fit.optimum.converged:
                break
            model, fit = moved, refit
        return model, fit

    def concerns(self, fit: Fit) -> list[Diagnostic]:
        found = super().concerns(fit) + design_concerns(fit, self.curve)
        if self.curve.split != self._first_split:
            found.append(
                Diagnostic(
                    "split_moved",
                    f"An asymptote reached the split between `low` and `up` at {self._first_split:g}, so the "
                    f"split was moved to {self.curve.split:.3g} and the model refitted.",
                    f"{self.curve.critical} is halfway between the asymptotes, which is far from 50% survival here.",
                    BoundaryWarning,
                )
            )
        return found


def _default_family(response: Observed) -> Family:
    y, trials = response.value, response.trials
    if trials is not None:
        return family_named("binomial" if trials.max() == 1 else "beta_binomial")
    ends = (y == 0) | (y == 1)
    return family_named("binomial") if ends.all() else family_named("inflated_beta") if ends.any() else Beta()
