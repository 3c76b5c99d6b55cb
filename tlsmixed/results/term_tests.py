"""statsmodels' table of Wald tests of terms, with a note where it is not an analysis of variance."""

from collections.abc import Sequence

import pandas as pd
from statsmodels.stats.contrast import WaldTestResults

from tlsmixed.errors import listing


class TermTests(WaldTestResults):
    """What `wald_test_terms` returns. It prints a pointer to `anova` if some terms are in interactions."""

    def __init__(self, distribution: str, table: pd.DataFrame, contained: Sequence[str]) -> None:
        super().__init__(None, distribution, None, table=table)
        self._contained = list(contained)

    def __str__(self) -> str:
        note = (
            f"\nBeside an interaction, the test of {listing(self._contained)} depends on the coding."
            "\nBy default it is at the other factor's reference level, or at a covariate's zero."
            "\nFor overall tests, use anova()."
        )
        return super().__str__() + note * bool(self._contained)
