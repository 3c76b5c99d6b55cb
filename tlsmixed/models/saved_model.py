"""A model in a file, and a fit put back at its estimates.

A record holds only what users see: a formula, options, data and `params`. So it does not depend on the
engine's coordinates, which may change between versions.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.engine.problem import Point
from tlsmixed.errors import Diagnostic, StorageError
from tlsmixed.families.beta import BetaFamily
from tlsmixed.fitting.fit import Peak
from tlsmixed.formula.safe_expressions import Untrusted
from tlsmixed.models.fit_options import checked, results_of
from tlsmixed.results.results import Results
from tlsmixed.storage import Record

if TYPE_CHECKING:
    from tlsmixed.models.model import Model

_RESPONSE = ("value", "cens", "upper")


def of_model(self: "Model") -> Record:
    design, replaced = self.design, self._replaced
    return {
        "formula": self.formula,
        "options": self.options,
        "data": design.frame,
        "variables": dict(design.captured) | _known_covariances(self),
        "dropped": design.dropped,
        "diagnostics": list(design.diagnostics),
        "response": replaced and {name: getattr(replaced, name) for name in _RESPONSE},
        "clips_all": getattr(self.family, "clips_all", False),
    }


def _known_covariances(model: "Model") -> dict[str, pd.DataFrame]:
    """Each one's part for the observed levels. Terms on different groups may read different parts."""
    known: dict[str, pd.DataFrame] = {}
    for block in model.design.random:
        if block.known and (name := block.term.cov):
            part = pd.DataFrame(block.known.dense(), block.levels, block.levels, copy=False)
            known[name] = part.combine_first(known[name]) if name in known else part
    return known


def to_model(
    cls: Any,
    formula: str,
    options: Record,
    data: pd.DataFrame,
    variables: Record,
    dropped: Mapping[str, int],
    diagnostics: Sequence[Diagnostic],
    response: Record | None,
    clips_all: bool = False,
) -> "Model":
    model = cls.from_formula(formula, data, **options, context=Untrusted(variables))
    model.design = replace(model.design, dropped=dict(dropped), diagnostics=tuple(diagnostics))
    if response:
        model = model._with_observed(replace(model.design.response, **{k: response[k] for k in _RESPONSE}))
    if clips_all and isinstance(model.family, BetaFamily) and model.family.clips:
        _clip_all(model, model.family)
    return model


def _clip_all(model: "Model", family: BetaFamily) -> None:
    """Give a model the beta family of format 1, if that makes a difference to its response."""
    older, response = copy.copy(family), model._replaced or model.design.as_read()
    older.clips_all = True
    if (older.prepare(response)[0].value != model.design.response.value).any():
        model.family = older
        model._bind(replace(model.design, response=response))


@np.errstate(all="ignore")
def to_results(
    self: "Model",
    options: Record,
    names: list[str],
    maxima: Sequence[Record],
    integration: Record,
    effects: list[Floats],
) -> Results:
    likelihood, search = self.likelihood, checked(self, **options)
    if names != likelihood.names:
        raise StorageError(f"its parameters are {names}, but its formula and data give {likelihood.names}.")
    peaks = [
        Peak(likelihood.coordinates(each["params"]), each["converged"], each["iterations"], each["stretches"])
        for each in maxima
    ]
    fit = self._fit_at(search._replace(nagq=integration["nagq"]), peaks, _near(self, peaks[0].x, effects))
    fit = replace(fit, is_automatic=search.nagq == "auto", integration_error=integration["error"])
    return results_of(self, fit.restricted if search.reml else fit)


def _near(model: "Model", x: Floats, effects: list[Floats]) -> Point | None:
    """A start at the saved modes, since a curve can have others. A linear predictor's are unique."""
    likelihood = model.likelihood
    if not effects or likelihood.is_linear or likelihood.scored:
        return None
    own: list[Any] = [
        np.linalg.solve(block.transform, b.T).T for block, b in zip(likelihood.blocks, effects, strict=True)
    ]
    return likelihood.marginal.near(x, own)
