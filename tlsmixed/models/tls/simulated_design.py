"""An experiment described by arguments of `simulate_tls`: its data, its true model and its true values."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.models.tls.simulate_assay import simulate_tls
from tlsmixed.models.tls.tls_model import TLS

_ASSAY = "survived | trials(total) ~ time(duration) + temp(temp)"
_RAMPS = "temp(fell) ~ temp(start) + ramp(rate)"


class SimulatedDesign:
    """What `coverage` studies when its source is a dict."""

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
        self._is_ramp = given["rates"] is not None
        self._assay = _RAMPS if self._is_ramp else _ASSAY + " + trace(regime)" * (given["traces"] is not None)
        self._form = {name: given[name] for name in ("tref", "stress", "traces")} | {
            "repair": given["repair"] > 0
        }
        self._form |= (
            {"family": given["curve"].removesuffix("1")} if self._is_ramp else {"curve": given["curve"]}
        )

    def simulate(self, rng: np.random.Generator) -> pd.DataFrame:
        return simulate_tls(**self._arguments, seed=rng)

    @property
    def formula(self) -> str:
        """The model that generates the data."""
        term = "(1 | p | colony)" if self._arguments["correlation"] else "(1 | colony)"
        return "; ".join([self._assay, *(f"{name} ~ 1 + {term}" for name in self._varying)])

    @property
    def targets(self) -> list[str]:
        shape = ["sigma" if self._is_ramp else "k", *["half_life"] * self._form["repair"]]
        return [self._critical, "z", *shape, *(f"sd({name}.Intercept|colony)" for name in self._varying)]

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of `tls`: the caller's, and the design's own for the rest."""
        for name in ("tref", "stress"):
            if name in given:
                raise ValueError(f"Give {name} in the design, not in options: the true values depend on it.")
        family = "binomial" if self._arguments["phi"] == np.inf or self._is_binary else "beta_binomial"
        return {"family": family} | self._form | dict(given)

    def true_values(self, labels: Iterable[str], options: Mapping[str, Any]) -> dict[str, float]:
        """Targets' true values, read off a model in which every parameter is held at its own."""
        given = self._arguments
        if np.ndim(given["ctmax"]) or np.ndim(given["z"]):
            raise ValueError("With a ctmax or z for each colony, state the targets' true values in truth=.")
        held = {self._critical: given["ctmax"]} | {"z": given["z"]}
        if has_repair := options.get("repair", self._form["repair"]) or self._form["repair"]:
            held["repair"] = given["repair"]
        if self._is_ramp:
            held["sigma"] = 1 / given["k"]
        else:
            held |= {name: given[name] for name in ("k", "low", "up", *["phi"] * (not self._is_binary))}
        family = "binomial" if self._is_binary else "beta_binomial"
        mixed = self._sds if given["n_groups"] > 1 else {}
        form: dict[str, Any] = {"family": family, **self._form, "repair": has_repair}
        model = TLS.from_formula(
            [self._assay, *(f"{name} ~ 1 + (1 | colony)" for name in mixed)],
            self.simulate(np.random.default_rng(0)),
            time_unit=options.get("time_unit"),
            fixed=held | {f"sd({name}.Intercept|colony)": sd for name, sd in mixed.items()},
            **form,
        )
        catalogue = model._catalogue()

        def true_value(label: str) -> float:
            if label.startswith("cor(") and label.endswith("|colony)"):
                return float(given["correlation"])
            return float(catalogue.one(label.removesuffix(".Intercept")).value(model.likelihood.start))

        return {label: true_value(label) for label in labels}
