"""Series and fields, whose correlation the sampler works out afresh at every step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.bayes.sampler.inheritance import SLOPE, VALUES, Inheritance
from tlsmixed.covariance.correlated_points import PointCorrelation
from tlsmixed.errors import DataError
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.blocks import Block
from tlsmixed.limits import MAX_SAMPLED_PLACES


def check_sampled_size(likelihood: Likelihood) -> None:
    """Refuse a dense field that would have to be factored for hours."""
    for term in filter(None, (*likelihood.design.random, likelihood.design.correlation)):
        if isinstance(term.known, PointCorrelation) and term.known.neighbours > MAX_SAMPLED_PLACES:
            raise DataError(
                f"{term.term.span.text} has {term.known.neighbours:,} places in one field, and sample() "
                f"takes at most {MAX_SAMPLED_PLACES:,}. Use fit() with priors=, or round the coordinates."
            )


def _at(correlation: PointCorrelation, linked: float) -> PointCorrelation:
    """It is not remembered, since chains run on threads and never come back to a value."""
    return replace(correlation, coordinate=linked - correlation.origin)


class MovingLinks:
    """Keeps the recursions of the groups in time or space up to date. `blocks` has each group's first."""

    def __init__(self, blocks: Sequence[Block], links: Inheritance) -> None:
        self._links = links
        self.groups = {g: block for g, block in enumerate(blocks) if block.structure.n_between}
        for g, block in self.groups.items():
            links.starts[g, 2] = block.span.stop - 1

    def move_to(self, y: Floats) -> None:
        links = self._links
        for g, block in self.groups.items():
            correlation = _at(cast(PointCorrelation, block.design.known), y[links.starts[g, 2]])
            levels, weights = map(slice, links.starts[g, :2], links.starts[g + 1, :2])
            recursion, (in_weights, in_scales) = correlation.root(), correlation.root_slopes()
            links.weights[VALUES, weights], links.weights[SLOPE, weights] = (
                recursion.weights.ravel(),
                in_weights.ravel(),
            )
            links.scales[VALUES, levels], links.scales[SLOPE, levels] = (
                np.sqrt(recursion.variances),
                in_scales,
            )


class CorrelatedResiduals:
    """Stands in for the row kernel. The first row carries what belongs to all of them."""

    def __init__(self, likelihood: Likelihood) -> None:
        term = likelihood.design.correlation
        assert term is not None
        self._correlation, self._codes = cast(PointCorrelation, term.known), term.codes
        self._order, (_, self._sigma, self._own) = np.argsort(term.codes), likelihood.predictors.values()

    @np.errstate(all="ignore")
    def __call__(self, eta: Floats, columns: Floats, settings: Floats, out: Floats) -> None:
        log_sigma = np.log(eta[1]) if self._sigma.direct else eta[1]
        linked = self._own.parameter.link.forward(eta[2, 0]) if self._own.direct else eta[2, 0]
        correlation, scale = _at(self._correlation, linked), np.sqrt(columns[1]) / np.exp(log_sigma)
        standard = (columns[0] - eta[0]) * scale
        ordered, precision, slope = (
            standard[None, self._order],
            correlation.precision,
            correlation.precision_slope,
        )
        scores = precision.times(ordered)[0, self._codes]
        out[:] = -log_sigma - standard * scores / 2, scores * scale, standard * scores - 1, 0 * scores
        out[0, 0] += precision.log_det / 2
        out[3, 0] = (slope.log_det - np.vdot(ordered, slope.times(ordered))) / 2
