"""``latent(0 + trait | g, d=2)``: traits that share a few latent variables, as in factor analysis."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.covariance.declarations import CovarianceParameter, Factors, Option, TermEffects
from tlsmixed.covariance.entrywise import Entrywise
from tlsmixed.covariance.structure import LEAST_SD
from tlsmixed.errors import Diagnostic
from tlsmixed.numerics.functions import Numeric


class Latent(Entrywise):
    """The covariance ``L L' + diag(psi)``, with L lower triangular. Psi may be absent, or be the residual.

    In theta the unique variances come first, which leaves H an arrow matrix without fill. Among the
    `parameters` and in `y` the loadings do.

    Attributes
    ----------
    traits, axes
        The row and the column of L for each loading.
    """

    by_trait = is_reduced_rank = True
    options: ClassVar = {
        "d": Option(r"[1-9]\d?", "from 1 to 99", 1),
        "unique": Option("True|False", "True or False", True),
        "lv": Option(r"""(["']).*\1""", "predictors in quotes, as in lv='x + habitat'"),
    }

    def __init__(self, effects: TermEffects) -> None:
        super().__init__(effects)
        self._scale(range(self.size), effects.units)
        self.rank, unique = self.parts(self.size, effects.options)
        self.n_unique = self.size * (unique and not effects.is_residual)
        places = [(t, k) for k in range(self.rank) for t in range(k, self.size)]
        self.traits, self.axes = np.array(places).T
        uniques = [f"unique_{name}" for name in self.sd_names[: self.n_unique]]
        self.parameters = [
            CovarianceParameter(
                f"loading({effects.names[t]},{k + 1}|{self.group})", "loading", (-np.inf, np.inf), (t,)
            )
            for t, k in places
        ] + [CovarianceParameter(name, "sd", effects=(t,)) for t, name in enumerate(uniques)]
        self._place(
            (*((t, t) for t in range(self.n_unique)), *((t, self.n_unique + k) for t, k in places)),
            {t: self.held[name] / effects.units[t] for t, name in enumerate(uniques) if name in self.held},
        )

    @classmethod
    def parts(cls, size: int, options: Mapping[str, Any]) -> tuple[int, bool]:
        return options["d"], options["unique"]

    @classmethod
    def refusal(cls, size: int, options: Mapping[str, Any]) -> str | None:
        rank, unique = cls.parts(size, options)
        if rank > size:
            return f"d is {rank}, but there are only {size} traits."
        count, most = size * rank - rank * (rank - 1) // 2 + size * unique, size * (size + 1) // 2
        if count <= most:
            return None
        return (
            f"This term has {count} parameters, but the covariance of {size} traits has only {most}. "
            "Lower d, pass unique=False, or use dep()."
        )

    @property
    def holdable(self) -> list[CovarianceParameter]:
        return self.parameters[len(self.traits) :]

    def loadings(self, theta: Numeric) -> Numeric:
        values = theta[..., self.n_unique :]
        if self._squared[-1]:  # L is square, so its last entry is alone in its column
            values = np.concatenate([values[..., :-1], np.sqrt(values[..., -1:])], axis=-1)
        return values * self.effects.units[self.traits]

    def working(self, theta: Numeric, which: Sequence[int]) -> list[Numeric]:
        loadings, count, units = self.loadings(theta), len(self.traits), self.effects.units
        return [
            loadings[..., j] if j < count else theta[..., j - count] * units[j - count] ** 2 for j in which
        ]

    def _theta_with(self, loadings: Floats, unique_sds: Floats) -> Floats:
        return self._theta_at(
            np.concatenate([unique_sds, loadings], axis=-1) / self.effects.units[self._rows]
        )

    def theta_of(self, values: Floats) -> Floats:
        loadings, sds = np.split(values, [len(self.traits)])
        return self._theta_with(loadings, np.where(sds < 0, np.nan, sds))

    def start_at(self, factors: Factors) -> Floats:
        lower = np.linalg.qr(factors.loadings.T)[1].T
        lower *= np.where(lower.diagonal() < 0, -1, 1)
        return self._theta_with(lower[self.traits, self.axes], np.sqrt(factors.unique[: self.n_unique]))

    def reflected(self, theta: Floats) -> tuple[Floats, Floats]:
        """The mirror image in which L has a positive diagonal, and the sign that each axis has taken."""
        unique, loadings = np.split(theta, [self.n_unique])
        signs = np.where(loadings[self.traits == self.axes] < 0, -1.0, 1.0)
        return np.append(unique, loadings * signs[self.axes]), signs

    def boundary(self, theta: Floats, resting: Flags) -> Iterator[Diagnostic]:
        """Nothing: the result of a model of several traits reports these limits with the residual's."""
        return iter(())

    def root(self, y: Numeric) -> Numeric:
        loadings, logs = y[..., : len(self.traits)], y[..., len(self.traits) :]
        return self._filled(np.concatenate([np.exp(logs), loadings], axis=-1))

    def from_unbounded(self, y: Floats) -> Floats:
        """Each axis is reflected so that L has a positive diagonal, as in a fit."""
        loadings, logs = np.split(y, [len(self.traits)], axis=-1)
        signs = np.where(loadings[..., self.traits == self.axes] < 0, -1.0, 1.0)
        return self._theta_with(loadings * signs[..., self.axes], np.exp(logs))

    def to_unbounded(self, theta: Floats) -> Floats:
        sds = np.maximum(np.sqrt(theta[: self.n_unique]), LEAST_SD) * self.effects.units[: self.n_unique]
        return np.append(self.loadings(theta), np.log(sds))


STRUCTURE = Latent
