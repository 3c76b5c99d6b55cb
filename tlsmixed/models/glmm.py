"""Linear and generalised linear models, with or without random terms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.linear import Linear
from tlsmixed.engine.objective import Nagq
from tlsmixed.errors import DataError
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.search import Search
from tlsmixed.formula import FixedDesign, ModelSyntax, build, parse
from tlsmixed.formula.categories import with_intercept
from tlsmixed.likelihood import Start
from tlsmixed.likelihood.predictors import project
from tlsmixed.models.correlated_residuals import has_repeated_measures, with_correlated_residuals
from tlsmixed.models.family_choice import choose_family, with_cutpoints
from tlsmixed.models.guesses import translates_guesses
from tlsmixed.models.migrations import model_from_format_1
from tlsmixed.models.model import Model, callers_variables, spellings
from tlsmixed.models.response_checks import check_design, in_range, linked_response, refuse_exact_fit
from tlsmixed.models.traits.tier_start import trait_starts, with_positive_diagonals, with_residual
from tlsmixed.models.traits.trait_results import TraitPosterior, TraitResults
from tlsmixed.storage import Migrations, Record


class GLMM(Model, kind="glmm"):
    """A (generalised) linear mixed model. See `from_formula`."""

    _migrations: ClassVar[Migrations] = {2: partial(model_from_format_1, has_mean=True)}

    @classmethod
    @translates_guesses
    def from_formula(
        cls,
        formula: str | Sequence[str],
        data: Any,
        family: Any = "gaussian",
        link: Any = None,
        *,
        fixed: Mapping[str, float] | None = None,
        subset: Any = None,
        missing: str = "drop",
        context: Mapping[str, Any] | None = None,
    ) -> "GLMM":
        """Build a linear or generalised linear model, with or without random terms.

        Parameters
        ----------
        formula : str or list of str
            ``y ~ x + (1 + x | group)``, then a part for any of the family's parameters, such as
            ``log_sigma ~ x`` or ``zi ~ x``. Parts are joined by ``;`` or given as a list. Several traits take
            ``latent``, ``indep`` and ``dep`` terms.
        data : DataFrame or dict of columns
            One row an observation.
        family : str or statsmodels family, default "gaussian"
            gaussian, student_t, binomial, beta_binomial, beta, inflated_beta, ordered_beta, poisson,
            negative_binomial, negative_binomial_1, gamma, lognormal, tweedie, gaussian_power, ordinal,
            zero_inflated_poisson, zero_inflated_negative_binomial, zero_inflated_binomial, hurdle_poisson,
            hurdle_negative_binomial, hurdle_gamma or hurdle_lognormal. A statsmodels object keeps its own
            link, and any ``alpha``. gaussian, student_t, lognormal and gamma take ``y | cens(flag)``.
        link : str, optional
            The link of the mean, such as ``"log"`` or ``"probit"``. By default, the family's usual one.
        fixed : mapping, optional
            Values at which to hold dispersions, SDs or correlations, by their names in ``params``, such as
            ``{"sigma": 1, "cor(Intercept,x|g)": 0}``. What is held is left out of ``params``.
        subset : array-like, optional
            The rows to use, as a Boolean mask or as index labels.
        missing : {"drop", "raise"}, default "drop"
            What to do with rows that lack a value that the formula reads.
        context : mapping, optional
            The variables that the formula may use beside the columns. By default, the caller's.

        Returns
        -------
        GLMM
            The model. Its ``fit`` maximises the likelihood, and its ``sample`` draws from the posterior.

        Raises
        ------
        FormulaError
            If the formula cannot be read, or names something that is not there.
        DataError
            If the data do not suit the family or cannot determine the model.
        ValueError
            If `fixed` names something that cannot be held, or a value outside its range.

        See Also
        --------
        nlmm : A curve of your own in the place of the linear predictor.
        tls : The thermal-load-sensitivity model.

        Examples
        --------
        A random intercept and slope for each group, in simulated data:

        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng = np.random.default_rng(1)
        >>> g, x = np.arange(30).repeat(8), rng.normal(size=240)
        >>> b = rng.normal(size=(30, 2)) * [1.0, 0.5]
        >>> data = {"g": g, "x": x, "y": rng.normal(2 + b[g, 0] + (1 + b[g, 1]) * x)}
        >>> tm.glmm("y ~ x + (1 + x | g)", data).fit().params.round(2)
        Intercept             1.81
        x                     1.08
        sd(Intercept|g)       0.98
        sd(x|g)               0.32
        cor(Intercept,x|g)   -0.95
        sigma                 0.96
        dtype: float64

        The same with the correlation and an SD held:

        >>> held = {"cor(Intercept,x|g)": 0, "sd(x|g)": 0.5}
        >>> tm.glmm("y ~ x + (1 + x | g)", data, fixed=held).fit().params.round(2)
        Intercept          1.81
        x                  1.10
        sd(Intercept|g)    1.01
        sigma              0.96
        dtype: float64

        Counts of survivors, with a random intercept for each colony:

        >>> colonies = tm.datasets.load("colonies")
        >>> formula = "survived | trials(total) ~ temp + np.log(duration) + (1 | colony)"
        >>> tm.glmm(formula, colonies, "binomial").fit().params.round(1)
        Intercept               37.0
        temp                    -0.9
        np.log(duration)        -1.5
        sd(Intercept|colony)     0.8
        dtype: float64
        """
        parsed, choice, curve = parse(formula), choose_family(family, link), Linear()
        mean = curve.parameters[0].name
        layout = ModelSyntax(spellings(choice.family.parameters), mean=mean, ordinal=choice.is_ordinal)
        parsed = with_intercept(parsed) if choice.is_ordinal else parsed
        design = build(
            parsed, data, layout, subset=subset, missing=missing, context=callers_variables(context)
        )
        held = choice.fixed | {name: float(value) for name, value in (fixed or {}).items()}
        family = choice.family.suited_to(design, held)
        if choice.is_ordinal:
            design = with_cutpoints(parsed, design, mean, family, held)
        design, family = with_correlated_residuals(design, family, choice.link, held)
        if design.traits:
            design = with_residual(design, family, choice.link, held)
        kind = TraitGLMM if design.traits else cls
        return kind(parsed, design, curve, choice.link, family, held, choice.options | {"fixed": held})

    def _record(self) -> Record:
        return super()._record() | ({"repeated_measures": True} if has_repeated_measures(self.design) else {})

    @classmethod
    def _restore(cls, repeated_measures: bool = False, **record: Any) -> Any:
        """A file that does not say `repeated_measures` was fitted with a sigma beside such a term."""
        model = super()._restore(**record)
        if repeated_measures or not has_repeated_measures(model.design):
            return model
        return super()._restore(**record | {"formula": f"{record['formula']}; sigma ~ 1"})

    @property
    def title(self) -> str:
        kind = "Linear" if self._is_linear else "Generalised linear"
        return f"{kind} mixed model" if self.design.random or self.design.traits else f"{kind} model"

    def _description(self) -> dict[str, str]:
        return super()._description() | {"Link": self.options["link"]}

    @property
    def _is_linear(self) -> bool:
        return (self.family.name, self.link.name) == ("gaussian", "identity")

    def _is_reml_by_default(self) -> bool:
        return self._is_linear and bool(self.design.random or self.design.traits or self.design.correlation)

    def _start(self) -> Start:
        """Least squares on the link scale."""
        family, response, name = self.family, self.design.response, self.curve.parameters[0].name
        terms = self.design.fixed[name]
        check_design(self, [name], effects_add_to=name)
        if family.cumulative_link:  # its likelihood is concave, and the cutpoints' start assumes no effects
            offset = np.zeros(self.nobs) if terms.offset is None else terms.offset
            return Start({name: offset} | family.start(response, offset), variance=0.4)
        eta, rows = linked_response(self), family.informs_mean(response)
        fitted = project(terms, eta)
        for _ in range(0 if rows.all() else 5):  # the other rows take their fitted values, so lose their pull
            fitted = project(terms, eta := np.where(rows, eta, fitted))
        spread = float(np.std(eta - fitted if rows.all() else (eta - fitted)[rows]))
        refuse_exact_fit(self, spread, eta)
        fitted = self._within_range(terms, fitted, eta)
        values = {name: fitted} | family.start(response, self.link.inverse(fitted))
        return Start(values, {name: self._unit(fitted, spread)}, 0.4)

    def _within_range(self, terms: FixedDesign, fitted: Floats, eta: Floats) -> Floats:
        """The fit, drawn towards a constant until every mean is one that the family allows."""
        if self.link.name not in ("identity", "inverse", "log") or self._is_linear:
            return fitted
        level = None
        for _ in range(30):
            if in_range(self.family, self.link.inverse(fitted)).all():
                return fitted
            if level is None:
                level = project(terms, np.full(len(eta), eta.mean()))
            fitted = (level + fitted) / 2
        raise DataError(
            f"Under the {self.link.name} link, no start was found that keeps every mean within the range "
            f"of the {self.family.name} family. Add an intercept, or use the {self.family.links[0]} link."
        )

    def _unit(self, fitted: Floats, spread: float) -> float:
        """A large but plausible change in the linear predictor."""
        if self.link.name in ("logit", "probit", "cloglog") or (
            self.family.counted and self.link.name == "log"
        ):
            return 1.0
        if self.family.counted:  # counts may be fitted exactly, and still vary by their square root
            return max(spread, 0.5 if self.link.name == "sqrt" else float(np.sqrt(fitted.mean())) / 2)
        return spread or 1.0


class TraitGLMM(GLMM):
    """A `GLMM` of several traits, with ``latent``, ``indep`` or ``dep`` terms."""

    results_class = TraitResults
    posterior_class = TraitPosterior

    @cached_property
    def _guesses(self) -> list[Start]:
        """The likeliest start, and others with different loadings."""
        rows = self.family.informs_mean(self.design.response)
        return trait_starts(self.design, super()._start(), linked_response(self), rows, self._is_linear)

    def _start(self) -> Start:
        return self._guesses[0]

    def _other_starts(self, fit: Fit) -> Iterable[Start]:
        yield from self._guesses[1:]
        yield from (replace(start, tiers={}) for start in super()._other_starts(fit))

    def _search(self, nagq: Nagq, reml: bool | None, calibration: str, priors: Any) -> Search:
        search = super()._search(nagq, reml, calibration, priors)
        if search.priors and self.likelihood.scored:
            raise ValueError("A model with lv= takes no priors. Give the predictors as fixed terms instead.")
        if self.likelihood.scored and (self.likelihood.frequencies != 1).any():
            raise ValueError("A model with lv= takes no frequency weights. Repeat the rows instead.")
        return search

    def _canonical(self, x: Floats) -> Floats:
        """Of the mirror images of the loadings, the one with a positive diagonal."""
        return with_positive_diagonals(self.likelihood, x)
