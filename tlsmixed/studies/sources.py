"""Where a study's data sets come from, and what is true of them."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.errors import DataError
from tlsmixed.models.model import Model
from tlsmixed.models.tls.simulate_assay import simulate_tls
from tlsmixed.models.tls.tls_model import TLS
from tlsmixed.studies.model_factory import Builder
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.rows import Simulator

_ASSAY = "survived | trials(total) ~ time(duration) + temp(temp)"
_PILOTS = 20
_CURVE_OPTIONS = ("tref", "stress", "curve")


def catalogue_of(model: Model) -> Catalogue:
    return Catalogue(model.likelihood, model.derived(model.likelihood))


class FromModel:
    """New responses for a model's own rows, at true values of all its `params`."""

    def __init__(self, model: Model, params: Mapping[str, float]) -> None:
        likelihood = model.likelihood
        if wrong := set(params) ^ set(likelihood.names):
            raise ValueError(
                f"params must give a true value for each of {', '.join(likelihood.names)}, and no other. "
                f"Check {min(wrong)!r}."
            )
        if (likelihood.frequencies != 1).any():
            raise DataError("A study cannot redraw rows with frequency weights. Repeat the rows instead.")
        x, problem = (
            likelihood.coordinates(np.array([params[k] for k in likelihood.names])),
            likelihood.problem,
        )
        if not np.isfinite(x).all():
            raise ValueError("params has a value outside its range, such as a negative SD.")
        self.model, self.x = model, np.clip(x, problem.lower, problem.upper)
        self._simulator = Simulator(likelihood, self.x)

    def __call__(self, rng: np.random.Generator) -> Model:
        return self.model.with_response(self._simulator.response(rng))


class FromFrames:
    """Data sets from a function. `model` is that of a first one, which shows what targets there are."""

    def __init__(self, simulate: Callable[[np.random.Generator], Any], build: Builder) -> None:
        self._simulate, self._build, rng = simulate, build, np.random.default_rng(0)
        for _ in range(_PILOTS):
            with suppress(DataError):
                self.model = self(rng)
                break
        else:  # the fault lies with the design, so let it be raised
            self.model = self(rng)
        build.forget(list(self.model.design.frame))

    def __call__(self, rng: np.random.Generator) -> Model:
        return self._build(self._simulate(rng))


class Assay:
    """The experiment that some arguments of `simulate_tls` describe."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        defaults = {name: each.default for name, each in inspect.signature(simulate_tls).parameters.items()}
        del defaults["seed"]
        if unknown := arguments.keys() - defaults.keys():
            raise ValueError(f"A design takes {', '.join(defaults)}, but not {min(unknown)!r}.")
        given = self._arguments = defaults | dict(arguments)
        self._critical = "CTmin" if given["stress"] == "cold" else "CTmax"
        self._sds = {self._critical: given["sd_ctmax"], "log_z": given["sd_log_z"]}
        self._varying = [name for name, sd in self._sds.items() if sd]
        self._is_binary = given["total"] == 1  # then phi has no effect

    def simulate(self, rng: np.random.Generator) -> pd.DataFrame:
        return simulate_tls(**self._arguments, seed=rng)

    @property
    def formula(self) -> str:
        """The model that generates the data."""
        term = "(1 | p | colony)" if self._arguments["correlation"] else "(1 | colony)"
        return "; ".join([_ASSAY, *(f"{name} ~ 1 + {term}" for name in self._varying)])

    @property
    def targets(self) -> list[str]:
        return [self._critical, "z", "k", *(f"sd({name}.Intercept|colony)" for name in self._varying)]

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of `tls`: the caller's, and the design's own for the rest."""
        for name in ("tref", "stress"):
            if name in given:
                raise ValueError(f"Give {name} in the design, not in options: the true values depend on it.")
        family = "binomial" if self._arguments["phi"] == np.inf or self._is_binary else "beta_binomial"
        return {"family": family} | {name: self._arguments[name] for name in _CURVE_OPTIONS} | dict(given)

    def truth(self, options: Mapping[str, Any]) -> Callable[[str], float]:
        """Any target's true value, read off a model in which every parameter is held at its own."""
        given = self._arguments
        if np.ndim(given["ctmax"]) or np.ndim(given["z"]):
            raise ValueError("With a ctmax or z for each colony, state the targets' true values in truth=.")
        held = {self._critical: given["ctmax"]} | {k: given[k] for k in ("z", "k", "low", "up")}
        held |= {} if self._is_binary else {"phi": given["phi"]}
        mixed = self._sds if given["n_groups"] > 1 else {}
        model = TLS.from_formula(
            [_ASSAY, *(f"{name} ~ 1 + (1 | colony)" for name in mixed)],
            self.simulate(np.random.default_rng(0)),
            "binomial" if self._is_binary else "beta_binomial",
            time_unit=options.get("time_unit"),
            fixed=held | {f"sd({name}.Intercept|colony)": sd for name, sd in mixed.items()},
            **{name: given[name] for name in _CURVE_OPTIONS},
        )
        return partial(self._true_value, model)

    def _true_value(self, held: Model, label: str) -> float:
        if label.startswith("cor(") and label.endswith("|colony)"):
            return float(self._arguments["correlation"])
        return float(catalogue_of(held).one(label.removesuffix(".Intercept")).value(held.likelihood.start))
