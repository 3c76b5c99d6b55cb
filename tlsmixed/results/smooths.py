"""What is reported of smooths: their effective degrees of freedom, and their curves."""

from typing import Any, cast

import numpy as np
import pandas as pd

from tlsmixed.fitting.fit import Fit
from tlsmixed.formula.spline_basis import SplineCoding
from tlsmixed.likelihood.blocks import Block
from tlsmixed.plots.canvas import FittedLine
from tlsmixed.plots.smooth_plot import SmoothPanel
from tlsmixed.results.inference import Inference
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.marginal_means import MarginalMeans

_POINTS = 100


def smooth_table(fit: Fit) -> pd.DataFrame:
    """Each smooth's effective df, and the most that it can have. A straight line has 1.

    Each bend counts by the share of its variance that the data remove, with the fixed effects estimated too.
    """
    rows, is_mean = {}, fit.likelihood.problem.is_mean & fit.optimum.free
    for term in fit.likelihood.design.smooths:
        block, places = fit.likelihood.blocks[term], fit.conditional.places[term][0]
        lines, variance, bends = (
            cast(SplineCoding, block.design.codings[0]).n_lines,
            fit.x[block.span][0],
            0.0,
        )
        if variance > 0:
            moves = fit.conditional.response[is_mean][:, places]
            of_fixed = np.linalg.pinv(fit.optimum.point.information[is_mean][:, is_mean], hermitian=True)
            left = (fit.conditional.block(places) + moves.T @ of_fixed @ moves).trace()
            bends = max(len(places) - left / variance, 0.0)
        rows[block.group] = (lines + bends, lines + len(places))
    return pd.DataFrame(list(rows.values()), list(rows), ["edf", "max_df"])


def smooth_panels(inference: Inference, catalogue: Catalogue, scale: str, alpha: float) -> list[SmoothPanel]:
    """For each smooth, the marginal means of its parameter along its covariate."""
    likelihood = inference.likelihood
    if not likelihood.design.smooths:
        raise ValueError("The model has no smooth. Add one to its formula, as in y ~ s(x).")
    return [
        _panel(inference, catalogue, likelihood.blocks[t], scale, alpha) for t in likelihood.design.smooths
    ]


def _panel(inference: Inference, catalogue: Catalogue, block: Block, scale: str, alpha: float) -> SmoothPanel:
    likelihood, name = inference.likelihood, block.parameters[0]
    variables, is_bare = likelihood.design.variables, likelihood.is_bare(name)
    x, *by = (
        next(variables[each] for each in factor.reads if each in variables)
        for factor in reversed(block.design.term.slopes.factors)
    )
    grid = np.linspace(x.values.min(), x.values.max(), _POINTS)
    at: dict[str, Any] = {
        each.name: each.levels or np.unique(np.quantile(each.values, [0.1, 0.5, 0.9], method="nearest"))
        for each in by
        if each is not x
    }
    labels = next(iter(at.values()), [""])
    cells = MarginalMeans(catalogue, None if is_bare else name, scale).cells(
        [*at, x.name], at | {x.name: grid}
    )
    rows = inference.intervals([cell.target for cell in cells], alpha)
    curves = np.array([row[:3] for row in rows]).reshape(len(labels), _POINTS, 3)
    lines = {}
    for label, curve in zip(labels, curves, strict=True):
        seen = x.values[by[0].values == label] if at and by[0].levels else x.values
        lines[f"{label:g}" if isinstance(label, float) else str(label)] = FittedLine(grid, *curve.T), seen
    linked = "linear predictor" if is_bare else likelihood.parameters[name].linked
    natural = likelihood.design.response.name if is_bare else name
    return SmoothPanel(
        block.group, x.name, linked if scale == "link" else natural, next(iter(at), None), lines
    )
