"""The parts of a model of several traits: latent blocks, a residual for each trait, and the scores' means."""

from collections.abc import Mapping, Sequence

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.structure import Covariance, Entries
from tlsmixed.curves.parameter import Parameter
from tlsmixed.engine.gaussian.strata import LEAST_VARIANCE
from tlsmixed.formula import FixedDesign, RandomDesign
from tlsmixed.formula.trait_design import ScoredDesign
from tlsmixed.likelihood.blocks import Block, Factors
from tlsmixed.likelihood.predictors import Linked, Predictor
from tlsmixed.numerics.functions import Numeric


def unique_names(effects: Sequence[str], group: str) -> list[str]:
    return [f"unique_sd({effect}|{group})" for effect in effects]


class LatentBlock(Block):
    """Effects with the covariance ``L L' + diag(psi)``. Psi is left out if it is absent, or is the residual.

    The unique latent variables come first, which leaves H an arrow matrix without fill.
    """

    def __init__(self, design: RandomDesign, group: str, units: Floats, unique: bool) -> None:
        super().__init__(design, design.effects, group, units, {})
        self.pairs, self.cor_names = [], []
        self.n_unique = len(self.effects) if unique else 0
        self.places = [(t, k) for k in range(design.rank) for t in range(k, len(self.effects))]
        self.rows, self.columns = np.array(self.places).T
        self.units = self.transform.diagonal()
        self.loading_names = [f"loading({self.effects[t]},{k + 1}|{group})" for t, k in self.places]
        self.unique_names = unique_names(self.effects[: self.n_unique], group)
        self._is_square = design.rank == len(self.effects)  # the last loading is then held as its square

    @property
    def entries(self) -> Entries:
        shared = ((t, self.n_unique + k) for t, k in self.places)
        return (*((t, t) for t in range(self.n_unique)), *shared)

    @property
    def names(self) -> list[str]:
        return self.loading_names + self.unique_names

    def loadings(self, own: Numeric) -> Numeric:
        """The entries of L at `places`, from this block's part of theta."""
        entries = own[..., self.n_unique :]
        if self._is_square:
            entries = np.concatenate([entries[..., :-1], np.sqrt(entries[..., -1:])], axis=-1)
        return entries * self.units[self.rows]

    def params(self, covariance: Covariance, term: int, theta: Numeric) -> Numeric:
        own = theta[..., covariance.span(term)]
        unique = np.sqrt(own[..., : self.n_unique]) * self.units[: self.n_unique]
        return np.concatenate([self.loadings(own), unique], axis=-1)

    def theta(self, covariance: Covariance, term: int, given: Mapping[str, float]) -> Floats:
        loadings, sds = (
            np.array([given[name] for name in each]) for each in (self.loading_names, self.unique_names)
        )
        return self._theta(loadings, np.where(sds < 0, np.nan, sds**2))

    def theta_at(self, covariance: Covariance, term: int, factors: Factors) -> Floats:
        triangle = np.linalg.qr(factors.loadings.T)[1].T
        triangle *= np.where(triangle.diagonal() < 0, -1, 1)
        return self._theta(triangle[self.rows, self.columns], factors.unique[: self.n_unique])

    def _theta(self, loadings: Floats, unique: Floats) -> Floats:
        theta = np.concatenate([unique / self.units[: self.n_unique] ** 2, loadings / self.units[self.rows]])
        if self._is_square:
            theta[-1] **= 2
        return theta


class Strata(Predictor):
    """A residual SD for each trait. The coordinates are the variances, in each trait's own unit.

    They go by the names of the term that they stand for. They are zero if that term has no diagonal part.
    """

    direct = False

    def __init__(
        self, parameter: Parameter, design: FixedDesign, first: int, term: RandomDesign, units: Floats
    ) -> None:
        super().__init__(parameter, design, first)
        self.units, self.columns, self.term = units, design.matrix.T, term
        sds = [f"sd({effect}|{term.group})" for effect in term.effects]
        self.sd_names = sds if term.structure == "indep" else unique_names(term.effects, term.group)
        if not term.unique:
            self.names, self.sd_names = (), []
        self.lower, self.upper = [0.0] * len(units), [np.inf if term.unique else 0.0] * len(units)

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

    def __init__(self, wider: Linked, design: ScoredDesign, block: LatentBlock) -> None:
        first, free, rank = wider.span.start, design.n_free, block.design.rank
        super().__init__(wider.parameter, design, first)
        self.wider, self.block, self.loadings = wider, block, np.empty(0, np.intp)
        self.score_names = [
            f"lv({name},{k + 1}|{block.group})" for name in design.predictors for k in range(rank)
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
        by_row = design.matrix[:, free:].reshape(len(design.matrix), len(block.effects), -1).sum(axis=1)
        spread = np.atleast_2d(np.cov(by_row.T)) + 1e-9 * np.diag((by_row**2).mean(axis=0))
        mix = np.linalg.inv(np.linalg.cholesky(spread)).T
        traits, factors = np.eye(len(block.effects))[block.rows], np.eye(rank)[block.columns]
        self._products = np.einsum("lt,t,pq,lk->tpqkl", traits, block.units, mix, factors).reshape(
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
