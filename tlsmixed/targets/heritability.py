"""``heritability(id)``: the share of the variance that the terms on ``gr(id, cov=A)`` have.

It is that of the base population, in which no animal is inbred. So each variance counts as `params` gives it,
whereas ``icc`` multiplies it by the diagonal of A.
"""

from collections.abc import Callable
from functools import partial

from tlsmixed.curves.links import LOGIT
from tlsmixed.formula import RandomDesign
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.target import Target

_RELATIONSHIP = (0.5, 2.01)  # the range of the mean diagonal of a pedigree's or a genomic matrix


def heritabilities(
    likelihood: Likelihood,
    counts: Callable[[int], bool],
    share: Callable[[list[int], Numeric], Numeric],
    prefix: str = "",
    is_share: bool = False,
) -> list[Target]:
    """One target for each column with a known covariance: the `share` of those of its terms that `counts`."""
    columns: dict[str, list[int]] = {}
    for term, design in enumerate(likelihood.design.random):
        if design.term.cov and counts(term):
            columns.setdefault(design.group, []).append(term)
    refusal = next(filter(None, map(_refusal, likelihood.design.random)), None)
    return [
        Target(
            f"heritability({prefix}{name})",
            partial(share, terms),
            link=LOGIT,
            refusal=refusal,
            is_share=is_share,
        )
        for name, terms in columns.items()
    ]


def _refusal(design: RandomDesign) -> str | None:
    size = design.known.mean_variance if design.known and design.term.cov else 1.0
    if _RELATIONSHIP[0] <= size <= _RELATIONSHIP[1]:
        return None
    return (
        f"the diagonal of '{design.term.cov}' averages {size:.3g}, so it holds no relationships. "
        "Scale it to a diagonal of about 1"
    )
