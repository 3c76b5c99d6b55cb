"""The fits and posteriors of a user's own curve."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlsmixed.errors import listing
from tlsmixed.models.curve_figure import Axis, curve_figure
from tlsmixed.plots.canvas import literal
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class NLMMEstimates(Estimates):
    """A fit or a posterior of `tm.nlmm`."""

    def plot_fit(
        self,
        x: str | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        effects: str | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Draw each group's fitted curve with its pointwise band, and the data.

        Parameters
        ----------
        x : str, optional
            The curve's column to draw it against. By default, the one with the most distinct values. Any
            other is at its mean in each group.
        by : str or list of str, optional
            Covariates or random factors whose values get their own curves. The parameters' factors always do.
        at : mapping, optional
            Values for covariates, random factors or the curve's other columns.
        effects : {None, "typical", "marginal"}
            The curve of a group whose random effects are zero, or the average over groups.
        alpha : float
            One minus the level of the bands: 0.05 gives 95%.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.
        """
        columns = self.model.design.covariates
        x = x or max(columns, key=lambda name: len(np.unique(columns[name])), default=None)
        if x not in columns or not np.ptp(columns[x]) > 0:
            raise ValueError(
                f"x must be a column of the curve that varies. It has {listing(list(columns)) or 'none'}."
            )
        return curve_figure([self], np.ones(1), Axis(x, literal(x), None), by, at, effects, alpha, ax)


class NLMMResults(NLMMEstimates, Results):
    """A fit of `tm.nlmm`: a `Results` with the methods of `NLMMEstimates`."""


class NLMMPosterior(NLMMEstimates, Posterior):
    """A posterior of `tm.nlmm`: a `Posterior` with the methods of `NLMMEstimates`."""
