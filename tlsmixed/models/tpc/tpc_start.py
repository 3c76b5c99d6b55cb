"""Starting values for a performance curve, from a grid of limits and shapes."""

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.curve import Curve
from tlsmixed.curves.flextpc import OUTWARD, FlexTPC
from tlsmixed.families import Family
from tlsmixed.formula import Design
from tlsmixed.likelihood import Start
from tlsmixed.likelihood.predictors import project
from tlsmixed.numerics import functions

_BINS = 20
_GUESSES = 4
_BEYOND = np.array([0.002, 0.03, 0.15, 0.6])  # how far a limit may lie outside the data, in assayed ranges
_ALPHAS = functions.expit(np.linspace(-2.5, 3.5, 13))
_BETAS = np.geomspace(0.06, 0.6, 7)


def groups(design: Design, curve: Curve) -> tuple[list[dict], Integers]:
    """The cells of the factors that the curve depends on, and each row's cell."""
    names = dict.fromkeys(name for each in curve.parameters for name in design.fixed[each.name].variables)
    factors = [name for name in names if design.variables[name].levels is not None]
    return design.cells(factors) if factors else ([{}], np.zeros(design.nobs, np.intp))


@np.errstate(all="ignore")
def starts(design: Design, curve: FlexTPC, family: Family, fixed: dict[str, float]) -> list[Start]:
    """Starts that differ in where their limits lie, the most promising first."""
    response, temp = design.response, design.covariates["temp"]
    data = pd.DataFrame({"temp": temp, "y": family.scaled(response), "weight": 1.0})
    for counts in (response.trials, response.weights):
        data["weight"] *= 1.0 if counts is None else counts
    # Laplace's approximation fails at a cusp, so a limit with random effects starts clear of the data.
    mixed = {name for block in design.random for name in block.parameters}
    guess = _Grid(curve, fixed, float(np.ptp(temp)), family.mean_limits[0] == 0, mixed).best
    guesses = [{name: np.full(len(data), value) for name, value in each.items()} for each in guess(data)]
    cells, codes = groups(design, curve)
    if len(cells) > 1:
        own = [guess(rows) if rows["y"].max() > 0 else guess(data) for _, rows in data.groupby(codes)]
        apart = {name: np.array([each[0][name] for each in own])[codes] for name in guesses[0]}
        guesses.insert(0, apart)
    return [_start(values, design, curve, family, fixed) for values in guesses]


def _start(
    values: dict[str, Floats], design: Design, curve: FlexTPC, family: Family, fixed: dict[str, float]
) -> Start:
    for each in curve.parameters:
        if each.name not in fixed:
            own = design.fixed[each.name]
            values[each.name] = each.link.inverse(project(own, each.link.forward(values[each.name])))
    temp, height = design.covariates["temp"], float(np.mean(values["rmax"]))
    mean = curve.mean(functions, values | {"temp": temp})
    mean = np.maximum(mean, 0.01 * height) if family.mean_limits[0] == 0 else mean
    # A power of two, so that a limit can equal an assay temperature exactly.
    degrees = 2.0 ** round(float(np.log2(np.ptp(temp) / 8)))
    units = dict.fromkeys(OUTWARD, degrees) | {"sd_slope": 1 / height}
    return Start(values | family.start(design.response, mean), units, variance=0.02)


class _Grid:
    """Least squares over a grid. Where `covering`, every positive response must lie within the limits."""

    def __init__(
        self, curve: FlexTPC, fixed: dict[str, float], span: float, covering: bool, mixed: set[str]
    ) -> None:
        self._curve, self._fixed, self._span, self._covering, self._mixed = (
            curve,
            fixed,
            span,
            covering,
            mixed,
        )

    def _limits(self, name: str, data: pd.DataFrame, temps: Floats, peak: float) -> Floats:
        sign = OUTWARD[name]
        inmost = (sign * data["temp"][data["y"] > 0]).max() if self._covering else sign * peak
        knots = np.sort(sign * temps)[:-1]
        between = knots[knots >= inmost] + self._span * np.c_[[0.002, 0.04]]
        beyond = (sign * data["temp"]).max() + self._span * _BEYOND
        return sign * (
            np.r_[between[1], beyond[2:]] if name in self._mixed else np.r_[between.ravel(), beyond]
        )

    def best(self, data: pd.DataFrame) -> list[dict[str, float]]:
        """The best curve for each of a few placings of the limits among the temperatures."""
        ranks = data["temp"].rank(method="dense")
        sums = data[["temp", "y"]].mul(data["weight"], axis=0).assign(weight=data["weight"])
        sums = sums.groupby(np.ceil(ranks * min(1, _BINS / ranks.max()))).sum().to_numpy()
        temps, means, weights = sums[:, 0] / sums[:, 2], sums[:, 1] / sums[:, 2], sums[:, 2]

        axes = {name: self._limits(name, data, temps, temps[means.argmax()]) for name in OUTWARD}
        axes |= {"alpha": _ALPHAS, "beta": _BETAS}
        axes = {name: np.array([self._fixed[name]]) if name in self._fixed else v for name, v in axes.items()}
        grid = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij", sparse=True), strict=True))
        shapes = self._curve.mean(
            functions, {k: v[..., None] for k, v in grid.items()} | {"temp": temps, "rmax": 1}
        )
        top = 0.98 if self._curve.is_probability else 2 * data["y"].max()
        heights = np.nan_to_num(shapes @ (weights * means) / (shapes**2 @ weights)).clip(top / 1e3, top)
        heights = np.full(heights.shape, self._fixed["rmax"]) if "rmax" in self._fixed else heights
        errors = ((heights[..., None] * shapes - means) ** 2 @ weights).ravel()

        flat = {
            name: np.broadcast_to(v, heights.shape).ravel() for name, v in (grid | {"rmax": heights}).items()
        }
        placings = np.searchsorted(temps, flat["Tmin"]) * (_BINS + 1) + np.searchsorted(temps, flat["Tmax"])
        order = np.argsort(errors, kind="stable")
        chosen = order[np.sort(np.unique(placings[order], return_index=True)[1])[:_GUESSES]]
        return [{name: float(values[k]) for name, values in flat.items()} for k in chosen]
