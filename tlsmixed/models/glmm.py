"""Linear and generalised linear models, with or without random terms."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from tlsmixed.curves.linear import Linear
from tlsmixed.errors import DataError
from tlsmixed.formula import Layout, build, parse
from tlsmixed.likelihood import Start
from tlsmixed.likelihood.predictors import project
from tlsmixed.models.family_choice import choose_family
from tlsmixed.models.model import Model, callers_variables, spellings


class GLMM(Model):
    """A (generalised) linear mixed model. See `from_formula`."""

    title = "Generalised linear mixed model"

    @classmethod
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
    ) -> Self:
        """Build a linear or generalised linear model.

        Parameters
        ----------
        formula : str or list of str
            ``y ~ x + (1 + x | group)``, then a part for any of the family's parameters, such as
            ``log_sigma ~ x`` or ``zi ~ x``.
        data : DataFrame or dict of columns
        family : str or statsmodels family
            A statsmodels object keeps its own link, and its ``alpha`` if it has one.
        link : str, optional
            The family's usual link by default.
        fixed : mapping, optional
            Natural-scale values at which to hold dispersions or SDs.
        subset : array-like, optional
            A Boolean mask or index labels.
        missing : {"drop", "raise"}

        Raises
        ------
        FormulaError, DataError
        """
        parsed, choice, curve = parse(formula), choose_family(family, link), Linear()
        layout = Layout(spellings(choice.family.parameters), mean=curve.parameters[0].name)
        design = build(parsed, data, layout, subset=subset, missing=missing, context=callers_variables())
        return cls(parsed, design, curve, choice.link, choice.family, choice.fixed | dict(fixed or {}))

    def description(self) -> dict[str, str]:
        return super().description() | {"Link": self.link.name}

    def _is_reml_by_default(self) -> bool:
        return (self.family.name, self.link.name) == ("gaussian", "identity") and bool(self.design.random)

    def _start(self) -> Start:
        """Least squares on the link scale."""
        design, name = self.design, self.curve.parameters[0].name
        terms, rough = design.fixed[name], self.family.rough_mean(design.response)
        lower, upper = self.link.limits
        if not lower < rough.min() <= rough.max() < upper:
            rough = np.clip(rough, lower + 0.01 * np.abs(rough).mean(), None)
        eta = self.link.forward(rough)
        fitted = project(terms, eta)
        spread = float(np.std(eta - fitted))
        if not spread > 1e-13 * np.abs(eta).max() and self.family.precision_weights:
            raise DataError(
                f"{design.response.name!r} is constant, or the fixed terms fit it exactly. Nothing is left to model."
            )
        unit = (spread or 1.0) if self.link.name in ("identity", "inverse", "sqrt") else 1.0
        values = {name: fitted} | self.family.start(design.response, self.link.inverse(fitted))
        return Start(values, {name: unit}, 0.4)
