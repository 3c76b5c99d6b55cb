"""The thermal-performance model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, ClassVar

from tlsmixed.arrays import Floats
from tlsmixed.curves.links import IDENTITY
from tlsmixed.curves.performance import Performance, performance_curves
from tlsmixed.data.temperature import TEMP_UNITS, celsius_concerns, described, stated_unit
from tlsmixed.errors import Diagnostic
from tlsmixed.families import family_named, family_names
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Design, ModelSyntax, build, parse
from tlsmixed.likelihood import Likelihood, Start
from tlsmixed.models.family_choice import choose_family
from tlsmixed.models.guesses import translates_guesses
from tlsmixed.models.migrations import model_from_format_1
from tlsmixed.models.model import Model, callers_variables, spellings
from tlsmixed.models.response_checks import check_design
from tlsmixed.models.tpc.tpc_checks import assay_diagnostics, check_assay
from tlsmixed.models.tpc.tpc_results import TPCPosterior, TPCResults
from tlsmixed.models.tpc.tpc_start import performance_starts
from tlsmixed.models.tpc.tpc_targets import performance_targets
from tlsmixed.storage import Migrations, Record
from tlsmixed.targets.quantities import Quantity

#: The variances of random effects at which the best two starts are tried again, if no search converged.
_OTHER_VARIANCES = (0.3, 1e-4)


@cache
def _families(curve: type[Performance]) -> list[str]:
    """Those whose mean is on the response's own scale, and has a range that the curve can keep to."""
    families = (family_named(name) for name in family_names())
    return [
        each.name
        for each in families
        if IDENTITY.name in each.links
        and (each.is_unbounded or each.mean_limits[0] == 0)
        and (curve.has_ceiling or each.mean_limits[1] != 1)
    ]


def _unit_diagnostics(curve: Performance, unit: str | None, design: Design) -> list[Diagnostic]:
    temps, option = design.covariates["temp"], f"curve={curve.name!r}"
    return celsius_concerns(unit, temps, "performance", option) if curve.needs_unit else []


def _from_format_1(record: Record) -> Record:
    """Version 1 took any temperatures for degrees Celsius."""
    options = record["options"]
    unit = "C" if performance_curves()[options["curve"]].needs_unit else None
    return model_from_format_1(record) | {"options": options | {"temp_unit": unit}}


def _from_format_2(record: Record) -> Record:
    """Then "briere" was a special case of flexTPC, with Tmin at 0 degrees Celsius."""
    if (options := record["options"])["curve"] != "briere":
        return record
    held = {
        "Tmin": TEMP_UNITS[options["temp_unit"] or "C"].from_celsius(0.0),
        "alpha": 0.8,
        "beta": 0.064**0.5,
    }
    return record | {"options": options | {"curve": "flextpc", "fixed": options["fixed"] | held}}


class TPC(Model, kind="tpc"):
    """Performance against temperature, with one peak. See `from_formula`."""

    _migrations: ClassVar[Migrations] = {2: _from_format_1, 3: _from_format_2}
    results_class = TPCResults
    posterior_class = TPCPosterior
    curve: Performance

    @classmethod
    @translates_guesses
    def from_formula(
        cls,
        formula: str | Sequence[str],
        data: Any,
        family: Any = None,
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
            ``rate ~ temp(temp)``, then a part for any of the curve's parameters and the dispersion, such as
            ``Tmax ~ species + (1 | strain)``. Those of flexTPC are ``Tmin``, ``Tmax``, ``log_rmax``,
            ``logit_alpha`` and ``log_beta``.
        data : DataFrame or dict of columns
            One row for each measurement.
        family : str or statsmodels family, optional
            Any family of `glmm` whose mean is on the response's own scale; the curve is that mean. The
            default is ``"gaussian"``, or ``"beta_binomial"`` with ``trials()``. For a proportion, rmax is at
            most 1 and has a logit link.
        curve : str
            ``"flextpc"``, ``"quadratic"``, ``"briere"``, ``"briere2"``, ``"gaussian"``, ``"deutsch"``,
            ``"lactin2"``, ``"logan6"``, ``"ratkowsky"``, ``"rosso"``, ``"thomas"``, ``"rezende"``,
            ``"sharpe_schoolfield"`` or ``"sharpe_schoolfield_full"``. The manual gives their forms.
        temp_unit : {None, "C", "K", "F"}
            The unit of the temperatures, and so of the parameters that are temperatures. Plots name it.
            The curves of Briere, Lactin, Rezende and Schoolfield need it, unless it is degrees Celsius.
        fixed : mapping, optional
            Natural-scale values at which to hold parameters or SDs, such as ``{"Tmin": 5.0}``.
        subset : array-like, optional
            A Boolean mask or index labels.
        missing : {"drop", "raise"}
            What to do with a row that lacks a value which the formula uses.
        context : mapping, optional
            The variables that the formula may use beside the columns. By default, the caller's.

        Returns
        -------
        TPC
            The model, whose `fit` and `sample` estimate it.

        Raises
        ------
        FormulaError, DataError
            If the formula cannot be read, or no curve of this family can give the data.

        Examples
        --------
        Simulated rates that peak at 26 degrees:

        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> temp = np.repeat(np.arange(10.0, 35, 3), 4)
        >>> x = (temp - 5) / 30
        >>> rate = 10 * (x / 0.7) ** 1.4 * ((1 - x) / 0.3) ** 0.6
        >>> rate += np.random.default_rng(1).normal(0, 0.3, 36)
        >>> res = tm.tpc("rate ~ temp(temp)", {"rate": rate, "temp": temp}).fit()
        >>> res.confint("Topt")[["estimate", "lower", "upper"]].round(1).to_numpy().tolist()
        [[26.0, 25.6, 26.4]]
        """
        if curve not in (known := performance_curves()):
            raise ValueError(f"curve must be one of {', '.join(map(repr, known))}, not {curve!r}.")
        kind, held = known[curve], dict(fixed or {})
        parsed = parse(formula)
        if family is None:
            family = "beta_binomial" if parsed.response.trials else "gaussian"
        chosen, _, held_by_family = choose_family(family, IDENTITY.name, _families(kind))
        held = held_by_family | held
        in_celsius = kind(mean_limits=chosen.mean_limits)
        for name in sorted(held.keys() & in_celsius.held.keys()):
            general = kind.__mro__[1].name  # type: ignore[attr-defined]
            raise ValueError(
                f"curve={curve!r} already holds {name}. Use curve={general!r} to hold it elsewhere."
            )
        # A probability's rmax has a logit link, and still answers to its usual name.
        names = spellings(kind().parameters + in_celsius.parameters + chosen.parameters)
        syntax, context = ModelSyntax(names, axes=("temp",)), callers_variables(context)
        design = build(parsed, data, syntax, subset=subset, missing=missing, context=context)
        temp_unit = stated_unit(temp_unit, design.covariates["temp"])
        shape = kind(TEMP_UNITS[temp_unit or "C"], chosen.mean_limits)
        _unit_diagnostics(shape, temp_unit, design)  # which refuses temperatures that cannot be Celsius
        options = {"family": chosen.name, "curve": curve, "temp_unit": temp_unit, "fixed": held}
        return cls(parsed, design, shape, IDENTITY, chosen, shape.held | held, options)

    @property
    def temp_unit(self) -> str | None:
        """The unit of the temperatures, if it was stated: "C", "K" or "F"."""
        return self.options["temp_unit"]

    @property
    def title(self) -> str:
        return "Thermal performance curve"

    def _description(self) -> dict[str, str]:
        return super()._description() | {"Curve": self.curve.name} | described(self.temp_unit)

    def _families(self) -> Sequence[str]:
        return _families(type(self.curve))

    def _diagnose(self, fit: Fit) -> list[Diagnostic]:
        of_unit = _unit_diagnostics(self.curve, self.temp_unit, self.design)
        return [*super()._diagnose(fit), *of_unit, *assay_diagnostics(fit, self.curve)]

    def _bind(self, design: Design) -> None:
        check_assay(design, self.curve, self.family, self.fixed)
        super()._bind(design)

    def _derived(self, likelihood: Likelihood) -> dict[str, Quantity]:
        return performance_targets(likelihood, self.curve)

    @cached_property
    def _guesses(self) -> list[Start]:
        return performance_starts(self.design, self.curve, self.family, self.fixed)

    def _start(self) -> Start:
        check_design(self, [each.name for each in self.curve.parameters])
        return self._guesses[0]

    def _first_starts(self) -> list[Floats]:
        """With limits, every guess: they lie between different cusps."""
        others = self._guesses[1:] if self.curve.limits else []
        return [self.likelihood.start, *map(self.likelihood.start_at, others)]

    def _other_starts(self, fit: Fit) -> Iterable[Start]:
        if not fit.pieces:
            return [*super()._other_starts(fit), *self._guesses[1:]]
        if fit.optimum.converged or not self.design.random:
            return []
        return [replace(each, variance=v) for each in self._guesses[:2] for v in _OTHER_VARIANCES]
