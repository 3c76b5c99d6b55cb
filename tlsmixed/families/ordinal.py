"""Ordered categories: ``P(y <= j) = F(cut_j - eta)``, where F is the inverse of the link.

The category tells between which two cutpoints a latent ``eta + error`` fell, so the density is that of a
censored event time. The family's "mean" is eta itself, and its expected response is the mean score.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import IDENTITY, Link, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.sigmoids import GUMBEL_MEDIAN
from tlsmixed.errors import DataError, listing
from tlsmixed.families.censored.censoring import LEFT, RIGHT
from tlsmixed.families.censored.event_times import LoglogisticTime, LognormalTime, WeibullTime
from tlsmixed.families.family import Family
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import Functions, Numeric

MAX_CATEGORIES = 20
#: For each link, the family whose error has the distribution F, and the median of F.
_ERRORS = {
    "logit": (LoglogisticTime(), 0.0),
    "probit": (LognormalTime(), 0.0),
    "cloglog": (WeibullTime(), GUMBEL_MEDIAN),
}
_CUTS = tuple(Parameter(f"cut{j}", f"cut{j}", is_plain=True) for j in range(1, MAX_CATEGORIES))


class Ordinal(Family):
    """`scores` are the numbers that stand for the categories, and `held` is all that the model holds.

    Until it has seen a response, it has as many cutpoints as any response may need.
    """

    name = "ordinal"
    links = tuple(_ERRORS)
    mean_limits = (-np.inf, np.inf)
    counted = True
    cumulative_link: str

    def __init__(
        self,
        link: str = "logit",
        scores: Any = range(MAX_CATEGORIES),
        labels: tuple[Any, ...] = (),
        held: Mapping[str, float] | None = None,
    ) -> None:
        self.cumulative_link, self.scores, self.labels = link, np.array(scores, dtype=float), labels
        self.parameters, self._held = _CUTS[: len(self.scores) - 1], held or {}

    @property
    def key(self) -> str:
        return f"Ordinal({self.cumulative_link}, {len(self.scores)})"

    @property
    def response_limits(self) -> tuple[float, float]:
        return float(self.scores[0]), float(self.scores[-1])

    def with_link(self, name: str) -> tuple[Family, Link]:
        return Ordinal(name), IDENTITY

    def suited_to(self, design: Design, held: Mapping[str, float]) -> Family:
        y, name = design.response.value, design.response.name
        design.reject(
            y != np.rint(y),
            f"{name!r} is not a whole number",
            lambda row: f"{y[row]:.10g}",
            f"Give whole numbers, or make it pd.Categorical(data[{name!r}], ordered=True).",
        )
        scores = np.unique(y)
        if not 2 <= len(scores) <= MAX_CATEGORIES:
            raise DataError(
                f"The ordinal family takes 2 to {MAX_CATEGORIES} categories, but {name!r} has {len(scores)}. "
                + ("Merge some, or use a continuous family." if len(scores) > 1 else "It is constant.")
            )
        labels = design.response.categories or tuple(map(int, scores))
        return Ordinal(self.cumulative_link, scores, labels, held)

    def check(self, design: Design) -> None:
        """Only a response that replaces the fitted one can fail."""
        y, known = design.response.value, listing([f"{score:g}" for score in self.scores], MAX_CATEGORIES)
        design.reject(
            ~np.isin(y, self.scores),
            "The response is no category",
            lambda row: f"{y[row]:g}",
            f"Use {known}.",
        )
        if not self.can_fit(y):
            raise DataError(f"The response lacks one of the categories {known}. Build a new model for it.")

    def can_fit(self, drawn: Floats) -> bool:
        return bool(np.isin(self.scores, drawn).all())

    def columns(self, response: Observed) -> dict[str, Floats]:
        """Each row's end of the scale, if it is at one, and each cutpoint's part in its category.

        That is -1 for the cutpoint below it and 1 for the one above, and their squares add to their count.
        """
        category, last = np.searchsorted(self.scores, response.value), len(self.parameters)
        sides = {f"side{j}": 1.0 * (category == j) - (category == j + 1) for j in range(last)}
        return {"end": np.select([category == 0, category == last], [LEFT, RIGHT], 0.0)} | sides

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        error, median = _ERRORS[self.cumulative_link]
        cuts = [(v[f"side{j}"], v[each.name]) for j, each in enumerate(self.parameters)]
        total, width = (sum(side**power * cut for side, cut in cuts) for power in (2, 1))
        below, above = error.log_tails(m, total - mean.value - median)
        within = error.log_within(m, total / 2 - mean.value - median, width / 2)
        return m.cases((v["end"] <= LEFT, below), (v["end"] >= RIGHT, above), otherwise=within)

    def _quantiles(self, response: Observed) -> tuple[Floats, Floats]:
        """F's quantiles at the shares of the rows up to each cutpoint, and up to each category's middle."""
        counts = np.bincount(np.searchsorted(self.scores, response.value), response.weights)
        shares, link = np.cumsum(counts) / counts.sum(), Link(self.cumulative_link)
        return link.forward(shares[:-1]), link.forward(shares - counts / counts.sum() / 2)

    def rough_mean(self, response: Observed) -> Floats:
        return self._quantiles(response)[1][np.searchsorted(self.scores, response.value)]

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        names, cuts = [each.name for each in self.parameters], self._quantiles(response)[0] + np.mean(mean)
        if held := [j for j, name in enumerate(names) if name in self._held]:  # the others keep their order
            values = np.array([self._held[names[j]] for j in held])
            if (np.diff(values) <= 0).any():
                raise ValueError("The cutpoints that fixed= holds must increase.")
            cuts += np.interp(cuts, cuts[held], values - cuts[held])
        return dict(zip(names, cuts.tolist(), strict=True))

    def _cumulative(self, mean: Numeric, v: Values) -> list[Numeric]:
        """P(y <= j) for every category. A cutpoint whose formula crosses an earlier one stops there."""
        link, cumulative = Link(self.cumulative_link), []
        highest = v[self.parameters[0].name]
        for each in self.parameters:
            highest = np.where(np.real(v[each.name]) < np.real(highest), highest, v[each.name])
            cumulative.append(link.inverse(np.where(np.real(highest - mean) > 50, 50, highest - mean)))
        return [*np.broadcast_arrays(*cumulative, 1.0)]

    def probabilities(self, mean: Floats, v: Values) -> Floats:
        """The probability of each category, along a new first axis."""
        return np.diff(self._cumulative(mean, v), axis=0, prepend=0)

    def expectation(self, mean: Numeric, v: Values) -> Numeric:
        steps = zip(np.diff(self.scores), self._cumulative(mean, v), strict=False)
        return self.scores[-1] - sum(step * below for step, below in steps)

    def variance(self, mean: Floats, v: Values) -> Floats:
        expected, shares = self.expectation(mean, v), self.probabilities(mean, v)
        return (np.subtract.outer(self.scores, expected) ** 2 * shares).sum(axis=0)

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        cumulative = np.array(self._cumulative(mean, v))
        return self.scores[(cumulative < rng.random(cumulative.shape[1:])).sum(axis=0)]

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        shares = list(zip(self.scores, self.probabilities(mean, v), strict=True))
        below = np.sum([share * (score < y) for score, share in shares], axis=0)
        return below, np.minimum(sum(share * (score <= y) for score, share in shares), 1)


FAMILY = Ordinal()
