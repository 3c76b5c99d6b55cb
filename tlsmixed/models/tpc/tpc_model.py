"""The thermal-performance model."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.flextpc import SPECIAL_CASES, FlexTPC
from tlsmixed.curves.links import IDENTITY
from tlsmixed.curves.performance import Performance, SmoothPerformance, smooth_curves
from tlsmixed.data.temperature import TEMP_UNITS, celsius_concerns, described, stated_unit
from tlsmixed.engine.problem import Point
from tlsmixed.errors import DataError, Diagnostic
from tlsmixed.fitting.fit import Fit, Peak
from tlsmixed.formula import Design, ModelSyntax, build, parse
from tlsmixed.likelihood import Likelihood, Start
from tlsmixed.models.family_choice import choose_family
from tlsmixed.models.fit_options import Search
from tlsmixed.models.migrations import model_from_format_1
from tlsmixed.models.model import Model, callers_variables, spellings
from tlsmixed.models.response_checks import check_design
from tlsmixed.models.tpc.cusp_cells import PerformanceLikelihood
from tlsmixed.models.tpc.cusp_search import PerformanceFit, explore, revisit
from tlsmixed.models.tpc.tpc_checks import check_assay, design_concerns
from tlsmixed.models.tpc.tpc_results import TPCPosterior, TPCResults
from tlsmixed.models.tpc.tpc_start import starts
from tlsmixed.models.tpc.tpc_targets import Breadth, OptimalTemperature, PeakRate
from tlsmixed.numerics import functions
from tlsmixed.storage import Migrations, Record
from tlsmixed.targets.quantities import Quantity

_FAMILIES = ("gaussian", "binomial", "gamma", "gamma_spread")


def _needs_unit(curve: str) -> bool:
    """Whether a curve's form depends on the unit of temperature, as it does if a limit is held."""
    return "Tmin" in SPECIAL_CASES[curve] if curve in SPECIAL_CASES else smooth_curves()[curve].needs_unit


def _unit_concerns(curve: str, unit: str | None, design: Design) -> list[Diagnostic]:
    temps = design.covariates["temp"]
    return celsius_concerns(unit, temps, "performance", f"curve={curve!r}") if _needs_unit(curve) else []


def _from_format_1(record: Record) -> Record:
    """Version 1 took any temperatures for degrees Celsius."""
    options = record["options"]
    unit = "C" if _needs_unit(options["curve"]) else None
    return model_from_format_1(record) | {"options": options | {"temp_unit": unit}}


class TPC(Model, kind="tpc"):
    """Performance against temperature, with one peak. See `from_formula`."""

    _migrations: ClassVar[Migrations] = {2: _from_format_1}
    results_class = TPCResults
    posterior_class = TPCPosterior
    curve: Performance
    _starts: list[Start]

    @classmethod
    def from_formula(
        cls,
        formula: str | Sequence[str],
        data: Any,
        family: Any = "gaussian",
        *,
        curve: str = "flextpc",
        temp_unit: str | None = None,
        fixed: Mapping[str, float] | None = None,
        subset: Any = None,
        missing: str = "drop",
        context: Mapping[str, Any] | None = None,
    ) -> "TPC":
        """Build a thermal performance curve. It needs no starting values.

        Parameters
        ----------
        formula : str or list of str
            ``rate ~ temp(temp)``, then a part for any of ``Tmin``, ``Tmax``, ``log_rmax``, ``logit_alpha``,
            ``log_beta`` and the dispersion, such as ``Tmax ~ species + (1 | strain)``.
        data : DataFrame or dict of columns
        family : {"gaussian", "binomial", "gamma", "gamma_spread"} or statsmodels family
            The curve is the mean itself. Under ``binomial``, rmax is at most 1 and has a logit link.
            ``gamma_spread`` has the SD ``sd0 exp(sd_slope mean)``.
        curve : {"flextpc", "quadratic", "briere", "sharpe_schoolfield"}
            The quadratic holds alpha and beta. Briere's curve, ``c T^2 sqrt(Tmax - T)``, holds Tmin too.
            Sharpe-Schoolfield has the parameters ``log_r20``, ``log_E``, ``log_Eh`` and ``Th`` instead.
        temp_unit : {None, "C", "K", "F"}
            The unit of the temperatures, and so of the parameters that are temperatures. Plots name it.
            Briere's and the Sharpe-Schoolfield curve need it, unless it is degrees Celsius.
        fixed : mapping, optional
            Natural-scale values at which to hold parameters or SDs, such as ``{"Tmin": 5.0}``.
        subset : array-like, optional
            A Boolean mask or index labels.
        missing : {"drop", "raise"}
        context : mapping, optional
            The variables that the formula may use beside the columns. By default, the caller's.

        Raises
        ------
        FormulaError, DataError
        """
        if curve not in SPECIAL_CASES and curve not in smooth_curves():
            known = ", ".join(map(repr, [*SPECIAL_CASES, *smooth_curves()]))
            raise ValueError(f"curve must be one of {known}, not {curve!r}.")
        is_flexible, held, special = curve in SPECIAL_CASES, dict(fixed or {}), SPECIAL_CASES.get(curve, {})
        offered = [name for name in _FAMILIES if is_flexible or name != "binomial"]  # a rate has no ceiling
        parsed, chosen = parse(formula), choose_family(family, IDENTITY.name, offered).family
        shape = FlexTPC(curve, chosen.mean_limits) if is_flexible else smooth_curves()[curve]
        for name in sorted(held.keys() & special.keys()):
            raise ValueError(
                f"curve={curve!r} already holds {name}. Use curve='flextpc' to hold it elsewhere."
            )
        names = ({"log_rmax": "rmax"} if is_flexible else {}) | spellings(
            shape.parameters + chosen.parameters
        )
        layout, context = ModelSyntax(names, axes=("temp",)), callers_variables(context)
        design = build(parsed, data, layout, subset=subset, missing=missing, context=context)
        temp_unit = stated_unit(temp_unit, design.covariates["temp"])
        _unit_concerns(curve, temp_unit, design)
        unit = TEMP_UNITS[temp_unit or "C"]
        if isinstance(shape, SmoothPerformance):
            shape = shape.in_unit(unit)
        elif "Tmin" in special:
            special = special | {"Tmin": unit.from_celsius(special["Tmin"])}
        model = (FlexibleTPC if is_flexible else SmoothTPC)(
            parsed, design, shape, IDENTITY, chosen, special | held
        )
        return model._built_with(family=chosen.name, curve=curve, temp_unit=temp_unit, fixed=held)

    @property
    def temp_unit(self) -> str | None:
        """The unit of the temperatures, if it was stated: "C", "K" or "F"."""
        return self.options["temp_unit"]

    @property
    def title(self) -> str:
        return "Thermal performance curve"

    def description(self) -> dict[str, str]:
        return super().description() | {"Curve": self.curve.name} | described(self.temp_unit)

    def concerns(self, fit: Fit) -> list[Diagnostic]:
        of_unit = _unit_concerns(self.curve.name, self.temp_unit, self.design)
        return [*super().concerns(fit), *of_unit, *design_concerns(fit, self.curve)]

    def _bind(self, design: Design) -> None:
        check_assay(design, self.curve, self.family, self.fixed)
        super()._bind(design)

    def _start(self) -> Start:
        check_design(self, [each.name for each in self.curve.parameters])
        self._starts = self._guesses()
        return self._starts[0]

    @abstractmethod
    def _guesses(self) -> list[Start]:
        """Starts that may lead to different maxima, the most promising first."""

    def other_starts(self, fit: Fit) -> Iterable[Start]:
        return [*super().other_starts(fit), *self._starts[1:]]


class SmoothTPC(TPC):
    """A curve that never reaches zero."""

    curve: SmoothPerformance

    def derived(self, likelihood: Likelihood) -> dict[str, Quantity]:
        of = (likelihood, self.curve)
        return {"Topt": OptimalTemperature(*of), "rmax": PeakRate(*of), "breadth": Breadth(*of)}

    def _guesses(self) -> list[Start]:
        temp, response = self.design.covariates["temp"], self.design.response
        guesses = [each | self.fixed for each in self.curve.starts(temp, response.value)]
        means = (self.curve.mean(functions, {**each, "temp": temp}) for each in guesses)
        units = {**self.curve.units, "sd_slope": 1 / response.value.max()}
        return [
            Start(each | self.family.start(response, mean), units, variance=0.02)
            for each, mean in zip(guesses, means, strict=True)
        ]


class FlexibleTPC(TPC):
    """flexTPC and its special cases, whose limits give the likelihood cusps."""

    curve: FlexTPC
    likelihood: PerformanceLikelihood
    likelihood_class = PerformanceLikelihood

    def derived(self, likelihood: Likelihood) -> dict[str, Quantity]:
        return {
            "Topt": OptimalTemperature(likelihood, self.curve, ("Tmin", "Tmax", "alpha")),
            "breadth": Breadth(likelihood, self.curve, ("Tmin", "Tmax", "beta")),
        }

    def _guesses(self) -> list[Start]:
        return starts(self.design, self.curve, self.family, self.fixed)

    def _maximise(self, search: Search, start: Floats | None) -> tuple[Self, Fit]:
        likelihood, marginal = self.likelihood, self._objectives(search)[0]
        maxiter, report = search.maxiter, search.report
        given = [] if start is None else [start]
        if search.is_thorough or not search.near:
            given += map(likelihood.start_at, self._starts)
        else:
            given += [point.x for point in search.near]
        summits = explore(likelihood, marginal, given, maxiter, report)
        if not summits[0].optimum.converged and self.design.random and maxiter >= 200:
            others = (replace(each, variance=v) for each in self._starts[:2] for v in (0.3, 1e-4))
            retries = [summits[0].chart.x(summits[0].optimum.point.x), *map(likelihood.start_at, others)]
            summits = explore(likelihood, marginal, retries, maxiter, report)
        if summits[0].height == -np.inf:
            raise DataError(
                "The likelihood is zero or undefined at every start. Check the data, or give start_params."
            )
        return self, PerformanceFit.at(summits, marginal, search.calibration, search.nagq)

    def _fit_at(self, search: Search, peaks: Sequence[Peak], near: Point | None) -> Fit:
        marginal = self._objectives(search)[0]
        summits = [revisit(self.likelihood, marginal, peak, near) for peak in peaks]
        return PerformanceFit.at(summits, marginal, search.calibration, search.nagq)
