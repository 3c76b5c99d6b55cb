"""The predictors of a model of several traits: a residual SD for each, and a mean with `lv=` predictors."""

from collections.abc import Mapping

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.declarations import CovarianceParameter, held_values
from tlsmixed.covariance.latent import Latent
from tlsmixed.curves.parameter import Parameter
from tlsmixed.engine.gaussian.strata import LEAST_VARIANCE
from tlsmixed.formula import FixedDesign, RandomDesign
from tlsmixed.formula.trait_design import ScoredDesign
from tlsmixed.likelihood.predictors import Linked, Predictor
from tlsmixed.numerics.functions import Numeric


def residual_sds(term: RandomDesign | None) -> list[CovarianceParameter]:
    """The SDs of a term's diagonal part, where that is the model's residual."""
    if term is None or not term.unique:
        return []
    kind = "unique_sd" if term.rank else "sd"
    names = (f"{kind}({effect}|{term.group})" for effect in term.effects)
    return [CovarianceParameter(name, "sd", effects=(t,)) for t, name in enumerate(names)]


class Strata(Predictor):
    """A residual SD for each trait. The coordinates are the variances, in each trait's own unit.

    They go by the names of the term that they stand for. They are zero if that term has no diagonal part.
    """

    direct = False

    def __init__(
        self,
        parameter: Parameter,
        design: FixedDesign,
        first: int,
        term: RandomDesign,
        units: Floats,
        fixed: Mapping[str, float],
    ) -> None:
        super().__init__(parameter, design, first)
        self.units, self.columns, self.term = units, design.matrix.T, term
        self.sds = residual_sds(term)
        self.held = held_values(self.sds, fixed)
        self.lower, self.upper = [0.0] * len(units), [np.inf if term.unique else 0.0] * len(units)
        for t, sd in enumerate(self.sds):
            if sd.name in self.held:
                self.lower[t] = self.upper[t] = (self.held[sd.name] / units[t]) ** 2
        self._estimated = [t for t, sd in enumerate(self.sds) if sd.name not in self.held]
        self.sd_names = [self.sds[t].name for t in self._estimated]
        if not self._estimated:
            self.names = ()

    def params(self, x: Numeric) -> Numeric:
        """The values of `sd_names`."""
        return np.sqrt(self.variances(x)[..., self._estimated])

    def variances(self, x: Numeric) -> Numeric:
        return x[..., self.span] * self.units**2

    def coefficients(self, x: Numeric) -> Numeric:
        own = x[..., self.span]
        return np.log(np.where(own.real < LEAST_VARIANCE, LEAST_VARIANCE, own) * self.units**2) / 2

    def coordinates(self, coefficients: Numeric) -> Numeric:
        return np.exp(2 * coefficients) / self.units**2

    def start(self, eta: Floats | float) -> Floats:
        return np.full(len(self.units), 0.5)

    @property
    def log_jacobian(self) -> float:
        return 2 * np.log(self.units).sum()


class ScoredMean(Predictor):
    """The mean of a model whose latent scores have predictors: ordinary coefficients, and then A.

    The slopes' columns are whitened after the ordinary ones, so the two sets of coordinates are orthogonal.

    Attributes
    ----------
    loadings
        The coordinates of L, which the likelihood sets once it has placed them.
    """

    direct = False
    design: ScoredDesign

    def __init__(self, wider: Linked, design: ScoredDesign, latent: Latent) -> None:
        first, free, rank = wider.span.start, design.n_free, latent.rank
        super().__init__(wider.parameter, design, first)
        self.wider, self.latent, self.loadings = wider, latent, np.empty(0, np.intp)
        self.score_names = [
            f"lv({name},{k + 1}|{latent.group})" for name in design.predictors for k in range(rank)
        ]
        self.names = (*design.names[:free], *self.score_names)
        self.span, self.scores = (slice(first + skip, first + len(self.names)) for skip in (0, free))
        self._free, self._slopes = free, slice(free, len(design.names))
        self.slopes = wider.columns[self._slopes]
        places = np.zeros((len(self.score_names), self.slopes.shape[1]))
        self.columns = np.vstack([wider.columns[:free], places, wider.columns[self._slopes.stop :]])
        self.lower, self.upper = (
            [*each[:1] * len(self.names), *each[self._slopes.stop :]] for each in (wider.lower, wider.upper)
        )

        # A = mix @ its coordinates, which makes each of those the slope in a predictor of unit variance.
        by_row = design.matrix[:, free:].reshape(len(design.matrix), latent.size, -1).sum(axis=1)
        spread = np.atleast_2d(np.cov(by_row.T)) + 1e-9 * np.diag((by_row**2).mean(axis=0))
        mix = np.linalg.inv(np.linalg.cholesky(spread)).T
        traits, factors = np.eye(latent.size)[latent.traits], np.eye(rank)[latent.axes]
        self._products = np.einsum("lt,t,pq,lk->tpqkl", traits, latent.units, mix, factors).reshape(
            len(self.slopes), len(self.score_names), -1
        )
        self.tensor = np.tensordot(
            np.linalg.inv(wider.transform[self._slopes, self._slopes]), self._products, 1
        )
        self._mix = np.kron(mix, np.eye(rank))

    def effect(self, position: int, x: Numeric) -> Numeric:
        """One entry of ``L A'``, counted trait by trait."""
        return (x[..., self.scores] @ self._products[position] * x[..., self.loadings]).sum(axis=-1)

    def lifted(self, x: Numeric) -> Numeric:
        """The coordinates of the `wider` predictor."""
        products = (x[..., self.scores, None] * x[..., None, self.loadings]).reshape(*x.shape[:-1], -1)
        slopes = products @ self.tensor.reshape(len(self.tensor), -1).T
        return np.concatenate([x[..., self.span][..., : self._free], slopes], axis=-1)

    def coefficients(self, x: Numeric) -> Numeric:
        return self.lifted(x) @ self.wider.transform.T

    def named(self, x: Numeric) -> Numeric:
        scores = x[..., self.scores] @ self._mix.T
        return np.concatenate([self.coefficients(x)[..., : self._free], scores], axis=-1)

    def coordinates(self, coefficients: Numeric) -> Numeric:
        """The inverse of `named`, given after those values the coordinates of L."""
        ordinary, scores, loadings = np.split(coefficients, [self._free, len(self.names)])
        scores = np.linalg.solve(self._mix, scores)
        wider = self.wider.coordinates(np.concatenate([ordinary, self._products @ loadings @ scores]))
        return np.concatenate([wider[: self._free], scores])

    def start(self, eta: Floats | float) -> Floats:
        return np.concatenate([self.wider.start(eta)[: self._free], np.zeros(len(self.score_names))])

    def best_scores(self, eta: Floats | float, x: Floats) -> Floats:
        """The coordinates of A nearest to link-scale values, given the loadings in `x`."""
        return np.linalg.lstsq(self.tensor @ x[self.loadings], self.wider.start(eta)[self._slopes])[0]

    @property
    def log_jacobian(self) -> float:
        return np.log(self.wider.transform.diagonal()[: self._free]).sum()
