"""The thermal-load-sensitivity model."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves import numeric
from tlsmixed.curves.links import IDENTITY
from tlsmixed.curves.survival import MARGIN, Survival
from tlsmixed.engine.problem import Point
from tlsmixed.errors import BoundaryWarning, DataError, Diagnostic
from tlsmixed.families import Family, family_named
from tlsmixed.families.beta import Beta
from tlsmixed.formula import Design, Formula, Layout, Observed, build, parse
from tlsmixed.inference import rows
from tlsmixed.inference.fit import SAME_HEIGHT, Fit
from tlsmixed.likelihood import Start
from tlsmixed.models.family_choice import choose_family
from tlsmixed.models.model import Model, callers_variables, spellings
from tlsmixed.thermal.checks import design_concerns
from tlsmixed.thermal.start import guess_curve
from tlsmixed.thermal.times import reference_time

_FAMILIES = ("binomial", "beta_binomial", "beta", "inflated_beta")
# Starts: how far low and up lie from their outer limits, as shares of their ranges, and factors on k and z.
_FIRST_START = (0.04, 0.06, 1.2, 1.0)
_OTHER_STARTS = (
    (0.02, 0.02, 4.0, 1.0),
    (0.5, 0.06, 3.0, 1.0),
    (0.04, 0.5, 3.0, 1.0),
    (0.6, 0.6, 5.0, 1.0),
    (0.01, 0.01, 0.6, 2.0),
    (0.2, 0.1, 3.0, 0.5),
    (0.2, 0.1, 3.0, 2.0),
)


class TLS(Model):
    """Survival against temperature and exposure time, in terms of CTmax and z. See `from_formula`."""

    title = "Thermal load sensitivity"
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
        lower, upper = _checked_bounds(bounds)
        split = _split(lower, upper, fixed or {})
        families = [chosen] if chosen else [family_named("inflated_beta")]  # its names include the others'
        parameters = Survival(stress, 1.0, curve, (lower, upper), split).parameters + families[0].parameters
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
        shape = Survival(stress, reference_time(tref, design.time_unit), curve, (lower, upper), split)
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
        self.curve = self._with_split(self._first_split)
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

    def _with_split(self, split: float) -> Survival:
        curve = self.curve
        return (
            curve
            if split == curve.split
            else Survival(curve.stress, curve.tref, curve.shape, curve.bounds, split)
        )

    def _start(self) -> Start:
        self._guess = guess_curve(self.design, self.curve, self.family.scaled(self.design.response))
        return self._start_from(*_FIRST_START)

    def _start_from(self, low: float, up: float, k: float, z: float) -> Start:
        curve, guess, design = self.curve, self._guess, self.design
        ranges = {parameter.name: parameter.link for parameter in curve.parameters}
        values = {
            curve.critical: guess.critical,
            "z": guess.z * z,
            "k": guess.k * k,
            "low": ranges["low"].shift + low * ranges["low"].span,
            "up": ranges["up"].shift + (1 - up) * ranges["up"].span,
        }
        if self.family.parameters:
            values |= self.family.start(
                design.response, curve.mean(numeric, values | curve.columns(design.covariates))
            )
        return Start(values, {curve.critical: min(max(guess.z, 1.0), 5.0)})

    def _other_starts(self, fit: Fit) -> Iterable[Start]:
        yield from super()._other_starts(fit)
        if self._is_doubtful(fit):
            yield from (self._start_from(*start) for start in _OTHER_STARTS)

    def _is_doubtful(self, fit: Fit) -> bool:
        """Whether another maximum is plausible: the asymptotes then trade off against the slope."""
        if not (fit.optimum.converged and fit.is_determined):
            return True
        errors, predictors = np.sqrt(fit.covariance.diagonal()), fit.likelihood.predictors
        if any(errors[predictors[name].span].max(initial=0) > 0.25 for name in ("z", "k")):
            return True
        low, up = (predictors[name] for name in ("low", "up"))
        if not all(self.design.fixed[name].constant for name in ("low", "up")):
            return True
        gaps = (
            self._asymptotes(fit)["low"][0] - self.curve.bounds[0],
            self.curve.bounds[1] - self._asymptotes(fit)["up"][0],
        )
        return any(
            bool(each.names) and gap > 0.15 * np.ptp(self.curve.bounds)
            for each, gap in zip((low, up), gaps, strict=True)
        )

    def _asymptotes(self, fit: Fit) -> dict[str, Floats]:
        """Each asymptote for a typical group, at every row or once if it is constant."""
        predictors = fit.likelihood.predictors
        return {
            name: predictors[name].working(fit.x, rows.distinct_rows(predictors[name].design))
            for name in ("low", "up")
        }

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
            split = model._better_split(fit)
            if split is None:
                break
            moved = copy.copy(model)
            moved.curve = model._with_split(split)
            moved._first = moved._start_from(*_FIRST_START)
            moved._build()
            carried = moved._carried_over(fit)
            _, refit = Model._maximise(moved, nagq, reml, calibration, carried, maxiter, report)
            if refit.llf < fit.llf + SAME_HEIGHT or refit.optimum.converged < fit.optimum.converged:
                break
            model, fit = moved, refit
        return model, fit

    def _carried_over(self, fit: Fit) -> Floats:
        """A fit's coordinates under this model's split, with the asymptotes at their natural values."""
        x = fit.x.copy()
        for name, values in self._asymptotes(fit).items():
            predictor = self.likelihood.predictors[name]
            lower, upper = predictor.parameter.link.limits
            inside = np.clip(values, lower + 1e-3 * (upper - lower), upper - 1e-3 * (upper - lower))
            x[predictor.span] = predictor.start(predictor.parameter.link.forward(inside.squeeze()))
        return x

    def _better_split(self, fit: Fit) -> float | None:
        asymptotes, predictors, split = self._asymptotes(fit), fit.likelihood.predictors, self.curve.split

        def rests(name: str) -> bool:
            near = np.abs(asymptotes[name] - split) < 1.01 * MARGIN
            factors = all(self.design.variables[v].levels for v in predictors[name].design.variables)
            return bool(predictors[name].names) and (near.any() if factors else near.all())

        if rests("low") == rests("up"):
            return None
        other = asymptotes["up"].min() if rests("low") else asymptotes["low"].max()
        moved = (split + np.clip(other, *self.curve.bounds)) / 2
        return float(moved) if abs(moved - split) > 4 * MARGIN else None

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


def _checked_bounds(bounds: Any) -> tuple[float, float]:
    if np.shape(bounds) != (2,) or not 0 <= bounds[0] < bounds[1] - 10 * MARGIN or bounds[1] > 1:
        raise ValueError(f"bounds must be a pair from 0 to 1, at least {10 * MARGIN} apart, not {bounds!r}.")
    return float(bounds[0]), float(bounds[1])


def _split(lower: float, upper: float, fixed: Mapping[str, float]) -> float:
    """The centre of the bounds, unless a held asymptote lies beyond it."""
    low, up = fixed.get("low", lower), fixed.get("up", upper)
    if not 0 <= low < up - 4 * MARGIN or up > 1:
        raise ValueError(
            f"The asymptotes must satisfy 0 <= low < up <= 1, but low is {low:g} and up is {up:g}."
        )
    return float(np.clip((lower + upper) / 2, low + 2 * MARGIN, up - 2 * MARGIN))


def _default_family(response: Observed) -> Family:
    y, trials = response.value, response.trials
    if trials is not None:
        return family_named("binomial" if trials.max() == 1 else "beta_binomial")
    ends = (y == 0) | (y == 1)
    return family_named("binomial") if ends.all() else family_named("inflated_beta") if ends.any() else Beta()
