"""``indep(0 + trait | g)``: independent traits, each with its own SD."""

from collections.abc import Mapping
from typing import Any

from tlsmixed.covariance.diagonal import Diagonal


class IndependentTraits(Diagonal):
    by_trait = True

    @classmethod
    def parts(cls, size: int, options: Mapping[str, Any]) -> tuple[int, bool]:
        return 0, True


STRUCTURE = IndependentTraits
