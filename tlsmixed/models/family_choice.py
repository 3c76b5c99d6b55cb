"""Read the `family=` and `link=` arguments: names, or statsmodels objects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tlsmixed.curves.links import Link
from tlsmixed.families import Family, family_named
from tlsmixed.formula import Design, Formula
from tlsmixed.formula.categories import without_intercept

_STATSMODELS_FAMILIES = {
    "Binomial": "binomial",
    "Gamma": "gamma",
    "Gaussian": "gaussian",
    "NegativeBinomial": "negative_binomial",
    "Poisson": "poisson",
}
_STATSMODELS_LINKS = {"inversepower": "inverse", "inverse_power": "inverse"}


class Choice(NamedTuple):
    """A family, its link, and any parameter that a statsmodels object holds."""

    family: Family
    link: Link
    fixed: dict[str, float]

    @property
    def is_ordinal(self) -> bool:
        return self.family.cumulative_link is not None

    @property
    def options(self) -> dict[str, str]:
        """The arguments that make this choice again."""
        return {"family": self.family.name, "link": self.family.cumulative_link or self.link.name}


def choose_family(family: Any, link: Any = None, offered: Sequence[str] | None = None) -> Choice:
    """The family and link that the arguments name. `offered` lists the only families that a model takes."""
    fixed: dict[str, float] = {}
    if not isinstance(family, str):
        family = family() if isinstance(family, type) else family
        kind = type(family).__name__
        if kind not in _STATSMODELS_FAMILIES:
            known = ", ".join(_STATSMODELS_FAMILIES)
            raise ValueError(f"family must be a name, or one of statsmodels' {known}; not {kind}.")
        if kind == "NegativeBinomial":
            fixed["shape"] = 1 / family.alpha if family.alpha else math.inf
        family, link = _STATSMODELS_FAMILIES[kind], link or family.link
    if offered is not None and family not in offered:
        raise ValueError(f"This model takes the families {', '.join(offered)}; not {family!r}.")
    chosen = family_named(family)
    name = link or chosen.links[0]
    if not isinstance(name, str):
        name = (name if isinstance(name, type) else type(name)).__name__.lower()
        name = _STATSMODELS_LINKS.get(name, name)
    if name not in chosen.links:
        raise ValueError(f"The {chosen.name} family takes the links {', '.join(chosen.links)}; not {name!r}.")
    return Choice(*chosen.with_link(name), fixed)


def choose_for_curve(family: Any, link: Any) -> Choice:
    """As `choose_family`, but a family that is named takes the identity link by default, if it has one."""
    is_plain = link is None and isinstance(family, str) and "identity" in family_named(family).links
    return choose_family(family, "identity" if is_plain else link)


def with_cutpoints(
    formula: Formula, design: Design, mean: str, family: Family, held: Mapping[str, float]
) -> Design:
    """The design of an ordinal linear model, whose cutpoints take the place of the `mean`'s intercept."""
    if design.traits or formula.response.traits:
        raise formula.error("The ordinal family takes one trait at a time.", formula.right)
    movable = (
        cut.name not in held and "Intercept" in design.fixed[cut.name].names for cut in family.parameters
    )
    return replace(design, fixed=design.fixed | {mean: without_intercept(design.fixed[mean], all(movable))})
