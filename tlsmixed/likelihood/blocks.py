"""A random term in a likelihood: its design, its covariance structure, and its place in the coordinates."""

from collections.abc import Mapping

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.smooth import Smooth
from tlsmixed.covariance.structure import CovarianceStructure
from tlsmixed.engine.covariance_factor import TermArrays
from tlsmixed.formula import RandomDesign
from tlsmixed.numerics.functions import Numeric


class Block:
    """Its coordinates begin at `first`.

    Attributes
    ----------
    effects, group
        The names that users see.
    transform
        The user's effects are this matrix times the engine's.
    parameters
        For each of the engine's effects, the parameter that it adds to.
    """

    def __init__(self, design: RandomDesign, structure: CovarianceStructure, first: int) -> None:
        self.design, self.structure = design, structure
        self.effects, self.group, self.transform = (
            structure.effects.names,
            structure.group,
            structure.transform,
        )
        if isinstance(structure, Smooth):
            self.group = structure.label
        self.parameters = [design.parameters[e] for e in self.structure.order]
        self.span = slice(first, first + len(self.structure.coordinates))

    def arrays(self, grouping: int, predictors: Mapping[str, int]) -> TermArrays:
        structure, owners = self.structure, tuple(predictors[name] for name in self.parameters)
        traits = tuple(structure.order) if self.design.by_trait else None
        return TermArrays(grouping, owners, structure.z, structure.entries, structure.between, traits)

    def matrix(self, x: Numeric) -> Numeric:
        """The covariance of the user's effects."""
        return self.structure.matrix(x[..., self.span])

    def coordinates(self, given: Mapping[str, float]) -> Floats:
        """This block's part of `x`, from values by name."""
        return self.structure.theta_of(np.array([given[each.name] for each in self.structure.parameters]))
