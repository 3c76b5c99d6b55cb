"""The user's own curve, with a formula for each of its parameters."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.curves.links import Link, between
from tlsmixed.curves.own import Own
from tlsmixed.curves.parameter import Parameter
from tlsmixed.data.source import Source
from tlsmixed.engine.newton import SAME_HEIGHT
from tlsmixed.errors import FormulaError
from tlsmixed.families import Family
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Formula, ModelSyntax, build, parse
from tlsmixed.formula.scan import nearest
from tlsmixed.likelihood import Start
from tlsmixed.models.family_choice import choose_for_curve
from tlsmixed.models.guesses import translates_guesses
from tlsmixed.models.model import Model, callers_variables, spellings
from tlsmixed.models.nlmm_results import NLMMPosterior, NLMMResults
from tlsmixed.models.pooled import descend, pooled_fits
from tlsmixed.models.response_checks import check_design, linked_response, refuse_exact_fit
from tlsmixed.numerics import complex_step, functions
from tlsmixed.targets.rows import distinct_rows

_ANY = (-np.inf, np.inf)
_TO_BOUND = 0.95


class NLMM(Model, kind="nlmm"):
    """A nonlinear mixed model. See `from_formula`."""

    results_class = NLMMResults
    posterior_class = NLMMPosterior
    curve: Own

    @classmethod
    @translates_guesses
    def from_formula(
        cls,
        formula: str | Sequence[str],
        data: Any,
        start: Mapping[str, float] | None = None,
        family: Any = "gaussian",
        link: Any = None,
        *,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        fixed: Mapping[str, float] | None = None,
        subset: Any = None,
        missing: str = "drop",
        context: Mapping[str, Any] | None = None,
    ) -> Self:
        """Build a model from your own curve.

        Parameters
        ----------
        formula : str or list of str
            ``y ~ Asym / (1 + exp((xmid - age) / scal))``, then a part for any parameter that is more than
            ``~ 1``, such as ``Asym ~ 1 + (1 | tree)``. The curve may hold numbers, names, ``+ - * / **`` and
            exp, log, log10, log1p, sqrt, expit, sin, cos, tanh, abs, max, min and where.
        data : DataFrame or dict of columns
            The columns that the formula names.
        start : mapping
            A rough value for each parameter. The parameters are the names here or in `fixed`, and those with
            a part, which start at 1 unless named here. Every other name in the curve must be a column.
        family : str or statsmodels family
            Any family of `glmm`.
        link : str, optional
            The curve is the mean on this scale. By default it is the mean itself, whatever the family;
            a statsmodels object keeps its own link. For ``ordinal`` the curve is eta, and the link is logit.
        bounds : mapping, optional
            The least and the greatest value of any parameter, as in ``{"K": (0, None), "p": (0, 1)}``. An
            estimate may rest on a bound. The parameter's coefficients and random effects are then on a link
            scale, as ``log_K`` or ``logit_p``; ``K`` and ``p`` are still its natural values.
        fixed : mapping, optional
            Natural-scale values at which to hold curve parameters, dispersions or SDs.
        subset : array-like, optional
            A Boolean mask or index labels.
        missing : {"drop", "raise"}
            What to do with a row that lacks a value which the formula uses.
        context : mapping, optional
            The variables that the formula may use beside the columns. By default, the caller's.

        Returns
        -------
        NLMM
            The model, whose `fit` and `sample` estimate it.

        Raises
        ------
        FormulaError, DataError
            If the formula cannot be read, or the curve cannot give the data at its starting values.

        Examples
        --------
        Simulated Michaelis-Menten kinetics, with Vmax 10 and K 2:

        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> conc = np.repeat([0.5, 1, 2, 4, 8, 16], 3)
        >>> rate = 10 * conc / (2 + conc) + np.random.default_rng(1).normal(0, 0.2, 18)
        >>> data = {"rate": rate, "conc": conc}
        >>> model = tm.nlmm("rate ~ Vmax * conc / (K + conc)", data, start={"Vmax": 5, "K": 1})
        >>> model.fit().params.round(1).tolist()
        [9.9, 1.9, 0.1]
        """
        parsed, guesses = parse(formula), _guesses(start)
        choice = choose_for_curve(family, link)
        held = choice.fixed | dict(fixed or {})
        written, named = parsed.curve(), {*guesses, *held, *parsed.parameter_names}
        named |= {re.sub("^(log|logit)_", "", name) for name in named if name not in written.names}
        bounded = choice.link.name == "identity" and choice.family.mean_limits[0] == 0
        ranges = _ranges(bounds, named & set(written.names), guesses | held)
        parameters = [_parameter(name, *ranges.get(name, _ANY)) for name in written.names if name in named]
        curve = Own(written.tree, written.names, parameters, bounded)
        _check_names(parsed, curve, choice.family, guesses, Source(data))
        names = spellings(curve.parameters + choice.family.parameters)
        layout = ModelSyntax(names, columns=curve.covariates, ordinal=choice.is_ordinal)
        design = build(
            parsed, data, layout, subset=subset, missing=missing, context=callers_variables(context)
        )
        held = {name: float(value) for name, value in held.items()}
        options = {"start": guesses, **choice.options, "fixed": held} | ({"bounds": ranges} if ranges else {})
        return cls(parsed, design, curve, choice.link, choice.family.suited_to(design, held), held, options)

    @cached_property
    def start(self) -> dict[str, float]:
        """The value from which each of the curve's parameters starts."""
        given = self.options["start"] | self.fixed
        return {each.name: float(given.get(each.name, 1.0)) for each in self.curve.parameters}

    @property
    def title(self) -> str:
        return "Nonlinear mixed model" if self.design.random else "Nonlinear model"

    def _description(self) -> dict[str, str]:
        link = self.options["link"]
        return super()._description() | ({} if link == "identity" else {"Link": link})

    @cached_property
    def _columns(self) -> dict[str, Floats]:
        return self.curve.columns(self.design.covariates)

    @cached_property
    @np.errstate(all="ignore")
    def _pooled(self) -> list[Floats]:
        """The caller's values improved by least squares, with one value of each parameter for all rows."""
        given = np.array([*self.start.values()])
        self._check_slopes(given)
        found = pooled_fits(self._residuals(), given, self._free, self._is_possible)
        inside = [self._within_bounds(each, given) for each in found]
        return inside if np.array_equal(inside, found) else [*filter(self._is_possible, inside), given]

    def _within_bounds(self, values: Floats, inner: Floats) -> Floats:
        """Each value that is past a bound goes most of the way there from its `inner` one."""
        lower, upper = np.transpose([each.link.limits for each in self.curve.parameters])
        outside = self._free & ((values <= lower) | (values >= upper))
        return np.where(outside, inner + _TO_BOUND * (values.clip(lower, upper) - inner), values)

    @np.errstate(all="ignore")
    def _start(self) -> Start:
        check_design(self, list(self.start))
        found = self._pooled[0]
        self._check_range(found)
        eta = linked_response(self)
        refuse_exact_fit(self, float(np.abs(self._curve_at(found) - eta).max()), eta)
        return self._start_at(found)

    def _other_starts(self, fit: Fit) -> Iterable[Start]:
        yield from super()._other_starts(fit)
        spare = self._pooled[1:] or ([] if fit.is_settled else [np.array([*self.start.values()])])
        for values in spare:
            yield replace(
                self._first, values={**self._first.values, **dict(zip(self.start, values, strict=True))}
            )

    def _is_in_doubt(self) -> bool:
        return True

    def _revised(self, fit: Fit) -> tuple[Self, Floats] | None:
        """Units come from the start. Those of a poor one are replaced, if the fit leads to a good one."""
        if fit.is_settled:
            return None
        predictors = (self.likelihood.predictors[name] for name in self.start)
        typical = np.array([each.working(fit.x, distinct_rows(each.design)).mean() for each in predictors])
        found = descend(self._residuals(), typical, self._free) if self._free.any() else None
        first = np.array([self._first.values[name] for name in self.start])
        if found is None or not self._is_possible(found) or np.allclose(found, first, rtol=1e-2, atol=0):
            return None
        start = {
            name: value
            for name, value in zip(self.start, self._within_bounds(found, first).tolist(), strict=True)
            if name not in self.fixed
        }
        other = self._rebuilt(options=self.options | {"start": start})
        return other, other.likelihood.coordinates(self.likelihood.params(fit.x))

    def _prefers(self, refit: Fit, fit: Fit) -> bool:
        return refit.llf > fit.llf - SAME_HEIGHT and refit.is_settled

    @property
    def _free(self) -> Flags:
        return np.array([name not in self.fixed for name in self.start])

    def _residuals(self) -> Callable[[Floats], Floats]:
        eta, rows = linked_response(self), self.family.informs_mean(self.design.response)
        return lambda values: (self._curve_at(values) - eta)[..., rows]

    def _is_possible(self, values: Floats) -> bool:
        return not self._impossible(values).any()

    def _curve_at(self, values: Floats) -> Floats:
        """The curve at every row. `values` holds the parameters, and may be complex with leading axes."""
        named = {name: values[..., k, None] for k, name in enumerate(self.start)}
        return self.curve.mean(functions, named | self._columns) + np.zeros(self.nobs)

    def _mean_at(self, values: Floats) -> Floats:
        return self.link.inverse(self._curve_at(values))

    def _check_slopes(self, values: Floats) -> None:
        curve, covariates = self._curve_at(values), self.design.covariates
        finite = np.isfinite(curve) & np.isfinite(complex_step.jacobian(self._curve_at, values)).all(axis=-1)
        self.design.reject(
            ~finite | self.curve.meets_infinity(covariates),
            "At the starting values, the curve or its slope is not finite",
            lambda row: ", ".join(f"{name} = {column[row]:g}" for name, column in covariates.items()),
            "Look for an overflow, a division by zero, or the log or root of a negative number, and change "
            "`start`. Where x can be 0, write x**b and not exp(b * log(x)).",
        )

    def _check_range(self, values: Floats) -> None:
        y, mean = self.design.response.value, self._mean_at(values)
        self.design.reject(
            self._impossible(values),
            f"At the starting values, the {self.family.name} family cannot give {self.endog_names!r}",
            lambda row: f"{y[row]:g} from a mean of {round(mean[row], 20):g}",
            "Choose a start, a curve or a link that keeps the mean within the family's range.",
        )

    def _impossible(self, values: Floats) -> Flags:
        """The rows whose response the family cannot give at these values."""
        mean, (lower, upper) = self._mean_at(values), self.family.mean_limits
        observed = self.family.scaled(self.design.response)
        stuck = (np.isclose(mean, lower, atol=1e-29) & (observed > lower)) | (
            (mean == upper) & (observed < upper)
        )
        return ~((mean >= lower) & (mean <= upper)) | (stuck & self.curve.is_pinned(self.design.covariates))

    def _start_at(self, values: Floats) -> Start:
        """A parameter's unit is the change that moves the curve by as much as the response varies."""
        response, eta = self.design.response, linked_response(self)
        spread, residual = np.std(eta) or 1.0, np.std(eta - self._curve_at(values))
        sensitivity = np.sqrt(np.mean(complex_step.jacobian(self._curve_at, values) ** 2, axis=0))
        units = spread / sensitivity
        # A start that could not be improved may lie on a plateau. Then only its own size tells a unit.
        unmoved = (values == [*self.start.values()]) & (values != 0)
        flat = ~np.isfinite(units) | (unmoved & (units > 1e6 * np.abs(values)))
        units = np.where(flat, np.abs(values) + (values == 0), units)
        own = self.family.start(response, self._mean_at(values))
        return Start(
            dict(zip(self.start, values, strict=True)) | own,
            dict(zip(self.start, units, strict=True)),
            float(np.clip(0.3 * (residual / spread) ** 2, 1e-4, 0.1)),
        )


def _guesses(start: Any) -> dict[str, float]:
    if start is not None and not hasattr(start, "items"):
        raise ValueError("start must name each parameter, as in start={'Asym': 200, 'xmid': 700}.")
    guesses = {} if start is None else dict(start.items())
    for name, value in guesses.items():
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise ValueError(f"start[{name!r}] must be one finite number, not {value!r}.")
    return guesses


def _ranges(bounds: Any, parameters: set[str], values: Mapping[str, float]) -> dict[str, list[float]]:
    """The bounds as numbers, each checked against its parameter's start or held value."""
    if bounds is not None and not hasattr(bounds, "items"):
        raise ValueError("bounds must name each parameter, as in bounds={'K': (0, None)}.")
    ranges = {}
    for name, ends in (bounds or {}).items():
        if name not in parameters:
            raise FormulaError(
                f"bounds names {name!r}, which is no parameter of the curve. {nearest(str(name), parameters)}"
            )
        try:
            lower, upper = (float(far if end is None else end) for end, far in zip(ends, _ANY, strict=True))
        except (TypeError, ValueError):
            raise ValueError(f"bounds[{name!r}] must be a pair such as (0, None), not {ends!r}.") from None
        if not lower < values.get(name, 1.0) < upper:
            raise ValueError(
                f"{name!r} must start strictly between its bounds, {lower:g} and {upper:g}, and not at "
                f"{values.get(name, 1.0):g}. A parameter that fixed= holds needs no bounds."
            )
        ranges[name] = [lower, upper]
    return ranges


def _parameter(name: str, lower: float, upper: float) -> Parameter:
    if (lower, upper) == _ANY:
        return Parameter(name, name)
    if np.isfinite(upper - lower):
        link = between(lower, upper)
    else:
        link = Link("log", lower, 1) if np.isfinite(lower) else Link("log", upper, -1)
    return Parameter(name, f"{link.name}_{name}", link, closed=True, step=0.0)


def _check_names(formula: Formula, curve: Own, family: Family, start: Iterable[str], data: Source) -> None:
    parameters, reserved = [each.name for each in curve.parameters], spellings(family.parameters)
    for name in parameters:
        if name in reserved:
            raise formula.error(
                f"'{name}' is a parameter of the {family.name} family. Give the curve's own another name.",
                name,
            )
    for name in start:
        if name not in parameters:
            hint = (
                "The family's parameters need no start, but fit(start_params=...) takes one."
                if name in reserved
                else nearest(str(name), curve.covariates)
            )
            raise FormulaError(f"start names {name!r}, which is not in the curve. {hint}")
    for name in curve.covariates:
        if name not in data.names:
            raise formula.error(
                f"'{name}' is neither a parameter nor a column. For a parameter, add it to start=, or to "
                f"fixed= if it is a constant. For a column: {nearest(name, data.names)}",
                name,
            )
    if not parameters:
        raise FormulaError("The curve has no parameters. Name them, with rough values, in start={...}.")
